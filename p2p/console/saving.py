"""Stores an episode at once, then does the slow rest: its reward terms, differences, verdict and videos."""

import itertools
import shutil
from collections.abc import Callable
from contextlib import closing

import numpy as np
from filelock import FileLock

from p2p.console.cameras import film
from p2p.console.differences import action_contrasts, branches, outcome_contrasts
from p2p.console.drive import Drive
from p2p.console.earnings import earnings
from p2p.console.kit import Kit
from p2p.console.minds import FAULTS
from p2p.console.recording import Recording, as_trajectory, write_terms
from p2p.console.reviewing import BRANCHES, score_episodes
from p2p.envs.trajectory import Trajectory
from p2p.errors import InputError
from p2p.jobs.faults import JobFailed
from p2p.jobs.names import TRAJECTORY
from p2p.store.episodes import Contrast, Difference, EpisodeFilmed, EpisodeMeasured, EpisodeSaved
from p2p.store.session import Session

FILM = "film"
"""The folder of an episode's videos."""


def save(session: Session, drive: Drive, evaluation: str | None, server: str | None, pictures: bool) -> int:
    """Returns the episode's number. Once it does, no frame can be lost."""
    drive.require_resolved()
    recording, folder = drive.recording, None
    if not recording.steps:
        raise InputError("The episode has no steps yet, so there is nothing to save.")
    try:
        number = _claim_number(session)
        recording.save(folder := session.episode_folder(number))
        if names := list(drive.terms[0]):
            write_terms(folder, recording.robot.dt, {name: [t[name] for t in drive.terms] for name in names})
    except OSError as error:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        raise InputError(
            f"The episode cannot be written in {session.folder}: {error.strerror or error}. It is still here."
        ) from error
    session.emit(
        EpisodeSaved(
            number=number,
            iteration=session.history.trial_of(evaluation).iteration if evaluation else None,
            evaluation=evaluation,
            server=server,
            pictures=bool(server and pictures),
            seed=recording.seed,
            steps=recording.steps,
            dt=recording.robot.dt,
            segments=recording.segments,
        )
    )
    return number


def _claim_number(session: Session) -> int:
    """By making its folder, since another server may be saving too."""
    session.episode_folder(0).parent.mkdir(exist_ok=True)
    for number in itertools.count(max(session.history.episodes.by_number, default=0) + 1):
        try:
            session.episode_folder(number).mkdir()
        except FileExistsError:
            continue
        return number
    raise AssertionError("unreachable")


def finish(kit: Kit, number: int, on_pictures: Callable[[int], None] = lambda drawn: None) -> None:
    """Does whatever the log does not show to be done."""
    session, folder = kit.session, kit.session.episode_folder(number)
    with FileLock(folder / "finishing.lock"):
        session.catch_up()
        episode = session.history.episodes.by_number[number]
        if not episode.measured:
            session.emit(_measure(kit, episode.saved))
        score_episodes(session, kit.lab)
        if not episode.filmed:
            film(kit.lab, kit.studio, kit.robot, folder / TRAJECTORY, [0], folder / FILM, on_pictures)
            session.emit(EpisodeFilmed(number=number))


def _measure(kit: Kit, saved: EpisodeSaved) -> EpisodeMeasured:
    folder, gaps = kit.session.episode_folder(saved.number), []
    recording, others = Recording.load(folder), None
    try:
        others = _run_branches(kit, saved, recording)
    except FAULTS as error:
        gaps.append(f"The policy could not be run from where you took over. {error}")
    own: dict[str, np.ndarray] = {}
    rival: dict[str, np.ndarray] = {}
    if reward := kit.reward_of(saved.evaluation):
        try:
            paid = earnings(kit.lab, reward, [folder / TRAJECTORY, *[folder / BRANCHES] * bool(others)])
        except JobFailed as error:
            if error.kind != "code":
                raise
            gaps.append(f"The reward failed on this episode. {error}")
        else:
            own, rival = {name: values[0] for name, values in paid[0].terms.items()}, paid[-1].terms
            write_terms(folder, saved.dt, own)
    episode, differences = recording.episode(), []
    for index, segment in enumerate(recording.segments):
        outcomes, terms, steps = [], [], slice(segment.start, segment.end)
        if others and others.length[index] >= segment.end:
            outcomes = outcome_contrasts(episode, others.episode(index), segment)
            terms = [
                Contrast(name=name, person=values[steps].sum(), policy=rival[name][index, steps].sum())
                for name, values in own.items()
            ]
        actions = action_contrasts(recording, segment)
        differences.append(Difference(segment=segment, actions=actions, outcomes=outcomes, terms=terms))
    return EpisodeMeasured(number=saved.number, differences=differences, gaps=gaps)


def _run_branches(kit: Kit, saved: EpisodeSaved, recording: Recording) -> Trajectory | None:
    if not recording.segments:
        return None
    with closing(kit.viewfinder()) as viewfinder:
        policy = (
            kit.mind(saved.server, viewfinder if saved.pictures else None, acts=True, values=False)
            if saved.server
            else kit.trained(saved.evaluation or "")
        )
        with closing(policy):
            found = branches(kit.lab.env.open(1, stock=True), policy, recording)
    others = as_trajectory(recording.robot, recording.seed, found)
    others.save(kit.session.episode_folder(saved.number) / BRANCHES)
    return others
