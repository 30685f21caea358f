"""Episodes saved in the console: storing, finishing in the background, a person's review, and replay."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from p2p.console.clients import film
from p2p.console.context import ConsoleContext, PolicySource
from p2p.console.measurements import measure
from p2p.console.messages import EpisodeSetup
from p2p.console.openpi import checked_address
from p2p.envs.robot import VELOCITY, Command
from p2p.envs.trajectory import Episode
from p2p.errors import InputError
from p2p.runner.episodes import Recording, actuator_names, read_terms, score_episodes, write_terms
from p2p.store.episodes import EpisodeFilmed, EpisodeReviewed, EpisodeSaved, SavedEpisode, Segment
from p2p.store.history import History
from p2p.store.session import Session
from p2p.training.results import TRAJECTORY

FILM = "film"
"""The folder of an episode's videos."""
DECIMALS = 4


def save(
    session: Session,
    recording: Recording,
    terms: list[dict[str, float]],
    evaluation: str | None,
    setup: EpisodeSetup,
) -> int:
    """Store the frames, with each step's `terms`, and return the episode's number. `finish` does the rest."""
    folder, server = None, checked_address(setup.policy) if isinstance(setup.policy, str) else None
    if not recording.steps:
        raise InputError("The episode has no steps yet, so there is nothing to save.")
    try:
        number = _claim_number(session)
        recording.save(folder := session.episode_folder(number))
        if names := list(terms[0]):
            write_terms(folder, recording.robot.dt, {name: [t[name] for t in terms] for name in names})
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
            pictures=bool(server and setup.pictures),
            mapping=setup.mapping if server else "",
            robot=setup.robot or None,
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


def finish(ctx: ConsoleContext, number: int, on_pictures: Callable[[int], None] = lambda drawn: None) -> None:
    """Measure, judge and film a saved episode, skipping what the log shows to be done. It asks no server."""
    session, folder = ctx.session, ctx.session.episode_folder(number)
    with FileLock(folder / "finishing.lock"):
        session.catch_up()
        episode = session.history.episodes.by_number[number]
        if not episode.measured:
            session.emit(measure(ctx, episode.saved, run_policy=not episode.saved.server))
        score_episodes(session, ctx.jobs)
        if not episode.filmed:
            film(ctx.jobs, ctx.renders, ctx.robot, folder / TRAJECTORY, [0], folder / FILM, on_pictures)
            session.emit(EpisodeFilmed(number=number))


def measure_takeovers(ctx: ConsoleContext, number: int) -> None:
    """Run the policy from where the takeovers began, if `finish` left that to do or it failed."""
    session, folder = ctx.session, ctx.session.episode_folder(number)
    with FileLock(folder / "measuring.lock"):  # not `finish`'s, which an export must be able to take
        session.catch_up()
        if (episode := session.history.episodes.by_number[number]).unmeasured_takeovers:
            measured = measure(ctx, episode.saved)
            with FileLock(folder / "finishing.lock"):
                session.emit(measured)
                score_episodes(session, ctx.jobs)


class UnknownEpisode(InputError):
    """The session has no saved episode of that number."""


def saved_episode(history: History, number: int) -> SavedEpisode:
    if number not in history.episodes.by_number:
        have = ", ".join(str(episode.number) for episode in history.episodes.listed) or "none"
        raise UnknownEpisode(f"There is no saved episode {number}. The session has: {have}.")
    return history.episodes.by_number[number]


class NoteConflict(InputError):
    """The note is no longer the one that an edit began from."""


def review(session: Session, number: int, passed: bool | None, note: str) -> None:
    amend_review(session, number, {"passed": passed, "note": note})


def amend_review(session: Session, number: int, changes: dict[str, Any], replaces: str | None = None) -> None:
    """Changes `passed`, `note` or both, and keeps the other. `replaces` is the note that was edited."""
    with FileLock(session.folder / "review.lock"):
        session.catch_up()
        episode = saved_episode(session.history, number)
        note = changes.get("note", episode.note).strip()
        if replaces is not None and episode.note not in (replaces.strip(), note):
            now = f"now reads “{episode.note}”" if episode.note else "is now empty"
            raise NoteConflict(f"The note was changed elsewhere, and {now}.")
        # A note alone must not renew a pass that has lapsed.
        version = episode.review.version if episode.review and "passed" not in changes else None
        session.emit(
            EpisodeReviewed(
                number=number,
                version=session.history.version if version is None else version,
                passed=changes.get("passed", episode.passed),
                note=note,
            )
        )


class Timeline(BaseModel):
    """Item t of every list is of step t: the state before it, its action, and what that earned."""

    dt: float
    steps: int
    segments: list[Segment]
    actions: dict[str, list[float]]
    states: dict[str, dict[str, list[float]]]
    terms: dict[str, list[float]]


def timeline(folder: Path, on_robot: bool = False) -> Timeline:
    recording = Recording.load(folder)
    ep = recording.episode()
    return Timeline(
        dt=ep.dt,
        steps=recording.steps,
        segments=recording.segments,
        actions=dict(zip(actuator_names(ep.robot), map(_rounded, ep.action[1:].T), strict=True)),
        states={
            title: {name: _rounded(values[:-1]) for name, values in lines.items()}
            for title, lines in _states(ep, on_robot).items()
            if lines
        },
        terms=read_terms(folder),
    )


def _states(ep: Episode, on_robot: bool) -> dict[str, dict[str, np.ndarray]]:
    joints, freedoms = [joint.name for joint in ep.robot.joints], ep.robot.freedoms
    freedoms = tuple(name for name in freedoms if len(name) > 1 or not on_robot)
    commands = [name for command in ep.robot.commands for name in number_names(command)]
    axes = {name: "xyz".index(name) for name in freedoms if len(name) == 1}
    return {
        "Joint positions, rad or m": dict(zip(joints, ep.joint_pos.T, strict=True)),
        "Joint velocities, rad/s or m/s": dict(zip(joints, ep.joint_vel.T, strict=True)),
        "Root pose, m and rad": {
            name: ep.root_pos[:, axes[name]] if name in axes else ep.arrays[name] for name in freedoms
        },
        "Centre of mass velocity, m/s": {name: ep.com_vel[:, axis] for name, axis in axes.items()},
        "Commands": {name: ep.commands[:, column] for column, name in enumerate(commands)},
    }


def number_names(command: Command) -> list[str]:
    if command.name == VELOCITY:
        return ["forward, m/s", "left, m/s", "turn left, rad/s"]
    return (
        [f"{command.name} {index + 1}" for index in range(command.size)]
        if command.size > 1
        else [command.name]
    )


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(DECIMALS).tolist()


def critic_values(
    ctx: ConsoleContext, number: int, source: PolicySource, pictures: bool, mapping: str = ""
) -> list[float | None]:
    """A critic's value in the state before each step. A server is not asked about every one."""
    ctx.session.catch_up()
    if saved_episode(ctx.session.history, number).saved.robot:
        raise InputError("A critic reads the true state, which an episode on a robot lacks.")
    frames, values = Recording.load(ctx.session.episode_folder(number)).frames, []
    with (
        closing(ctx.renderer()) as renderer,
        closing(
            ctx.actor_critic(source, renderer if pictures else None, mapping, acts=False, values=True)
        ) as critic,
    ):
        for index in range(1, len(frames)):
            values.append(critic.predict(frames[:index]).value)
    return values
