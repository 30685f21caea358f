"""Puts a simulator's robots in poses, and finds the pose that a keyframe asks for."""

from collections.abc import Sequence

import numpy as np

from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Episode
from p2p.reward_templates.sketch import ANGLES, Keyframe

SHAPE = ("part_pos", "part_quat", "part_clearance", "com_pos", "root_pos")
START_SEEDS = 15


class Poser:
    """A pose is a row of the root's roll, pitch and yaw, followed by `joint_pos`."""

    def __init__(self, sim: Simulator) -> None:
        self.sim, self.robot = sim, sim.robot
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

    def read(self, poses: np.ndarray, shift: np.ndarray | None = None) -> Episode:
        """The `SHAPE` fields, with the root `shift` m from where it stands."""
        qpos = self.qpos(poses, np.zeros((len(poses), 3)) if shift is None else shift)
        qvel = np.zeros((len(poses), self.sim.read("qvel").shape[1]))
        fields = (*SHAPE, *["ground"] * self.robot.on_terrain)
        return Episode(self.robot, self.read_states(fields, qpos, qvel, poses, np.zeros(len(poses))))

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
        return dict(zip(fields, map(np.concatenate, zip(*batches, strict=True)), strict=True))

    def lowest(self, shape: Episode) -> np.ndarray:
        """How far each pose must come down to rest on the floor."""
        return shape.part_clearance[:, self.solid].min(1) * self.falls

    def stated(self, key: Keyframe, angles: np.ndarray) -> np.ndarray:
        pose = np.concatenate([angles, self.home[3:]])
        for column, value in key.joints.items():
            pose[3 + column] = value
        return pose.clip(self.low, self.high)
