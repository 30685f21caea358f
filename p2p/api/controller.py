"""Opens a session, and gives it a controller: this process, or a detached one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from p2p.envs.catalog import Env
from p2p.errors import InputError, as_machine_errors
from p2p.inputs.preflight import as_input_errors
from p2p.loop.driver import drive
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.session import Listener, Session
from p2p.training.results import DryRun
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

LOG = "controller.log"


LENT: ContextVar[LocalScheduler | None] = ContextVar("lent", default=None)
"""A scheduler for this thread's sessions to use and leave open, so that they share its warm launchers."""


def local_scheduler() -> AbstractContextManager[LocalScheduler]:
    return nullcontext(lent) if (lent := LENT.get()) else LocalScheduler()


@contextmanager
def opened(session_id: str, on_event: Listener | None = None) -> Iterator[Session]:
    with as_machine_errors(), Store() as store, as_input_errors():
        yield Session(store, store.find(session_id), on_event)


def dry_run(scheduler: LocalScheduler, env: Env, source: str) -> DryRun:
    try:
        return JobClient(scheduler, env).dry_run(source)
    except JobFailed as error:
        raise InputError(str(error)) from error


def hand_over(session: Session, held: int) -> None:
    """Start a controller that outlives this process."""
    lock.pass_on(held, "p2p.api.detached", session.id, session.folder / LOG)


def control(session: Session, held: int, detach: bool) -> None:
    if detach:
        hand_over(session, held)
        return
    with local_scheduler() as scheduler:
        drive(session, scheduler)
