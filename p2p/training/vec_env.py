"""A batched simulator and a reward, as the learner's environment.

All that it gives and takes are tensors, on the simulator's device if it has one. Episodes are restarted by
masks, so that no step needs the host. `report` does the rest, once for each rollout.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from p2p.envs.arrays import HOST, Array, on_host
from p2p.envs.conditions import STRIP
from p2p.envs.rollout import action_bounds
from p2p.envs.sensors import SPREADS, Sensors, privileged
from p2p.envs.simulator import EasesTerrain, LoadsStates, OnDevice, Read, Simulator, States, StepResult
from p2p.envs.state import State
from p2p.envs.trajectory import Episode
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.device import DeviceConstants, possibly
from p2p.reward_templates.memory import Memory
from p2p.training.checkpoint import PRIVILEGED
from p2p.training.controller import BASE_ACTION, Controller, steps_of
from p2p.training.curriculum import Curriculum
from p2p.training.episode_stats import EpisodeStats
from p2p.training.start_pool import StartPool
from p2p.training.starts import SHARE, SHARE_ALONG, Moment, Starts
from p2p.training.tensors import nest, section
from p2p.training.tracking import Tracking, has_flight

ACTION_RATE = 30.0
"""In Hz, for PD actions."""
UNBOUNDED = 100.0
"""The bound on a network's output where a controller follows it, which clips the action itself."""
OWN_STARTS, ROLLOUTS_PER_DRAW = (256, 2048), 64
"""The robot's own start states are drawn ahead, two for each environment within these bounds, so often."""


class Paid(NamedTuple):
    """What a step gave."""

    names: list[str]
    terms: Tensor
    """(names, N)."""
    ended: Tensor

    def plus(self, terms: Mapping[str, Array]) -> "Paid":
        rows = torch.stack([torch.as_tensor(term) for term in terms.values()]).float()
        return Paid([*self.names, *terms], torch.cat([self.terms, rows]), self.ended)


class Transition(NamedTuple):
    observation: Tensor
    """After any reset."""
    reward: Tensor
    done: Tensor
    timed_out: Tensor


