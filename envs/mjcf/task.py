"""A person's robot as a task: its start states, its observation, its actions and its randomisation."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs.mjcf.anatomy import OwnAnatomy
from p2p.envs.mjcf.controls import steady_activations
from p2p.envs.mjcf.ground import Lowering
from p2p.envs.mjcf.physics import lengthen_substeps
from p2p.envs.mjcf.setup import ActionMap, Setup, Start, restore
from p2p.envs.mujoco.anatomy import JOINT
from p2p.envs.mujoco.stock import Outcome, Task

NOISE_SHARES = (1.0, 0.5, 0.25, 0.0)
"""Noise that would put a limb into a wall or a ceiling is tried smaller."""
GAP = 2e-4
"""The most that an episode starts above the ground, in m."""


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
        restore(self.data, setup.home)
        self._lowering = Lowering(model, self.data, anatomy.root, anatomy.carrying)
        self._settles = self._lowering.falls and setup.format_version > 1
        self._overlaps = [self._overlap(start) for start in setup.starts]

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        rng, setup, data = self.np_random, self.setup, self.data
        start = setup.starts[drawn := rng.integers(len(setup.starts))]
        angles, speeds = rng.uniform(-1, 1, (2, len(self._qpos))) * self._units
        for share in NOISE_SHARES:
            restore(data, start.state)
            noisy = data.qpos[self._qpos] + share * setup.joint_noise * angles
            data.qpos[self._qpos] = np.clip(noisy, *self._limits)
            if not self._settles or self._settle(start, self._overlaps[drawn]):
                break
        data.qvel[self._qvel] += setup.velocity_noise * speeds

    def _overlap(self, start: Start) -> float:
        """How far the start itself is in a wall. Noise may add nothing to that."""
        restore(self.data, start.state)
        return self._lowering.depth() if self._settles else 0.0

    def _settle(self, start: Start, overlap: float) -> bool:
        lowering = self._lowering
        if (start.grounded or lowering.supported()) and not lowering.settle(self.model.stat.extent, GAP):
            return False
        return lowering.depth() <= overlap + 1e-4


class OwnTask(Task):
    sees = (
        "the positions and velocities of its root, its joints and any loose objects, but not where it is on "
        "the floor; its actuators' activations, and its last action. A free root's orientation is a "
        "quaternion, and a joint without limits is a sine and a cosine, so neither can count turns"
    )

    def __init__(self, env: OwnEnv, batch: Batch) -> None:
        super().__init__(env, batch)
        anatomy, model = env.anatomy, env.model
        self._actions = ActionMap(env.setup.controls)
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
        angles, action = self.qpos[:, self._turning], self.action()
        columns = [self.qpos[:, self._shown], np.sin(angles), np.cos(angles), self.qvel, self._act, action]
        return np.concatenate(columns, axis=1)

    def outcome(self, velocity: np.ndarray, action: np.ndarray) -> Outcome:
        return {}, self._never

    def rest(self, qpos: np.ndarray) -> dict[str, np.ndarray]:
        """As at home, but an integrating servo holds the pose given."""
        model, home, data = self.batch.model, self.env.anatomy.home, self._scratch
        fields = {name: getattr(home, name) for name in self.env.setup.home if name not in ("qpos", "qvel")}
        if "act" in fields:
            data.ctrl, rows = home.ctrl, []
            for pose in (home.qpos, *np.atleast_2d(qpos)):
                data.qpos = pose
                rows.append(steady_activations(model, data))
            fields["act"] = home.act + np.array(rows[1:]) - rows[0]
        return fields

    def action(self) -> np.ndarray:
        return self._actions.action(self._ctrl)

    def drive(self, action: np.ndarray) -> None:
        self._ctrl[:] = self._actions.ctrl(action)
        if self._pushed:
            rng, asked = self.env.np_random, self.env.setup.randomisation
            hit = np.flatnonzero(rng.random(len(action)) < self.env.dt / asked.push_every)
            angles, sizes = rng.uniform(0, 2 * np.pi, len(hit)), rng.uniform(0, asked.push, len(hit))
            for (_, dof), share in zip(self._horizontal, (np.cos(angles), np.sin(angles)), strict=False):
                self.qvel[hit, dof] += sizes * share

    def randomise(self) -> list[str]:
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
        fields = ("body_mass", "body_inertia", "geom_friction", "pair_friction")
        return [name for name in fields if batch.expanded(name) is not None]
