"""What the routes share: request bodies' base, paging, and the session that a URL names."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import BaseModel, ConfigDict, ValidationError

from p2p import nodes
from p2p.dashboard.views import IterationView, SessionView
from p2p.errors import InputError, first_problem
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import DEFAULT_MODELS, configured_providers, resolve_model
from p2p.store.feed import Feed
from p2p.store.history import History
from p2p.store.request import BUILTIN

RETRY_MS = 1000
"""How soon a browser reconnects to an event stream."""
NO_NULL = r"^[^\x00]*$"  # a command line cannot hold one
KEPT_HISTORIES = 24


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Switch(Body):
    on: bool


Model = TypeVar("Model", bound=BaseModel)


def parse_request(model: type[Model], text: str) -> Model:
    """A request that carries files has its JSON in a form field, which FastAPI does not validate."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise HTTPException(422, f"request: {first_problem(error)}") from error


Item = TypeVar("Item")
PageNumber = Annotated[int, Query(ge=1)]


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    number: int
    pages: int
    total: int


def page_of(items: Sequence[Item], number: int, size: int) -> Page[Item]:
    """Past the end it is the last page, as after deleting all that a page held."""
    pages = max(-(-len(items) // size), 1)
    number = min(number, pages)
    return Page(items[(number - 1) * size : number * size], number, pages, len(items))


@dataclass
class _Replay:
    history: History = field(default_factory=History)
    seq: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class SessionCache:
    """Reads a session's log once, and after that only what was added to it."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._replay = lru_cache(KEPT_HISTORIES)(lambda session_id: _Replay())

    def open(self, session_id: str) -> SessionView:
        replay = self._replay(session_id)
        with replay.lock:
            # Read the log before the summary, so that the page's stream resends any event in between.
            for seq, when, event in self.feed.outline(session_id, replay.seq):
                replay.history.apply(event, when)
                replay.seq = seq
            return SessionView(self.feed.summary(session_id), replay.history, replay.seq)


async def _feed(request: Request) -> Feed:
    return request.app.state.session_cache.feed


TheFeed = Annotated[Feed, Depends(_feed)]


def _session_id(
    feed: TheFeed, id: Annotated[str, Path(description="A session's id, the start of one, or `last`.")]
) -> str:
    return feed.find(id)


SessionId = Annotated[str, Depends(_session_id)]


def _session(request: Request, session_id: SessionId) -> SessionView:
    return request.app.state.session_cache.open(session_id)


TheSession = Annotated[SessionView, Depends(_session)]


def iteration_of(session: TheSession, number: int) -> IterationView:
    count = len(session.history.iterations)
    if not 1 <= number <= count:
        raise HTTPException(404, f"Session {session.id} has no iteration {number}. It has {count}.")
    return session.iteration(number)


TheIteration = Annotated[IterationView, Depends(iteration_of)]


def models_and_nodes() -> dict[str, Any]:
    """What the forms for a new session and for a new sweep both offer."""
    try:
        default_model = resolve_model(None)
    except ModelSetupError:  # a server of the person's own is set, and only they know its models
        default_model = ""
    models = [BUILTIN, *(f"{name}:{DEFAULT_MODELS[name]}" for name in configured_providers())]
    return {"default_model": default_model, "models": models, "nodes": offered_nodes()}


def offered_nodes() -> list[nodes.Node]:
    """None if a node's record is damaged, which must not take other pages down with the Nodes page."""
    try:
        return nodes.list()
    except InputError:
        return []
