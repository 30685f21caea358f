"""Slow work that is done in the background, a chore at a time, with its progress and time left."""

import threading
import time
import traceback
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from p2p.console.policies import FAULTS
from p2p.workers.errors import JobCancelled

Report = Callable[[int], None]
"""Is told how many pictures have been drawn so far. Drawing is nearly all of any chore."""
State = Literal["waiting", "working", "done", "failed"]
FIRST_RATE, STARTING_SECONDS, ENOUGH_PICTURES = 60.0, 3.0, 20


class Standing(BaseModel):
    state: State
    share: float
    seconds_left: float
    """Including the chores ahead of it."""
    error: str

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "working")


@dataclass
class _Chore:
    pictures: int
    drawn: int = 0
    state: State = "waiting"
    error: str = ""


class Backlog:
    """Thread-safe."""

    def __init__(self) -> None:
        self._chores: dict[Hashable, _Chore] = {}
        self._pool, self._lock, self._rate = ThreadPoolExecutor(1, "backlog"), threading.Lock(), FIRST_RATE

    def add(self, key: Hashable, pictures: int, work: Callable[[Report], None]) -> None:
        """Does nothing while a chore with this key is still to finish."""
        with self._lock:
            if key not in self._chores or self._chores[key].state in ("done", "failed"):
                self._chores.pop(key, None)
                chore = self._chores[key] = _Chore(pictures)
                self._pool.submit(self._do, chore, work).add_done_callback(lambda done: _end(chore, done))

    def standing(self, key: Hashable) -> Standing | None:
        seconds = 0.0
        with self._lock:
            for other, chore in self._chores.items():
                if chore.state in ("waiting", "working"):
                    seconds += (chore.pictures - chore.drawn) / self._rate
                    seconds += 0 if chore.drawn else STARTING_SECONDS
                if other == key:
                    share = 1.0 if chore.state == "done" else chore.drawn / max(chore.pictures, 1)
                    return Standing(state=chore.state, share=share, seconds_left=seconds, error=chore.error)
        return None

    def close(self) -> None:
        """Drops the chores that wait, and waits for the one in hand."""
        self._pool.shutdown(cancel_futures=True)

    def _do(self, chore: _Chore, work: Callable[[Report], None]) -> None:
        chore.state, first = "working", None

        def report(drawn: int) -> None:
            nonlocal first
            chore.drawn, first = min(drawn, chore.pictures), first or (drawn, time.monotonic())
            if drawn - first[0] >= ENOUGH_PICTURES:
                self._rate = (drawn - first[0]) / max(time.monotonic() - first[1], 1e-3)

        work(report)


def _end(chore: _Chore, done: Future[None]) -> None:
    error = JobCancelled() if done.cancelled() else done.exception()
    if isinstance(error, FAULTS):
        chore.error = str(error)
    elif isinstance(error, JobCancelled):
        chore.error = "It was stopped."
    elif error:
        traceback.print_exception(error)
        chore.error = f"It crashed: {error}. The server's terminal has the details."
    chore.state = "failed" if error else "done"
