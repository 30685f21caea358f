"""Puts a simulator's robots in given poses and measures them. It runs no physics, and suits any simulator."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode
from p2p.reward_templates.sketch import ANGLES

SHAPE = ("part_pos", "part_quat", "part_clearance", "com_pos")
START_SEEDS = 15
AT_FLOOR = 0.01
"""A part this share of the robot's size above the floor is on it."""
NUDGE = 1e-3
"""The step of a finite difference, in rad or m. Readings are single precision."""
COMPASS = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(16) * np.pi / 8])


class Poser:
    """A pose is a row of the root's roll, pitch and yaw, followed by `joint_pos`."""

    def __init__(self, sim: Simulator, beat: Callable[[], None]) -> None:
        self.sim, self.robot, self._beat = sim, sim.robot, beat
        robot = sim.robot
        self.home = np.array([0, 0, 0, *(joint.home for joint in robot.joints)])
        self.low, self.high = np.array(
            [(-np.inf, np.inf)] * 3 + [joint.limits or (-np.inf, np.inf) for joint in robot.joints]
        ).T
        self.falls = "z" in robot.freedoms and not robot.swims
        own = [i for i, part in enumerate(robot.parts) if part.name not in robot.objects]
        self.solid = [i for i in own if robot.parts[i].collides] or own
        """The columns of the parts that the floor holds up."""

        ids = np.arange(min(START_SEEDS, sim.num_envs))
        sim.reset(ids, ids.tolist())
        starts = np.column_stack([*(sim.read(name) for name in ANGLES), sim.read("joint_pos")])[ids]
        usual = np.median(starts, axis=0)
        self.start = np.where(np.abs(usual - self.home) <= starts.std(0), self.home, usual)
        """Where episodes start, without their noise."""
        self.start_com = np.median(sim.read("com_pos")[ids], axis=0)

        self._still = np.zeros_like(sim.read("qvel")[0])
        self.standing = self.read(self.home[None])
        self._unturn = Rotation.from_quat(self.standing.part_quat[0], scalar_first=True).inv()
        self._ends = np.array([np.reshape(p.ends or p.home * 2, (2, 3)) - p.home for p in robot.parts])
        self._radii = np.array([part.thickness / 2 for part in robot.parts])

    def read(self, poses: np.ndarray, shift: np.ndarray | None = None) -> Episode:
        """The `SHAPE` fields, with the root `shift` m from where it stands."""
        qpos = self.qpos(poses, np.zeros((len(poses), 3)) if shift is None else shift)
        qvel, fields = np.tile(self._still, (len(poses), 1)), (*SHAPE, *["ground"] * self.robot.on_terrain)
        return Episode(self.robot, self.read_states(fields, qpos, qvel, poses, np.zeros(len(poses))))

    def read_around(self, pose: np.ndarray, columns: np.ndarray) -> Episode:
        """The pose, and then the same with each of these columns greater by `NUDGE`."""
        return self.read(np.vstack([pose, pose + NUDGE * np.eye(len(pose))[columns]]))

    def shift_to(self, com: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The root's shift that puts each pose's centre of mass there, along the axes that it is free in."""
        return (com - self.read(poses).com_pos) * [axis in self.robot.freedoms for axis in "xyz"]

    def qpos(self, poses: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return self.sim.qpos_of(shift, poses[:, :3], poses[:, 3:])

    def read_states(
        self, fields: Sequence[str], qpos: np.ndarray, qvel: np.ndarray, poses: np.ndarray, time: np.ndarray
    ) -> dict[str, np.ndarray]:
        sim, batches = self.sim, []
        for first in range(0, len(qpos), sim.num_envs):
            rows = slice(first, first + sim.num_envs)
            count = len(qpos[rows])
            sim.start_from(np.arange(count), qpos[rows], qvel[rows], time[rows], poses[rows, :3])
            batches.append([sim.read(name)[:count] for name in fields])
            self._beat()
        return dict(zip(fields, map(np.concatenate, zip(*batches, strict=True)), strict=True))

    def turns(self, shape: Episode, parts: Iterable[int]) -> np.ndarray:
        """(poses, parts, 3, 3): how each is turned from the way it stands."""
        parts = list(parts)
        now = Rotation.from_quat(shape.part_quat[:, parts].reshape(-1, 4), scalar_first=True).as_matrix()
        return now.reshape(len(shape.part_quat), -1, 3, 3) @ self._unturn.as_matrix()[parts]

    def undersides(self, shape: Episode, parts: Iterable[int]) -> np.ndarray:
        """(poses, parts, 2, 3): the lowest point of either end of each, taken as a capsule."""
        parts = list(parts)
        ends = shape.part_pos[:, parts, None] + self._ends[parts] @ self.turns(shape, parts).swapaxes(-1, -2)
        return ends - self._radii[parts, None, None] * [0, 0, 1]

    def bottoms(self, shape: Episode) -> np.ndarray:
        """(poses, parts): the heights of their lowest points above a level floor, whatever the terrain."""
        if self.robot.on_terrain:
            return self.undersides(shape, range(len(self.robot.parts)))[..., 2].min(2)
        return shape.part_clearance

    def resting(self, shape: Episode) -> list[int]:
        """The parts that would be on the floor in the first pose."""
        heights = self.bottoms(shape)[0, self.solid]
        return np.compress(heights < heights.min() + AT_FLOOR * self.robot.size, self.solid).tolist()


def overhang(point: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(..., directions): how far a point (..., 2) lies past all of the points (..., n, 2), each way."""
    return np.maximum(point @ COMPASS.T - (support @ COMPASS.T).max(-2), 0)
