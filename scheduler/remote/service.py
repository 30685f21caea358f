"""On a Dask worker: runs the jobs of one controller, for as long as it renews their leases.

A Dask task only holds a slot and says where it is. The controller then sends the job and its latest
checkpoint, so a task that Dask runs again goes on from where the lost one was.

The leases are ours because Dask cannot stop a running task: when its client dies or the heartbeats fail, a
worker lets it run on. The folder is not one of Dask's, whose shared parent may belong to another user.
"""

import asyncio
import fcntl
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from distributed import Worker, get_worker

from p2p.scheduler import files, survey
from p2p.scheduler.job import Job, Outcome
from p2p.scheduler.local.scheduler import LocalJob, LocalScheduler
from p2p.scheduler.remote import transfer
from p2p.scheduler.remote.transfer import Chunk, Stamp, relocate
from p2p.scheduler.sandbox.confinement import Protection, protections
from p2p.scheduler.survey import Software

StopRequest = Literal["stop", "cancel"] | None

CORES = "p2p-cores"
"""The Dask resource that our own workers declare."""
LEAST_DISK_MB = 16
_FOLDER_PREFIX = "p2p-host-"
_POLL_SECONDS = 0.2
_NOT_RETURNED = (files.SPEC, files.METRICS, files.LOG, files.STACK)
# An outcome whose message has one of these is the host's fault.
_HOST_FAULTS = ("No space left on device", "Disk quota exceeded", "killed by SIGKILL", "The job's launcher")


class HostFault(Exception):
    """The host failed the job, which may do well on another."""


@dataclass(frozen=True)
class AttemptUpdate:
    waiting: bool
    """Other sessions hold the host's slots."""
    appended: dict[str, bytes]
    """To the metrics and the log, by file name."""
    chunks: list[transfer.Chunk] = field(default_factory=list)
    outcome: Outcome | None = None
    """It comes last, when every file has been sent."""


def disk_problem(folder: Path) -> str:
    return "its disk is full" if shutil.disk_usage(folder).free >> 20 < LEAST_DISK_MB else ""


