"""Moves a reward's curriculum from its easiest lesson to the real task, as fast as the policy succeeds."""

from collections.abc import Callable

import numpy as np
import torch

from p2p.envs.state import State
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory

STEP = 0.02
"""The level's rise in each PPO update while the policy keeps up."""
RISE_AT, FALL_BELOW = 0.6, 0.2
"""Success rates."""
MOST_FALL = 0.2
"""Below the highest level so far."""
FEWEST_EPISODES, WINDOW = 4, 16
"""The success rate is that of the last `WINDOW` episodes, or of all in the update if they are more."""
MOST_UPDATES = 4
"""Long episodes end in few updates, so one with results also moves for those before it, up to this many."""


class Curriculum:
    """It sets the values in `reward.params`. With no curriculum there, and no terrain, the level stays 1."""

    def __init__(self, reward: Reward, terrain: bool = False) -> None:
        self._reward, self._moves = reward, reward.has_curriculum or terrain
        self.level = self._highest = 0.0 if self._moves else 1.0
        self._results = np.zeros(0, bool)
        self._new_results = self._updates = 0
        self._pushing = reward.assists
        reward.set_level(self.level)

    def help(self, state: Callable[[], State], mem: Memory) -> torch.Tensor | None:
        """The next step's helping force and torque, (N, 6), or None for no change. `mem` is the reward's."""
        pushed, self._pushing = self._pushing, self._reward.assists and self.level < 1
        if self._pushing:
            return self._reward.assist(state(), mem) * (1 - self.level)
        return torch.zeros(mem.num_envs, 6) if pushed else None  # a push lasts until the next one

    def record(self, successes: np.ndarray) -> None:
        """`Reward.succeeded` for the episodes that just ended, and had begun at the robot's own start."""
        self._results = np.concatenate([self._results, np.asarray(successes, bool)])
        self._new_results += len(successes)

    def update(self) -> None:
        """Call it once for each PPO update."""
        self._updates = min(self._updates + 1, MOST_UPDATES)
        self._results = self._results[-max(WINDOW, self._new_results) :]
        if not (self._moves and self._new_results and len(self._results) >= FEWEST_EPISODES):
            self._new_results = 0
            return
        rate, step = self._results.mean(), STEP * self._updates
        change = step if rate >= RISE_AT else -step / 2 if rate < FALL_BELOW else 0.0
        self.level = round(min(max(self.level + change, self._highest - MOST_FALL, 0.0), 1.0), 6)
        self._highest = max(self._highest, self.level)
        self._new_results = self._updates = 0
        self._reward.set_level(self.level)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {
            "levels": np.array([self.level, self._highest]),
            "results": self._results.copy(),
            "counts": np.array([self._new_results, self._updates]),
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """A checkpoint with no curriculum in it leaves the level at its start."""
        if not (snapshot and self._moves):
            return
        self.level, self._highest = snapshot["levels"].tolist()
        self._results = snapshot["results"].astype(bool)
        self._new_results, self._updates = snapshot["counts"].tolist()
        self._pushing = self._reward.assists
        self._reward.set_level(self.level)
