"""Keeps the cases that run side by side under one cost cap."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Grant:
    limit: float | None
    """The `--max-cost` of the case's session, counted from that session's start. None: there is no money."""
    whole: bool
    """It is all that was left, not a share."""


class SharedCostCap:
    """A running case holds an equal share of what is left. Once a share has run out, cases take turns."""

    def __init__(self, cap: float, lanes: int, costs: Callable[[], dict[int, float]]) -> None:
        """`costs` gives what each case has spent so far."""
        self._cap, self._shares, self._costs = cap, lanes, costs
        self._limits: dict[int, float] = {}
        self._changed, self._empty = threading.Condition(), False

    @contextmanager
    def grant(self, case: int) -> Iterator[Grant]:
        with self._changed:
            self._changed.wait_for(lambda: len(self._limits) < self._shares)
            costs = self._costs()
            promised = sum(max(cost, self._limits.get(number, 0.0)) for number, cost in costs.items())
            share = max(self._cap - promised, 0.0) / (self._shares - len(self._limits))
            self._limits[case] = limit = costs[case] + share
            grant = Grant(limit if share and not self._empty else None, whole=self._shares == 1)
        try:
            yield grant
        finally:
            with self._changed:
                del self._limits[case]
                self._changed.notify_all()

    def ran_out(self, grant: Grant) -> None:
        """Call it while the grant is still held."""
        with self._changed:
            self._shares, self._empty = 1, self._empty or grant.whole
