"""The Dask workers that may take jobs. Each is checked first, and then has its lease renewed.

Dask's heartbeats only tell its scheduler that a worker lives, whereas a renewal also tells the worker that
the controller does, and brings back its free cores and disk. All of this runs on the cluster's event loop.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Client

from p2p.scheduler.remote import service
from p2p.scheduler.remote.host import ClusterSettings, HostLog
from p2p.scheduler.remote.service import JobService
from p2p.scheduler.remote.transfer import TooLarge
from p2p.scheduler.survey import differences

_TRACK_SECONDS = 0.2


class HostLost(Exception):
    """A worker failed, or does not answer."""


@dataclass(eq=False)
class DaskWorker:
    address: str
    name: str
    cores: int = 0
    counts_cores: bool = False
    free_cores: int = 0
    problem: str = "it has not been checked"
    paused_until: float = 0.0
    attempts: set[str] = field(default_factory=set)
    """The attempts whose leases are renewed."""
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)
    """Cancelled when it leaves the cluster."""


class WorkerPool:
    def __init__(
        self, client: Client, settings: ClusterSettings, host_log: HostLog, on_change: Callable[[], None]
    ) -> None:
        self.client, self.settings, self.host_log, self._on_change = client, settings, host_log, on_change
        self.token = f"p2p-{uuid.uuid4().hex}"
        self.workers: dict[str, DaskWorker] = {}
        self.usable: dict[str, DaskWorker] = {}
        self.failure = ""
        """Why waiting jobs should give up."""
        self.preloads: set[tuple[str, ...]] = set()
        self._last_usable, self._broken = time.monotonic(), ""
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._task_ended)

    async def call(self, worker: DaskWorker, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the worker's `JobService`."""
        return await self._run(worker, service.call_service, self.token, method, *arguments)

    async def try_call(self, worker: DaskWorker, method: Callable[..., Any], *arguments: Any) -> None:
        """For calls that may fail, such as a clean-up that the lease's end would do anyway."""
        with suppress(HostLost):
            await self.call(worker, method, *arguments)

    def pause(self, worker: DaskWorker, cause: str) -> None:
        """Give it no job for a lease: a faulty worker would fail jobs faster than the others run them."""
        worker.paused_until = time.monotonic() + self.settings.lease
        if worker.address in self.usable:
            self.host_log.problem(worker.name, f"It failed a job: {cause}.")
        self._update_usable()

    async def track_workers(self) -> None:
        while True:
            present = await self.client.nthreads()
            for address in self.workers.keys() - present.keys():
                self.workers.pop(address).gone.cancel()
            for address in present.keys() - self.workers.keys():
                self.workers[address] = DaskWorker(address, address)
                self.spawn(self._monitor(self.workers[address]))
            self._update_usable()
            await asyncio.sleep(_TRACK_SECONDS)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        closing = [
            asyncio.ensure_future(self.try_call(worker, JobService.close))
            for worker in self.workers.values()
            if worker.cores
        ]
        if closing:
            await asyncio.wait(closing, timeout=self.settings.lease / 4)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        """If tracking or renewing stops on an error, fail the jobs, which would otherwise wait forever."""
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._broken = f"The Dask cluster can no longer be used: {error!r}"
            for worker in self.workers.values():
                worker.gone.cancel()
            self._update_usable()

    async def _run(self, worker: DaskWorker, function: Callable[..., Any], *arguments: Any) -> Any:
        if worker.gone.done():
            raise HostLost("it left the cluster")
        reply = asyncio.ensure_future(self.client.run(function, *arguments, workers=[worker.address]))
        try:
            await asyncio.wait(
                [reply, worker.gone], timeout=self.settings.lease, return_when="FIRST_COMPLETED"
            )
            if not reply.done():
                raise HostLost("it left the cluster" if worker.gone.done() else "it does not answer")
        finally:
            reply.cancel()
        if (error := reply.exception()) is None:
            return reply.result()[worker.address]
        if isinstance(error, TooLarge):
            raise error
        closed = type(error).__name__ == "CommClosedError"
        raise HostLost("its connection closed" if closed else str(error) or type(error).__name__) from error

    async def _monitor(self, worker: DaskWorker) -> None:
        while not worker.gone.done():
            try:
                await self._check(worker)
                while True:
                    health = await self.call(worker, JobService.renew, set(worker.attempts), self.preloads)
                    worker.free_cores = health.free_cores
                    self._set_problem(worker, health.problem)
                    await asyncio.sleep(self.settings.lease / 8)
            except HostLost as error:
                self._set_problem(worker, str(error))
            await asyncio.sleep(self.settings.lease / 4)

    async def _check(self, worker: DaskWorker) -> None:
        try:
            theirs = await self._run(worker, service.read_versions, self.settings.software)
        except HostLost as error:
            if isinstance(error.__cause__, ImportError | AttributeError):
                raise HostLost(f"it lacks this version of p2p ({error}); install it there") from error
            raise
        if different := differences(self.settings.versions, theirs):
            raise HostLost(f"{different}; install the same versions there")
        info: service.WorkerInfo = await self._run(worker, service.register, self.token, self.settings.lease)
        first, worker.name = not worker.cores, info.name
        if self.settings.needs:
            theirs = await self._run(worker, service.read_installed, self.settings.needs)
            if different := differences(self.settings.needed, theirs):
                raise HostLost(different)
            if not theirs:
                raise HostLost(f"{self.settings.needs} is missing there")
        for protection in (protection for protection in info.protections if not protection.enforced):
            if protection.name == "files" and self.settings.confined:
                raise HostLost(
                    f"it cannot confine jobs. {protection.detail}. Pass --unconfined to use it anyway"
                )
            if first:
                self.host_log.notice(
                    f"Confinement of {protection.name} is not enforced on {worker.name}. {protection.detail}"
                )
        worker.cores, worker.counts_cores = info.cores, info.counts_cores

    def _set_problem(self, worker: DaskWorker, problem: str) -> None:
        worker.problem = problem
        if problem and not worker.gone.done():
            self.host_log.problem(worker.name, f"The cause: {problem}.")
        self._update_usable()

    def _update_usable(self) -> None:
        now, before = time.monotonic(), (self.usable.keys(), self.failure)
        usable = {
            address: worker
            for address, worker in self.workers.items()
            if not (worker.problem or worker.gone.done() or worker.paused_until > now)
        }
        for address in usable.keys() - self.usable.keys():
            self.host_log.ready(usable[address].name, usable[address].cores)
        self.usable, wait_seconds = usable, self.settings.wait_seconds
        if self._broken:
            self.failure = self._broken
        elif usable:
            self._last_usable, self.failure = now, ""
        elif wait_seconds is not None and now - self._last_usable > wait_seconds:
            causes = " ".join(f"{name}: {message}" for name, message in self.host_log.problems.items())
            self.failure = f"No host could be used for {wait_seconds:g} s. {causes}".strip()
        if before != (self.usable.keys(), self.failure):
            self._on_change()
