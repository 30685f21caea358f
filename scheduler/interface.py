"""What every scheduler offers, whether its jobs run on this machine or on a cluster."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from p2p.scheduler.job import Job, Outcome

OnMetric = Callable[[dict[str, Any]], None]

NEVER_STARTED = Outcome("cancelled", message="The job was cancelled before it started")


class Pending:
    """A submitted job. Thread-safe; `stop` and `cancel` may also be called from `on_metric`."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._cancelled = threading.Event()
        self._future: Future[Outcome] = Future()

    def result(self, timeout: float | None = None) -> Outcome:
        """Wait until the job's processes are gone and its metrics delivered.

        Raises TimeoutError after `timeout` seconds, and the job goes on. If `on_metric` raised, the job was
        killed and that error is raised here.
        """
        return self._future.result(timeout)

    def done(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        """Wait as `result` does, without raising the error of `on_metric`."""
        self._future.exception()

    def stop(self) -> None:
        """Ask the job to finish early. One that still waits for a slot is cancelled."""
        self._stopped.set()

    def cancel(self) -> None:
        """Have the job's processes killed. `result` returns once they are gone."""
        self._cancelled.set()
        self._stopped.set()


class Scheduler(Protocol):
    @property
    def cores(self) -> int:
        """How many one-core jobs can run at once."""

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> Pending: ...

    def warm(self, preload: tuple[str, ...]) -> None: ...

    def cancel_all(self) -> None: ...

    def close(self) -> None: ...
