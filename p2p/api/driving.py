"""Opens a session, and gives it a controller: this process, or a detached one."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from p2p.envs.catalog import Env
from p2p.errors import InputError
from p2p.inputs.preflight import as_input_errors
from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.results import DryRun
from p2p.loop.controller import drive
from p2p.scheduler.local import LocalScheduler
from p2p.store.database import Store
from p2p.store.session import Listener, Session

LOG = "controller.log"


LENT: ContextVar[LocalScheduler | None] = ContextVar("lent", default=None)
"""A scheduler for this thread's sessions to use and leave open, so that they share its warm launchers."""


def local_scheduler() -> AbstractContextManager[LocalScheduler]:
    return nullcontext(lent) if (lent := LENT.get()) else LocalScheduler()


@contextmanager
def opened(session_id: str, on_event: Listener | None = None) -> Iterator[Session]:
    with Store() as store, as_input_errors():
        yield Session(store, store.find(session_id), on_event)


def dry_run(scheduler: LocalScheduler, env: Env, source: str) -> DryRun:
    try:
        return Lab(scheduler, env).dry_run(source)
    except JobFailed as error:
        raise InputError(str(error)) from error


def hand_over(session: Session, held: int) -> None:
    """Start a controller that outlives this process. It inherits the lock, so the session is never unheld."""
    with (session.folder / LOG).open("ab") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "p2p.api.detached", session.id],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[held],
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # or it would be left a zombie


def control(session: Session, held: int, detach: bool) -> None:
    if detach:
        hand_over(session, held)
        return
    with local_scheduler() as scheduler:
        drive(session, scheduler)
