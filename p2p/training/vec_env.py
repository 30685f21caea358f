"""A batched simulator and a reward, as a Stable-Baselines3 `VecEnv`."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import OnDevice, Simulator, StepResult
from p2p.envs.state import State
from p2p.envs.trajectory import Episode
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.training.controller import BASE_ACTION, Controller, steps_of
from p2p.training.curriculum import Curriculum
from p2p.training.episode_stats import EpisodeStats
from p2p.training.reference import Read
from p2p.training.starts import SHARE, SHARE_ALONG, Moment, StartPool, Starts
from p2p.training.tensors import nest, section
from p2p.training.tracking import Tracking

ACTION_RATE = 30.0
"""In Hz, for PD actions."""
UNBOUNDED = 100.0
"""The bound on a network's output where a controller follows it, which clips the action itself."""


class Paid(NamedTuple):
    """What a step gave."""

    terms: dict[str, np.ndarray]
    """The reward's own."""
    ended: np.ndarray
    diverged: np.ndarray
    tracking: Tracking | None


class BatchVecEnv(VecEnv):
    """With no `reward`, the simulator must be `stock`, and its own reward and termination apply."""

    def __init__(
        self,
        sim: Simulator,
        reward: Reward | None,
        seed: int = 0,
        stagger: bool = True,
        controller: Controller | None = None,
    ) -> None:
        self.sim, self.reward, self.render_mode = sim, reward, None
        count, pd = sim.num_envs, controller and reward and reward.actions == "pd"
        rate = (reward and reward.action_rate) or ACTION_RATE
        self.repeat = max(round(1 / (rate * sim.robot.dt)), 1) if pd else 1
        """Control steps to each of the policy's."""
        self.controller = controller and replace(controller, repeat=np.array(self.repeat))
        self.robot = replace(sim.robot, dt=self.repeat * sim.robot.dt)
        """As the reward sees it."""
        self.input_sizes: dict[str, int] = {}
        self._source = sim.tensor if isinstance(sim, OnDevice) else sim.read
        self._device = sim.device if isinstance(sim, OnDevice) else torch.device("cpu")
        # The tensors that a reward makes for itself must be beside the state's.
        self._beside_state = nullcontext() if self._device.type == "cpu" else self._device
        self.tally = EpisodeStats(count)
        self._seconds = (reward and reward.episode_seconds) or sim.robot.episode_seconds
        self._reward_memory, self._observe_memory = Memory(count), Memory(count)
        self._steps_left = np.zeros(count, int)
        self._stagger, self._seed, self._resets = stagger, seed, np.zeros(1, int)
        self._actions = np.zeros(0)
        self._pools: dict[str, StartPool] = {}
        self.curriculum: Curriculum | None = None
        """Only a trainer sets one. Without it, the reward's task is the real one, with no help."""
        self._whole = np.zeros(count, bool)
        """The episodes that began at the robot's own start, and may run their full length."""
        observation_space = spaces.Box(-np.inf, np.inf, self.reset().shape[1:], np.float32)
        low, high = action_bounds(sim.robot)
        actions = spaces.Box(-UNBOUNDED, UNBOUNDED, low.shape) if controller else spaces.Box(low, high)
        super().__init__(count, observation_space, actions)

    def add_starts(self, name: str, starts: Starts, share: float = SHARE) -> None:
        """That share of the episodes go on from these stored states."""
        with self._beside_state:
            memories = starts.memories(self.reward, self.sim.robot, self.repeat)
        self._pools[name] = StartPool(starts, memories, share)

    def start_along(self, motion: Episode) -> None:
        """Most episodes go on from a frame of the motion, and most often from just before failures."""
        last = min(len(motion) - 1, round(self._seconds / self.sim.robot.dt))
        moments = [Moment(0, frame, {}) for frame in range(self.repeat, last, self.repeat)]
        if moments:
            self.add_starts("along", Starts.along([motion], moments, self._seconds), SHARE_ALONG)

    def reset(self) -> np.ndarray:
        self._restart(np.ones(self.sim.num_envs, bool))
        if self._stagger:
            # Otherwise every environment would be at the same point of the task in each update.
            self._steps_left = self._rng().integers(1, self._steps_left + 1)
            self._whole[:] = False
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def move(self, actions: np.ndarray) -> StepResult:
        if not self.controller:
            return self.sim.step(actions)
        robot = self.sim.robot
        law = self.controller.law(robot, steps_of(self.sim.read("time"), robot), actions)
        return self.sim.follow(law, self.repeat)

    def pay(self, step: StepResult, state: State) -> Paid:
        """For a step that has just been taken. It starts no new episode."""
        terms, ended, tracking = step.terms, step.terminated, None
        if self.reward:
            with self._beside_state:
                rows = self.reward.terms(state, self._reward_memory).cpu().numpy()
                ended = self.reward.terminated(state, self._reward_memory).cpu().numpy()
            terms = dict(zip(self.reward.term_names, rows, strict=True))
            if self.controller and self.controller.reference and self.reward.tracking:
                tracking = Tracking(self.sim.robot, self.controller.reference, _reader(state))
        return Paid(terms, ended | step.diverged, step.diverged, tracking)

    def step_wait(self) -> VecEnvStepReturn:
        if self.curriculum:
            with self._beside_state:
                self.curriculum.help(self.sim, self.state(), self._reward_memory)
        step = self.move(self._actions)
        state = self.state()
        named, ended, _, tracking = self.pay(step, state)
        if tracking and self.reward:
            named = named | {name: self.reward.tracking * term for name, term in tracking.terms().items()}
            ended = ended | tracking.lost()
        names, terms = list(named), np.stack(list(named.values()))
        terms[:, step.diverged] = 0
        self._steps_left -= 1
        timed_out = (self._steps_left <= 0) & ~ended
        done = ended | timed_out
        rewards = terms.sum(0)
        self.tally.add(names, terms, done, ended, step.diverged)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if not done.any():
            return self._observe(state), rewards, done, infos
        # `observe` runs again after the resets, so this look must leave no mark on its memory.
        memory = self._observe_memory.snapshot()
        final = self._observe(state)
        self._observe_memory.restore(memory)
        for env in np.flatnonzero(done):
            infos[env] = {"terminal_observation": final[env], "TimeLimit.truncated": bool(timed_out[env])}
        if self.curriculum and self.reward:
            success = self.reward.succeeded(self._reward_memory, torch.from_numpy(timed_out).to(self._device))
            self.curriculum.record((success.cpu().numpy() & ~step.diverged)[done & self._whole])
        if along := self._pools.get("along"):
            along.note_failures(_reader(state)("time")[ended])
        self._restart(done)
        return self._observe(), rewards, done, infos

    def _rng(self) -> np.random.Generator:
        self._resets += 1
        return np.random.default_rng([self._seed, int(self._resets[0])])

    def _restart(self, done: np.ndarray) -> None:
        ids, dt = np.flatnonzero(done), self.robot.dt
        for memory in (self._reward_memory, self._observe_memory):
            memory.reset(torch.from_numpy(done).to(self._device))
        self._whole[ids] = False
        for pool in self._pools.values():
            rng = self._rng()
            drawn = rng.random(len(ids)) < pool.share
            if drawn.any():
                rows = pool.place(self.sim, ids[drawn], rng)
                self._steps_left[ids[drawn]] = pool.starts.steps_left(self._seconds, dt)[rows]
                self._copy_memories(ids[drawn], pool.memories, rows)
            ids = ids[~drawn]
        if len(ids):
            skipped = np.zeros(len(ids), int)
            if self.reward and self.reward.latest_start:
                skipped = self._rng().integers(0, round(self.reward.latest_start / dt) + 1, len(ids))
            self.sim.reset(ids, clock=skipped * dt)
            self._steps_left[ids] = np.maximum(round(self._seconds / dt) - skipped, 1)
            self._whole[ids] = True

    def copy_state(self, source: "BatchVecEnv", row: int) -> None:
        """Every environment goes on from one of `source`'s, with its clock and its reward's memory.

        `source` may be this batch itself. The observation is the one that `source` last gave for that row.
        """
        ids, rows = np.arange(self.num_envs), np.full(self.num_envs, row)
        Starts.of(source.sim, rows[:1]).place(self.sim, ids, np.zeros_like(rows))
        self._steps_left[:] = source._steps_left[row]
        self._copy_memories(ids, deepcopy((source._reward_memory, source._observe_memory)), rows)

    def _copy_memories(self, ids: np.ndarray, sources: tuple[Memory, Memory], rows: np.ndarray) -> None:
        here, there = (torch.from_numpy(index).to(self._device) for index in (ids, rows))
        for memory, source in zip((self._reward_memory, self._observe_memory), sources, strict=True):
            memory.copy_rows(here, source, there)

    def state(self) -> State:
        return State(self.robot, self.sim.num_envs, self._source)

    def _observe(self, state: State | None = None) -> np.ndarray:
        columns, state = [self.sim.observation], state or self.state()
        if self.reward and self.reward.observes:
            with self._beside_state:
                if self.reward.stages:  # so that the machine runs once a step
                    self.reward.stages.hand_over(self._reward_memory, self._observe_memory)
                columns.append(self.reward.observe(state, self._observe_memory).cpu().numpy())
            self.input_sizes |= self.reward.input_sizes
        if self.controller:
            inputs = self.controller.inputs(self.sim.robot, _reader(state))
            inputs[BASE_ACTION] = np.zeros_like(inputs[BASE_ACTION])
            self.input_sizes |= {name: value.shape[1] for name, value in inputs.items()}
            columns += inputs.values()
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def snapshot(self) -> dict[str, np.ndarray]:
        return nest(
            sim=self.sim.snapshot(),
            tally=self.tally.snapshot(),
            failures={name: pool.failures for name, pool in self._pools.items() if name == "along"},
            clocks={"steps_left": self._steps_left, "resets": self._resets, "whole": self._whole},
            curriculum=self.curriculum.snapshot() if self.curriculum else {},
            reward_memory={key: value.cpu() for key, value in self._reward_memory.snapshot().items()},
            observe_memory={key: value.cpu() for key, value in self._observe_memory.snapshot().items()},
        )

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.sim.restore(section(snapshot, "sim"))
        self.tally.restore(section(snapshot, "tally"))
        if (along := self._pools.get("along")) and "failures/along" in snapshot:
            along.failures = snapshot["failures/along"]
        if self.curriculum:
            self.curriculum.restore(section(snapshot, "curriculum"))
        self._whole = snapshot.get("clocks/whole", self._whole)
        self._steps_left, self._resets = snapshot["clocks/steps_left"], snapshot["clocks/resets"]
        for name, memory in (
            ("reward_memory", self._reward_memory),
            ("observe_memory", self._observe_memory),
        ):
            saved = section(snapshot, name).items()
            memory.restore({key: torch.from_numpy(value).to(self._device) for key, value in saved})

    def close(self) -> None:
        """The batch holds nothing but memory."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("The environments are one batch, not separate objects.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        raise NotImplementedError("The environments are one batch, not separate objects.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _reader(state: State) -> Read:
    return lambda field: getattr(state, field).cpu().numpy()
