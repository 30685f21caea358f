"""Many copies of a robot on `mujoco.batch`."""

import json
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from p2p.envs import rotation
from p2p.envs.mujoco.anatomy import JOINT
from p2p.envs.mujoco.kinematics import Kinematics
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.mujoco.stock import START_FIELDS
from p2p.envs.simulator import Law, StepResult

STAGE, WARNING = mujoco.mjtStage, mujoco.mjtWarning
BLOW_UPS = [int(WARNING.mjWARN_BADQPOS), int(WARNING.mjWARN_BADQVEL), int(WARNING.mjWARN_BADQACC)]
ANGLES = ("roll", "pitch", "yaw")


class MujocoSimulator:
    """See `p2p.envs.simulator.Simulator`."""

    def __init__(
        self,
        loaded: LoadedModel,
        num_envs: int,
        seed: int,
        threads: int,
        stock: bool,
        state: bool,
        quick: bool = False,
        training: bool = False,
        tumbling: bool = False,
    ) -> None:
        self.robot, self.num_envs = loaded.robot, num_envs
        self.anatomy = loaded.anatomy
        self._env, self._stock, self._state = loaded.env, stock, state
        self._env.np_random = np.random.default_rng(seed)
        self._forces = stock and loaded.task.needs_forces
        model, sensor_geoms = loaded.with_contact_sensors() if state else (loaded.env.model, np.zeros(0, int))
        self._substeps = loaded.task.quicken(self._env, model, tumbling) if quick else self._env.frame_skip
        self.batch = Batch(model, num_envs, threads, persistent=self._forces)
        self._task = loaded.task(self._env, self.batch)
        varied = self._task.randomise() if training else []
        self._drawn = {name: self.batch.expand(name).copy() for name in varied}
        self._kinematics = Kinematics(loaded.anatomy, self.batch)
        self._ours = slice(loaded.env.model.nsensordata, None)
        self._sensors = self.batch.bind("sensordata")[:, self._ours]
        self._sensor_parts = np.array(
            [np.isin(sensor_geoms, p.geoms) for p in loaded.anatomy.pieces], float
        ).T
        self._angles = np.zeros((num_envs, 3))
        self._contact_force = np.zeros((num_envs, len(self.robot.parts)))
        self._touched = np.zeros_like(self._contact_force, bool)
        self._action, self._prev_action = np.zeros((2, num_envs, model.nu))
        self._travel = np.zeros(num_envs)
        self.observation = np.zeros_like(self._observe())

    def reset(self, ids: np.ndarray, seeds: Sequence[int] | None = None, clock: Any = 0.0) -> None:
        data = self._env.data
        fields: dict[str, list[np.ndarray]] = {name: [] for name in START_FIELDS if getattr(data, name).size}
        for index in range(len(ids)):
            # Gymnasium draws the start state, so a seed gives the same episode here as there.
            self._env.reset(seed=None if seeds is None else int(seeds[index]))
            for name, rows in fields.items():
                rows.append(getattr(data, name).copy())
        self._begin(ids, fields, clock)

    def start_from(
        self,
        ids: np.ndarray,
        qpos: np.ndarray,
        qvel: np.ndarray,
        clock: Any = 0.0,
        angles: np.ndarray | None = None,
    ) -> None:
        self._begin(ids, {"qpos": qpos, "qvel": qvel} | self._task.rest(qpos), clock, angles)

    def _begin(
        self, ids: np.ndarray, fields: dict[str, Any], clock: Any, angles: np.ndarray | None = None
    ) -> None:
        batch = self.batch
        batch.reset(ids, stage=STAGE.mjSTAGE_NONE)
        for name, values in (fields | {"time": clock}).items():
            batch.bind(name)[ids] = values
        batch.forward(ids)
        self._action[ids] = self._prev_action[ids] = self._task.forces[ids] = self._touched[ids] = 0
        self._angles[ids] = rotation.euler(self._kinematics.root_matrix()[ids]) if angles is None else angles
        self._take_readings(ids)

    def qpos_of(self, shift: np.ndarray, angles: np.ndarray, joint_pos: np.ndarray) -> np.ndarray:
        anatomy, model, home = self.anatomy, self.anatomy.model, self.anatomy.home
        qpos = np.tile(self.batch.qpos[0], (len(shift), 1))
        qpos[:, model.jnt_qposadr[anatomy.joints]] = joint_pos
        for joint in anatomy.carrying:
            at, kind = model.jnt_qposadr[joint], model.jnt_type[joint]
            if kind == JOINT.mjJNT_FREE:
                qpos[:, at : at + 3] = home.qpos[at : at + 3] + shift
                turn = rotation.from_euler(angles).as_quat(scalar_first=True)
                qpos[:, at + 3 : at + 7] = rotation.multiply(turn, anatomy.upright)
            elif kind != JOINT.mjJNT_BALL:
                change = shift if kind == JOINT.mjJNT_SLIDE else angles
                qpos[:, at] = home.qpos[at] + change @ home.xaxis[joint]
        return qpos

    def qvel_between(self, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
        qvel = np.zeros((len(before), self.batch.model.nv))
        for row, first, second in zip(qvel, before, after, strict=True):
            mujoco.mj_differentiatePos(self.batch.model, row, seconds, first, second)
        return qvel

    def step(self, action: np.ndarray) -> StepResult:
        return self.follow(lambda *_: action, 1)

    def push(self, force: np.ndarray, torque: np.ndarray) -> None:
        self.batch.bind("xfrc_applied")[:, self.anatomy.root] = np.concatenate([force, torque], axis=1)

    def follow(self, law: Law, steps: int) -> StepResult:
        batch, seconds = self.batch, steps * self.robot.dt
        warned, clock = batch.warning[:, BLOW_UPS].copy(), batch.time + seconds
        diverged, pressed = np.zeros(self.num_envs, bool), np.zeros(self._sensors.shape, bool)
        for _ in range(steps):
            action = law(self._kinematics.joint_pos(), self._kinematics.joint_vel())
            self._task.drive(action)
            try:
                pressed |= self._simulate()
            except SimulationError as error:
                diverged[error.ids] = True
        self._prev_action, self._action = self._action, np.array(action, float)
        if len(self._sensor_parts):
            self._touched = pressed.reshape(self.num_envs, -1, 3).any(2) @ self._sensor_parts > 0
        # MuJoCo quietly restarts a simulation that blows up; only its warning count tells.
        diverged |= (batch.warning[:, BLOW_UPS] != warned).reshape(self.num_envs, -1).any(1)
        diverged |= ~(np.abs(batch.qvel).max(1) + np.abs(batch.qpos).max(1) < mujoco.mjMAXVAL)
        if diverged.any():
            batch.reset(diverged)
            batch.time[diverged] = clock[diverged]  # a reward still runs on it, and may divide by the time
        if self._forces:
            self._task.measure_forces()
        before = self._travel.copy()
        self._take_readings(slice(None))
        terms: dict[str, np.ndarray] = {}
        terminated = np.zeros(self.num_envs, bool)
        if self._stock:
            terms, terminated = self._task.outcome((self._travel - before) / seconds, self._action)
        if self._state:
            self._catch_up(seconds)
        return StepResult(diverged, terms, terminated)

    def applied_action(self) -> np.ndarray:
        """The action that the actuators' controls stand for, whatever was sent."""
        return self._task.action()

    def restore_model(self, *fields: str) -> None:
        """Puts these fields of the model back as they were built, with any randomisation."""
        batch = self.batch
        for name in fields:
            if batch.expanded(name) is not None:
                owner = batch.model.opt if name.startswith("opt.") else batch.model
                batch.expand(name)[:] = self._drawn.get(name, getattr(owner, name.removeprefix("opt.")))
        batch.set_const()

    def _simulate(self) -> np.ndarray | bool:
        """One step. Returns which columns of the contact sensors read a force at any time in it."""
        if not len(self._sensor_parts):
            self.batch.step(nstep=self._substeps)
            return False
        # Every substep is read, or a head could bounce off the floor between two steps unseen.
        return self.batch.rollout(self._substeps, record=["sensordata"])["sensordata"][..., self._ours].any(1)

    def _observe(self) -> np.ndarray:
        return self._task.observe() if self._stock else self._task.kinematic()

    def _take_readings(self, ids: np.ndarray | slice) -> None:
        """Keep what the next call on the batch would overwrite."""
        self.observation[ids] = self._observe()[ids]
        self._travel[ids] = self._task.travel()[ids]
        forces = self._sensors[ids]
        sizes = np.linalg.norm(forces.reshape(len(forces), len(self._sensor_parts), 3), axis=2)
        self._contact_force[ids] = sizes @ self._sensor_parts

    def _catch_up(self, seconds: float) -> None:
        """After mj_step, poses are a substep old. A `State` gives them as they are now."""
        self.batch.forward(stage=STAGE.mjSTAGE_VEL)
        matrix, ang_vel = self._kinematics.root_matrix(), self._kinematics.root_ang_vel()
        self._angles = rotation.unwrap(self._angles, matrix, ang_vel, seconds)

    def read(self, field: str) -> np.ndarray:
        if field in ("qpos", "qvel", "sim_state"):
            return np.array(self.batch.state if field == "sim_state" else self.batch.bind(field))
        if not self._state:
            raise RuntimeError(f"{field} is not tracked: the simulator was opened with state=False.")
        if field == "contact":
            return self._contact_force > 0
        if field == "grazed":
            return self._touched & (self._contact_force == 0)
        if field in ANGLES:
            values = self._angles[:, ANGLES.index(field)]
        elif field == "time":
            values = self.batch.time
        elif field in ("action", "prev_action", "contact_force"):
            values = getattr(self, f"_{field}")
        else:
            values = getattr(self._kinematics, field)()
        return values.astype(np.float32)

    def _carried(self) -> dict[str, np.ndarray]:
        names = ("observation", "_angles", "_contact_force", "_touched", "_action", "_prev_action", "_travel")
        return {"sim_state": self.batch.state} | {name.lstrip("_"): getattr(self, name) for name in names}

    def snapshot(self) -> dict[str, np.ndarray]:
        rng = json.dumps(self._env.np_random.bit_generator.state).encode()
        return {name: array.copy() for name, array in self._carried().items()} | {
            "rng": np.frombuffer(rng, np.uint8)
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        for name, array in self._carried().items():
            array[:] = snapshot[name]
        self._env.np_random.bit_generator.state = json.loads(snapshot["rng"].tobytes())
        self.batch.forward(stage=STAGE.mjSTAGE_VEL)
