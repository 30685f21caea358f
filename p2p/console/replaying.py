"""A saved episode's figures at every step, for its replay."""

from contextlib import closing
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from p2p.console.kit import Kit, Source
from p2p.console.reviewing import saved_episode
from p2p.envs.trajectory import Episode
from p2p.runner.recording import Recording, actuator_names, read_terms
from p2p.store.episodes import Segment

DECIMALS = 4


class Timeline(BaseModel):
    """Item t of every list is of step t: the state before it, its action, and what that earned."""

    dt: float
    steps: int
    segments: list[Segment]
    actions: dict[str, list[float]]
    states: dict[str, dict[str, list[float]]]
    terms: dict[str, list[float]]


def timeline(folder: Path) -> Timeline:
    recording = Recording.load(folder)
    ep = recording.episode()
    return Timeline(
        dt=ep.dt,
        steps=recording.steps,
        segments=recording.segments,
        actions=dict(zip(actuator_names(ep.robot), map(_rounded, ep.action[1:].T), strict=True)),
        states={
            title: {name: _rounded(values[:-1]) for name, values in lines.items()}
            for title, lines in _states(ep).items()
            if lines
        },
        terms=read_terms(folder),
    )


def _states(ep: Episode) -> dict[str, dict[str, np.ndarray]]:
    joints, freedoms = [joint.name for joint in ep.robot.joints], ep.robot.freedoms
    axes = {name: "xyz".index(name) for name in freedoms if len(name) == 1}
    return {
        "Joint positions, rad or m": dict(zip(joints, ep.joint_pos.T, strict=True)),
        "Joint velocities, rad/s or m/s": dict(zip(joints, ep.joint_vel.T, strict=True)),
        "Root pose, m and rad": {
            name: ep.root_pos[:, axes[name]] if name in axes else ep.arrays[name] for name in freedoms
        },
        "Centre of mass velocity, m/s": {name: ep.com_vel[:, axis] for name, axis in axes.items()},
    }


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(DECIMALS).tolist()


def critic_values(kit: Kit, number: int, source: Source, pictures: bool) -> list[float | None]:
    """A critic's value in the state before each step. A server is not asked about every one."""
    kit.session.catch_up()
    saved_episode(kit.session.history, number)
    frames, values = Recording.load(kit.session.episode_folder(number)).frames, []
    with (
        closing(kit.viewfinder()) as viewfinder,
        closing(kit.mind(source, viewfinder if pictures else None, acts=False, values=True)) as critic,
    ):
        for index in range(1, len(frames)):
            values.append(critic.opinion(frames[:index]).value)
    return values
