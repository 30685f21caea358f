"""On a host: one run of a job, which the controller sets up, follows and dismisses."""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from p2p.scheduler import files
from p2p.scheduler.job import Job, Outcome
from p2p.scheduler.local.scheduler import Handle, LocalScheduler
from p2p.scheduler.remote.cluster import transfer
from p2p.scheduler.remote.cluster.inputs import relocate

Order = Literal["stop", "cancel"] | None

LEAST_DISK_MB = 16
_NEWS_SECONDS = 0.2
_NOT_RETURNED = (files.SPEC, files.METRICS, files.LOG, files.STACK)
# Signs that the machine failed the job, which may then do well elsewhere.
_HOST_FAULTS = ("No space left on device", "Disk quota exceeded", "killed by SIGKILL", "The job's launcher")


class HostFault(Exception):
    pass


@dataclass(frozen=True)
class News:
    waiting: bool
    """Other sessions hold the host's slots."""
    appended: dict[str, bytes]
    """To the metrics and the log, by file name."""
    pieces: list[transfer.Piece] = field(default_factory=list)
    outcome: Outcome | None = None
    """It comes last, when every file has been sent."""


def disk_trouble(folder: Path) -> str:
    return "its disk is full" if shutil.disk_usage(folder).free >> 20 < LEAST_DISK_MB else ""


class Attempt:
    def __init__(self, home: Path, inputs: Path, local: LocalScheduler) -> None:
        self.renewed, self.dismissed = time.monotonic(), threading.Event()
        self._home, self._folder, self._inputs, self._local = home, home / "job", inputs, local
        self._handle: Handle | None = None
        self._lock = threading.Lock()
        self._arriving_inputs = transfer.Receiver(inputs, home / "input.draft")
        self._arriving_checkpoints = transfer.Receiver(self._folder, home / "checkpoint.draft")
        self._checkpoints: dict[str, transfer.Stamp | None] = {}
        self._offsets = {files.METRICS: 0, files.LOG: 0}
        self._outgoing: Iterator[list[transfer.Piece]] = iter(())
        self._outcome: Outcome | None = None

    def put_inputs(self, pieces: list[transfer.Piece], keep: set[str]) -> list[str]:
        self._home.mkdir(exist_ok=True)
        return self._arriving_inputs.take(pieces, keep)

    def put_checkpoints(self, pieces: list[transfer.Piece]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._arriving_checkpoints.take(pieces)

    def start(self, job: Job) -> None:
        self._checkpoints = {name: transfer.stamp(self._folder / name) for name in job.checkpoints}
        job = replace(relocate(job, self._inputs, self._folder), cores=min(job.cores, self._local.cores))
        with self._lock:
            if self.dismissed.is_set():
                raise HostFault("the job's lease had lapsed")
            self._handle = self._local.submit(job)

    def poll(self, order: Order) -> News:
        """Waits a moment for the job to end, unless there is more to send."""
        handle = self._handle
        assert handle is not None
        if order:
            (handle.stop if order == "stop" else handle.cancel)()
        if not (pieces := next(self._outgoing, [])) and self._outcome is None:
            with suppress(TimeoutError):
                self._outcome = self._checked(handle.result(_NEWS_SECONDS))
            self._outgoing = transfer.batches(self._changed())
            pieces = next(self._outgoing, [])
        if self.dismissed.is_set():  # the cancellation was not the controller's
            raise HostFault("the job's lease had lapsed")
        appended = {name: self._appended(name) for name in self._offsets}
        # A batch that is not full is the last.
        more = (
            max(sum(len(piece.data) for piece in pieces), len(appended[files.METRICS]))
            >= transfer.PIECE_BYTES
        )
        return News(handle.waiting, appended, pieces, None if more else self._outcome)

    def close(self) -> None:
        """Returns once its processes and its files are gone."""
        with self._lock:
            self.dismissed.set()
        if self._handle:
            self._handle.cancel()
            self._handle.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def _checked(self, outcome: Outcome) -> Outcome:
        if outcome.status in ("error", "crashed"):
            if trouble := disk_trouble(self._inputs):
                raise HostFault(trouble)
            if any(sign in outcome.message for sign in _HOST_FAULTS):
                raise HostFault(outcome.message.splitlines()[0])
        return outcome

    def _changed(self) -> dict[str, Path]:
        """New checkpoints while it runs, and everything at its end."""
        paths = self._folder.rglob("*") if self._outcome else map(self._folder.joinpath, self._checkpoints)
        named = ((path.relative_to(self._folder).as_posix(), path) for path in paths)
        found = transfer.stamps(named, "The job's results")
        changed = [name for name in found if found[name] != self._checkpoints.get(name)]
        self._checkpoints = {name: found.get(name) for name in self._checkpoints}
        return {name: self._folder / name for name in changed if name not in _NOT_RETURNED}

    def _appended(self, name: str) -> bytes:
        """Metrics come in full. Of a flood in the log, only the latest does."""
        path, start = self._folder / name, self._offsets[name]
        if (mark := transfer.stamp(path)) is None or mark[0] <= start:
            return b""
        if name == files.LOG:
            start = max(start, mark[0] - transfer.PIECE_BYTES)
        with os.fdopen(files.open_append(path), "rb") as file:
            file.seek(start)
            data = file.read(transfer.PIECE_BYTES)
        self._offsets[name] = start + len(data)
        return data
