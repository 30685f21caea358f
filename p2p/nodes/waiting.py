"""Waiting for other machines, in such a way that a pause, a cancel or a sweep's stop ends the wait."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE, _POLL_SECONDS = 16, 0.1
_CHECK: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def stopped_by(check: Callable[[], None]) -> Iterator[None]:
    """While this thread waits for a machine it calls `check`, which raises to end the wait."""
    token = _CHECK.set(check)
    try:
        yield
    finally:
        _CHECK.reset(token)


def check_stop() -> None:
    _CHECK.get()()


def ask_each(ask: Callable[[Item], Result], machines: Sequence[Item]) -> list[Result]:
    """Several at a time, on daemon threads: a pool's would keep a stopped process from exiting."""
    turns = threading.Semaphore(_AT_ONCE)
    answers: list[Future[Result]] = [Future() for _ in machines]

    def answer(machine: Item, future: Future[Result]) -> None:
        with turns:
            try:
                future.set_result(ask(machine))
            except BaseException as error:  # noqa: BLE001 - raised again by result()
                future.set_exception(error)

    for pair in zip(machines, answers, strict=True):
        threading.Thread(target=answer, args=pair, daemon=True).start()
    while wait(answers, _POLL_SECONDS).not_done:
        check_stop()
    return [future.result() for future in answers]
