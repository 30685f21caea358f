"""On a host: all that one controller has there. It closes itself when the controller stops renewing it."""

import fcntl
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from p2p.scheduler.job import Job
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.cluster.attempt import Attempt, HostFault, News, Order, disk_trouble
from p2p.scheduler.remote.cluster.transfer import Piece, Stamp

_PREFIX = "p2p-host-"


@dataclass(frozen=True)
class Health:
    free_cores: int
    trouble: str
    """Why it should get no new job."""


class Station:
    """`local` is a scheduler to borrow. Without one it has its own, on the machine's shared slots."""

    def __init__(self, lease: float, cores: int | None, local: LocalScheduler | None = None) -> None:
        _sweep()
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._claim = (self._folder / "claim").open("w")
        fcntl.flock(self._claim, fcntl.LOCK_EX)
        self._inputs = self._folder / "inputs"
        self._inputs.mkdir()
        self._local, self._borrowed = local or LocalScheduler(cores=cores), local is not None
        self._lease, self._renewed = lease, time.monotonic()
        self._attempts: dict[str, Attempt] = {}
        self._kept: dict[str, Stamp] = {}
        self._storing, self._closing = threading.Lock(), threading.Lock()
        self.closed = threading.Event()
        threading.Thread(target=self._keep_lease, daemon=True).start()

    def renew(self, wanted: Collection[str], preloads: Collection[tuple[str, ...]]) -> Health:
        """Extends the lease of the station, and of the attempts that the controller still wants."""
        self._renewed = time.monotonic()
        for name in wanted:
            if attempt := self._attempts.get(name):
                attempt.renewed = self._renewed
        for preload in preloads:
            self._local.warm(preload)
        booked = sum(booking.cores for booking in self._local.running())
        return Health(self._local.cores - booked, disk_trouble(self._folder))

    def admit(self) -> tuple[str, threading.Event]:
        """A new attempt's name, and an event that is set at its end."""
        name = uuid.uuid4().hex
        self._attempts[name] = attempt = Attempt(self._folder / name, self._inputs, self._local)
        if self.closed.is_set():
            self.dismiss(name)
        return name, attempt.dismissed

    def lacking(self, inputs: Mapping[str, Stamp]) -> list[str]:
        return [name for name, stamp in inputs.items() if self._kept.get(name) != stamp]

    def put_inputs(self, attempt: str, pieces: list[Piece], stamps: Mapping[str, Stamp]) -> None:
        # Two jobs may bring the same file. A job's grant is for an inode, so the first copy must stay.
        with self._storing:
            keep = stamps.keys() - self.lacking(stamps)
            self._kept |= {name: stamps[name] for name in self._attempt(attempt).put_inputs(pieces, keep)}

    def put_checkpoints(self, attempt: str, pieces: list[Piece]) -> None:
        self._attempt(attempt).put_checkpoints(pieces)

    def start(self, attempt: str, job: Job) -> None:
        self._attempt(attempt).start(job)

    def poll(self, attempt: str, order: Order) -> News:
        return self._attempt(attempt).poll(order)

    def dismiss(self, attempt: str) -> None:
        if found := self._attempts.get(attempt):
            found.close()
            self._attempts.pop(attempt, None)

    def close(self) -> None:
        with self._closing:
            self.closed.set()
            for name in list(self._attempts):
                self.dismiss(name)
            if not self._borrowed:
                self._local.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._claim.close()

    def _attempt(self, name: str) -> Attempt:
        if found := self._attempts.get(name):
            return found
        raise HostFault("the job's lease had lapsed")

    def _keep_lease(self) -> None:
        while not self.closed.wait(self._lease / 20):
            oldest = time.monotonic() - self._lease
            if self._renewed < oldest:
                self.close()
            for name, attempt in list(self._attempts.items()):
                if attempt.renewed < oldest:
                    self.dismiss(name)


def _sweep() -> None:
    """Remove the folders of this user's stations that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is locked, or already gone
            # One with no inputs folder is still being made.
            if folder.lstat().st_uid == os.getuid() and (folder / "inputs").is_dir():
                with (folder / "claim").open() as claim:
                    fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
