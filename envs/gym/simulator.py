"""Steps a person's own environments, one after another, and reads their MjData as any robot's is read."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs import rotation
from p2p.envs.errors import EnvError
from p2p.envs.gym.model import LoadedGym
from p2p.envs.mujoco.contacts import contact_pairs, sides_of
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.mujoco.randomisation import KEYS
from p2p.envs.mujoco.simulator import BLOW_UPS, STAGE, HostSimulator
from p2p.envs.mujoco.stepping import Physics
from p2p.envs.simulator import Law, SimOptions, StepResult

STATE = mujoco.mjtState.mjSTATE_INTEGRATION
WHOLE, OTHER = "reward", "other"
"""The only term of a reward that `info` does not split, and what the terms of `info` leave over."""


class GymSimulator(HostSimulator):
    """See `p2p.envs.simulator.Simulator`. Its batch is never stepped: it mirrors the environments' states.

    Outside training, `restore` replays each episode from its seed, which also restores what the environment
    keeps in Python. In training that would cost too much, so only MjData is put back.
    """

    def __init__(self, loaded: LoadedModel, options: SimOptions, envs: list[Any]) -> None:
        self._envs, self._description, count = envs, cast(LoadedGym, loaded).description, len(envs)
        self._inner = [env.unwrapped for env in envs]
        model, pairs = self._inner[0].model, contact_pairs(loaded.anatomy)
        self.observation = np.zeros((count, self._description.observation_size))
        physics, batch = Physics(model, 1, pairs), Batch(model, count, 1)
        # `follow` here gives the environments' own rewards, and not those of a task.
        super().__init__(loaded, replace(options, stock=False), physics, batch, batch)
        self._stock, self._rng = options.stock, np.random.default_rng(options.seed)
        self._columns = {(geom, side): index for index, (geom, side) in enumerate(pairs.tolist())}
        self._sides = sides_of(loaded.anatomy)
        self._sensors, self._motors = np.zeros((count, 3 * len(pairs))), np.zeros((count, model.nv))
        self._names = [*self._description.terms, OTHER] if self._description.terms else [WHOLE]
        self._paid = np.zeros((len(self._names), count))
        self._limit, self._dtype = (
            round(self.robot.episode_seconds / self.robot.dt),
            envs[0].action_space.dtype,
        )
        self._steps, self._ended = np.zeros(count, int), np.zeros(count, bool)
        self._own_time = np.zeros(count)
        """Each MjData's clock. The batch's is the episode's, which need not start at 0."""
        self._episodes: list[list[Any] | None] = [None] * count
        """The seed and then the actions of each episode that can be replayed."""
        self._begun, self._pushed = np.zeros(count, bool), False

    def reset(self, ids: np.ndarray, seeds: Sequence[int] | None = None, clock: Any = 0.0) -> None:
        for index, row in enumerate(ids):
            self._reset(row, None if seeds is None else int(seeds[index]))
        self._begin(ids, clock)

    def start_from(
        self,
        ids: np.ndarray,
        qpos: np.ndarray,
        qvel: np.ndarray,
        clock: Any = 0.0,
        angles: np.ndarray | None = None,
    ) -> None:
        """If a wrapper changes the observation, the first one is that of the reset."""
        poses, speeds = (np.broadcast_to(a, (len(ids), a.shape[-1])) for a in (qpos, qvel))
        for row, pose, speed in zip(ids, poses, speeds, strict=True):
            self._reset(row, None)
            inner, observe = self._inner[row], getattr(self._inner[row], "_get_obs", None)
            plain = observe and np.array_equal(observe(), self.observation[row])
            inner.data.qpos, inner.data.qvel, self._episodes[row] = pose, speed, None
            mujoco.mj_forward(inner.model, inner.data)
            if observe and plain:
                self.observation[row] = observe()
        self._begin(ids, clock, angles)

    def _reset(self, row: int, seed: int | None) -> None:
        seed = int(self._rng.integers(2**31)) if seed is None else seed
        if self._pushed:  # its reset may not clear MjData
            self._inner[row].data.xfrc_applied[self.anatomy.root] = 0
        self.observation[row] = self._envs[row].reset(seed=seed)[0]
        self._inner[row].data.warning.number[BLOW_UPS] = 0
        self._steps[row], self._ended[row], self._begun[row] = 0, False, True
        self._key[row] = np.random.default_rng(seed).integers(KEYS) if self.randomiser else 0
        self._episodes[row] = None if self._options.training else [seed]

    def _begin(self, ids: np.ndarray, clock: Any, angles: np.ndarray | None = None) -> None:
        for row in ids:
            self._mirror(row)
        self.batch.time[ids] = clock
        self._action[ids] = self._prev_action[ids] = self._touched[ids] = self._joint_torque[ids] = 0
        if self._options.state:
            self.batch.set_models([inner.model for inner in self._inner])  # a reset may move a goal there
            self._update_poses(ids)
            self._angles[ids] = (
                rotation.euler(self._kinematics.root_matrix()[ids]) if angles is None else angles
            )
            self._read_first_contacts(ids)

    def _mirror(self, row: int) -> None:
        model, data = self._inner[row].model, self._inner[row].data
        mujoco.mj_getState(model, data, self.batch.state[row], STATE)
        self._own_time[row] = data.time
        if self._options.state:
            self._motors[row], self._sensors[row] = data.qfrc_actuator, 0
            net = self._sensors[row].reshape(-1, 3)
            for contact, column, sign, force in self._forces_on_geoms(model, data):
                net[column] += sign * force @ data.contact.frame[contact].reshape(3, 3)

    def _forces_on_geoms(self, model: Any, data: Any) -> Iterator[tuple[int, int, int, np.ndarray]]:
        """For each side of each contact that bears force: its pair's column, and the force in its frame."""
        wrench = np.zeros(6)
        for contact, (first, second) in enumerate(data.contact.geom.tolist()):
            mujoco.mj_contactForce(model, data, contact, wrench)
            for geom, other, sign in ((first, second, -1), (second, first, 1)) if wrench[0] else ():
                if (column := self._columns.get((geom, self._sides[other]))) is not None:
                    yield contact, column, sign, wrench[:3]

    @contextmanager
    def _watching_substeps(
        self, pressed: np.ndarray, total: np.ndarray, substeps: np.ndarray
    ) -> Iterator[None]:
        """Contact sensors would change the person's model, so `mj_step` reads each substep's contacts."""
        mj_step, rows = mujoco.mj_step, {id(inner.data): row for row, inner in enumerate(self._inner)}

        def watched(m: Any, d: Any, nstep: int = 1) -> None:
            for _ in range(nstep):
                mj_step(m, d)
                if (row := rows.get(id(d))) is None:
                    continue
                substeps[row] += 1
                for contact, column, sign, force in self._forces_on_geoms(m, d) if d.ncon else ():
                    pressed[row, 3 * column] = 1
                    total[row, 3 * column :][:3] += sign * force @ d.contact.frame[contact].reshape(3, 3)

        mujoco.mj_step = watched if self._options.state else mj_step
        try:
            yield
        finally:
            mujoco.mj_step = mj_step

    def follow(self, law: Law, steps: int) -> StepResult:
        result = super().follow(law, steps)
        if not self._stock:
            return result
        names = (name.removeprefix("reward_") for name in self._names)
        return StepResult(result.diverged, dict(zip(names, self._paid, strict=True)), self._ended.copy())

    def _simulate(self, law: Law, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        clock, diverged = self.batch.time.copy(), np.zeros(self.num_envs, bool)
        (pressed, total), substeps = np.zeros((2, *self._sensors.shape)), np.zeros((self.num_envs, 1))
        self.observation, self._paid = self.observation.copy(), np.zeros_like(self._paid)
        with self._watching_substeps(pressed, total, substeps):
            for _ in range(steps):
                self._action = law(lambda field: getattr(self._kinematics, field)())
                # An environment may refuse a step past its own end.
                for row in np.flatnonzero(~(self._ended | diverged)).tolist():
                    if not self._step(row, self._action[row]):
                        diverged[row] = True
                        self._reset(row, None)
                    self._mirror(row)
                self.batch.time[:] = clock = clock + self.robot.dt
        pressed[diverged] = total[diverged] = self._paid[:, diverged] = 0
        # An environment that steps by `mj_step1` and `mj_step2` shows only its last substep.
        mean = np.where(substeps > 0, total / substeps.clip(1), self._sensors)
        return diverged, pressed + abs(self._sensors), mean

    def _step(self, row: int, action: Any) -> bool:
        """Returns whether the physics held."""
        action = np.array(action, self._dtype)
        if episode := self._episodes[row]:
            episode.append(action.tolist())
        self.observation[row], reward, terminated, truncated, info = self._envs[row].step(action)
        self._steps[row] += 1
        if self._stock:
            terms = [info.get(name, 0.0) for name in self._description.terms]
            left = np.asarray(reward).item() - sum(terms)
            self._paid[:, row] += [*terms, 0.0 if terms and abs(left) < 1e-9 else left]
            self._ended[row] = terminated or (truncated and self._steps[row] < self._limit)
        blown_up = self._inner[row].data.warning.number[BLOW_UPS].any()
        return not blown_up and bool(np.isfinite(self.observation[row].sum() + self._paid[-1, row]))

    def _observe(self) -> np.ndarray:
        return self.observation

    def _update_poses(self, ids: np.ndarray | None = None) -> None:
        self.batch.forward(ids, STAGE.mjSTAGE_VEL)

    def push(self, force: np.ndarray, torque: np.ndarray) -> None:
        for inner, wrench in zip(self._inner, np.concatenate([force, torque], axis=1), strict=True):
            inner.data.xfrc_applied[self.anatomy.root] = wrench
        self._episodes, self._pushed = [None] * self.num_envs, True

    def _carried(self) -> dict[str, np.ndarray]:
        return super()._carried() | {"own_time": self._own_time, "ended": self._ended}

    def snapshot(self) -> dict[str, np.ndarray]:
        shared = json.dumps([self._rng.bit_generator.state, self._episodes]).encode()
        return {name: array.copy() for name, array in self._carried().items()} | {
            "rng": np.frombuffer(shared, np.uint8)
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        rng, episodes = json.loads(snapshot["rng"].tobytes())
        states = snapshot["sim_state"].copy()
        states[:, 0] = snapshot["own_time"]
        for row, (inner, episode, state) in enumerate(zip(self._inner, episodes, states, strict=True)):
            if episode:
                self._replay(row, episode, state)
                continue
            if not self._begun[row]:
                self._reset(row, None)
            mujoco.mj_setState(inner.model, inner.data, state, STATE)
            mujoco.mj_forward(inner.model, inner.data)
            self._episodes[row] = None
        for name, array in self._carried().items():
            array[:] = snapshot[name]
        self._rng.bit_generator.state = rng
        if self._options.state:
            self.batch.set_models([inner.model for inner in self._inner])
            self._update_poses()

    def _replay(self, row: int, episode: list[Any], state: np.ndarray) -> None:
        self._reset(row, episode[0])
        for action in episode[1:]:
            self._step(row, action)
        self._mirror(row)
        if not np.array_equal(self.batch.state[row], state):
            raise EnvError(
                f"{self.robot.id} did not repeat an episode from its seed, so it cannot be put back. Draw "
                "all its random numbers from self.np_random, and clear all its state in reset."
            )
