"""Per-term and per-episode statistics of training. Steps are only noted, and added up once an update."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from p2p.envs.arrays import on_host


class Tallied(NamedTuple):
    """One step. Stacked, each has the steps as a first axis."""

    terms: Any
    done: Any
    ended: Any
    """By a termination or a blow-up, and not by the time limit."""
    diverged: Any


class EpisodeStats:
    def __init__(self, num_envs: int) -> None:
        self._return, self._length = np.zeros((2, num_envs))
        self._diverged = np.zeros(1, int)
        self._names: list[str] = []
        self._steps: list[Tallied] = []

    def add(self, names: list[str], terms: Tensor, done: Tensor, ended: Tensor, diverged: Tensor) -> None:
        self._names = names
        self._steps.append(Tallied(terms, done, ended, diverged))

    def drain(self) -> dict[str, Any]:
        """Statistics since the last call. Terms are per step; `diverged` counts from the trial's start."""
        steps = Tallied(*(on_host(torch.stack(column)) for column in zip(*self._steps, strict=True)))
        self._steps, episodes = [], []
        for paid, done, ended in zip(steps.terms.sum(1), steps.done, steps.ended, strict=True):
            self._return += paid
            self._length += 1
            episodes.append([self._return[done], self._length[done], ended[done]])
            self._return[done] = self._length[done] = 0
        self._diverged += steps.diverged.sum()
        terms = np.concatenate(steps.terms, axis=1)
        columns = {"mean": terms.mean(1), "std": terms.std(1), "min": terms.min(1), "max": terms.max(1)}
        report: dict[str, Any] = {
            "terms": {
                name: {key: float(values[row]) for key, values in columns.items()}
                for row, name in enumerate(self._names)
            },
            "diverged": int(self._diverged[0]),
        }
        if steps.done.any():
            keys = ("episode_return", "episode_steps", "terminated_share")
            report |= zip(keys, np.concatenate(episodes, axis=1).mean(1).tolist(), strict=True)
        return report

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"return": self._return, "length": self._length, "diverged": self._diverged}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._return, self._length, self._diverged = (snapshot[key] for key in self.snapshot())
