"""The functions that Dask runs on a worker. `token` names the controller.

A task only holds its place and says where it is. The controller then sends the job and its latest
checkpoint, so a task that Dask runs again goes on from where the lost one was.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from distributed import Worker, get_worker

from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote import survey
from p2p.scheduler.remote.cluster.attempt import HostFault
from p2p.scheduler.remote.cluster.station import Station
from p2p.scheduler.remote.survey import Software
from p2p.scheduler.sandbox.confinement import Protection, protections

CORES = "p2p-cores"
"""The Dask resource that our own workers declare."""

_stations: dict[str, Station] = {}
_opening = threading.Lock()
# Off the worker's event loop, and with a thread for every job, so that no renewal waits behind a poll.
_threads = ThreadPoolExecutor(1024, thread_name_prefix="p2p-call")


@dataclass(frozen=True)
class Greeting:
    name: str
    cores: int
    counts_cores: bool
    """Whether it declares `CORES`. If not, a job takes one of its threads."""
    protections: tuple[Protection, ...]


def attend(token: str, job: int) -> None:
    """The task."""
    worker = get_worker()
    attempt, dismissed = _station(token).admit()
    worker.log_event(token, [job, worker.get_current_task(), worker.address, attempt])
    dismissed.wait()


async def versions(software: Software) -> dict[str, str]:
    return await asyncio.wrap_future(_threads.submit(software.versions))


async def installed(entry: str) -> dict[str, str]:
    return await asyncio.wrap_future(_threads.submit(survey.installed, entry))


async def greet(token: str, lease: float, dask_worker: Worker) -> Greeting:
    declared = int(dask_worker.state.total_resources.get(CORES, 0))
    await asyncio.wrap_future(_threads.submit(open_station, token, lease, declared or None))
    return Greeting(
        str(dask_worker.name), declared or dask_worker.state.nthreads, bool(declared), protections()
    )


async def call(token: str, method: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a method of the station."""
    return await asyncio.wrap_future(_threads.submit(method, _station(token), *arguments))


def open_station(token: str, lease: float, cores: int | None, local: LocalScheduler | None = None) -> None:
    with _opening:
        for closed in [name for name, station in _stations.items() if station.closed.is_set()]:
            del _stations[closed]
        if token not in _stations:
            _stations[token] = Station(lease, cores, local)


def close_stations() -> None:
    for station in list(_stations.values()):
        station.close()


def _station(token: str) -> Station:
    if (station := _stations.get(token)) and not station.closed.is_set():
        return station
    raise HostFault("its lease had lapsed")
