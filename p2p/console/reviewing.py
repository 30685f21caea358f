"""A person's verdicts on saved episodes, and the code judge's beside them."""

from pathlib import Path

from p2p.console.recording import BRANCHES
from p2p.errors import InputError
from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.names import TRAJECTORY
from p2p.judges.criteria import Criteria
from p2p.store.episodes import EpisodeReviewed, EpisodeScored, Judged, SavedEpisode
from p2p.store.history import History
from p2p.store.session import Session


class UnknownEpisode(InputError):
    """The session has no saved episode of that number."""


def saved_episode(history: History, number: int) -> SavedEpisode:
    if number not in history.episodes.by_number:
        have = ", ".join(str(episode.number) for episode in history.episodes.kept) or "none"
        raise UnknownEpisode(f"There is no saved episode {number}. The session has: {have}.")
    return history.episodes.by_number[number]


def review(session: Session, number: int, passed: bool | None, note: str) -> None:
    saved_episode(session.history, number)
    version = session.history.version
    session.emit(EpisodeReviewed(number=number, version=version, passed=passed, note=note.strip()))


def judge_episode(session: Session, lab: Lab, criteria: Criteria, episode: SavedEpisode) -> Judged | None:
    """None if it is too short for the criteria, or if their code fails on it."""
    return _judged(lab, criteria, episode, session.episode_folder(episode.number) / TRAJECTORY)


def score_episodes(session: Session, lab: Lab) -> None:
    """Brings every saved episode up to the current criteria."""
    for frozen in session.history.versions[-1:]:
        for episode in session.history.episodes.kept:
            if episode.measured and frozen.version not in episode.scores:
                judged = judge_episode(session, lab, frozen.criteria, episode)
                others = session.episode_folder(episode.number) / BRANCHES
                alone = _judged(lab, frozen.criteria, episode, others) if others.exists() else None
                session.emit(
                    EpisodeScored(number=episode.number, version=frozen.version, judged=judged, alone=alone)
                )


def _judged(lab: Lab, criteria: Criteria, episode: SavedEpisode, trajectory: Path) -> Judged | None:
    if not episode.saved.lasts(criteria.seconds):
        return None
    try:
        report = lab.judge(criteria, trajectory)
    except JobFailed as error:
        if error.kind != "code":
            raise
        return None
    required = {criterion.name for criterion in criteria.criteria if criterion.required}
    return Judged(
        passed=report.passes[0],
        score=report.scores[0],
        values={measured.name: measured.values[0] for measured in report.measured},
        missed=[m.name for m in report.measured if m.scores[0] < 1 and m.name in required],
    )
