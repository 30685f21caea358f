"""Runs confined jobs on this machine's cores."""

import json
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from p2p.scheduler import files
from p2p.scheduler.job import NEVER_STARTED, Job, OnMetric, Outcome, Pending, StackFrame
from p2p.scheduler.local import bookings
from p2p.scheduler.local.slots import Slots, default_folder
from p2p.scheduler.sandbox import grants, process
from p2p.scheduler.sandbox.launcher import Launcher
from p2p.scheduler.sandbox.supervisor import CANCEL, STOP

_POLL_SECONDS, _GPU_POLL_SECONDS = 0.1, 0.5
_CUDA_LIBRARIES_MB = 3072
NO_RUNTIME = "NoRuntime"
"""The `error_type` of a job whose interpreter this machine lacks."""


class LocalJob(Pending):
    """The controller's side of a job: a thread that queues it, relays its metrics and reads its outcome."""

    def __init__(
        self, job: Job, on_metric: OnMetric | None, slots: Slots, launcher: Callable[[], Launcher]
    ) -> None:
        super().__init__()
        self._spec = files.encode(dict(job.spec))
        profile = replace(
            job.profile,
            read=tuple(Path(path).absolute() for path in job.profile.read),
            env=grants.job_environment(job.profile),
        )
        self._job = replace(job, folder=job.folder.absolute(), spec={}, profile=profile)
        self._on_metric, self._slots, self._launcher = on_metric, slots, launcher
        self.waiting = True
        """It has no slots yet."""
        if job.cores:
            slots.enqueue(self._stopped)
        threading.Thread(target=self._run, name=f"job {job.entry}", daemon=True).start()

    def _run(self) -> None:
        try:
            self._future.set_result(self._queue_and_run())
        except BaseException as error:  # noqa: BLE001 - raised again by result()
            self._future.set_exception(error)

    def _queue_and_run(self) -> Outcome:
        job = self._job
        held = self._slots.acquire(job.cores, self._stopped) if job.cores else ExitStack()
        if held is None:
            return NEVER_STARTED
        with held:
            self.waiting = False
            if job.cores or job.profile.gpu_mb:
                if (booking := self._book(held)) is None:
                    return NEVER_STARTED
                self._job = _as_booked(job, booking)
            files.prepare(job.folder, self._spec)
            with closing(files.MetricReader(job.folder)) as metrics:
                outcome = self._launch(metrics)
                held.close()  # a slow on_metric should not keep cores idle
                while self._relay(metrics):
                    pass
        return outcome

    def _book(self, held: ExitStack) -> bookings.Booking | None:
        """None if it is stopped while it waits for a GPU."""
        folder, waits = self._slots.folder, self._job.profile.waits_for_gpu

        def worth_waiting() -> bool:
            return waits and any(other.gpu for other in bookings.running(folder))

        while True:
            before = worth_waiting()  # and after, since another job may end or book during the attempt
            with ExitStack() as attempt:
                booking = attempt.enter_context(bookings.book(folder, self._job))
                if booking.gpu or not (before or worth_waiting()):
                    held.enter_context(attempt.pop_all())
                    return booking
            if self._stopped.wait(_GPU_POLL_SECONDS):
                return None

    def _launch(self, metrics: files.MetricReader) -> Outcome:
        # A launcher that has only just died still looks alive. Nothing has run yet, so try another.
        for _ in range(2):
            try:
                launcher = self._launcher()
            except ValueError as error:
                return Outcome("error", error_type=NO_RUNTIME, message=str(error))
            with launcher.connect() as channel:
                while not (channel.poll(_POLL_SECONDS) or self._cancelled.is_set()):
                    pass
                if self._cancelled.is_set():
                    return NEVER_STARTED
                if _receive(channel) is None:
                    launcher.wait_for_exit()
                elif outcome := self._follow(channel, metrics):
                    return outcome
                else:
                    break
        return Outcome(
            "crashed", message=f"The job's launcher or supervisor died\n{launcher.log_tail()}".strip()
        )

    def _follow(self, channel: Connection, metrics: files.MetricReader) -> Outcome | None:
        """Run the job on a supervisor that is ready. None if the supervisor dies."""
        with suppress(ConnectionError):
            channel.send_bytes(self._job.to_json().encode())
        if (pid := _receive(channel)) is None:
            return None
        sent = None
        try:
            while not channel.poll(0 if self._relay(metrics) else _POLL_SECONDS):
                # A cancelled job gets no STOP, or it could finish first and count as done.
                if self._stopped.is_set() and sent != (due := CANCEL if self._cancelled.is_set() else STOP):
                    _send(channel, sent := due)
        except BaseException:
            _send(channel, CANCEL)
            raise
        finally:
            if (ending := _receive(channel)) is None:
                process.kill_group(int(pid))
        if ending is None:
            return None
        fields = json.loads(ending)
        return Outcome(**fields | {"stack": tuple(StackFrame(**frame) for frame in fields["stack"])})

    def _relay(self, metrics: files.MetricReader) -> bool:
        """Deliver one batch of metrics. False if there was nothing new."""
        if self._on_metric is None or (batch := metrics.read()) is None:
            return False
        for metric in batch:
            self._on_metric(metric)
        return True


