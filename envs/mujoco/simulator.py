"""Many copies of a robot on `mujoco.batch`."""

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from p2p.envs import rotation
from p2p.envs.mujoco.anatomy import JOINT
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.mujoco.randomisation import KEYS
from p2p.envs.mujoco.stepping import BatchSimulator, Physics
from p2p.envs.mujoco.stock import START_FIELDS
from p2p.envs.simulator import Law, SimOptions, Simulator, States, StepResult

STAGE, WARNING = mujoco.mjtStage, mujoco.mjtWarning
BLOW_UPS = slice(int(WARNING.mjWARN_BADQPOS), int(WARNING.mjWARN_BADQACC) + 1)
LATER = ("joint_torque", "key", "sent", "pair_force")
"""What older snapshots lack."""
NOT_FOR_POSES = ("CONSTRAINT", "CONTACT", "SENSOR", "SPRING", "DAMPER", "ACTUATION", "ISLAND")


class HostSimulator(BatchSimulator):
    """What holds for any `mujoco.batch.Batch`, whatever steps it."""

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

    def read(self, field: str) -> np.ndarray:
        return self.batch.state.copy() if field == "sim_state" else self._field(field)

    def _carried(self) -> dict[str, np.ndarray]:
        return {"sim_state": self.batch.state} | super()._carried()


