"""One portable job, from Dask's queue to its one outcome, however many hosts that takes.

Dask queues the job's task, and runs it again if its worker dies. Losses are counted here, because Dask's
retries neither see a host that fails a job and lives on, nor start anew at each checkpoint.
"""

import asyncio
import json
import os
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from distributed import Future, KilledWorker

from p2p.scheduler import files
from p2p.scheduler.job import NEVER_STARTED, Job, OnMetric, Outcome, Pending
from p2p.scheduler.remote import service, transfer
from p2p.scheduler.remote.pool import DaskWorker, HostLost, WorkerPool
from p2p.scheduler.remote.service import AttemptUpdate, JobService, StopRequest
from p2p.scheduler.remote.transfer import input_files

HOST_LOST = HostLost.__name__
"""The `error_type` of a job that no host could finish."""
MOST_LOSSES, MOST_LOSSES_IN_A_ROW = 20, 4
_NO_WORKER = "p2p-waits-for-a-worker"  # a task that cannot run still makes an adaptive cluster grow
_DRAFT = ".arriving"
_BUSY_SECONDS = 1.0


class HostBusy(Exception):
    """Other sessions hold this host's slots, and `other` has free ones."""

    def __init__(self, other: DaskWorker) -> None:
        self.other = other


class ControllerFault(Exception):
    """The controller cannot read or store the job's files, which no other host would change."""


class RemoteJob(Pending):
    """It needs no thread while it waits. It follows one attempt at a time, so the job has one result."""

    def __init__(
        self,
        job: Job,
        on_metric: OnMetric | None,
        pool: WorkerPool,
        loop: asyncio.AbstractEventLoop,
        rank: int,
    ) -> None:
        super().__init__()
        read = tuple(Path(path).absolute() for path in job.profile.read)
        profile, spec = replace(job.profile, read=read), json.loads(files.encode(dict(job.spec)))
        self._job = replace(job, folder=job.folder.absolute(), spec=spec, profile=profile)
        self._on_metric, self._pool, self._loop, self._rank = on_metric, pool, loop, rank
        self._task: Future | None = None
        self._allowed: set[str] = set()
        self._cores = job.cores
        self._started: deque[tuple[DaskWorker, str]] = deque()
        self._preferred: DaskWorker | None = None
        self._losses = self._losses_in_a_row = 0  # a new checkpoint resets the second
        self.changed = asyncio.Event()

    def stop(self) -> None:
        super().stop()
        self._wake()

    def cancel(self) -> None:
        super().cancel()
        self._wake()

    def claim(self, key: str, worker: DaskWorker, attempt: str) -> bool:
        """A task has begun. False if it is not, or is no longer, this job's."""
        if self._task is None or self._task.key != key:
            return False
        worker.attempts.add(attempt)
        self._started.append((worker, attempt))
        self.changed.set()
        return True

    async def run(self) -> None:
        try:
            outcome = await self._outcome()
        except BaseException as error:  # noqa: BLE001 - raised again by result()
            self._future.set_exception(error)
        else:
            self._future.set_result(outcome)
        finally:
            self._release_task()

    async def _outcome(self) -> Outcome:
        while not self._stopped.is_set():
            self.changed.clear()
            try:
                if self._started and self._started[0][0].address not in self._pool.usable:
                    self._release_task()
                if self._started:
                    return await self._run_attempt(*self._started.popleft())
                if self._pool.failure:
                    return Outcome("crashed", error_type=HOST_LOST, message=self._pool.failure)
                await self._queue()
                await self.changed.wait()
            except HostBusy as busy:
                self._preferred = busy.other
                self._release_task()
            except ControllerFault as error:
                return Outcome("crashed", error_type=ControllerFault.__name__, message=str(error))
            except HostLost as error:
                self._losses += 1
                self._losses_in_a_row += 1
                if self._losses >= MOST_LOSSES or self._losses_in_a_row >= MOST_LOSSES_IN_A_ROW:
                    message = f"The job was lost {self._losses} times. The last time, {error}."
                    return Outcome("crashed", error_type=HOST_LOST, message=message)
        return Outcome("cancelled", message="The job was cancelled") if self._losses else NEVER_STARTED

    async def _run_attempt(self, worker: DaskWorker, attempt: str) -> Outcome:
        pool, job = self._pool, replace(self._job, cores=self._cores)
        client, name = AttemptClient(pool, worker, attempt, job), job.label or str(job.folder)
        pool.host_log.log(worker.name, f"Took {name}")
        self._preferred = None
        try:
            outcome = await client.run(self._stop_request, self._on_metric)
        except HostLost as error:
            worker.attempts.discard(attempt)
            pool.spawn(pool.try_call(worker, JobService.end_attempt, attempt))
            pool.pause(worker, str(error))
            pool.host_log.log(worker.name, f"Lost {name}: {error}")
            if client.saved_checkpoint:
                self._losses_in_a_row = 0
            raise HostLost(f"{worker.name} failed: {error}") from error
        finally:
            if attempt in worker.attempts:
                await pool.try_call(worker, JobService.end_attempt, attempt)
                worker.attempts.discard(attempt)
        pool.host_log.log(worker.name, f"Ended {name}: {outcome.status}")
        return outcome

    async def _queue(self) -> None:
        """Submit the task, unless one is queued whose set of allowed workers is still right."""
        pool = self._pool
        if self._task is not None and self._task.done():
            error = await self._task.exception() if self._task.status == "error" else None
            self._release_task()
            if error and not isinstance(error, KilledWorker):  # Dask raises that for queued tasks too
                raise HostLost(f"Dask could not run its task: {error!r}")
        cores = min(self._job.cores, max((worker.cores for worker in pool.usable.values()), default=0))
        fit = [worker for worker in pool.usable.values() if worker.cores >= cores]
        if self._preferred in fit:
            fit = [self._preferred]
        addresses = {worker.address for worker in fit}
        if self._task is None or addresses != self._allowed & pool.workers.keys():
            self._submit(fit)

    def _submit(self, workers: list[DaskWorker]) -> None:
        self._release_task()
        self._allowed = {worker.address for worker in workers}
        self._cores = min([self._job.cores, *(worker.cores for worker in workers)])
        counted = workers and all(worker.counts_cores for worker in workers)
        self._task = self._pool.client.submit(
            service.hold_slot,
            self._pool.token,
            self._rank,
            key=f"p2p-{uuid.uuid4().hex}",
            workers=list(self._allowed) or [_NO_WORKER],
            resources={service.CORES: self._cores} if counted and self._cores else None,
            priority=-self._rank,
        )
        self._task.add_done_callback(lambda task: self._wake())

    def _release_task(self) -> None:
        while self._started:
            worker, attempt = self._started.popleft()
            worker.attempts.discard(attempt)
            self._pool.spawn(self._pool.try_call(worker, JobService.end_attempt, attempt))
        if self._task is not None:
            self._task.release()
        self._task = None

    def _stop_request(self) -> StopRequest:
        return "cancel" if self._cancelled.is_set() else "stop" if self._stopped.is_set() else None

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the cluster has closed
            self._loop.call_soon_threadsafe(self.changed.set)


