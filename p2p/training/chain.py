"""Skill chaining: PPO on one stage of a reward's `STAGES`, from the states where the one before it ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd

from p2p.envs.simulator import StepResult
from p2p.envs.state import State
from p2p.envs.trajectory import Episode, Trajectory
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.replay import state_at
from p2p.training.checkpoint import Checkpoint
from p2p.training.joined import parts_of
from p2p.training.starts import SHARE_ALONG, Moment, StartPool, Starts
from p2p.training.tensors import nest
from p2p.training.trainer import Trainer
from p2p.training.vec_env import BatchVecEnv, Paid

RUN_ON = 0.4
"""An episode goes on for so many seconds past its stage, so that it hands over a state that can be saved."""
ENTRY_SECONDS = (0.0, 0.1, 0.2)
"""Into a stage. A few judged episodes give more starts than one each."""
PAY_MEMORY = 200
"""In steps."""


def stages_along(reward: Reward, trajectory: Trajectory, on_step: Callable[[], None]) -> list[np.ndarray]:
    """Each episode's stage at each frame, for as long as a training episode would have lasted."""
    assert reward.stages
    robot, memory = trajectory.robot, Memory(len(trajectory))
    last = np.minimum(trajectory.length, round((reward.episode_seconds or robot.episode_seconds) / robot.dt))
    stages = [np.zeros(len(trajectory), int)]
    while (frame := len(stages)) <= last.max():
        state = state_at(trajectory, frame)
        reward.terms(state, memory)
        last = np.where(reward.terminated(state, memory).numpy(), np.minimum(last, frame - 1), last)
        stages.append(reward.stages.index(memory).numpy())
        on_step()
    return [row[: end + 1] for row, end in zip(np.stack(stages, axis=1), last, strict=True)]


def entries(stages: Sequence[np.ndarray], index: int) -> list[tuple[int, int]]:
    """The episode and the frame of each time that the stage begins after another."""
    return [
        (episode, int(frame) + 1)
        for episode, row in enumerate(stages)
        for frame in np.flatnonzero((row[1:] == index) & (row[:-1] != index))
    ]


class StageReward(Reward):
    def __init__(self, source: str, index: int) -> None:
        super().__init__(source)
        assert self.stages
        self.index, self.machine = index, self.stages

    def succeeded(self, mem: Memory, timed_out: torch.Tensor) -> torch.Tensor:
        """Each stage has a curriculum of its own, which moves on as it hands over."""
        left = timed_out & (self.machine.index(mem) != self.index)
        return left | super().succeeded(mem, timed_out)


