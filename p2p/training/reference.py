"""A reference motion: a plan or a posed sketch, which a policy is trained to follow."""

from dataclasses import dataclass

import numpy as np

from p2p.envs.arrays import Array, namespace
from p2p.envs.robot import Robot
from p2p.envs.simulator import Read
from p2p.envs.trajectory import Episode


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

    def rows(self, step: Array) -> Array:
        if not (period := int(self.period)):
            return step.clip(max=len(self) - 1)
        first = len(self) - period
        return namespace(step).where(step < first, step, first + (step - first) % period)

    def phase(self, rows: Array) -> Array:
        """(N, 9): how far the motion has got, coarsely and finely. In a loop, how far the cycle has."""
        xp, period = namespace(rows), int(self.period)
        first = len(self) - period
        progress = (rows / max(first, 1)).clip(max=1)
        turns, multiples = ((rows - first) / period, (1, 2, 3, 4)) if period else (progress, (1, 2, 4, 8))
        angles = xp.stack([2 * np.pi * multiple * turns for multiple in multiples])
        return xp.concatenate([progress[None], xp.sin(angles), xp.cos(angles)]).T

    def errors(self, read: Read, rows: Array, on_terrain: bool) -> dict[str, Array]:
        """The reference less the robot, each (N, k). Orientation is in the root's frame."""
        return {
            "orientation": _rotation_between(read("root_quat"), self.root_quat[rows]),
            "height": (self.height[rows] - com_height(read, on_terrain))[:, None],
            "velocity": self.com_vel[rows] - read("com_vel"),
            "joints": self.joint_pos[rows] - read("joint_pos"),
        }


def com_height(read: Read, on_terrain: bool) -> Array:
    return read("com_pos")[:, 2] - (read("ground").mean(1) if on_terrain else 0)


def shape_of(read: Read, robot: Robot) -> Array:
    return read("part_pos")[:, robot.index("whole_body")] - read("com_pos")[:, None]


def _rotation_between(a: Array, b: Array) -> Array:
    """As a rotation vector, the shorter way round."""
    xp, (aw, ax, ay, az), (bw, bx, by, bz) = namespace(a), a.T, b.T
    w = aw * bw + ax * bx + ay * by + az * bz
    vector = xp.stack(
        [
            aw * bx - ax * bw - ay * bz + az * by,
            aw * by - ay * bw - az * bx + ax * bz,
            aw * bz - az * bw - ax * by + ay * bx,
        ]
    )
    sine = xp.sqrt(xp.square(vector).sum(0)) + 1e-9
    return (vector * xp.copysign(2 * xp.arctan2(sine, abs(w)) / sine, w)).T
