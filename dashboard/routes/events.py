"""Server-sent events. An event's id is its place in the log, so a stream resumes where it was cut."""

from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from p2p.dashboard.common import RETRY_MS, SessionId, TheFeed
from p2p.store.database import UnknownSession
from p2p.store.events import Event

api = APIRouter(tags=["Events"])

POLL_SECONDS, BATCH = 0.3, 500
LARGEST_ID = 2**63 - 1


class Logged(BaseModel):
    seq: int
    time: float
    event: Event


async def _cursor(
    after: Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="Start after this id.")] = None,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=LARGEST_ID, description="Overrides `after`.")
    ] = None,
) -> int | None:
    return after if last_event_id is None else last_event_id


Cursor = Annotated[int | None, Depends(_cursor)]


@api.get("/sessions/{id}/log")
def log(
    feed: TheFeed, session_id: SessionId, after: Cursor, limit: Annotated[int, Query(ge=1, le=5000)] = BATCH
) -> list[Logged]:
    """A stretch of the session's log."""
    entries = feed.batch(session_id, after or 0, limit)
    return [Logged(seq=seq, time=time, event=event) for seq, time, event in entries]


@api.get("/sessions/{id}/events", response_class=EventSourceResponse)
async def follow_session(
    request: Request, feed: TheFeed, session_id: SessionId, after: Cursor
) -> AsyncIterator[ServerSentEvent]:
    """The session's log from its start, then as it grows.

    Each message is a `Logged`. An event named `status` comes when the stream has caught up, and on
    every change after that: a controller that dies writes nothing to the log.
    """
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    status = None
    while not request.app.state.stopping():
        try:
            now = (await run_sync(feed.summary, session_id)).status
        except UnknownSession:  # it was purged
            return
        entries = await run_sync(log, feed, session_id, after)
        for entry in entries:
            after = entry.seq
            yield ServerSentEvent(id=str(after), data=entry)
        if len(entries) < BATCH:
            if now != status:
                yield ServerSentEvent(event="status", data=(status := now))
            await anyio.sleep(POLL_SECONDS)


@api.get("/events", response_class=EventSourceResponse)
async def follow_all(request: Request, feed: TheFeed, after: Cursor) -> AsyncIterator[ServerSentEvent]:
    """From now on, which sessions have changed. Each message is a list of their ids."""
    seen = await run_sync(feed.latest) if after is None else after
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    while not request.app.state.stopping():
        latest = await run_sync(feed.latest)
        if changed := await run_sync(feed.changed, seen, latest):
            yield ServerSentEvent(id=str(latest), data=changed)
        seen = latest
        await anyio.sleep(POLL_SECONDS)
