"""A control step and the readings after it, as MuJoCo's CPU engine and MuJoCo Warp share them."""

import copy
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from p2p.envs import rotation
from p2p.envs.arrays import Array, beside, copy_of, float32_copy, moved, namespace
from p2p.envs.conditions import Randomisation
from p2p.envs.mujoco.contacts import ContactSensors, add_contact_sensors
from p2p.envs.mujoco.kinematics import Kinematics
from p2p.envs.mujoco.model import LoadedModel, quiet
from p2p.envs.mujoco.randomisation import Randomiser, prepare
from p2p.envs.mujoco.terrain import GENERATED_GROUND, LANES
from p2p.envs.sensors import Sensors
from p2p.envs.simulator import Law, SimOptions, StepResult

ANGLES = ("roll", "pitch", "yaw")
CARRIED = (
    *("observation", "_angles", "_contact_force", "_touched", "_action", "_prev_action", "_travel"),
    *("_joint_torque", "_key", "_sent", "_pair_force"),
)
"""What a simulator keeps from step to step, besides the engine's own state."""


@dataclass(frozen=True)
class Physics:
    """The model that is stepped."""

    model: mujoco.MjModel
    substeps: int
    sensor_pairs: np.ndarray

    @classmethod
    def of(cls, loaded: LoadedModel, options: SimOptions) -> "Physics":
        env, pairs = loaded.env, np.zeros((0, 2), int)
        if options.state:
            pairs = add_contact_sensors(spec := loaded.spec(), loaded.anatomy)
            with quiet():
                model = spec.compile()
        else:
            model = copy.copy(env.model)
        substeps = loaded.task.quicken(env, model, options.tumbling) if options.quick else env.frame_skip
        prepare(model, loaded.anatomy.root, loaded.randomised(options))
        return cls(model, substeps, pairs)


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
        self._contacts = moved(ContactSensors(loaded.anatomy, physics.sensor_pairs), batch.qpos)
        self._angles, self._travel = self._zeros(3), self._zeros()
        self._contact_force = self._zeros(len(self.robot.parts))
        self._touched = self._contact_force > 0
        self._pair_force = self._zeros(*self._contacts.shape, 3)
        actions = len(self.robot.actuators)
        self._action, self._prev_action = self._zeros(actions), self._zeros(actions)
        self._joint_torque, self._motors = self._zeros(len(self.robot.joints)), batch.bind("qfrc_actuator")
        self._dofs = beside(batch.qpos, physics.model.jnt_dofadr[self.anatomy.joints].astype(int))
        asked, self._level = loaded.randomised(options), self.anatomy.level_freedoms()
        self.randomiser = None
        if asked != Randomisation() or self.robot.commands:
            seconds = loaded.conditions.command_seconds
            self.randomiser = Randomiser(self.robot, self.anatomy, physics.model, asked, seconds, batch.qpos)
        self._key = self._zeros()
        """See `Randomiser`."""
        self._sent = self._zeros(1 + self.randomiser.delay_steps if self.randomiser else 0, actions)
        """The last actions, for a delay."""
        self.commands: Array = None
        """(N, commands), if they are given and not drawn."""
        self._robot_sensors = sensors = Sensors(self.robot, batch.qpos) if self.robot.deployable else None
        self.observation = (
            self._zeros(sensors.size * self.robot.history)
            if sensors
            else self._xp.zeros_like(self._observe())
        )

    def _zeros(self, *shape: int) -> Array:
        like = self.batch.qpos
        return self._xp.zeros((self.num_envs, *shape), dtype=like.dtype, device=like.device)

    def _simulate(self, law: Law, steps: int) -> tuple[Array, Array, Array]:
        """Returns which blew up, and of each contact sensor's column: 0 if it read no force, and its mean.

        Every substep is read, or a head could bounce off the floor between two steps unseen.
        """
        raise NotImplementedError

    def _update_poses(self) -> None:
        """After a step, poses are a substep old. A `State` gives them as they are now."""
        raise NotImplementedError

    def _key_and_step(self) -> tuple[Array, Array]:
        xp, step = self._xp, (self.batch.bind("time") / self.robot.dt).round()
        return xp.asarray(self._key, dtype=xp.int64), xp.asarray(step, dtype=xp.int64)

    def _randomise(self, rows: Any = slice(None)) -> None:
        """Gives those environments the bodies that their keys stand for."""
        if self.randomiser:
            for name, values in self.randomiser.model_fields(self._key_and_step()[0][rows]).items():
                self.batch.expand(name)[rows] = values

    def _drive(self, law: Law) -> None:
        self._action = action = law(lambda field: getattr(self._kinematics, field)())
        if random := self.randomiser:
            key, step = self._key_and_step()
            if random.delay_steps:
                self._sent = self._xp.concatenate([action[:, None], self._sent[:, :-1]], axis=1)
                action = random.delayed(key, self._sent)
            if random.asked.push:
                for (_, dof), change in zip(self._level, random.push(key, step), strict=False):
                    self._task.qvel[:, dof] += change
        self._task.drive(action)

    def _read_first_contacts(self, ids: Array) -> None:
        readings = self._sensors[ids]
        self._contact_force[ids] = self._contacts.forces(readings)
        self._pair_force[ids] = self._contacts.pair_forces(readings)

    def _sense(self, sensors: Sensors) -> Array:
        frame = sensors.frame(self._field)
        return (
            frame + self.randomiser.noise(*self._key_and_step(), sensors.noise) if self.randomiser else frame
        )

    def ease_terrain(self, mask: Array, level: float) -> None:
        if level < 1:
            lane = LANES.easiest + level * (LANES.full - LANES.easiest)
            mocap = int(self._physics.model.body(GENERATED_GROUND).mocapid[0])
            self.batch.bind("mocap_pos")[:, mocap, 1] -= mask * (lane * self.robot.size)
            self._update_poses()

    def follow(self, law: Law, steps: int) -> StepResult:
        xp, seconds, before, previous = self._xp, steps * self.robot.dt, self._travel, self._action
        diverged, pressed, mean = self._simulate(law, steps)
        self._prev_action, self._action = previous, xp.asarray(self._action, dtype=previous.dtype, copy=True)
        self._touched = self._contacts.touched(pressed)
        self._contact_force, self._joint_torque = (
            self._contacts.forces(self._sensors),
            self._motors[:, self._dofs],
        )
        if self.robot.things:
            self._pair_force = self._contacts.pair_forces(mean)
        terms: dict[str, Array] = {}
        terminated = xp.zeros_like(diverged)
        if self._options.stock:
            self._travel = self._task.travel()
            terms, terminated = self._task.outcome((self._travel - before) / seconds, self._action)
        if self._options.state:
            self._update_poses()
            matrix, ang_vel = self._kinematics.root_matrix(), self._kinematics.root_ang_vel()
            self._angles = rotation.unwrap(self._angles, matrix, ang_vel, seconds)
        sensors = self._robot_sensors
        self.observation = (
            sensors.after(self.observation, self._sense(sensors)) if sensors else self._observe()
        )
        return StepResult(diverged, terms, terminated)

    def push(self, force: Array, torque: Array) -> None:
        self.batch.bind("xfrc_applied")[:, self.anatomy.root] = self._xp.concatenate([force, torque], axis=1)

    def _observe(self) -> Array:
        return self._task.observe() if self._options.stock else self._task.kinematic()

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
        elif field == "commands":
            assert self.randomiser
            values = (
                self.randomiser.commands(*self._key_and_step()) if self.commands is None else self.commands
            )
        elif field in ("action", "prev_action", "contact_force", "pair_force", "joint_torque"):
            values = getattr(self, f"_{field}")
        else:
            values = getattr(self._kinematics, field)()
        return float32_copy(values)

    def _carried(self) -> dict[str, Array]:
        return {name.lstrip("_"): getattr(self, name) for name in CARRIED}
