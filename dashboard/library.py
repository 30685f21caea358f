"""Sessions as requests see them. A log is read once, and after that only what was added to it."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request

from p2p.dashboard.views import IterationView, SessionView
from p2p.store.feed import Feed
from p2p.store.history import History

KEPT_HISTORIES = 24


@dataclass
class _Replay:
    history: History = field(default_factory=History)
    seq: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Library:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._replay = lru_cache(KEPT_HISTORIES)(lambda session_id: _Replay())

    def open(self, session_id: str) -> SessionView:
        replay = self._replay(session_id)
        with replay.lock:
            # The log first: whatever the summary has beyond it is still to come on the page's stream.
            for seq, when, event in self.feed.outline(session_id, replay.seq):
                replay.history.apply(event, when)
                replay.seq = seq
            return SessionView(self.feed.summary(session_id), replay.history, replay.seq)


async def _feed(request: Request) -> Feed:
    return request.app.state.library.feed


TheFeed = Annotated[Feed, Depends(_feed)]


def _session_id(
    feed: TheFeed, id: Annotated[str, Path(description="A session's id, the start of one, or `last`.")]
) -> str:
    return feed.find(id)


SessionId = Annotated[str, Depends(_session_id)]


def _session(request: Request, session_id: SessionId) -> SessionView:
    return request.app.state.library.open(session_id)


TheSession = Annotated[SessionView, Depends(_session)]


def iteration_of(session: TheSession, number: int) -> IterationView:
    count = len(session.history.iterations)
    if not 1 <= number <= count:
        raise HTTPException(404, f"Session {session.id} has no iteration {number}. It has {count}.")
    return session.iteration(number)


TheIteration = Annotated[IterationView, Depends(iteration_of)]