class LocalScheduler:
    """Thread-safe. Schedulers with the same `slots_dir` share their cores, across processes too."""

    def __init__(self, slots_dir: Path | None = None, cores: int | None = None) -> None:
        self._slots = Slots(slots_dir or default_folder(), cores)
        self._launchers: dict[tuple[str, ...], Launcher] = {}
        self._dead: list[Launcher] = []
        self._jobs: list[LocalJob] = []
        self._lock = threading.Lock()
        self._closed = False

    @property
    def cores(self) -> int:
        return self._slots.count

    @property
    def widest(self) -> int:
        return self.cores

    def running(self) -> list[bookings.Booking]:
        """The jobs that hold slots here, those of other processes included."""
        return bookings.running(self._slots.folder)

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> LocalJob:
        """Queue `job` and return at once. `on_metric` is called on the job's own thread."""
        if not 0 <= job.cores <= self.cores:
            raise ValueError(f"The job wants {job.cores} cores, and this machine has {self.cores}")
        if not all(job.entry.partition(":")):
            raise ValueError(f"A job's entry must be 'module:function', not {job.entry!r}")
        with self._lock:
            self._require_open()
            handle = LocalJob(job, on_metric, self._slots, lambda: self._launcher(job.preload, job.runtime))
            self._jobs = [*(other for other in self._jobs if not other.done()), handle]
        return handle

    def warm(self, preload: tuple[str, ...]) -> None:
        """Start importing `preload` in the background, ahead of the first job that names it."""
        self._require_open()
        self._launcher(preload)

    def cancel_all(self) -> None:
        for handle in reversed(self._jobs):  # last first, or a queued job could take a freed slot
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
        for handle in self._jobs:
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


class ScopedScheduler(LocalScheduler):
    """It uses the slots and launchers of `shared`, but cancels and closes only the jobs given to it."""

    def __init__(self, shared: LocalScheduler) -> None:
        vars(self).update(vars(shared), _jobs=[])

    def close(self) -> None:
        self._end_jobs()


def _as_booked(job: Job, booking: bookings.Booking) -> Job:
    if not job.profile.gpu_mb:
        return job
    # By UUID, because CUDA and nvidia-smi may count the GPUs in different orders.
    env = {**job.profile.env, "CUDA_VISIBLE_DEVICES": booking.gpu or ""}
    memory_mb = job.profile.memory_mb + _CUDA_LIBRARIES_MB * bool(booking.gpu)
    return replace(job, profile=replace(job.profile, gpu_mb=booking.gpu_mb, env=env, memory_mb=memory_mb))


def _send(channel: Connection, request: bytes) -> None:
    with suppress(ConnectionError):  # the job has just ended, and its outcome is waiting
        channel.send_bytes(request)


def _receive(channel: Connection) -> bytes | None:
    try:
        return channel.recv_bytes()
    except (EOFError, OSError):
        return None
