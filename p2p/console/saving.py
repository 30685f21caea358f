"""Stores an episode at once, then does the slow rest: its reward terms, differences, verdict and videos."""

import shutil
from collections.abc import Callable
from contextlib import suppress

from filelock import FileLock

from p2p.console.cameras import film
from p2p.console.drive import Drive
from p2p.console.kit import Kit
from p2p.console.measuring import measure
from p2p.errors import InputError
from p2p.runner.episodes import score_episodes
from p2p.runner.recording import write_terms
from p2p.store.episodes import EpisodeFilmed, EpisodeSaved
from p2p.store.session import Session
from p2p.training.files import TRAJECTORY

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
    number = max(session.history.episodes.by_number, default=0)
    while True:
        with suppress(FileExistsError):
            session.episode_folder(number := number + 1).mkdir()
            return number


def finish(kit: Kit, number: int, on_pictures: Callable[[int], None] = lambda drawn: None) -> None:
    """Does whatever the log does not show to be done."""
    session, folder = kit.session, kit.session.episode_folder(number)
    with FileLock(folder / "finishing.lock"):
        session.catch_up()
        episode = session.history.episodes.by_number[number]
        if not episode.measured:
            session.emit(measure(kit, episode.saved))
        score_episodes(session, kit.jobs)
        if not episode.filmed:
            film(kit.jobs, kit.renders, kit.robot, folder / TRAJECTORY, [0], folder / FILM, on_pictures)
            session.emit(EpisodeFilmed(number=number))
