"""A batched simulator and a reward, as a Stable-Baselines3 `VecEnv`."""

from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import OnDevice, Simulator
from p2p.envs.state import State
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.training.episode_stats import EpisodeStats
from p2p.training.starts import SHARE, Starts
from p2p.training.tensors import nest, section


class BatchVecEnv(VecEnv):
    """With no `reward`, the simulator must be `stock`, and its own reward and termination apply."""

    def __init__(self, sim: Simulator, reward: Reward | None, seed: int = 0, stagger: bool = True) -> None:
        self.sim, self.reward, self.render_mode = sim, reward, None
        count = sim.num_envs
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
        self._starts: Starts | None = None
        self._start_memories = Memory(0), Memory(0)
        observation_space = spaces.Box(-np.inf, np.inf, self.reset().shape[1:], np.float32)
        super().__init__(count, observation_space, spaces.Box(*action_bounds(sim.robot)))

    @property
    def starts(self) -> Starts | None:
        """Stored states, from which a share of the episodes go on."""
        return self._starts

    @starts.setter
    def starts(self, starts: Starts) -> None:
        self._starts = starts
        with self._beside_state:
            self._start_memories = starts.memories(self.reward, self.sim.robot)

    def reset(self) -> np.ndarray:
        self._restart(np.ones(self.sim.num_envs, bool))
        if self._stagger:
            # Otherwise every environment would be at the same point of the task in each update.
            self._steps_left = self._rng().integers(1, self._steps_left + 1)
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step = self.sim.step(self._actions)
        state = self._state()
        if self.reward:
            with self._beside_state:
                terms = self.reward.terms(state, self._reward_memory).cpu().numpy()
                ended = self.reward.terminated(state, self._reward_memory).cpu().numpy()
            names = self.reward.term_names
        else:
            names, terms, ended = list(step.terms), np.stack(list(step.terms.values())), step.terminated
        terms[:, step.diverged] = 0
        ended = ended | step.diverged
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
        self._restart(done)
        return self._observe(), rewards, done, infos

    def _rng(self) -> np.random.Generator:
        self._resets += 1
        return np.random.default_rng([self._seed, int(self._resets[0])])

    def _restart(self, done: np.ndarray) -> None:
        ids, dt = np.flatnonzero(done), self.sim.robot.dt
        skipped = np.zeros(len(ids), int)
        if self.reward and self.reward.latest_start:
            skipped = self._rng().integers(0, round(self.reward.latest_start / dt) + 1, len(ids))
        self.sim.reset(ids, clock=skipped * dt)
        self._steps_left[ids] = np.maximum(round(self._seconds / dt) - skipped, 1)
        for memory in (self._reward_memory, self._observe_memory):
            memory.reset(torch.from_numpy(done).to(self._device))
        if self._starts:
            rng = self._rng()
            moved = ids[rng.random(len(ids)) < SHARE]
            if len(moved):
                self._start_from(self._starts, moved, rng.integers(len(self._starts.time), size=len(moved)))

    def _start_from(self, starts: Starts, ids: np.ndarray, rows: np.ndarray) -> None:
        starts.place(self.sim, ids, rows)
        self._steps_left[ids] = starts.steps_left(self._seconds, self.sim.robot.dt)[rows]
        self._copy_memories(ids, self._start_memories, rows)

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

    def _state(self) -> State:
        return State(self.sim.robot, self.sim.num_envs, self._source)

    def _observe(self, state: State | None = None) -> np.ndarray:
        own = self.sim.observation.astype(np.float32)
        if not (self.reward and self.reward.observes):
            return own
        with self._beside_state:
            extra = self.reward.observe(state or self._state(), self._observe_memory)
        return np.concatenate([own, extra.cpu().numpy()], axis=1)

    def snapshot(self) -> dict[str, np.ndarray]:
        return nest(
            sim=self.sim.snapshot(),
            tally=self.tally.snapshot(),
            clocks={"steps_left": self._steps_left, "resets": self._resets},
            reward_memory={key: value.cpu() for key, value in self._reward_memory.snapshot().items()},
            observe_memory={key: value.cpu() for key, value in self._observe_memory.snapshot().items()},
        )

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.sim.restore(section(snapshot, "sim"))
        self.tally.restore(section(snapshot, "tally"))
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
