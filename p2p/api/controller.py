"""Opens a session, and gives it a controller: this process, or a detached one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import pairwise

from p2p.envs.catalog import Env
from p2p.errors import InputError, as_machine_errors
from p2p.inputs.preflight import as_input_errors
from p2p.loop.driver import begin_triage, drive, resuming
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Event
from p2p.store.history import History
from p2p.store.session import Listener, Session
from p2p.training.results import DryRun
from p2p.triage_agent import schedule
from p2p.triage_agent.conclusion import after_moving
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.successor import what_is_left
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

LOG = "controller.log"


LENT: ContextVar[LocalScheduler | None] = ContextVar("lent", default=None)
"""A scheduler for this thread's sessions to use and leave open, so that they share its warm launchers."""


def local_scheduler() -> AbstractContextManager[LocalScheduler]:
    return nullcontext(lent) if (lent := LENT.get()) else LocalScheduler()


@contextmanager
def opened(session_id: str, on_event: Listener | None = None, deleted: bool = False) -> Iterator[Session]:
    with as_machine_errors(), Store() as store, as_input_errors():
        yield Session(store, store.find(session_id, deleted), on_event)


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
        drive_on(session, scheduler)


def drive_on(session: Session, scheduler: LocalScheduler) -> None:
    """And then each new session to which triage has moved a repair. The caller holds the first one's lock."""
    drive(session, scheduler)
    chain = [session]
    while successor_id := schedule.repair_moved_to(chain[-1].history):
        chain.append(successor := _successor(session, successor_id))
        with lock.hold(successor.folder):
            if _is_untrained(successor.history):
                successor.emit(resuming(successor.history))
                drive(successor, scheduler)
                if _is_untrained(successor.history):  # it was paused or cancelled
                    return
            begin_triage(successor, *what_is_left(chain[-2].history))
            drive(successor, scheduler)
    for earlier, later in reversed(list(pairwise(chain))):
        moved, last = (triage_of(each.history).cases[-1] for each in (earlier, later))
        if last.conclusion:
            earlier.emit(after_moving(moved, last))


def _is_untrained(history: History) -> bool:
    return not history.best and history.status != "failed"


def _successor(first: Session, successor_id: str) -> Session:
    """Its events go to the first session's listener, and a request to stop that one stops it."""
    asked_before = len(first.store.events(first.id, 0, "requested"))

    def on_event(successor: Session, event: Event) -> None:
        nonlocal asked_before
        if first.listener:
            first.listener(successor, event)
        if news := first.store.events(first.id, 0, "requested")[asked_before:]:
            asked_before += len(news)
            successor.emit(news[-1][2])

    if (
        not (successor := Session(first.store, successor_id, on_event)).history.length
        or successor.history.deleted
    ):
        raise InputError(
            f"Session {successor_id}, which was to retrain, is deleted. Restore it, or diagnose this one "
            "afresh, without --repair."
        )
    return successor
