"""Replays a reward on stored episodes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from p2p.envs.state import State
from p2p.envs.trajectory import Trajectory
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory


@dataclass(frozen=True)
class Replay:
    terms: dict[str, np.ndarray]
    """(episodes, steps) each, for every stored step."""
    counted: np.ndarray
    """(episodes, steps) bool: the steps that training would have seen, up to the reward's own termination."""
    ended: np.ndarray
    """(episodes,) bool: whether `terminated` fired."""

    def returns(self) -> dict[str, float]:
        """Each term's mean sum per episode."""
        return {name: float((values * self.counted).sum(1).mean()) for name, values in self.terms.items()}


def state_at(trajectory: Trajectory, frame: int) -> State:
    """An episode that has ended stays at its last frame."""
    rows, frames = np.arange(len(trajectory)), np.minimum(frame, trajectory.length)
    return State(trajectory.robot, len(trajectory), lambda field: trajectory.arrays[field][rows, frames])


def replay(reward: Reward, trajectory: Trajectory, on_step: Callable[[], None] = lambda: None) -> Replay:
    """In order from the reset, with fresh memory."""
    memory, rows, counted = Memory(len(trajectory)), [], []
    ended = np.zeros(len(trajectory), bool)
    for frame in range(1, max(int(trajectory.length.max()), 1) + 1):
        state = state_at(trajectory, frame)
        rows.append(reward.terms(state, memory))
        counted.append(~ended & (frame <= trajectory.length))
        ended = ended | (reward.terminated(state, memory).numpy() & counted[-1])
        on_step()
    terms = dict(zip(reward.term_names, torch.stack(rows, dim=2).numpy(), strict=True))
    return Replay(terms, np.stack(counted, axis=1), ended)


def memories_at(
    reward: Reward, trajectory: Trajectory, episodes: np.ndarray, frames: np.ndarray
) -> tuple[Memory, Memory]:
    """The memories of `reward` and of `observe`, with a row for each pair of an episode and a frame.

    They are as training has them on reaching that frame: its step is paid for, and it is not yet observed.
    """
    wanted, rows = torch.as_tensor(frames), torch.as_tensor(episodes)
    paying, observing = Memory(len(trajectory)), Memory(len(trajectory))
    found = Memory(len(wanted)), Memory(len(wanted))
    for frame in range(frames.max() + 1):
        state = state_at(trajectory, frame)
        if frame:
            reward.terms(state, paying)
            reward.terminated(state, paying)
        if (here := wanted == frame).any():
            for kept, running in zip(found, (paying, observing), strict=True):
                kept.copy_rows(here, running, rows)
        if reward.observes:
            reward.observe(state, observing)
    if reward.stages:
        reward.stages.hand_over(*found)
    return found
