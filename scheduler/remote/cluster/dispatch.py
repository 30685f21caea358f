"""One portable job, from Dask's queue to its one outcome, however many hosts that takes."""

import asyncio
import json
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from distributed import Future, KilledWorker

from p2p.scheduler import files
from p2p.scheduler.job import NEVER_STARTED, Job, OnMetric, Outcome, Pending
from p2p.scheduler.remote.cluster import calls
from p2p.scheduler.remote.cluster.attempt import Order
from p2p.scheduler.remote.cluster.roster import Lost, Member, Roster
from p2p.scheduler.remote.cluster.station import Station
from p2p.scheduler.remote.cluster.visit import Busy, HomeFault, Visit

HOST_LOST = "HostLost"
"""The `error_type` of a job that no host could finish."""
MOST_LOSSES, MOST_LOSSES_WITHOUT_PROGRESS = 20, 4
_NO_WORKER = "p2p-waits-for-a-worker"  # a task that cannot run still makes an adaptive cluster grow


class Dispatch(Pending):
    """It needs no thread while it waits. Only one attempt at a time is followed, so it counts once."""

    def __init__(
        self, job: Job, on_metric: OnMetric | None, roster: Roster, loop: asyncio.AbstractEventLoop, rank: int
    ) -> None:
        super().__init__()
        read = tuple(Path(path).absolute() for path in job.profile.read)
        profile, spec = replace(job.profile, read=read), json.loads(files.encode(dict(job.spec)))
        self._job = replace(job, folder=job.folder.absolute(), spec=spec, profile=profile)
        self._on_metric, self._roster, self._loop, self._rank = on_metric, roster, loop, rank
        self._task: Future | None = None
        self._allowed: set[str] = set()
        self._cores = job.cores
        self._arrivals: deque[tuple[Member, str]] = deque()
        self._elsewhere: Member | None = None
        self._losses = self._idle_losses = 0
        self.changed = asyncio.Event()

    def stop(self) -> None:
        super().stop()
        self._wake()

    def cancel(self) -> None:
        super().cancel()
        self._wake()

    def claim(self, key: str, member: Member, attempt: str) -> bool:
        """A task has begun. False if it is not, or is no longer, this job's."""
        if self._task is None or self._task.key != key:
            return False
        member.wanted.add(attempt)
        self._arrivals.append((member, attempt))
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
            self._withdraw()

    async def _outcome(self) -> Outcome:
        while not self._stopped.is_set():
            self.changed.clear()
            try:
                if self._arrivals and self._arrivals[0][0].address not in self._roster.usable:
                    self._withdraw()
                if self._arrivals:
                    return await self._visit(*self._arrivals.popleft())
                if self._roster.stranded:
                    return Outcome("crashed", error_type=HOST_LOST, message=self._roster.stranded)
                await self._queue()
                await self.changed.wait()
            except Busy as busy:
                self._elsewhere = busy.other
                self._withdraw()
            except HomeFault as error:
                return Outcome("crashed", error_type=HomeFault.__name__, message=str(error))
            except Lost as error:
                self._losses, self._idle_losses = self._losses + 1, self._idle_losses + 1
                if self._losses >= MOST_LOSSES or self._idle_losses >= MOST_LOSSES_WITHOUT_PROGRESS:
                    message = f"The job was lost {self._losses} times. The last time, {error}."
                    return Outcome("crashed", error_type=HOST_LOST, message=message)
        return Outcome("cancelled", message="The job was cancelled") if self._losses else NEVER_STARTED

    async def _visit(self, member: Member, attempt: str) -> Outcome:
        roster, job = self._roster, replace(self._job, cores=self._cores)
        visit, name = Visit(roster, member, attempt, job), job.label or str(job.folder)
        roster.journal.log(member.name, f"Took {name}")
        self._elsewhere = None
        try:
            outcome = await visit.run(self._order, self._on_metric)
        except Lost as error:
            member.wanted.discard(attempt)
            roster.spawn(roster.tell(member, Station.dismiss, attempt))
            roster.rest(member, str(error))
            roster.journal.log(member.name, f"Lost {name}: {error}")
            self._idle_losses *= not visit.advanced
            raise Lost(f"{member.name} failed: {error}") from error
        finally:
            if attempt in member.wanted:
                await roster.tell(member, Station.dismiss, attempt)
                member.wanted.discard(attempt)
        roster.journal.log(member.name, f"Ended {name}: {outcome.status}")
        return outcome

    async def _queue(self) -> None:
        """Dask queues the task, and runs it again if its worker dies, among the workers allowed to it.

        It is submitted anew only when that set is out of date.
        """
        roster = self._roster
        if self._task is not None and self._task.done():
            error = await self._task.exception() if self._task.status == "error" else None
            self._withdraw()
            if error and not isinstance(error, KilledWorker):  # which also strikes tasks that only waited
                raise Lost(f"Dask could not run its task: {error!r}")
        cores = min(self._job.cores, max((member.cores for member in roster.usable.values()), default=0))
        fit = [member for member in roster.usable.values() if member.cores >= cores]
        if self._elsewhere in fit:
            fit = [self._elsewhere]
        addresses = {member.address for member in fit}
        if self._task is None or addresses != self._allowed & roster.members.keys():
            self._submit(fit)

    def _submit(self, members: list[Member]) -> None:
        self._withdraw()
        self._allowed = {member.address for member in members}
        self._cores = min([self._job.cores, *(member.cores for member in members)])
        counted = members and all(member.counts_cores for member in members)
        self._task = self._roster.client.submit(
            calls.attend,
            self._roster.token,
            self._rank,
            key=f"p2p-{uuid.uuid4().hex}",
            workers=list(self._allowed) or [_NO_WORKER],
            resources={calls.CORES: self._cores} if counted and self._cores else None,
            priority=-self._rank,
        )
        self._task.add_done_callback(lambda task: self._wake())

    def _withdraw(self) -> None:
        while self._arrivals:
            member, attempt = self._arrivals.popleft()
            member.wanted.discard(attempt)
            self._roster.spawn(self._roster.tell(member, Station.dismiss, attempt))
        if self._task is not None:
            self._task.release()
        self._task = None

    def _order(self) -> Order:
        return "cancel" if self._cancelled.is_set() else "stop" if self._stopped.is_set() else None

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the cluster has closed
            self._loop.call_soon_threadsafe(self.changed.set)
