"""The controller's side of one attempt: it sends the job, and brings its metrics and files home."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from p2p.scheduler import files
from p2p.scheduler.job import Job, OnMetric, Outcome
from p2p.scheduler.remote.cluster import transfer
from p2p.scheduler.remote.cluster.attempt import News, Order
from p2p.scheduler.remote.cluster.inputs import input_files
from p2p.scheduler.remote.cluster.roster import Lost, Member, Roster
from p2p.scheduler.remote.cluster.station import Station

_DRAFT = ".arriving"
_BUSY_SECONDS = 1.0


class Busy(Exception):
    """Other sessions hold this host's slots, and `other` has free ones."""

    def __init__(self, other: Member) -> None:
        self.other = other


class HomeFault(Exception):
    """The controller cannot read or store the job's files, which no other host would change."""


class Visit:
    def __init__(self, roster: Roster, member: Member, attempt: str, job: Job) -> None:
        self._roster, self._member, self._attempt, self._job = roster, member, attempt, job
        self.advanced = False
        """Whether a new checkpoint came home."""

    async def run(self, order: Callable[[], Order], on_metric: OnMetric | None) -> Outcome:
        """Files and `on_metric` are handled on other threads, so that leases never wait for them."""
        job, ask = self._job, self._roster.ask
        with _at_home():
            await asyncio.to_thread(files.prepare, job.folder, files.encode(job.spec))
            await self._send_files(order)
            metrics = files.MetricReader(job.folder)
        with closing(metrics), closing(transfer.Receiver(job.folder, job.folder / _DRAFT)) as receiver:
            if order() == "cancel":
                return Outcome("cancelled", message="The job was cancelled")
            await ask(self._member, Station.start, self._attempt, job)
            began = time.monotonic()
            while True:
                with _at_home():
                    news: News = await ask(self._member, Station.poll, self._attempt, order())
                    await asyncio.to_thread(self._store, news, receiver)
                if on_metric and news.appended[files.METRICS]:
                    await asyncio.to_thread(_relay, metrics, on_metric)
                if news.outcome:
                    return news.outcome
                if news.waiting and time.monotonic() - began > _BUSY_SECONDS:
                    self._look_elsewhere()

    async def _send_files(self, order: Callable[[], Order]) -> None:
        job, ask = self._job, self._roster.ask
        paths, stamps = await asyncio.to_thread(_inputs, job)
        lacking = await ask(self._member, Station.lacking, stamps) if stamps else []
        async for batch in _batches({name: paths[name] for name in lacking}):
            if order() == "cancel":
                return
            marks = {piece.name: stamps[piece.name] for piece in batch}
            await ask(self._member, Station.put_inputs, self._attempt, batch, marks)
        saved = {name: job.folder / name for name in job.checkpoints if transfer.stamp(job.folder / name)}
        async for batch in _batches(saved):
            await ask(self._member, Station.put_checkpoints, self._attempt, batch)

    def _store(self, news: News, receiver: transfer.Receiver) -> None:
        for name in (files.METRICS, files.LOG):
            with os.fdopen(files.open_append(self._job.folder / name), "ab") as file:
                file.write(news.appended[name])
        try:
            self.advanced |= bool(set(receiver.take(news.pieces)) & set(self._job.checkpoints))
        except transfer.Damaged as error:
            raise Lost(str(error)) from error

    def _look_elsewhere(self) -> None:
        """Dask knows only this session's jobs, so it takes a host that others have filled for idle."""
        for other in self._roster.usable.values():
            room = len(other.wanted) < other.cores and other.free_cores >= self._job.cores
            if room and other is not self._member:
                other.free_cores -= self._job.cores
                raise Busy(other)


@contextmanager
def _at_home() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HomeFault(f"The controller could not read or store the job's files: {error}") from error
    except transfer.TooLarge as error:
        raise HomeFault(str(error)) from error


def _inputs(job: Job) -> tuple[dict[str, Path], dict[str, transfer.Stamp]]:
    stamps = transfer.stamps(input_files(job.profile.read), "The job's inputs")  # first, as it has a limit
    return dict(input_files(job.profile.read)), stamps


async def _batches(paths: Mapping[str, Path]) -> AsyncIterator[list[transfer.Piece]]:
    batches = transfer.batches(paths)
    while paths and (batch := await asyncio.to_thread(lambda: next(batches, None))):
        yield batch


def _relay(metrics: files.MetricReader, on_metric: OnMetric) -> None:
    while (batch := metrics.read()) is not None:
        for metric in batch:
            on_metric(metric)
