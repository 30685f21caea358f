"""Pausing and cancelling, from any process."""

from typing import Literal

from p2p.api.driving import opened
from p2p.loop.driver import resuming
from p2p.store import lock
from p2p.store.events import Stopped
from p2p.store.steering import PauseSet, Requested
from p2p.store.summary import Summary

STOPPING_SECONDS = 60.0


def cancel(session_id: str, *, wait: bool = True) -> Summary:
    """Stop it at once, and wait until it has. Its best result is kept."""
    return _ask_to_stop(session_id, "cancel", wait)


def pause(session_id: str, *, wait: bool = True) -> Summary:
    """Stop it once its trials have saved their checkpoints, and wait until it has."""
    return _ask_to_stop(session_id, "pause", wait)


def pause_each_iteration(session_id: str, on: bool = True) -> Summary:
    """Switch `--pause` on or off, while it runs or not."""
    with opened(session_id) as session:
        session.emit(PauseSet(on=on))
        return session.seen()


def _ask_to_stop(session_id: str, action: Literal["cancel", "pause"], wait: bool) -> Summary:
    with opened(session_id) as session:
        if lock.is_held(session.folder):
            session.emit(Requested(action=action))
            lock.wait_until_free(session.folder, STOPPING_SECONDS * wait)
        if action == "cancel" and session.seen().status in ("interrupted", "paused"):
            lock.wait_until_free(session.folder, STOPPING_SECONDS)
            with lock.hold(session.folder):
                session.emit(resuming(session.history))
                session.emit(Stopped(status="cancelled", reason="It was cancelled."))
        return session.seen()
