"""Stored states as training draws them: evenly, until it is told where episodes fail."""

import numpy as np
import torch
from torch import Tensor

from p2p.envs.arrays import on_host
from p2p.envs.simulator import LoadsStates, Simulator
from p2p.reward_templates.memory import Memory
from p2p.training.starts import Starts

FAILURE_LEAD = 0.35
"""A failure is put down to the states of about so many seconds before it."""
FAILURE_MEMORY, EVEN_SHARE = 300, 0.3
"""How many failures are remembered, and the share of the draws that takes no account of them."""


class StartPool:
    def __init__(
        self,
        sim: Simulator,
        starts: Starts,
        memories: tuple[Memory, Memory],
        steps_left: Tensor,
        share: float,
    ) -> None:
        """`steps_left` has a row for each state, and is on the device that training uses."""
        self.starts, self.memories, self.steps_left, self.share = starts, memories, steps_left, share
        count, device = len(starts.time), steps_left.device
        for memory in memories:
            memory.restore({name: values.to(device) for name, values in memory.snapshot().items()})
        if isinstance(sim, LoadsStates):
            self.states = sim.store(count, 0, lambda spare, ids: starts.place(spare, ids, ids))
        self.weigh(np.full(count, 1 / count))

    def weigh(self, failures: np.ndarray) -> None:
        self.failures = failures
        chances = (1 - EVEN_SHARE) * failures / failures.sum() + EVEN_SHARE / len(failures)
        self._bounds = torch.tensor(chances.cumsum()[:-1], dtype=torch.float32, device=self.steps_left.device)

    def note_failures(self, times: Tensor) -> None:
        """At these times on their episodes' clocks."""
        if len(times):
            moments, counts = np.unique(on_host(times), return_counts=True)
            lead = (moments[:, None] - self.starts.time) / FAILURE_LEAD
            blame = np.exp(-np.square((lead - 1.2) / 0.8)) * (lead > 0) + 1e-9
            recent = np.average(blame / blame.sum(1, keepdims=True), 0, counts)
            kept = (1 - 1 / FAILURE_MEMORY) ** len(times)
            self.weigh(kept * self.failures + (1 - kept) * recent)

    def rows(self, uniform: Tensor) -> Tensor:
        """One for each of these numbers from 0 to 1."""
        return torch.searchsorted(self._bounds, uniform)
