"""A control step and the readings after it, as MuJoCo's CPU engine and MuJoCo Warp share them."""

import copy
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from p2p.envs import rotation
from p2p.envs.arrays import Array, beside, copy_of, float32_copy, namespace
from p2p.envs.mujoco.kinematics import Kinematics
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.simulator import Law, SimOptions, StepResult

ANGLES = ("roll", "pitch", "yaw")
CARRIED = ("observation", "_angles", "_contact_force", "_touched", "_action", "_prev_action", "_travel")
"""What a simulator keeps from step to step, besides the engine's own state."""


@dataclass(frozen=True)
class Physics:
    """The model that is stepped."""

    model: mujoco.MjModel
    substeps: int
    sensor_geoms: np.ndarray

    @classmethod
    def of(cls, loaded: LoadedModel, options: SimOptions) -> "Physics":
        env = loaded.env
        model, geoms = loaded.with_contact_sensors() if options.state else (copy.copy(env.model), [])
        substeps = loaded.task.quicken(env, model, options.tumbling) if options.quick else env.frame_skip
        return cls(model, substeps, np.asarray(geoms, int))


class BatchSimulator:
    """On a `mujoco.batch.Batch`, or on anything with its arrays. `poses` has the derived fields."""

    def __init__(
        self, loaded: LoadedModel, options: SimOptions, physics: Physics, batch: Any, poses: Any
    ) -> None:
        self.robot, self.anatomy, self.num_envs, self.batch = loaded.robot, loaded.anatomy, batch.nsim, batch
        self._loaded, self._options, self._physics = loaded, options, physics
        self._forces = options.stock and loaded.task.needs_forces
        self._task, self._xp = loaded.task(loaded.env, batch), namespace(batch.qpos)
        self._kinematics = Kinematics(loaded.anatomy, batch, poses)
        self._ours = slice(loaded.env.model.nsensordata, None)
        self._sensors = batch.bind("sensordata")[:, self._ours]
        owners = np.array([np.isin(physics.sensor_geoms, p.geoms) for p in loaded.anatomy.pieces], float).T
        self._sensor_parts, self._column_parts = (
            beside(batch.qpos, a) for a in (owners, owners.repeat(3, 0))
        )
        self._angles, self._travel = self._zeros(3), self._zeros()
        self._contact_force = self._zeros(len(self.robot.parts))
        self._touched = self._contact_force > 0
        self._action, self._prev_action = self._zeros(physics.model.nu), self._zeros(physics.model.nu)
        self.observation = self._xp.zeros_like(self._observe())

    def _zeros(self, *shape: int) -> Array:
        like = self.batch.qpos
        return self._xp.zeros((self.num_envs, *shape), dtype=like.dtype, device=like.device)

    def _simulate(self, law: Law, steps: int) -> tuple[Array, Array]:
        """Returns which environments blew up, and for each contact sensor's column, 0 if it read no force.

        Every substep is read, or a head could bounce off the floor between two steps unseen.
        """
        raise NotImplementedError

    def _update_poses(self) -> None:
        """After a step, poses are a substep old. A `State` gives them as they are now."""
        raise NotImplementedError

    def _random(self, shape: tuple[int, ...]) -> Array:
        return self._loaded.env.np_random.random(shape)

    def _drive(self, law: Law) -> None:
        self._action = law(lambda field: getattr(self._kinematics, field)())
        self._task.drive(self._action)
        if self._options.training and not self._options.nominal:
            self._task.shove(self._random)

    def follow(self, law: Law, steps: int) -> StepResult:
        xp, seconds, before, previous = self._xp, steps * self.robot.dt, self._travel, self._action
        diverged, pressed = self._simulate(law, steps)
        self._prev_action, self._action = previous, xp.asarray(self._action, dtype=previous.dtype, copy=True)
        self._touched = pressed @ self._column_parts > 0
        self.observation, self._contact_force = self._observe(), self._forces_on_parts(self._sensors)
        terms: dict[str, Array] = {}
        terminated = xp.zeros_like(diverged)
        if self._options.stock:
            self._travel = self._task.travel()
            terms, terminated = self._task.outcome((self._travel - before) / seconds, self._action)
        if self._options.state:
            self._update_poses()
            matrix, ang_vel = self._kinematics.root_matrix(), self._kinematics.root_ang_vel()
            self._angles = rotation.unwrap(self._angles, matrix, ang_vel, seconds)
        return StepResult(diverged, terms, terminated)

    def push(self, force: Array, torque: Array) -> None:
        self.batch.bind("xfrc_applied")[:, self.anatomy.root] = self._xp.concatenate([force, torque], axis=1)

    def _observe(self) -> Array:
        return self._task.observe() if self._options.stock else self._task.kinematic()

    def _forces_on_parts(self, sensors: Array) -> Array:
        squares = sensors * sensors
        return self._xp.sqrt(squares[:, 0::3] + squares[:, 1::3] + squares[:, 2::3]) @ self._sensor_parts

    def _field(self, field: str) -> Array:
        """A fresh copy."""
        if field in ("qpos", "qvel"):
            return copy_of(self.batch.bind(field))
        if not self._options.state:
            raise RuntimeError(f"{field} is not tracked: the simulator was opened with state=False.")
        if field == "contact":
            return self._contact_force > 0
        if field == "grazed":
            return self._touched & (self._contact_force == 0)
        if field in ANGLES:
            values = self._angles[:, ANGLES.index(field)]
        elif field == "time":
            values = self.batch.bind("time")
        elif field in ("action", "prev_action", "contact_force"):
            values = getattr(self, f"_{field}")
        else:
            values = getattr(self._kinematics, field)()
        return float32_copy(values)

    def _carried(self) -> dict[str, Array]:
        return {name.lstrip("_"): getattr(self, name) for name in CARRIED}
