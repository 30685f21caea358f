"""The cluster's workers: each is vetted before it gets a job, and then has its lease renewed.

Everything here runs on the cluster's event loop.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Client

from p2p.scheduler.remote.cluster import calls
from p2p.scheduler.remote.cluster.station import Station
from p2p.scheduler.remote.cluster.terms import Journal, Terms
from p2p.scheduler.remote.cluster.transfer import TooLarge
from p2p.scheduler.remote.survey import differences

_ROLL_CALL_SECONDS = 0.2


class Lost(Exception):
    """A worker failed, or does not answer."""


@dataclass(eq=False)
class Member:
    address: str
    name: str
    cores: int = 0
    counts_cores: bool = False
    free_cores: int = 0
    trouble: str = "it has not been vetted"
    resting_until: float = 0.0
    wanted: set[str] = field(default_factory=set)
    """The attempts whose leases are renewed."""
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Roster:
    def __init__(self, client: Client, terms: Terms, journal: Journal, on_change: Callable[[], None]) -> None:
        self.client, self.terms, self.journal, self._on_change = client, terms, journal, on_change
        self.token = f"p2p-{uuid.uuid4().hex}"
        self.members: dict[str, Member] = {}
        self.usable: dict[str, Member] = {}
        self.stranded = ""
        """Why waiting jobs should give up."""
        self.preloads: set[tuple[str, ...]] = set()
        self._last_usable, self._broken = time.monotonic(), ""
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._task_ended)

    async def ask(self, member: Member, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the member's `Station`."""
        return await self._run(member, calls.call, self.token, method, *arguments)

    async def tell(self, member: Member, method: Callable[..., Any], *arguments: Any) -> None:
        """For what the lease would see to anyway."""
        with suppress(Lost):
            await self.ask(member, method, *arguments)

    def rest(self, member: Member, cause: str) -> None:
        """A worker that has just failed a job would fail the next ones faster than the others run them."""
        member.resting_until = time.monotonic() + self.terms.lease
        if member.address in self.usable:
            self.journal.trouble(member.name, f"It failed a job: {cause}.")
        self._review()

    async def call_the_roll(self) -> None:
        while True:
            present = await self.client.nthreads()
            for address in self.members.keys() - present.keys():
                self.members.pop(address).gone.cancel()
            for address in present.keys() - self.members.keys():
                self.members[address] = Member(address, address)
                self.spawn(self._watch(self.members[address]))
            self._review()
            await asyncio.sleep(_ROLL_CALL_SECONDS)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        closing = [
            asyncio.ensure_future(self.tell(m, Station.close)) for m in self.members.values() if m.cores
        ]
        if closing:
            await asyncio.wait(closing, timeout=self.terms.lease / 4)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        """Without its roll call or a renewal, the cluster would keep jobs waiting for good."""
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._broken = f"The Dask cluster can no longer be used: {error!r}"
            for member in self.members.values():
                member.gone.cancel()
            self._review()

    async def _run(self, member: Member, function: Callable[..., Any], *arguments: Any) -> Any:
        if member.gone.done():
            raise Lost("it left the cluster")
        reply = asyncio.ensure_future(self.client.run(function, *arguments, workers=[member.address]))
        try:
            await asyncio.wait([reply, member.gone], timeout=self.terms.lease, return_when="FIRST_COMPLETED")
            if not reply.done():
                raise Lost("it left the cluster" if member.gone.done() else "it does not answer")
        finally:
            reply.cancel()
        if (error := reply.exception()) is None:
            return reply.result()[member.address]
        if isinstance(error, TooLarge):
            raise error
        closed = type(error).__name__ == "CommClosedError"
        raise Lost("its connection closed" if closed else str(error) or type(error).__name__) from error

    async def _watch(self, member: Member) -> None:
        while not member.gone.done():
            try:
                await self._vet(member)
                while True:
                    health = await self.ask(member, Station.renew, set(member.wanted), self.preloads)
                    member.free_cores = health.free_cores
                    self._set_trouble(member, health.trouble)
                    await asyncio.sleep(self.terms.lease / 8)
            except Lost as error:
                self._set_trouble(member, str(error))
            await asyncio.sleep(self.terms.lease / 4)

    async def _vet(self, member: Member) -> None:
        try:
            theirs = await self._run(member, calls.versions, self.terms.software)
        except Lost as error:
            if isinstance(error.__cause__, ImportError | AttributeError):
                raise Lost(f"it lacks this version of p2p ({error}); install it there") from error
            raise
        if different := differences(self.terms.versions, theirs):
            raise Lost(f"{different}; install the same versions there")
        greeting: calls.Greeting = await self._run(member, calls.greet, self.token, self.terms.lease)
        first, member.name = not member.cores, greeting.name
        if self.terms.needs:
            theirs = await self._run(member, calls.installed, self.terms.needs)
            if different := differences(self.terms.needed, theirs):
                raise Lost(different)
        for protection in (protection for protection in greeting.protections if not protection.enforced):
            if protection.name == "files" and self.terms.confined:
                raise Lost(f"it cannot confine jobs. {protection.detail}. Pass --unconfined to use it anyway")
            if first:
                self.journal.notice(
                    f"Confinement of {protection.name} is not enforced on {member.name}. {protection.detail}"
                )
        member.cores, member.counts_cores = greeting.cores, greeting.counts_cores

    def _set_trouble(self, member: Member, trouble: str) -> None:
        member.trouble = trouble
        if trouble and not member.gone.done():
            self.journal.trouble(member.name, f"The cause: {trouble}.")
        self._review()

    def _review(self) -> None:
        now, before = time.monotonic(), (self.usable.keys(), self.stranded)
        usable = {
            address: member
            for address, member in self.members.items()
            if not (member.trouble or member.gone.done() or member.resting_until > now)
        }
        for address in usable.keys() - self.usable.keys():
            self.journal.working(usable[address].name, usable[address].cores)
        self.usable, patience = usable, self.terms.patience
        if self._broken:
            self.stranded = self._broken
        elif usable:
            self._last_usable, self.stranded = now, ""
        elif patience is not None and now - self._last_usable > patience:
            causes = " ".join(f"{name}: {message}" for name, message in self.journal.troubles.items())
            self.stranded = f"No host could be used for {patience:g} s. {causes}".strip()
        if before != (self.usable.keys(), self.stranded):
            self._on_change()
