"""Skill chaining: PPO on one stage of a reward's `STAGES`, from the states where the one before it ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from p2p.envs.simulator import StepResult
from p2p.envs.state import State
from p2p.envs.trajectory import Episode, Trajectory
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.device import possibly
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.replay import state_at
from p2p.training.checkpoint import Checkpoint
from p2p.training.joined import parts_of
from p2p.training.start_pool import StartPool
from p2p.training.starts import SHARE_ALONG, Moment, Starts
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
        self._outside = torch.zeros(whole.num_envs, dtype=torch.long, device=whole.device)
        """Steps since each episode was last in the stage."""
        self._pay = torch.zeros(2, 3, dtype=torch.float64, device=whole.device)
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
        self._entries = self.pool_of(Starts.along(episodes, moments, self._seconds), 1.0)
        self._reached = True

    def follow(self, motions: Sequence[Episode], along: bool, on_step: Callable[[], None]) -> None:
        """Episodes start on the stage's part of each motion, or at the end if none gets that far."""
        index, alone = self.reward.index, (Trajectory.of(motion) for motion in motions)
        stages = stages_along(Reward(self.reward.source), Trajectory.joined(list(alone)), on_step)
        moments = [
            Moment(episode, int(frame), {})
            for episode, each in enumerate(stages)
            for frame in np.flatnonzero(each == index)
            if frame % self.repeat == 0
        ]
        if along and moments:
            self.add_starts("along", Starts.along(motions, moments, self._seconds), SHARE_ALONG)
        if index and not self._entries:
            self.enter_from(motions, entries(stages, index) or [(0, len(stages[0]) - 1)])
            self._reached = any(index in each for each in stages)

    def pay(self, step: StepResult, state: State) -> Paid:
        paid = super().pay(step, state)
        outside = self.reward.machine.index(self._reward_memory) != self.reward.index
        self._outside = (self._outside + 1) * outside
        self._steps_left.masked_fill_(self._outside * self.robot.dt >= RUN_ON - 1e-6, 1)
        top_up = self._top_up(paid.terms.sum(0).double(), outside, torch.as_tensor(step.diverged))
        return paid.plus({"handed_over": outside * top_up})

    def _top_up(self, rewards: torch.Tensor, outside: torch.Tensor, diverged: torch.Tensor) -> torch.Tensor:
        """This network is poor at the next stage, and would put it off if that paid less than staying."""
        powers = torch.stack([torch.ones_like(rewards), rewards, rewards * rewards], dim=1)
        chosen = torch.stack([~outside, outside]) & ~diverged
        self._pay.addmm_(chosen.double(), powers, beta=1 - 1 / PAY_MEMORY)
        _, within, squares, _, after, _ = (self._pay / self._pay[:, :1].clamp(min=1e-9)).flatten()
        return (within + (squares - within * within).clamp(min=0).sqrt() - after).clamp(min=0)

    def _restart(self, done: torch.Tensor) -> None:
        super()._restart(done)
        self._outside.masked_fill_(done, 0)
        own, index = done & self._whole, self.reward.index
        if not (index and possibly(own)):
            return
        if self._entries:
            self._start_from(self._entries, own)
        if not self._reached:  # `observe` is handed the reward's machine
            self.reward.machine.begin(self._reward_memory, own, index)

    def snapshot(self) -> dict[str, np.ndarray]:
        return super().snapshot() | nest(stage={"outside": self._outside, "pay": self._pay})

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        self._outside.copy_(torch.from_numpy(snapshot["stage/outside"]))
        self._pay.copy_(torch.from_numpy(snapshot["stage/pay"]))


def confine_to_stage(trainer: Trainer, seed: int) -> StageEnv:
    """Of a new trainer whose reward is a `StageReward`."""
    trainer.ppo.env = env = StageEnv(trainer.env, seed)
    return env


def begin_stage(trainer: Trainer, parent: Checkpoint | None) -> None:
    """Once its starts are set. It takes over the parent's network of the same name, or its only one."""
    reward, moments = trainer.env.reward, trainer.ppo.normaliser.obs_rms
    assert isinstance(reward, StageReward)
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
        trainer.ppo.reset()
