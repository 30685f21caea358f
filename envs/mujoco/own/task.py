"""A person's robot as a task: its start states, its observation, its actions and its randomisation."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs.mujoco.anatomy import JOINT
from p2p.envs.mujoco.own.anatomy import OwnAnatomy
from p2p.envs.mujoco.own.physics import lengthen_substeps
from p2p.envs.mujoco.own.setup import Setup
from p2p.envs.mujoco.stock import Outcome, Task


class OwnEnv:
    """What the simulator needs of a Gymnasium environment."""

    def __init__(self, anatomy: OwnAnatomy, setup: Setup) -> None:
        self.anatomy, self.setup, model = anatomy, setup, anatomy.model
        self.model, self.data, self.np_random = model, mujoco.MjData(model), np.random.default_rng(0)
        self.frame_skip, self.dt = setup.substeps, setup.substeps * model.opt.timestep
        joints = np.array(anatomy.joints, int)
        self._qpos, self._qvel = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._units = np.where(model.jnt_type[joints] == JOINT.mjJNT_HINGE.value, 1.0, 0.1)
        self._limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        rng, setup, data = self.np_random, self.setup, self.data
        data.qpos, data.qvel = np.split(setup.starts[rng.integers(len(setup.starts))], [self.model.nq])
        angles, speeds = rng.uniform(-1, 1, (2, len(self._qpos))) * self._units
        data.qpos[self._qpos] = np.clip(data.qpos[self._qpos] + setup.joint_noise * angles, *self._limits)
        data.qvel[self._qvel] += setup.velocity_noise * speeds


class OwnTask(Task):
    sees = (
        "the positions and velocities of its root, its joints and any loose objects, but not where it is on "
        "the floor; its actuators' activations, and its last action. A free root's orientation is a "
        "quaternion, and a joint without limits is a sine and a cosine, so neither can count turns"
    )

    def __init__(self, env: OwnEnv, batch: Batch) -> None:
        super().__init__(env, batch)
        anatomy, model = env.anatomy, env.model
        self._offsets, self._scales = np.array([(c.offset, c.scale) for c in env.setup.controls]).T
        self._horizontal = [
            (model.jnt_qposadr[joint] + axis, model.jnt_dofadr[joint] + axis)
            for joint in anatomy.carrying
            for axis in self._level_axes(joint)
        ]
        hinges = [joint for joint in anatomy.joints if model.jnt_type[joint] == JOINT.mjJNT_HINGE]
        self._turning = [model.jnt_qposadr[joint] for joint in hinges if not model.jnt_limited[joint]]
        self._shown = np.setdiff1d(range(model.nq), [*(at for at, _ in self._horizontal), *self._turning])
        self._ctrl, self._act, self._pushed = batch.bind("ctrl"), batch.bind("act"), False

    def _level_axes(self, joint: int) -> range:
        kind, axis = self.env.model.jnt_type[joint], self.env.anatomy.home.xaxis[joint]
        return range(2 if kind == JOINT.mjJNT_FREE else int(kind == JOINT.mjJNT_SLIDE and abs(axis[2]) < 0.5))

    @staticmethod
    def quicken(env: Any, model: mujoco.MjModel) -> int:
        Task.quicken(env, model)
        lengthen_substeps(model, env.frame_skip, env.setup.quick_substeps)
        return env.setup.quick_substeps

    def kinematic(self) -> np.ndarray:
        angles, action = self.qpos[:, self._turning], (self._ctrl - self._offsets) / self._scales
        columns = [self.qpos[:, self._shown], np.sin(angles), np.cos(angles), self.qvel, self._act, action]
        return np.concatenate(columns, axis=1)

    def outcome(self, velocity: np.ndarray, action: np.ndarray) -> Outcome:
        return {}, self._never

    def rest(self, ids: np.ndarray) -> None:
        self._ctrl[ids] = self._offsets

    def drive(self, action: np.ndarray) -> None:
        self._ctrl[:] = self._offsets + self._scales * action
        if self._pushed:
            rng, asked = self.env.np_random, self.env.setup.randomisation
            hit = np.flatnonzero(rng.random(len(action)) < self.env.dt / asked.push_every)
            angles, sizes = rng.uniform(0, 2 * np.pi, len(hit)), rng.uniform(0, asked.push, len(hit))
            for (_, dof), share in zip(self._horizontal, (np.cos(angles), np.sin(angles)), strict=False):
                self.qvel[hit, dof] += sizes * share

    def randomise(self) -> None:
        """Each simulation keeps its mass and friction, which the seed alone decides."""
        asked, rng, batch = self.env.setup.randomisation, self.env.np_random, self.batch
        self._pushed = asked.push > 0
        if tuple(asked.mass) != (1, 1):
            factors, bodies = rng.uniform(*asked.mass, (batch.nsim, 1)), self.env.anatomy.bodies
            batch.expand("body_mass")[:, bodies] *= factors
            batch.expand("body_inertia")[:, bodies] *= factors[..., None]
            batch.set_const()
        if tuple(asked.friction) != (1, 1):
            factors = rng.uniform(*asked.friction, (batch.nsim, 1, 1))
            batch.expand("geom_friction")[..., :1] *= factors
            batch.expand("pair_friction")[..., :2] *= factors
