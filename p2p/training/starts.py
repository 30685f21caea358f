"""Stored states that training episodes may go on from: reference-state initialisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from p2p.envs.readings import fields_of
from p2p.envs.robot import Robot
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode, Trajectory
from p2p.training.tensors import nest, section

if TYPE_CHECKING:
    from p2p.reward_templates.contract import Reward
    from p2p.reward_templates.memory import Memory

SHARE = 0.25
"""Of the episodes. The judge uses the environment's own starts, so most of training must too."""
SHARE_ALONG = 0.75
"""Along a reference motion, whose early frames are close to those starts."""
SHARED = ("rng", "steps")
"""The arrays of a simulator's snapshot that have no row for each environment."""


class Moment(NamedTuple):
    episode: int
    frame: int
    snapshot: Mapping[str, np.ndarray]
    """Of a simulator with one environment, at that frame. Without it, only the pose and velocity are set."""


@dataclass(frozen=True)
class Starts:
    """A row for each state. It holds what led to them and no reward's memory, so it suits any reward."""

    qpos: np.ndarray
    qvel: np.ndarray
    time: np.ndarray
    angles: np.ndarray | None = None
    """Roll, pitch and yaw, unwrapped, which qpos may not tell."""
    until: np.ndarray | None = None
    """The time up to which each may run, if it lies past the end of a training episode."""
    episode: np.ndarray | None = None
    frame: np.ndarray | None = None
    """Where each is in `past`."""
    past: dict[str, np.ndarray] = field(default_factory=dict)
    """Each `State` field as (episodes, frames, ...), from the reset. Without it, `mem` starts empty."""
    simulator: dict[str, np.ndarray] = field(default_factory=dict)
    """Rows of a simulator's snapshot: the last actions, contacts, activations and so on."""

    @classmethod
    def along(cls, episodes: Sequence[Episode], moments: Sequence[Moment], horizon: float) -> "Starts":
        """`horizon` is the length of a judged episode, in seconds."""

        def column(name: str) -> np.ndarray:
            return np.stack([episodes[at.episode].arrays[name][at.frame] for at in moments])

        robot = episodes[0].robot
        # Only this says where the ground or a target was, and what an arm's servos were aiming at.
        if (robot.terrain or robot.placed or robot.end_effectors) and "sim_state" in episodes[0].arrays:
            states = ({"sim_state": state[None]} for state in column("sim_state"))
            moments = [
                at._replace(snapshot=at.snapshot or own) for at, own in zip(moments, states, strict=True)
            ]
        frames = np.arange(max(at.frame for at in moments) + 1)
        per_env = set.intersection(*(set(at.snapshot) for at in moments)) - {*SHARED}
        return cls(
            column("qpos"),
            column("qvel"),
            column("time"),
            angles=np.stack([column(name) for name in ("roll", "pitch", "yaw")], axis=1),
            until=np.array([max(episodes[at.episode].time[-1], horizon) for at in moments]),
            episode=np.array([at.episode for at in moments]),
            frame=np.array([at.frame for at in moments]),
            past={
                name: np.stack([ep.arrays[name].take(frames, axis=0, mode="clip") for ep in episodes])
                for name in fields_of(robot)
                if all(name in ep.arrays for ep in episodes)  # older ones lack some
            },
            simulator={name: np.concatenate([at.snapshot[name] for at in moments]) for name in per_env},
        )

    @classmethod
    def of(cls, sim: Simulator, rows: np.ndarray) -> "Starts":
        """Those environments as they are now."""
        snapshot = sim.snapshot()
        return cls(
            sim.read("qpos")[rows],
            sim.read("qvel")[rows],
            sim.read("time")[rows],
            angles=np.stack([sim.read(name)[rows] for name in ("roll", "pitch", "yaw")], axis=1),
            simulator={name: array[rows] for name, array in snapshot.items() if name not in SHARED},
        )

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        arrays |= nest(past=self.past, simulator=self.simulator)
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Starts":
        with np.load(path) as file:
            arrays = dict(file)
        columns = {name: values for name, values in arrays.items() if "/" not in name}
        return cls(**columns, past=section(arrays, "past"), simulator=section(arrays, "simulator"))

    def memories(self, reward: "Reward | None", robot: Robot, repeat: int = 1) -> tuple["Memory", "Memory"]:
        """Those of `reward` and of `observe` in each state. It runs the file's code, every `repeat` steps."""
        # The controller writes these files, and does without torch.
        from p2p.reward_templates.contract import Reward
        from p2p.reward_templates.memory import Memory
        from p2p.reward_templates.replay import memories_at

        if reward is None or self.episode is None or self.frame is None:
            return Memory(len(self.time)), Memory(len(self.time))
        # Each episode stops at its own last state: the reward need not be defined any later.
        length, frames = np.zeros(len(self.past["time"]), int), self.frame // repeat
        np.maximum.at(length, self.episode, frames)
        past = {name: values[:, ::repeat] for name, values in self.past.items()}
        touched = self.past["contact"] | self.past["grazed"]
        for skipped in (np.roll(touched, back, axis=1) for back in range(1, repeat)):
            past["grazed"] = past["grazed"] | (skipped[:, ::repeat] & ~past["contact"])
        trajectory = Trajectory(replace(robot, dt=repeat * robot.dt), past, length, np.zeros_like(length))
        # Loaded again, because the file may have cached constants with a row for each training environment.
        return memories_at(Reward(reward.source), trajectory, self.episode, frames)

    def place(self, sim: Simulator, ids: np.ndarray, rows: np.ndarray) -> None:
        """Puts those environments in those states."""
        angles = None if self.angles is None else self.angles[rows]
        clock = np.round(self.time[rows] / sim.robot.dt) * sim.robot.dt
        sim.start_from(ids, self.qpos[rows], self.qvel[rows], clock, angles)
        if not self.simulator:
            return
        snapshot = sim.snapshot()
        for name in self.simulator.keys() & snapshot.keys():
            stored, own = self.simulator[name][rows], snapshot[name]
            if name == "observation":  # a stock simulator's has more columns, after the same leading ones
                stored = stored[:, : own.shape[1]]
            if own.shape == (sim.num_envs, *stored.shape[1:]):
                own[ids] = stored
        if "observation" not in self.simulator and sim.robot.placed and not sim.robot.deployable:
            del snapshot["observation"]  # it shows the target where the home pose has it
        sim.restore(snapshot)

    def steps_left(self, seconds: float, dt: float) -> np.ndarray:
        """To the end of an episode of `seconds`. A later state keeps its clock, and runs on to `until`."""
        whole, now = round(seconds / dt), np.round(self.time / dt)
        late = 1 if self.until is None else np.minimum(np.round(self.until / dt) - now, whole)
        return np.maximum(np.where(now < whole, whole - now, late), 1).astype(int)