class BatchVecEnv:
    """With no `reward`, the simulator must be `stock`, and its own reward and termination apply."""

    def __init__(
        self,
        sim: Simulator,
        reward: Reward | None,
        seed: int = 0,
        stagger: bool = True,
        controller: Controller | None = None,
    ) -> None:
        self.sim, self.reward, self.num_envs = sim, reward, sim.num_envs
        count, pd = sim.num_envs, controller and reward and reward.actions == "pd"
        rate = (reward and reward.action_rate) or ACTION_RATE
        self.repeat = max(round(1 / (rate * sim.robot.dt)), 1) if pd else 1
        """Control steps to each of the policy's."""
        self.robot = replace(sim.robot, dt=self.repeat * sim.robot.dt)
        """As the reward sees it."""
        self.input_sizes: dict[str, int] = {}
        self._read: Read = sim.tensor if isinstance(sim, OnDevice) else sim.read
        self.device = sim.device if isinstance(sim, OnDevice) else torch.device("cpu")
        self._constants = DeviceConstants(self.device) if isinstance(sim, OnDevice) else None
        self._loader = sim if isinstance(sim, LoadsStates) else None
        self._steps_left = torch.zeros(count, dtype=torch.long, device=self.device)
        self._whole = self._steps_left > 0
        """The episodes that began at the robot's own start, and may run their full length."""
        self.controller = controller and replace(controller, repeat=np.array(self.repeat))
        low, high = (torch.tensor(bound, device=self.device) for bound in action_bounds(sim.robot))
        self.bounds = (0 * low - UNBOUNDED, 0 * low + UNBOUNDED) if controller else (low, high)
        """Of the actions that it takes."""
        self.tally = EpisodeStats(count)
        self._seconds = (reward and reward.episode_seconds) or sim.robot.episode_seconds
        self._reward_memory, self._observe_memory = Memory(count), Memory(count)
        self._stagger, self.seed, self._generator = stagger, seed, torch.Generator(self.device)
        self._own_count = int(np.clip(2 * count, *OWN_STARTS))
        self._own_starts: tuple[int, States] = (-1, {})
        """With the seed that drew them."""
        self._pools: dict[str, StartPool] = {}
        self.curriculum: Curriculum | None = None
        """Only a trainer sets one. Without it, the reward's task is the real one, with no help."""
        self._outcomes: list[Tensor] = []
        """For each step, (2, N): the episodes that count for the curriculum, and the successes."""
        self._failures: list[Tensor] = []
        """For each step, the clocks of the episodes that failed, and NaN for the others."""
        self._begin_rollout(0)
        self.num_inputs = self.reset().shape[1]

    @property
    def controller(self) -> Controller | None:
        return self._controller

    @controller.setter
    def controller(self, controller: Controller | None) -> None:
        robot, reference = self.sim.robot, controller and controller.reference
        self._controller, self._flies = controller, bool(reference and has_flight(robot, reference))
        self._active = controller and controller.on(robot, self._steps_left if self._constants else HOST)

    def input_spreads(self) -> Tensor:
        """The standard deviation at which the networks are shown each input."""
        spreads = torch.ones(self.num_inputs, device=self.device)
        if self.robot.deployable:
            sensed = Sensors(self.robot).spreads()
            spreads[: len(sensed)] = torch.from_numpy(sensed)
        start = self.num_inputs - sum(self.input_sizes.values())
        for name, size in self.input_sizes.items():
            if name == "height_scan":  # so many numbers that say nearly the same would drown the rest
                spreads[start : start + size] = SPREADS[name]
            start += size
        return spreads

    def pool_of(self, starts: Starts, share: float) -> StartPool:
        memories = starts.memories(self.reward, self.sim.robot, self.repeat)
        steps_left = torch.tensor(starts.steps_left(self._seconds, self.robot.dt), device=self.device)
        return StartPool(self.sim, starts, memories, steps_left, share)

    def add_starts(self, name: str, starts: Starts, share: float = SHARE) -> None:
        """That share of the episodes go on from these stored states."""
        self._pools[name] = self.pool_of(starts, share)

    def start_along(self, motions: Sequence[Episode]) -> None:
        """Most episodes go on from a frame of a motion, and most often from just before failures."""
        steps = round(self._seconds / self.sim.robot.dt)
        moments = [
            Moment(index, frame, {})
            for index, motion in enumerate(motions)
            for frame in range(self.repeat, min(len(motion) - 1, steps), self.repeat)
        ]
        if moments:
            self.add_starts("along", Starts.along(motions, moments, self._seconds), SHARE_ALONG)

    def demonstrated(self) -> tuple[Tensor, Tensor] | None:
        """The policy's inputs in each state along the motions, and the actions taken from there.

        Call `reset` afterwards.
        """
        if not (self._loader and (pool := self._pools.get("along"))):
            return None
        starts, everyone, inputs = pool.starts, torch.ones_like(self._whole), []
        assert starts.episode is not None and starts.frame is not None
        with self._on_device():
            for first in range(0, len(starts.time), self.num_envs):
                rows = (first + torch.arange(self.num_envs, device=self.device)).clamp(
                    max=len(starts.time) - 1
                )
                self._start_from(pool, everyone, rows)
                inputs.append(self._observe(self.state()))
        frames = starts.frame[:, None] + np.arange(1, self.repeat + 1)
        actions = starts.past["action"][starts.episode[:, None], frames.clip(max=starts.frame.max())].mean(1)
        return torch.cat(inputs)[: len(actions)], torch.tensor(actions, device=self.device)

    def reset(self) -> Tensor:
        with self._on_device():
            self._restart(torch.ones_like(self._whole))
            if self._stagger:
                # Otherwise every environment would be at the same point of the task in each update.
                self._steps_left = 1 + (self._uniform() * self._steps_left).long()
                self._whole = torch.zeros_like(self._whole)
            observation = self._observe(self.state())
        self._begin_rollout(self._rollouts + 1)
        return observation

    def move(self, actions: Tensor) -> StepResult:
        sent = self._native(actions)
        if not self._active:
            return self.sim.follow(lambda _: sent, 1)
        return self.sim.follow(
            self._active.law(steps_of(self._read("time"), self.sim.robot), sent), self.repeat
        )

    def pay(self, step: StepResult, state: State) -> Paid:
        """The reward's own terms, for a step that has just been taken. It starts no new episode."""
        diverged = torch.as_tensor(step.diverged)
        if not self.reward:
            ended = torch.as_tensor(step.terminated) | diverged
            return Paid([], torch.zeros(0, self.num_envs), ended).plus(step.terms)
        terms = self.reward.terms(state, self._reward_memory)
        return Paid(
            self.reward.term_names, terms, self.reward.terminated(state, self._reward_memory) | diverged
        )

    def step(self, actions: Tensor) -> Transition:
        with self._on_device():
            wrench = self.curriculum.help(self.state, self._reward_memory) if self.curriculum else None
        if wrench is not None:
            self.sim.push(self._native(wrench[:, :3]), self._native(wrench[:, 3:]))
        step = self.move(actions)
        with self._on_device():
            state, diverged = self.state(), torch.as_tensor(step.diverged)
            names, terms, ended = self._with_tracking(self.pay(step, state), state)
            terms = terms.masked_fill(diverged, 0) if possibly(diverged) else terms
            self._steps_left -= 1
            done = ended | (self._steps_left <= 0)
            timed_out = done ^ ended
            self.tally.add(names, terms, done, ended, diverged)
            if possibly(done):
                if self.curriculum and self.reward:
                    success = self.reward.succeeded(self._reward_memory, timed_out) & ~diverged
                    counted = done & self._whole
                    if self.robot.terrain:  # one that stays on the level strip shows nothing
                        counted &= ended | (state.root_pos[:, 0].abs() > 2 * STRIP * self.robot.size)
                    self._outcomes.append(torch.stack([counted, success]))
                if "along" in self._pools:
                    self._failures.append(state.time.masked_fill(~ended, torch.nan))
                self._restart(done)
                state = self.state()
            return Transition(self._observe(state), terms.sum(0), done, timed_out)

    def _with_tracking(self, paid: Paid, state: State) -> Paid:
        if not (self._active and self._active.reference and self.reward and self.reward.tracking):
            return paid
        tracking = Tracking(self.sim.robot, self._active.reference, self._reader(state), self._flies)
        terms = {name: self.reward.tracking * term for name, term in tracking.terms().items()}
        return paid.plus(terms)._replace(ended=paid.ended | torch.as_tensor(tracking.lost()))

    def report(self) -> dict[str, Any]:
        """Ends a rollout: checks it, moves the curriculum and the starts on, and returns its statistics."""
        if self.reward:
            self.reward.check_finite()
        if isinstance(self.sim, OnDevice):
            self.sim.check()
        report = self.tally.drain()
        if self._failures:
            times = torch.cat(self._failures)
            self._pools["along"].note_failures(times[~times.isnan()])
        if self.curriculum:
            if self._outcomes:
                counted, successes = on_host(torch.cat(self._outcomes, dim=1))
                self.curriculum.record(successes[counted])
            self.curriculum.update()
            report["lesson"] = self.curriculum.level
        self._outcomes, self._failures = [], []
        self._begin_rollout(self._rollouts + 1)
        return report

    def _begin_rollout(self, number: int) -> None:
        """All its random numbers follow from its number, so a checkpoint needs no generator."""
        self._rollouts, seed = number, seed_of(self.seed, number // ROLLOUTS_PER_DRAW, 1)
        self._generator.manual_seed(seed_of(self.seed, number, 0))
        if self._loader and seed != self._own_starts[0]:
            self._own_starts = (
                seed,
                self._loader.store(self._own_count, seed, lambda sim, ids: sim.reset(ids)),
            )

    def _uniform(self) -> Tensor:
        return torch.rand(self.num_envs, generator=self._generator, device=self.device)

    def _restart(self, done: Tensor) -> None:
        self._whole = self._whole & ~done
        for pool in self._pools.values():
            if possibly(drawn := done & (self._uniform() < pool.share)):
                self._start_from(pool, drawn)
                done = done ^ drawn
        if not possibly(done):
            return
        for memory in (self._reward_memory, self._observe_memory):
            memory.reset(done)
        dt, latest = self.robot.dt, self.reward.latest_start if self.reward else 0
        skipped = (self._uniform() * (round(latest / dt) + 1)).long()
        if self._loader:
            rows = torch.randint(self._own_count, done.shape, generator=self._generator, device=self.device)
            self._loader.load(
                self._native(done), self._own_starts[1], self._native(rows), self._native(skipped) * dt
            )
            if self.robot.terrain and self.curriculum:
                cast(EasesTerrain, self.sim).ease_terrain(self._native(done), self.curriculum.level)
        elif len(ids := np.flatnonzero(on_host(done))):
            with self._off_device():
                self.sim.reset(ids, clock=on_host(skipped)[ids] * dt)
        self._steps_left = torch.where(
            done, (round(self._seconds / dt) - skipped).clamp(min=1), self._steps_left
        )
        self._whole |= done

    def _start_from(self, pool: StartPool, mask: Tensor, rows: Tensor | None = None) -> None:
        rows = pool.rows(self._uniform()) if rows is None else rows
        if self._loader:
            self._loader.load(self._native(mask), pool.states, self._native(rows))
        elif len(ids := np.flatnonzero(on_host(mask))):
            with self._off_device():
                pool.starts.place(self.sim, ids, on_host(rows)[ids])
        self._steps_left = torch.where(mask, pool.steps_left[rows], self._steps_left)
        self._copy_memories(mask, pool.memories, rows)

    def copy_state(self, source: "BatchVecEnv", row: int) -> None:
        """Every environment goes on from one of `source`'s, with its clock and its reward's memory.

        `source` may be this batch itself. The observation is the one that `source` last gave for that row.
        """
        everyone, rows = torch.ones_like(self._whole), torch.full_like(self._steps_left, row)
        if self._loader:
            self._loader.load(self._native(everyone), source.sim.snapshot(), self._native(rows))
        else:
            ids = np.arange(self.num_envs)
            Starts.of(source.sim, np.array([row])).place(self.sim, ids, 0 * ids)
        self._steps_left = source._steps_left[rows]
        self._copy_memories(everyone, deepcopy((source._reward_memory, source._observe_memory)), rows)

    def _copy_memories(self, mask: Tensor, sources: tuple[Memory, Memory], rows: Tensor) -> None:
        for memory, source in zip((self._reward_memory, self._observe_memory), sources, strict=True):
            memory.copy_rows(mask, source, rows)

    def state(self) -> State:
        return State(self.robot, self.num_envs, self._fetch)

    def _fetch(self, field: str) -> Array:
        with self._off_device():
            return self._read(field)

    def _observe(self, state: State) -> Tensor:
        columns: list[Array] = [self._fetch("observation") if self._constants else self.sim.observation]
        if self.reward and self.reward.observes:
            # The machine runs once a step, unless the policy's must run on its noisy readings.
            if self.reward.stages and not self.robot.deployable:
                self.reward.stages.hand_over(self._reward_memory, self._observe_memory)
            columns.append(self._native(self.reward.observe(state, self._observe_memory, columns[0])))
            self.input_sizes |= self.reward.input_sizes
        if self._active:
            inputs = self._active.inputs(self._reader(state))
            inputs[BASE_ACTION] = 0 * inputs[BASE_ACTION]
            self.input_sizes |= {name: value.shape[1] for name, value in inputs.items()}
            columns += inputs.values()
        if self.robot.deployable:
            columns.append(privileged(self.robot, self._reader(state)))
            self.input_sizes[PRIVILEGED] = columns[-1].shape[1]
        if self._constants:
            return torch.cat(columns, dim=1)
        return torch.from_numpy(np.concatenate(columns, axis=1, dtype=np.float32))

    def _on_device(self) -> AbstractContextManager[Any]:
        return self._constants.active() if self._constants else nullcontext()

    def _off_device(self) -> AbstractContextManager[Any]:
        """A simulator's own code places its tensors itself."""
        return self._constants.suspended() if self._constants else nullcontext()

    def _native(self, values: Tensor) -> Array:
        """As the simulator takes them. On the host that is NumPy, which is the quicker on small arrays."""
        return values if self._constants else values.numpy()

    def _reader(self, state: State) -> Read:
        return lambda field: self._native(getattr(state, field))

    def snapshot(self) -> dict[str, np.ndarray]:
        """Between rollouts."""
        return nest(
            sim=self.sim.snapshot(),
            tally=self.tally.snapshot(),
            failures={name: pool.failures for name, pool in self._pools.items() if name == "along"},
            clocks={
                "steps_left": self._steps_left,
                "resets": [self._rollouts],
                "seed": self.seed,
                "whole": self._whole,
            },
            curriculum=self.curriculum.snapshot() if self.curriculum else {},
            reward_memory=self._reward_memory.snapshot(),
            observe_memory=self._observe_memory.snapshot(),
        )

    def restore_progress(self, snapshot: dict[str, np.ndarray]) -> None:
        """What holds for any simulator and any number of environments."""
        if (along := self._pools.get("along")) and "failures/along" in snapshot:
            along.weigh(snapshot["failures/along"])
        if self.curriculum:
            self.curriculum.restore(section(snapshot, "curriculum"))
        self.seed = int(snapshot.get("clocks/seed", self.seed))
        self._begin_rollout(int(snapshot["clocks/resets"][0]))

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        def tensors(prefix: str) -> dict[str, Tensor]:
            return {key: torch.tensor(v, device=self.device) for key, v in section(snapshot, prefix).items()}

        self.restore_progress(snapshot)
        self.sim.restore(section(snapshot, "sim"))
        self.tally.restore(section(snapshot, "tally"))
        clocks = tensors("clocks")
        self._steps_left, self._whole = clocks["steps_left"], clocks.get("whole", self._whole)
        self._reward_memory.restore(tensors("reward_memory"))
        self._observe_memory.restore(tensors("observe_memory"))


def seed_of(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
