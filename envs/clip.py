"""A motion clip, as it has been put on a robot: what a sketch plays, and what the judge compares with."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from p2p.envs.robot import Robot, per_robot
from p2p.envs.user_code import CodeError

CLIP = "clip.npz"
ARRAYS = ("pose", "com", "parts", "clearance")
PLANTED, LIFTED = 0.012, 0.03
"""In robot sizes: a part of a clip is on the floor below the first, and off it above the second."""
SLOWEST, FASTEST = 0.25, 3.0
VELOCITY_STEP, START_SECONDS = 0.1, 0.05


@dataclass(frozen=True)
class MotionClip:
    """A row for each control step."""

    dt: float
    pose: np.ndarray
    """The root's roll, pitch and yaw, and then the joints."""
    com: np.ndarray
    parts: np.ndarray
    """Their places, from the point on the floor below the centre of mass."""
    clearance: np.ndarray
    loops: bool
    """It ends as it began, but for its travel and whole turns."""

    @property
    def seconds(self) -> float:
        return (len(self.pose) - 1) * self.dt

    def at(self, name: str, times: np.ndarray) -> np.ndarray:
        """One of `ARRAYS`. Past its end, a loop goes round again and any other clip holds."""
        values, last = getattr(self, name), len(self.pose) - 1
        frames = np.maximum(times / self.dt, 0)
        cycles, frames = np.divmod(frames, last) if self.loops else (0 * frames, frames.clip(max=last))
        before = np.minimum(frames.astype(int), last - 1)
        share, cycles = (each.reshape(-1, *[1] * (values.ndim - 1)) for each in (frames - before, cycles))
        return values[before] * (1 - share) + values[before + 1] * share + cycles * (values[-1] - values[0])

    def start_rate(self, name: str) -> np.ndarray:
        """How fast one of `ARRAYS` changes over the first `START_SECONDS`."""
        return np.diff(self.at(name, np.array([0.0, START_SECONDS])), axis=0)[0] / START_SECONDS


def save_clips(path: Path, once: MotionClip, cycle: MotionClip) -> None:
    arrays: dict[str, Any] = {
        f"{c.loops:d}/{name}": getattr(c, name) for c in (once, cycle) for name in ARRAYS
    }
    np.savez_compressed(path, **arrays)


def clip_of(robot: Robot, loop: bool) -> MotionClip:
    if not robot.clip:
        raise CodeError("there is no clip. Start a session with --motion FILE.")
    return _load(robot.clip.file, robot.dt, bool(loop))


@per_robot
def velocities(robot: Robot, loop: bool) -> list[list[float]]:
    """Of its centre of mass along x and y, every `VELOCITY_STEP` seconds."""
    clip = clip_of(robot, loop)
    path = clip.at("com", np.arange(round(clip.seconds / VELOCITY_STEP) + 1) * VELOCITY_STEP)[:, :2]
    return (np.diff(path, axis=0) / VELOCITY_STEP).tolist()


@lru_cache(2)
def _load(file: str, dt: float, loop: bool) -> MotionClip:
    with np.load(file) as arrays:
        return MotionClip(dt, **{name: arrays[f"{loop:d}/{name}"] for name in ARRAYS}, loops=loop)
