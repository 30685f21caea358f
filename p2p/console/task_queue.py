"""Runs slow tasks in the background, one at a time, and estimates the time left."""

import threading
import time
import traceback
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from p2p.console.policies import SHOWN_ERRORS
from p2p.workers.errors import JobCancelled

OnDrawn = Callable[[int], None]
"""Is told how many pictures have been drawn so far. Drawing is nearly all of any task."""
TaskState = Literal["waiting", "working", "done", "failed"]
FIRST_RATE, STARTING_SECONDS, ENOUGH_PICTURES = 60.0, 3.0, 20


class TaskProgress(BaseModel):
    state: TaskState
    share: float
    seconds_left: float
    """Including the tasks ahead of it."""
    error: str

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "working")


@dataclass
class _Task:
    pictures: int
    stop: Callable[[], None]
    drawn: int = 0
    state: TaskState = "waiting"
    error: str = ""


class TaskQueue:
    """Thread-safe."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, _Task] = {}
        self._pool, self._lock, self._rate = ThreadPoolExecutor(1, "tasks"), threading.Lock(), FIRST_RATE
        self._closed = False

    def add(
        self, key: Hashable, pictures: int, work: Callable[[OnDrawn], None], stop: Callable[[], None]
    ) -> None:
        """Does nothing while a task with this key is still to finish. `stop` makes `work` end soon."""
        with self._lock:
            if self._closed:
                return
            if key not in self._tasks or self._tasks[key].state in ("done", "failed"):
                self._tasks.pop(key, None)
                task = self._tasks[key] = _Task(pictures, stop)
                self._pool.submit(self._do, task, work).add_done_callback(lambda done: _end(task, done))

    def cancel(self, key: Hashable) -> None:
        """Stops and forgets the task, unless it has finished."""
        with self._lock:
            if key in self._tasks and self._tasks[key].state in ("waiting", "working"):
                self._tasks.pop(key).stop()

    def progress(self, key: Hashable) -> TaskProgress | None:
        seconds = 0.0
        with self._lock:
            for other, task in self._tasks.items():
                if task.state in ("waiting", "working"):
                    seconds += (task.pictures - task.drawn) / self._rate
                    seconds += 0 if task.drawn else STARTING_SECONDS
                if other == key:
                    share = 1.0 if task.state == "done" else task.drawn / max(task.pictures, 1)
                    return TaskProgress(state=task.state, share=share, seconds_left=seconds, error=task.error)
        return None

    def close(self) -> None:
        """Stop every task, and wait for the running one to end."""
        with self._lock:
            self._closed = True
            for task in self._tasks.values():
                task.stop()
        self._pool.shutdown(cancel_futures=True)

    def _do(self, task: _Task, work: Callable[[OnDrawn], None]) -> None:
        task.state, first = "working", None

        def report(drawn: int) -> None:
            nonlocal first
            task.drawn, first = min(drawn, task.pictures), first or (drawn, time.monotonic())
            if drawn - first[0] >= ENOUGH_PICTURES:
                self._rate = (drawn - first[0]) / max(time.monotonic() - first[1], 1e-3)

        work(report)


def _end(task: _Task, done: Future[None]) -> None:
    error = JobCancelled() if done.cancelled() else done.exception()
    if isinstance(error, SHOWN_ERRORS):
        task.error = str(error)
    elif isinstance(error, JobCancelled):
        task.error = "It was stopped."
    elif error:
        traceback.print_exception(error)
        task.error = f"It crashed: {error}. The server's terminal has the details."
    task.state = "failed" if error else "done"