class MujocoSimulator(HostSimulator):
    """See `p2p.envs.simulator.Simulator` and `LoadsStates`."""

    def __init__(self, loaded: LoadedModel, options: SimOptions, physics: Physics | None = None) -> None:
        physics, count = physics or Physics.of(loaded, options), options.num_envs
        self._env = loaded.env
        self._env.np_random = np.random.default_rng(options.seed)
        batch = Batch(physics.model, count, options.threads, options.stock and loaded.task.needs_forces)
        # A second batch, which finds no contacts or forces, brings poses up to date in half the time.
        bare = copy.copy(physics.model)
        bare.opt.disableflags |= sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{n}")) for n in NOT_FOR_POSES)
        self._poses, self._scratch = Batch(bare, count, options.threads), mujoco.MjData(physics.model)
        super().__init__(loaded, options, physics, batch, self._poses)

    def reset(self, ids: np.ndarray, seeds: Sequence[int] | None = None, clock: Any = 0.0) -> None:
        data = self._env.data
        fields: dict[str, list[np.ndarray]] = {name: [] for name in START_FIELDS if getattr(data, name).size}
        for index, row in enumerate(ids):
            # Gymnasium draws the start state, so a seed gives the same episode here as there.
            self._env.reset(seed=None if seeds is None else int(seeds[index]))
            for name, rows in fields.items():
                rows.append(getattr(data, name).copy())
            self._draw_keys(row)
        self._begin(ids, fields, clock)

    def start_from(
        self,
        ids: np.ndarray,
        qpos: np.ndarray,
        qvel: np.ndarray,
        clock: Any = 0.0,
        angles: np.ndarray | None = None,
    ) -> None:
        self._draw_keys(ids)
        self._begin(ids, {"qpos": qpos, "qvel": qvel} | self._task.rest(qpos), clock, angles)

    def _draw_keys(self, ids: Any) -> None:
        if self.randomiser:
            self._key[ids] = self._env.np_random.integers(KEYS, size=np.shape(ids))

    def _begin(
        self, ids: np.ndarray, fields: dict[str, Any], clock: Any, angles: np.ndarray | None = None
    ) -> None:
        batch = self.batch
        batch.reset(ids, stage=STAGE.mjSTAGE_NONE)
        for name, values in (fields | {"time": clock}).items():
            batch.bind(name)[ids] = values
        self._randomise(ids)
        batch.forward(ids)
        self._update_poses(ids)
        self._action[ids] = self._prev_action[ids] = self._task.forces[ids] = self._touched[ids] = 0
        self._angles[ids] = rotation.euler(self._kinematics.root_matrix()[ids]) if angles is None else angles
        self._joint_torque[ids] = self._sent[ids] = 0
        sensors = self._robot_sensors
        observation = sensors.first(self._sense(sensors)) if sensors else self._observe()
        self.observation[ids], self._travel[ids] = observation[ids], self._task.travel()[ids]
        self._read_first_contacts(ids)

    def spare(
        self, count: int, seed: int, place: Callable[[Simulator, np.ndarray], None]
    ) -> "MujocoSimulator":
        """Another of the same physics, in the states of `place`."""
        rng = self._env.np_random  # the two share the environment that holds it
        options = replace(self._options, num_envs=count, seed=seed, threads=1)
        spare = MujocoSimulator(self._loaded, options, self._physics)
        place(spare, np.arange(count))
        self._env.np_random = rng
        return spare

    def store(self, count: int, seed: int, place: Callable[[Simulator, np.ndarray], None]) -> States:
        return self.spare(count, seed, place).snapshot()

    def load(self, mask: np.ndarray, states: States, rows: np.ndarray, clock: Any = None) -> None:
        if len(ids := np.flatnonzero(mask)):
            rows = rows[ids]
            for name, array in self._carried().items():
                array[ids] = states[name][rows]
            if clock is not None:
                self.batch.time[ids] = clock[ids]
            self._randomise(ids)
            self._update_poses(ids)

    def _simulate(self, law: Law, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batch, substeps = self.batch, self._physics.substeps
        warned, clock = batch.warning[:, BLOW_UPS].copy(), batch.time + steps * self.robot.dt
        diverged, (pressed, total) = np.zeros(self.num_envs, bool), np.zeros((2, *self._sensors.shape))
        for _ in range(steps):
            self._drive(law)
            try:
                if substeps == 1 or not pressed.size:
                    batch.step(nstep=substeps)
                    pressed += abs(self._sensors)
                    total += self._sensors
                else:
                    read = batch.rollout(substeps, record=["sensordata"])["sensordata"][..., self._ours]
                    pressed += np.einsum("nsc,nsc->nc", read, read)
                    total += read.sum(1) if self.robot.things else 0
            except SimulationError as error:
                diverged[error.ids] = True
        # MuJoCo quietly restarts a simulation that blows up; only its warning count tells.
        if (changed := batch.warning[:, BLOW_UPS] != warned).any():
            diverged |= changed.reshape(self.num_envs, -1).any(1)
        if not abs(batch.qvel).max() + abs(batch.qpos).max() < mujoco.mjMAXVAL:
            diverged |= ~(abs(batch.qvel).max(1) + abs(batch.qpos).max(1) < mujoco.mjMAXVAL)
        if diverged.any():
            batch.reset(diverged)
            batch.time[diverged] = clock[diverged]  # a reward still runs on it, and may divide by the time
            pressed[diverged] = total[diverged] = 0
        if self._forces:
            self._measure_forces()
        return diverged, pressed, total / (steps * substeps)

    def _measure_forces(self) -> None:
        """Compute cfrc_ext after the step, as Gymnasium does. A sensor would give it a substep early."""
        for sim in range(self.num_envs):
            self.batch.get_data(sim, self._scratch)
            mujoco.mj_rnePostConstraint(self.batch.model, self._scratch)
            self._task.forces[sim] = self._scratch.cfrc_ext

    def _update_poses(self, ids: np.ndarray | None = None) -> None:
        rows = slice(None) if ids is None else ids
        self._poses.state[rows] = self.batch.state[rows]
        self._poses.forward(ids, STAGE.mjSTAGE_VEL)

    def snapshot(self) -> dict[str, np.ndarray]:
        rng = json.dumps(self._env.np_random.bit_generator.state).encode()
        return {name: array.copy() for name, array in self._carried().items()} | {
            "rng": np.frombuffer(rng, np.uint8)
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """If it has no `observation`, that and the contacts are worked out from the engine's state."""
        for name, array in self._carried().items():
            array[:] = snapshot.get(name, 0) if name in (*LATER, "observation") else snapshot[name]
        self._randomise()
        self._env.np_random.bit_generator.state = json.loads(snapshot["rng"].tobytes())
        self._update_poses()
        if "observation" not in snapshot:
            self.batch.forward()
            self.observation[:] = self._observe()
            self._read_first_contacts(np.arange(self.num_envs))
