"""The code judge's verdicts on saved episodes."""

from pathlib import Path

from p2p.judges.criteria import Criteria
from p2p.runner.recording import BRANCHES
from p2p.store.episodes import EpisodeScored, Judged, SavedEpisode
from p2p.store.session import Session
from p2p.training.files import TRAJECTORY
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed


def judge_episode(
    session: Session, jobs: JobClient, criteria: Criteria, episode: SavedEpisode
) -> Judged | None:
    """None if it is too short for the criteria, or if their code fails on it."""
    return _judged(jobs, criteria, episode, session.episode_folder(episode.number) / TRAJECTORY)


def score_episodes(session: Session, jobs: JobClient) -> None:
    """Brings every saved episode up to the current criteria."""
    for frozen in session.history.versions[-1:]:
        for episode in session.history.episodes.kept:
            if episode.measured and frozen.version not in episode.scores:
                judged = judge_episode(session, jobs, frozen.criteria, episode)
                others = session.episode_folder(episode.number) / BRANCHES
                alone = _judged(jobs, frozen.criteria, episode, others) if others.exists() else None
                session.emit(
                    EpisodeScored(number=episode.number, version=frozen.version, judged=judged, alone=alone)
                )


def _judged(jobs: JobClient, criteria: Criteria, episode: SavedEpisode, trajectory: Path) -> Judged | None:
    if not episode.saved.lasts(criteria.seconds):
        return None
    try:
        report = jobs.judge(criteria, trajectory)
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