class AttemptClient:
    """The controller's side of one attempt: it sends the job, and fetches its metrics and files."""

    def __init__(self, pool: WorkerPool, worker: DaskWorker, attempt: str, job: Job) -> None:
        self._pool, self._worker, self._attempt, self._job = pool, worker, attempt, job
        self.saved_checkpoint = False
        """Whether a new checkpoint has arrived."""

    async def run(self, stop_request: Callable[[], StopRequest], on_metric: OnMetric | None) -> Outcome:
        """Files and `on_metric` are handled on other threads, so that leases never wait for them."""
        job, call = self._job, self._pool.call
        with _as_controller_fault():
            await asyncio.to_thread(files.prepare, job.folder, files.encode(job.spec))
            await self._send_files(stop_request)
            metrics = files.MetricReader(job.folder)
        with closing(metrics), closing(transfer.Receiver(job.folder, job.folder / _DRAFT)) as receiver:
            if stop_request() == "cancel":
                return Outcome("cancelled", message="The job was cancelled")
            await call(self._worker, JobService.start, self._attempt, job)
            began = time.monotonic()
            while True:
                with _as_controller_fault():
                    update: AttemptUpdate = await call(
                        self._worker, JobService.poll, self._attempt, stop_request()
                    )
                    await asyncio.to_thread(self._store, update, receiver)
                if on_metric and update.appended[files.METRICS]:
                    await asyncio.to_thread(_relay, metrics, on_metric)
                if update.outcome:
                    return update.outcome
                if update.waiting and time.monotonic() - began > _BUSY_SECONDS:
                    self._move_if_another_is_free()

    async def _send_files(self, stop_request: Callable[[], StopRequest]) -> None:
        job, call = self._job, self._pool.call
        paths, stamps = await asyncio.to_thread(_inputs, job)
        missing = await call(self._worker, JobService.missing_inputs, stamps) if stamps else []
        async for batch in _batches({name: paths[name] for name in missing}):
            if stop_request() == "cancel":
                return
            marks = {chunk.name: stamps[chunk.name] for chunk in batch}
            await call(self._worker, JobService.put_inputs, self._attempt, batch, marks)
        saved = {name: job.folder / name for name in job.checkpoints if transfer.stamp(job.folder / name)}
        async for batch in _batches(saved):
            await call(self._worker, JobService.put_checkpoints, self._attempt, batch)

    def _store(self, update: AttemptUpdate, receiver: transfer.Receiver) -> None:
        for name in (files.METRICS, files.LOG):
            with os.fdopen(files.open_append(self._job.folder / name), "ab") as file:
                file.write(update.appended[name])
        try:
            self.saved_checkpoint |= bool(set(receiver.take(update.chunks)) & set(self._job.checkpoints))
        except transfer.Damaged as error:
            raise HostLost(str(error)) from error

    def _move_if_another_is_free(self) -> None:
        """Dask knows only this session's jobs, so a host that other sessions have filled looks idle to it."""
        for other in self._pool.usable.values():
            room = len(other.attempts) < other.cores and other.free_cores >= self._job.cores
            if room and other is not self._worker:
                other.free_cores -= self._job.cores
                raise HostBusy(other)


@contextmanager
def _as_controller_fault() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ControllerFault(f"The controller could not read or store the job's files: {error}") from error
    except transfer.TooLarge as error:
        raise ControllerFault(str(error)) from error


def _inputs(job: Job) -> tuple[dict[str, Path], dict[str, transfer.Stamp]]:
    stamps = transfer.stamps(input_files(job.profile.read), "The job's inputs")  # first, as it has a limit
    return dict(input_files(job.profile.read)), stamps


async def _batches(paths: Mapping[str, Path]) -> AsyncIterator[list[transfer.Chunk]]:
    batches = transfer.batches(paths)
    while paths and (batch := await asyncio.to_thread(lambda: next(batches, None))):
        yield batch


def _relay(metrics: files.MetricReader, on_metric: OnMetric) -> None:
    while (batch := metrics.read()) is not None:
        for metric in batch:
            on_metric(metric)