class StageEnv(BatchVecEnv):
    """Episodes begin with the stage, and time out soon after it, so its end costs no future reward."""

    reward: StageReward

    def __init__(self, whole: BatchVecEnv, seed: int) -> None:
        self._entries: StartPool | None = None
        self._reached = False
        """Its starts are in the stage. Any others have their stage machine set to it."""
        self._outside = np.zeros(whole.num_envs, int)
        """Steps since each episode was last in the stage."""
        self._pay = np.zeros((2, 3))
        """In the stage and outside it: the count, sum and sum of squares of the recent rewards."""
        super().__init__(whole.sim, whole.reward, seed, controller=whole.controller)
        self.curriculum = whole.curriculum

    def enter_from(self, episodes: Sequence[Episode], at: Sequence[tuple[int, int]]) -> None:
        """Those frames take the place of the robot's own start."""
        steps = [round(seconds / self.robot.dt) for seconds in ENTRY_SECONDS]
        moments = [
            Moment(episode, min(frame, len(episodes[episode]) - 1), {})
            for episode, entry in at
            for frame in ((math.ceil(entry / self.repeat) + step) * self.repeat for step in steps)
        ]
        starts = Starts.along(episodes, moments, self._seconds)
        self._entries = StartPool(starts, starts.memories(self.reward, self.sim.robot, self.repeat), 1.0)
        self._reached = True

    def follow(self, motion: Episode, along: bool, on_step: Callable[[], None]) -> None:
        """Episodes start on the stage's part of the motion, or at its end if it never gets that far."""
        arrays, index = {name: array[None] for name, array in motion.arrays.items()}, self.reward.index
        trajectory = Trajectory(motion.robot, arrays, np.array([len(motion) - 1]), np.zeros(1, int))
        [stages] = stages_along(Reward(self.reward.source), trajectory, on_step)
        frames = [int(frame) for frame in np.flatnonzero(stages == index) if frame % self.repeat == 0]
        if along and frames:
            moments = [Moment(0, frame, {}) for frame in frames]
            self.add_starts("along", Starts.along([motion], moments, self._seconds), SHARE_ALONG)
        if index and not self._entries:
            self.enter_from([motion], entries([stages], index) or [(0, len(stages) - 1)])
            self._reached = index in stages

    def pay(self, step: StepResult, state: State) -> Paid:
        paid = super().pay(step, state)
        outside = self.reward.machine.index(self._reward_memory).numpy() != self.reward.index
        self._outside = (self._outside + 1) * outside
        self._steps_left[self._outside * self.robot.dt >= RUN_ON] = 1
        rewards = np.sum(list(paid.terms.values()), axis=0, dtype=float)
        return paid._replace(
            terms=paid.terms | {"handed_over": outside * self._top_up(rewards, outside, paid)}
        )

    def _top_up(self, rewards: np.ndarray, outside: np.ndarray, paid: Paid) -> float:
        """This network is poor at the next stage, and would put it off if that paid less than staying."""
        self._pay *= 1 - 1 / PAY_MEMORY
        for row, chosen in zip(self._pay, (~outside, outside), strict=True):
            row += np.power.outer(rewards[chosen & ~paid.diverged], [0, 1, 2]).sum(0)
        (_, within, squares), (_, after, _) = self._pay / np.maximum(self._pay[:, :1], 1e-9)
        return max(within + math.sqrt(max(squares - within**2, 0)) - after, 0.0)

    def _restart(self, done: np.ndarray) -> None:
        super()._restart(done)
        self._outside[done] = 0
        ids, index = np.flatnonzero(done & self._whole), self.reward.index
        if not (index and len(ids)):
            return
        if pool := self._entries:
            rows = pool.place(self.sim, ids, self._rng())
            self._steps_left[ids] = pool.starts.steps_left(self._seconds, self.robot.dt)[rows]
            self._copy_memories(ids, pool.memories, rows)
        if not self._reached:  # `observe` is handed the reward's machine
            self.reward.machine.begin(self._reward_memory, ids, index)

    def snapshot(self) -> dict[str, np.ndarray]:
        return super().snapshot() | nest(stage={"outside": self._outside, "pay": self._pay})

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        self._outside, self._pay = snapshot["stage/outside"], snapshot["stage/pay"]


def confine_to_stage(trainer: Trainer, seed: int) -> StageEnv:
    """Of a new trainer whose reward is a `StageReward`."""
    trainer.env = trainer.normaliser.venv = env = StageEnv(trainer.env, seed)
    return env


def begin_stage(trainer: Trainer, parent: Checkpoint | None) -> None:
    """Once its starts are set. It takes over the parent's network of the same name, or its only one."""
    reward, moments = trainer.env.reward, trainer.normaliser.obs_rms
    assert isinstance(reward, StageReward) and isinstance(moments, RunningMeanStd)
    if parent and (parts := parts_of(parent)):
        parent = parts.get(reward.machine.names[reward.index])
        if parent and list(parts) != reward.machine.names:  # the one-hot's columns mean other stages
            inputs = {"old stage" if name == "stage" else name: n for name, n in parent.header.inputs.items()}
            parent = replace(parent, header=parent.header.model_copy(update={"inputs": inputs}))
    if parent:
        trainer.start_from(parent)
        # One stage's inputs differ from a whole episode's: a light normaliser would drift under the actor.
        moments.count = max(moments.count, float(parent.arrays["obs_rms/count"]))
    else:
        trainer.model._last_obs = trainer.normaliser.reset()
