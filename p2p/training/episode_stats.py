"""Per-term and per-episode statistics of training."""

from typing import Any

import numpy as np


class EpisodeStats:
    def __init__(self, num_envs: int) -> None:
        self._return, self._length = np.zeros((2, num_envs))
        self._diverged = np.zeros(1, int)
        self._names: list[str] = []
        self._terms: list[np.ndarray] = []
        self._episodes: list[tuple[float, float, bool]] = []

    def add(
        self, names: list[str], terms: np.ndarray, done: np.ndarray, ended: np.ndarray, diverged: np.ndarray
    ) -> None:
        self._names = names
        self._terms.append(terms)
        self._return += terms.sum(0)
        self._length += 1
        self._diverged += diverged.sum()
        self._episodes += zip(self._return[done], self._length[done], ended[done], strict=True)
        self._return[done] = self._length[done] = 0

    def drain(self) -> dict[str, Any]:
        """Statistics since the last call. Terms are per step; `diverged` counts from the trial's start."""
        terms = np.concatenate(self._terms, axis=1)
        columns = {"mean": terms.mean(1), "std": terms.std(1), "min": terms.min(1), "max": terms.max(1)}
        report: dict[str, Any] = {
            "terms": {
                name: {key: float(values[row]) for key, values in columns.items()}
                for row, name in enumerate(self._names)
            },
            "diverged": int(self._diverged[0]),
        }
        if self._episodes:
            keys = ("episode_return", "episode_steps", "terminated_share")
            report |= zip(keys, np.mean(self._episodes, axis=0).tolist(), strict=True)
        self._terms, self._episodes = [], []
        return report

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"return": self._return, "length": self._length, "diverged": self._diverged}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._return, self._length, self._diverged = (snapshot[key] for key in self.snapshot())
