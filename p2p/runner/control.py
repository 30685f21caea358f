"""Watches for what should stop training: a cancel, pause or correction from elsewhere, or the budget."""

import logging
import math
import threading
import time
from contextlib import suppress
from typing import Self

from p2p.errors import MachineError
from p2p.llm.errors import BudgetSpent
from p2p.store.events import Status
from p2p.store.history import History
from p2p.store.session import Session
from p2p.workers.client import JobClient

POLL_SECONDS = 0.2


class Halted(Exception):
    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status


def check_requests(session: Session) -> None:
    """For the time before it has a `Control`. Raises `Halted` if it is to pause or be cancelled."""
    with suppress(MachineError):  # if it lasts, the session's next write meets it too
        session.catch_up()
    if halt := _requested_halt(session.history):
        raise halt


def _requested_halt(history: History) -> Halted | None:
    if "cancel" in history.requested:
        return Halted("cancelled", "It was cancelled.")
    return Halted("paused", "It was paused.") if "pause" in history.requested else None


class Control:
    def __init__(self, session: Session, jobs: JobClient) -> None:
        self._session, self._jobs = session, jobs
        budget = session.history.request.budget
        limited = session.history.status_before is None  # an edit or `p2p triage` has no budget
        self._minutes, self._steps = (budget.minutes, budget.steps) if limited else (None, None)
        self._deadline = time.monotonic() + (self._minutes or math.inf) * 60 - session.history.running_seconds
        self._halt: Halted | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()

    @property
    def budget_spent(self) -> str:
        """Which limit, in words, or empty."""
        if self._steps is not None and self._session.history.env_steps >= self._steps:
            return f"The {self._steps:,} steps are used up."
        return f"The {self._minutes:g} minutes are used up." if time.monotonic() >= self._deadline else ""

    @property
    def halted(self) -> bool:
        return self._halt is not None

    @property
    def stopping(self) -> bool:
        """Whether the work in hand should end: it is halted, out of budget, or has been steered."""
        return bool(self._halt or self.budget_spent or self._session.history.has_new_direction)

    def check(self) -> None:
        if self._halt:
            raise self._halt

    def check_budget(self) -> None:
        """Before anything that starts new work or spends money."""
        self.check()
        if reason := self.budget_spent:
            raise BudgetSpent(reason)

    def _watch(self) -> None:
        """Nothing else stops the session, so no error ends this, and the budget holds without the log."""
        reported = set()
        while not self._ended.wait(POLL_SECONDS):
            for step in (self._session.catch_up, self._enforce):
                try:
                    step()
                except MachineError:
                    pass  # if it lasts, the session's next write meets it too
                except BaseException as error:  # noqa: BLE001 - `on_event` runs here, and may even exit
                    if (text := repr(error)) not in reported:
                        reported.add(text)
                        logging.getLogger(__name__).warning("While watching for a stop: %s", text)

    def _enforce(self) -> None:
        self._halt = _requested_halt(self._session.history) or self._halt
        if self._halt and self._halt.status == "cancelled":
            self._jobs.abandon()
        elif self._halt:  # a plan takes long, and on a cluster it may wait for a worker for hours
            self._jobs.stop_planning()
        if self.stopping:
            self._jobs.stop_training()
