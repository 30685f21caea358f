"""Recorded episodes: every `State` field and a restorable simulator state, per step."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2p.envs.readings import Readings, fields_of
from p2p.envs.robot import Robot

FORMAT_VERSION = 1
SIMULATOR_FIELDS = ("qpos", "qvel", "sim_state")


class Episode(Readings[np.ndarray]):
    """One episode, or a window of it, as read-only NumPy arrays over time. Frame 0 is the reset."""

    def __init__(self, robot: Robot, arrays: dict[str, np.ndarray]) -> None:
        super().__init__(robot)
        self.arrays: dict[str, np.ndarray]
        vars(self).update(arrays=arrays)

    def _fetch(self, field: str) -> np.ndarray:
        view = self.arrays[field].view()
        view.flags.writeable = False
        return view

    def _least(self, values: np.ndarray) -> np.ndarray:
        return values.min(-1)

    def __len__(self) -> int:
        return len(self.arrays["time"])

    @property
    def seconds(self) -> float:
        return max(len(self) - 1, 0) * self.dt

    def window(self, start: float = 0.0, end: float | None = None) -> "Episode":
        """The frames from `start` to `end` seconds into this episode. Negative times count from its end."""

        def frame(time: float) -> int:
            return max(round((time if time >= 0 else self.seconds + time) / self.dt), 0)

        frames = slice(frame(start), None if end is None else frame(end) + 1)
        return Episode(self.robot, {name: array[frames] for name, array in self.arrays.items()})


@dataclass(frozen=True)
class Trajectory:
    robot: Robot
    arrays: dict[str, np.ndarray]
    """Each of `FIELDS` and `SIMULATOR_FIELDS` as (episodes, steps + 1, ...)."""
    length: np.ndarray
    """Steps per episode. Frames past it are zeros."""
    seeds: np.ndarray
    """Each episode's reset seed."""

    def __len__(self) -> int:
        return len(self.length)

    def episode(self, index: int) -> Episode:
        frames = self.length[index] + 1
        return Episode(self.robot, {name: array[index, :frames] for name, array in self.arrays.items()})

    def episodes(self) -> list[Episode]:
        return [self.episode(index) for index in range(len(self))]

    @classmethod
    def of(cls, ep: Episode) -> "Trajectory":
        arrays = {name: array[None] for name, array in ep.arrays.items()}
        return cls(ep.robot, arrays, np.array([len(ep) - 1]), np.zeros(1, int))

    @classmethod
    def joined(cls, parts: Sequence["Trajectory"]) -> "Trajectory":
        """All their episodes, which are of one robot."""
        frames = max(part.arrays["time"].shape[1] for part in parts)

        def padded(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, 0), (0, frames - array.shape[1]), *[(0, 0)] * (array.ndim - 2)])

        robot = min((part.robot for part in parts), key=lambda r: len(r.fields))  # older ones have fewer
        arrays = {name: np.concatenate([padded(p.arrays[name]) for p in parts]) for name in fields_of(robot)}
        length, seeds = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("length", "seeds")
        )
        return cls(robot, arrays, length, seeds)

    def save(self, path: Path, on_array: Callable[[], None] = lambda: None) -> None:
        """As an npz, at the lightest compression: NumPy's own takes as long as the simulation did."""
        header = {"format_version": FORMAT_VERSION, "robot": self.robot.to_json()}
        contents: dict = {**header, "length": self.length, "seeds": self.seeds, **self.arrays}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, values in contents.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)
                on_array()

    @classmethod
    def load(cls, path: Path) -> "Trajectory":
        with np.load(path) as file:
            if file["format_version"] > FORMAT_VERSION:
                raise ValueError(f"{path} was written by a newer p2p. Upgrade p2p to read it.")
            robot = Robot.from_json(str(file["robot"]))
            arrays = {name: file[name] for name in (*fields_of(robot), *SIMULATOR_FIELDS)}
            return cls(robot, arrays, file["length"], file["seeds"])
