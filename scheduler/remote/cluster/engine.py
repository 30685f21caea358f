"""A scheduler whose portable jobs run on a Dask cluster. The rest stay on this machine."""

import asyncio
import itertools
import logging
import threading
import time
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from distributed import Client
from distributed.utils import silence_logging_cmgr

from p2p.scheduler.job import Job, OnMetric, Pending
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.cluster import calls, private
from p2p.scheduler.remote.cluster.dispatch import Dispatch
from p2p.scheduler.remote.cluster.keeper import Keeper
from p2p.scheduler.remote.cluster.roster import Roster
from p2p.scheduler.remote.cluster.station import Station
from p2p.scheduler.remote.cluster.terms import Journal, Terms
from p2p.scheduler.remote.host import LOCAL, Host, HostError

Result = TypeVar("Result")


class ClusterScheduler:
    """Thread-safe. `where` is SSH hosts, or the address of a Dask scheduler. `local` is only borrowed."""

    def __init__(
        self,
        local: LocalScheduler,
        where: Sequence[Host] | str,
        terms: Terms | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._local, self._where = local, where
        self._terms, self.journal = terms or Terms(), journal or Journal()
        self._jobs: dict[int, Dispatch] = {}
        self._ranks = itertools.count()
        self._keepers: list[Keeper] = []
        self._lock, self._closed = threading.Lock(), False
        self._servers, self._parts = AsyncExitStack(), ExitStack()
        self._parts.enter_context(silence_logging_cmgr(logging.CRITICAL))  # the journal says what matters
        self._loop = self._parts.enter_context(_event_loop())
        try:
            self._await(self._start())
        except BaseException:
            self.close()
            raise

    @property
    def hosts(self) -> dict[str, int]:
        """The cores of each host that takes jobs now."""
        return {member.name: member.cores for member in self._roster.usable.values()}

    @property
    def cores(self) -> int:
        return max(sum(self.hosts.values()), 1)

    def wait_for_hosts(self, seconds: float, stragglers: float = 5.0) -> None:
        """Until each has joined or failed, but for no more than `stragglers` seconds once one has joined."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            expected = len(self._roster.members) if isinstance(self._where, str) else len(self._where)
            if expected and len(self.hosts.keys() | self.journal.troubles.keys()) >= expected:
                return
            if self.hosts:
                deadline = min(deadline, time.monotonic() + stragglers)
            time.sleep(0.02)

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> Pending:
        """A job that asks for more cores than any machine has gets as many as there are."""
        if not job.portable:
            return self._local.submit(replace(job, cores=min(job.cores, self._local.cores)), on_metric)
        with self._lock:
            if self._closed:
                raise RuntimeError("The scheduler is closed")
            rank = next(self._ranks)
            self._jobs[rank] = dispatch = Dispatch(job, on_metric, self._roster, self._loop, rank)
            running = asyncio.run_coroutine_threadsafe(dispatch.run(), self._loop)
        running.add_done_callback(lambda _: self._jobs.pop(rank))
        return dispatch

    def warm(self, preload: tuple[str, ...]) -> None:
        self._local.warm(preload)
        self._roster.preloads = preloads = self._roster.preloads | {preload}
        for member in self._roster.usable.values():
            self._loop.call_soon_threadsafe(
                self._roster.spawn, self._roster.tell(member, Station.renew, (), preloads)
            )

    def cancel_all(self) -> None:
        for dispatch in reversed(list(self._jobs.values())):
            dispatch.cancel()
        self._local.cancel_all()

    def close(self) -> None:
        """Kill every portable job and every worker that it started, and wait until they are gone."""
        with self._lock:
            if self._closed:
                return
            self._closed, jobs = True, list(self._jobs.values())
        with self._parts:
            for dispatch in reversed(jobs):
                dispatch.cancel()
            for dispatch in jobs:
                dispatch.wait()
            self._await(self._servers.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _await(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        if isinstance(self._where, str):
            return await self._join(self._where)
        credentials = private.make_credentials()
        tls = private.security(*credentials)
        scheduler = await private.start_scheduler(tls)
        self._servers.push_async_callback(scheduler.close)
        self._servers.push_async_callback(asyncio.to_thread, self._send_workers_away)
        for host in self._where:
            if host.destination != LOCAL:
                self._keepers.append(Keeper(host, scheduler.port, credentials, self._terms, self.journal))
        workers = await self._servers.enter_async_context(AsyncExitStack())  # they outlast the roster
        await self._join(scheduler.address, security=tls)
        for host in (host for host in self._where if host.destination == LOCAL):
            cores = min(host.cores or self._local.cores, self._local.cores)
            calls.open_station(self._roster.token, self._terms.lease, cores, self._local)
            worker = await private.start_worker(scheduler.address, tls, host.name, cores)
            workers.push_async_callback(worker.close, executor_wait=False)
        return None

    async def _join(self, address: str, **options: Any) -> None:
        try:
            client = Client(
                address, timeout=self._terms.lease, set_as_default=False, asynchronous=True, **options
            )
            self._servers.push_async_callback(_close, client)
            await client
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise HostError(f"No Dask scheduler could be joined at {address}: {error}") from error
        self._roster = Roster(client, self._terms, self.journal, self._wake_jobs)
        self._servers.push_async_callback(self._roster.close)
        client.subscribe_topic(self._roster.token, self._task_began)
        self._roster.spawn(self._roster.call_the_roll())

    def _task_began(self, event: tuple[float, tuple[int, str, str, str]]) -> None:
        rank, key, address, attempt = event[1]
        member, dispatch = self._roster.members.get(address), self._jobs.get(rank)
        if member and not (dispatch and dispatch.claim(key, member, attempt)):
            self._roster.spawn(self._roster.tell(member, Station.dismiss, attempt))

    def _wake_jobs(self) -> None:
        for dispatch in list(self._jobs.values()):
            dispatch.changed.set()

    def _send_workers_away(self) -> None:
        for keeper in self._keepers:
            keeper.dismiss()
        for keeper in self._keepers:
            keeper.close()


async def _close(client: Client) -> None:
    with suppress(OSError):
        await client.close()


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """On a thread of its own."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    ended = asyncio.Event()

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1024))  # one job's slow `on_metric` holds up no other
        started.set_result(loop)
        await ended.wait()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), name="cluster", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        started.result().call_soon_threadsafe(ended.set)
        thread.join()
