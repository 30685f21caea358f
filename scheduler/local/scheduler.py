"""Runs confined jobs on this machine's cores."""

import threading
from pathlib import Path
from typing import Self

from p2p.scheduler.job import Job, OnMetric
from p2p.scheduler.local import bookings
from p2p.scheduler.local.handle import Handle
from p2p.scheduler.local.slots import Slots, default_folder
from p2p.scheduler.sandbox.launcher import Launcher

__all__ = ["Handle", "LocalScheduler"]


class LocalScheduler:
    """Thread-safe. Schedulers with the same `slots_dir` share their cores, across processes too."""

    def __init__(self, slots_dir: Path | None = None, cores: int | None = None) -> None:
        self._slots = Slots(slots_dir or default_folder(), cores)
        self._launchers: dict[tuple[str, ...], Launcher] = {}
        self._dead: list[Launcher] = []
        self._handles: list[Handle] = []
        self._lock = threading.Lock()
        self._closed = False

    @property
    def cores(self) -> int:
        return self._slots.count

    def running(self) -> list[bookings.Booking]:
        """The jobs that hold slots here, those of other processes included."""
        return bookings.running(self._slots.folder)

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> Handle:
        """Queue `job` and return at once. `on_metric` is called on the job's own thread."""
        if not 0 <= job.cores <= self.cores:
            raise ValueError(f"The job wants {job.cores} cores, and this machine has {self.cores}")
        if not all(job.entry.partition(":")):
            raise ValueError(f"A job's entry must be 'module:function', not {job.entry!r}")
        with self._lock:
            self._require_open()
            handle = Handle(job, on_metric, self._slots, lambda: self._launcher(job.preload, job.runtime))
            self._handles = [*(other for other in self._handles if not other.done()), handle]
        return handle

    def warm(self, preload: tuple[str, ...]) -> None:
        """Start importing `preload` in the background, ahead of the first job that names it."""
        self._require_open()
        self._launcher(preload)

    def cancel_all(self) -> None:
        for handle in reversed(self._handles):  # last first, or a queued job could take a freed slot
            handle.cancel()

    def close(self) -> None:
        """Kill every job and launcher, and wait until they are gone."""
        self._end_jobs()
        with self._lock:
            for launcher in (*self._launchers.values(), *self._dead):
                launcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _end_jobs(self) -> None:
        with self._lock:
            self._closed = True
        self.cancel_all()
        for handle in self._handles:
            handle.wait()

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("The scheduler is closed")

    def _launcher(self, preload: tuple[str, ...], runtime: str = "") -> Launcher:
        key = (*preload, runtime) if runtime else tuple(preload)
        with self._lock:
            if key in self._launchers and not self._launchers[key].alive:
                self._dead.append(self._launchers.pop(key))  # its jobs may still want its log
            if key not in self._launchers:
                self._launchers[key] = Launcher(tuple(preload), runtime)
            return self._launchers[key]


class Lane(LocalScheduler):
    """It has the slots and warm launchers of `shared`, but cancels and closes only the jobs given to it."""

    def __init__(self, shared: LocalScheduler) -> None:
        vars(self).update(vars(shared), _handles=[])

    def close(self) -> None:
        self._end_jobs()