class Attempt:
    """One run of a job: it receives the files, starts the job, and hands back what that writes."""

    def __init__(self, home: Path, inputs: Path, local: LocalScheduler) -> None:
        self.renewed, self.ended = time.monotonic(), threading.Event()
        self._home, self._folder, self._inputs, self._local = home, home / "job", inputs, local
        self._handle: LocalJob | None = None
        self._lock = threading.Lock()
        self._input_receiver = transfer.Receiver(inputs, home / "input.draft")
        self._checkpoint_receiver = transfer.Receiver(self._folder, home / "checkpoint.draft")
        self._checkpoints: dict[str, transfer.Stamp | None] = {}
        self._offsets = {files.METRICS: 0, files.LOG: 0}
        self._outgoing: Iterator[list[transfer.Chunk]] = iter(())
        self._outcome: Outcome | None = None

    def put_inputs(self, chunks: list[transfer.Chunk], keep: set[str]) -> list[str]:
        self._home.mkdir(exist_ok=True)
        return self._input_receiver.take(chunks, keep)

    def put_checkpoints(self, chunks: list[transfer.Chunk]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._checkpoint_receiver.take(chunks)

    def start(self, job: Job) -> None:
        self._checkpoints = {name: transfer.stamp(self._folder / name) for name in job.checkpoints}
        job = replace(relocate(job, self._inputs, self._folder), cores=min(job.cores, self._local.cores))
        with self._lock:
            if self.ended.is_set():
                raise HostFault("the job's lease had lapsed")
            self._handle = self._local.submit(job)

    def poll(self, stop_request: StopRequest) -> AttemptUpdate:
        """Waits a moment for the job to end, unless there is more to send."""
        handle = self._handle
        assert handle is not None
        if stop_request:
            (handle.stop if stop_request == "stop" else handle.cancel)()
        if not (chunks := next(self._outgoing, [])) and self._outcome is None:
            with suppress(TimeoutError):
                self._outcome = self._checked(handle.result(_POLL_SECONDS))
            self._outgoing = transfer.batches(self._changed())
            chunks = next(self._outgoing, [])
        if self.ended.is_set():  # the cancellation was not the controller's
            raise HostFault("the job's lease had lapsed")
        appended = {name: self._appended(name) for name in self._offsets}
        # A batch that is not full is the last.
        more = (
            max(sum(len(chunk.data) for chunk in chunks), len(appended[files.METRICS]))
            >= transfer.CHUNK_BYTES
        )
        return AttemptUpdate(handle.waiting, appended, chunks, None if more else self._outcome)

    def close(self) -> None:
        """Returns once its processes and its files are gone."""
        with self._lock:
            self.ended.set()
        if self._handle:
            self._handle.cancel()
            self._handle.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def _checked(self, outcome: Outcome) -> Outcome:
        if outcome.status in ("error", "crashed"):
            if problem := disk_problem(self._inputs):
                raise HostFault(problem)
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
        """What is new in the file. Every metric is sent, but a log that grows too fast skips ahead."""
        path, start = self._folder / name, self._offsets[name]
        if (mark := transfer.stamp(path)) is None or mark[0] <= start:
            return b""
        if name == files.LOG:
            start = max(start, mark[0] - transfer.CHUNK_BYTES)
        with os.fdopen(files.open_append(path), "rb") as file:
            file.seek(start)
            data = file.read(transfer.CHUNK_BYTES)
        self._offsets[name] = start + len(data)
        return data


@dataclass(frozen=True)
class HostHealth:
    free_cores: int
    problem: str
    """Why it should get no new job."""


class JobService:
    """All that one controller has on this host. It closes itself when its lease is not renewed.

    `local` is a scheduler to borrow. Without one it has its own, on the machine's shared slots.
    """

    def __init__(self, lease: float, cores: int | None, local: LocalScheduler | None = None) -> None:
        _remove_stale_folders()
        self._folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
        self._folder_lock = (self._folder / "claim").open("w")
        fcntl.flock(self._folder_lock, fcntl.LOCK_EX)
        self._inputs = self._folder / "inputs"
        self._inputs.mkdir()
        self._local, self._borrowed = local or LocalScheduler(cores=cores), local is not None
        self._lease, self._renewed = lease, time.monotonic()
        self._attempts: dict[str, Attempt] = {}
        self._stored: dict[str, Stamp] = {}
        self._storing, self._closing = threading.Lock(), threading.Lock()
        self.closed = threading.Event()
        threading.Thread(target=self._watch_lease, daemon=True).start()

    def renew(self, attempts: Collection[str], preloads: Collection[tuple[str, ...]]) -> HostHealth:
        """Extends the lease of the service, and of the attempts that the controller still wants."""
        self._renewed = time.monotonic()
        for name in attempts:
            if attempt := self._attempts.get(name):
                attempt.renewed = self._renewed
        for preload in preloads:
            self._local.warm(preload)
        booked = sum(booking.cores for booking in self._local.running())
        return HostHealth(self._local.cores - booked, disk_problem(self._folder))

    def new_attempt(self) -> tuple[str, threading.Event]:
        """A new attempt's name, and an event that is set at its end."""
        name = uuid.uuid4().hex
        self._attempts[name] = attempt = Attempt(self._folder / name, self._inputs, self._local)
        if self.closed.is_set():
            self.end_attempt(name)
        return name, attempt.ended

    def missing_inputs(self, inputs: Mapping[str, Stamp]) -> list[str]:
        return [name for name, stamp in inputs.items() if self._stored.get(name) != stamp]

    def put_inputs(self, attempt: str, chunks: list[Chunk], stamps: Mapping[str, Stamp]) -> None:
        # Two jobs may bring the same file. A job's grant is for an inode, so the first copy must stay.
        with self._storing:
            keep = stamps.keys() - self.missing_inputs(stamps)
            self._stored |= {name: stamps[name] for name in self._attempt(attempt).put_inputs(chunks, keep)}

    def put_checkpoints(self, attempt: str, chunks: list[Chunk]) -> None:
        self._attempt(attempt).put_checkpoints(chunks)

    def start(self, attempt: str, job: Job) -> None:
        self._attempt(attempt).start(job)

    def poll(self, attempt: str, stop_request: StopRequest) -> AttemptUpdate:
        return self._attempt(attempt).poll(stop_request)

    def end_attempt(self, attempt: str) -> None:
        if found := self._attempts.get(attempt):
            found.close()
            self._attempts.pop(attempt, None)

    def close(self) -> None:
        with self._closing:
            self.closed.set()
            for name in list(self._attempts):
                self.end_attempt(name)
            if not self._borrowed:
                self._local.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder_lock.close()

    def _attempt(self, name: str) -> Attempt:
        if found := self._attempts.get(name):
            return found
        raise HostFault("the job's lease had lapsed")

    def _watch_lease(self) -> None:
        while not self.closed.wait(self._lease / 20):
            oldest = time.monotonic() - self._lease
            if self._renewed < oldest:
                self.close()
            for name, attempt in list(self._attempts.items()):
                if attempt.renewed < oldest:
                    self.end_attempt(name)


def _remove_stale_folders() -> None:
    """Remove the folders of this user's services that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):  # it is locked, or already gone
            # One with no inputs folder is still being made.
            if folder.lstat().st_uid == os.getuid() and (folder / "inputs").is_dir():
                with (folder / "claim").open() as claim:
                    fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    shutil.rmtree(folder)


# The functions below are what Dask runs on a worker. `token` names the controller.

_services: dict[str, JobService] = {}
_opening = threading.Lock()
# Off the worker's event loop, and with a thread for every job, so that no renewal waits behind a poll.
_threads = ThreadPoolExecutor(1024, thread_name_prefix="p2p-call")


@dataclass(frozen=True)
class WorkerInfo:
    name: str
    cores: int
    counts_cores: bool
    """Whether it declares `CORES`. If not, a job takes one of its threads."""
    protections: tuple[Protection, ...]


def hold_slot(token: str, job: int) -> None:
    """The Dask task. It publishes where it runs, and holds its slot until the attempt ends."""
    worker = get_worker()
    attempt, ended = _service(token).new_attempt()
    worker.log_event(token, [job, worker.get_current_task(), worker.address, attempt])
    ended.wait()


async def read_versions(software: Software) -> dict[str, str]:
    return await asyncio.wrap_future(_threads.submit(software.versions))


async def read_installed(entry: str) -> dict[str, str]:
    return await asyncio.wrap_future(_threads.submit(survey.installed, entry))


async def register(token: str, lease: float, dask_worker: Worker) -> WorkerInfo:
    declared = int(dask_worker.state.total_resources.get(CORES, 0))
    await asyncio.wrap_future(_threads.submit(open_service, token, lease, declared or None))
    return WorkerInfo(
        str(dask_worker.name), declared or dask_worker.state.nthreads, bool(declared), protections()
    )


async def call_service(token: str, method: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.wrap_future(_threads.submit(method, _service(token), *arguments))


def open_service(token: str, lease: float, cores: int | None, local: LocalScheduler | None = None) -> None:
    with _opening:
        for closed in [name for name, service in _services.items() if service.closed.is_set()]:
            del _services[closed]
        if token not in _services:
            _services[token] = JobService(lease, cores, local)


def close_services() -> None:
    for service in list(_services.values()):
        service.close()


def _service(token: str) -> JobService:
    if (service := _services.get(token)) and not service.closed.is_set():
        return service
    raise HostFault("its lease had lapsed")
