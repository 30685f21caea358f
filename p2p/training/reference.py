"""A reference motion: a plan or a posed sketch, which a policy is trained to follow. NumPy alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from p2p.envs.robot import Robot
from p2p.envs.trajectory import Episode

Read = Callable[[str], np.ndarray]
"""Gives a `State` field of every environment."""


@dataclass(frozen=True)
class Reference:
    """A row for each control step. Past the last, a loop goes round again and any other motion holds."""

    joint_pos: np.ndarray
    root_quat: np.ndarray
    root_ang_vel: np.ndarray
    com_vel: np.ndarray
    height: np.ndarray
    """Of the centre of mass."""
    clearance: np.ndarray
    """Of its lowest part."""
    shape: np.ndarray
    """Each part's place, from the centre of mass."""
    period: np.ndarray
    """How many of the last rows repeat; 0 for none."""

    @classmethod
    def of(cls, ep: Episode, period: int = 0) -> "Reference":
        fields = (ep.joint_pos, ep.root_quat, ep.root_ang_vel, ep.com_vel)
        read = ep.arrays.__getitem__
        height = com_height(read, ep.robot.on_terrain)
        landed = np.maximum.accumulate(ep.touching("whole_body"))  # the drop from the start is no flight
        clearance = ep.clearance("whole_body") * landed * ("z" in ep.robot.freedoms)
        return cls(*fields, height, clearance, shape_of(read, ep.robot), np.array(period))

    def __len__(self) -> int:
        return len(self.height)

    @property
    def tumbles(self) -> bool:
        """At some time it is in the air, and tipped past the horizontal."""
        return bool(((np.square(self.root_quat[:, 1:3]).sum(1) > 0.5) & (self.clearance > 0.01)).any())

    def rows(self, step: np.ndarray) -> np.ndarray:
        if not self.period:
            return np.minimum(step, len(self) - 1)
        first = len(self) - self.period
        return np.where(step < first, step, first + (step - first) % self.period)

    def phase(self, rows: np.ndarray) -> np.ndarray:
        """(N, 9): how far the motion has got, coarsely and finely. In a loop, how far the cycle has."""
        first = len(self) - self.period
        progress = np.minimum(rows / max(first, 1), 1)[:, None]
        if self.period:
            angles = 2 * np.pi * ((rows - first) / self.period)[:, None] * [1, 2, 3, 4]
        else:
            angles = np.pi * progress * [2, 4, 8, 16]
        return np.concatenate([progress, np.sin(angles), np.cos(angles)], axis=1)

    def errors(self, read: Read, rows: np.ndarray, on_terrain: bool) -> dict[str, np.ndarray]:
        """The reference less the robot, each (N, k). Orientation is in the root's frame."""
        return {
            "orientation": _rotation_between(read("root_quat"), self.root_quat[rows]),
            "height": (self.height[rows] - com_height(read, on_terrain))[:, None],
            "velocity": self.com_vel[rows] - read("com_vel"),
            "joints": self.joint_pos[rows] - read("joint_pos"),
        }


def com_height(read: Read, on_terrain: bool) -> np.ndarray:
    return read("com_pos")[:, 2] - (read("ground").mean(1) if on_terrain else 0)


def shape_of(read: Read, robot: Robot) -> np.ndarray:
    return read("part_pos")[:, robot.index("whole_body")] - read("com_pos")[:, None]


def _rotation_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As a rotation vector, the shorter way round."""
    (aw, ax, ay, az), (bw, bx, by, bz) = a.T, b.T
    w = aw * bw + ax * bx + ay * by + az * bz
    vector = np.stack(
        [
            aw * bx - ax * bw - ay * bz + az * by,
            aw * by - ay * bw - az * bx + ax * bz,
            aw * bz - az * bw - ax * by + ay * bx,
        ],
        axis=1,
    )
    sine = np.sqrt(np.square(vector).sum(1)) + 1e-9
    return vector * (np.copysign(2, w) * np.arctan2(sine, np.abs(w)) / sine)[:, None]
