"""Chooses a session's scheduler. With no nodes it is the local one, and Dask is never imported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from p2p.errors import InputError
from p2p.scheduler.interface import Scheduler
from p2p.scheduler.local import LocalScheduler
from p2p.store.request import Request


def check_placement(request: Request) -> None:
    """Raises InputError if the request names nodes or a cluster that cannot be used."""
    if request.nodes is not None and request.cluster:
        raise InputError("Give --nodes or --cluster, not both.")


@contextmanager
def scheduler_for(
    request: Request, local: LocalScheduler, notice: Callable[[str], None]
) -> Iterator[Scheduler]:
    yield local
