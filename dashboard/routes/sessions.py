"""Starting, searching, renaming and deleting sessions, with their list and the form for a new one."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, HTTPException, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field

import p2p
from p2p.clips.recording import LONGEST, MAX_CLIP_BYTES
from p2p.dashboard.common import (
    NO_NULL,
    Body,
    SessionId,
    TheFeed,
    TheSession,
    models_and_nodes,
    page_of,
    parse_request,
)
from p2p.dashboard.routes.robots import cards
from p2p.dashboard.templating import render
from p2p.envs.conditions import TERRAINS
from p2p.errors import InputError
from p2p.inputs.references import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES, MAX_VIDEO_SECONDS
from p2p.judges.criteria import Criteria
from p2p.store.calls import ModelCall
from p2p.store.events import Status
from p2p.store.listing import Listed
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.store.steering import MAX_TITLE_CHARACTERS
from p2p.store.summary import Summary
from p2p.training.presets import Sim

api = APIRouter(prefix="/sessions", tags=["Sessions"])
pages = APIRouter()

UPLOAD_LIMITS = {"image": MAX_IMAGE_BYTES, "video": MAX_VIDEO_BYTES, "motion": MAX_CLIP_BYTES}
# The form's cards, in order. A field goes to the API under its name, which `NewSession` must have.
FORM_PARTS = ["new/intent.html", "new/robot.html", "new/settings.html", "new/placement.html"]


class NewSession(Body):
    """The arguments of `p2p.run`, less those that name the server's files or lift confinement."""

    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS)
    env: str = Field(max_length=4096)
    deployable: bool = False
    """For a real robot: sensors only, PD targets, and randomised judging."""
    terrain: str | None = Field(None, max_length=100)
    """`rough`, `slope` or `stairs`."""
    motion_fps: float | None = None
    motion_window: str | None = Field(None, max_length=40)
    """Of an uploaded clip: its frame rate, and the seconds to imitate, such as `10:20`."""
    model: str | None = Field(None, max_length=200)
    """`builtin` or `provider:name`. Null: by the key that the server has."""
    vision_model: str | None = Field(None, max_length=200)
    """The video judge, or `none`. Null: the same as `model`."""
    iterations: int = 5
    minutes: float | None = None
    steps: int | None = None
    max_cost: float | None = None
    """In USD."""
    seed: int = 0
    cores: int | None = None
    criteria: Criteria | None = None
    """In place of the author's."""
    review: bool = False
    """Pause once the criteria are written, before any training."""
    pause: bool = False
    """Pause after every iteration."""
    ppo: dict[str, Any] = Field({})
    """As the CLI's `--set`."""
    racing: bool = True
    prescreen: bool = True
    warm_start: bool = True
    planning: bool = True
    starts: bool = True
    chaining: bool = True
    lessons: bool = True
    """Whether a model reads and leaves notes on this robot."""
    sim: Sim = "auto"
    """What trains a MuJoCo robot."""
    triage: Literal["auto", "ask", "off"] = "auto"
    """Whether triage corrects a failed iteration by itself, asks first, or is left out."""
    nodes: list[str] | None = Field(None, max_length=1000)
    """Where trials train; `local` is this machine. Null: every registered node."""
    cluster: str | None = Field(None, max_length=300, pattern=NO_NULL)
    """The address of a Dask scheduler that you trust, in place of nodes."""


class Title(Body):
    title: str = Field(max_length=MAX_TITLE_CHARACTERS)
    """Empty: go by the intent."""


class SessionFilters(BaseModel):
    q: str = Field("", max_length=200, description="Words, all of which must occur, in any letter case.")
    status: Status | Literal["deleted", ""] = ""
    env: str = ""
    model: str = ""
    sort: Literal["newest", "oldest", "score"] = "newest"
    page: int = Field(1, ge=1)
    per_page: int = Field(50, ge=1, le=1000)

    def select(self, newest_first: Sequence[Listed]) -> list[Listed]:
        found = [
            row
            for row in newest_first
            if self.status in ("", "deleted", row.status)
            and self.env in ("", row.env)
            and self.model in ("", row.model)
        ]
        for word in self.q.casefold().split():
            found = [row for row in found if word in _searched(row)]
        if self.sort == "score":
            # The score of a `train` session is a return, which no judge's score compares with.
            found.sort(key=lambda s: (s.kind == "train", s.score is None, -(s.score or 0.0)))
        return found[::-1] if self.sort == "oldest" else found


def _searched(row: Listed) -> str:
    return "\n".join((row.id, row.title, row.intent, row.env, row.model, row.corrections)).casefold()


class SessionList(BaseModel):
    sessions: list[Summary]
    total: int
    pages: int


@api.get("")
def list_sessions(feed: TheFeed, filters: Annotated[SessionFilters, Query()]) -> SessionList:
    """Search and filter the sessions."""
    found = filters.select(feed.listing(deleted=filters.status == "deleted"))
    page = page_of(found, filters.page, filters.per_page)
    shown = feed.summaries_of(row.id for row in page.items) if page.number == filters.page else []
    return SessionList(sessions=shown, total=page.total, pages=page.pages)


@api.post("", status_code=201)
def start(request: NewSession) -> Summary:
    """Start a session, in a process that outlives the server."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        return _start(request, Path(folder), {})


@api.post("/with-references", status_code=201)
def start_with_references(
    request: Annotated[str, Form(description="A NewSession, as JSON.")],
    image: Annotated[UploadFile | None, File(description=f"Up to {MAX_IMAGE_BYTES / 1e6:g} MB.")] = None,
    video: Annotated[
        UploadFile | None,
        File(description=f"Up to {MAX_VIDEO_BYTES / 1e6:g} MB and {MAX_VIDEO_SECONDS:g} s."),
    ] = None,
    motion: Annotated[
        UploadFile | None,
        File(description=f"An npz, a csv or a BVH file, up to {MAX_CLIP_BYTES / 1e6:g} MB."),
    ] = None,
) -> Summary:
    """Start a session with an image, a video or a motion clip of what is wanted."""
    parsed = parse_request(NewSession, request)
    uploads = {
        kind: upload for kind, upload in zip(UPLOAD_LIMITS, (image, video, motion), strict=True) if upload
    }
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        return _start(parsed, Path(folder), uploads)


def _start(request: NewSession, folder: Path, uploads: dict[str, UploadFile]) -> Summary:
    arguments = dict(request)
    if request.criteria:
        arguments["criteria"] = folder / "criteria.json"
        arguments["criteria"].write_text(request.criteria.model_dump_json(), "utf-8")
    for kind, upload in uploads.items():
        if (size := upload.size or 0) > (limit := UPLOAD_LIMITS[kind]):
            raise HTTPException(
                413, f"The {kind} is {size / 1e6:.4g} MB, over the limit of {limit / 1e6:g} MB."
            )
        # A clip's name is shown, and may state its frame rate.
        name = re.sub(r"[^\w.-]", "_", upload.filename or "")[-60:].lstrip(".")
        arguments[kind] = folder / kind / (name or kind)
        arguments[kind].parent.mkdir()
        with arguments[kind].open("wb") as file:
            shutil.copyfileobj(upload.file, file)
    try:
        return p2p.run(**arguments, detach=True)
    except InputError as error:
        cause = str(error)
        for kind, upload in uploads.items():
            cause = cause.replace(str(arguments[kind]), repr(upload.filename))
        raise InputError(cause) from error


@api.get("/{id}")
def show(feed: TheFeed, session_id: SessionId) -> Summary:
    """A session in brief."""
    return feed.summary(session_id)


@api.patch("/{id}")
def rename(session_id: SessionId, body: Title) -> Summary:
    """Give it a title."""
    return p2p.rename(session_id, body.title)


@api.delete("/{id}")
def delete(session_id: SessionId) -> Summary:
    """Take it off the list. Its files stay, and `restore` brings it back."""
    return p2p.delete(session_id)


@api.post("/{id}/restore")
def restore(session_id: SessionId) -> Summary:
    """Undo a delete."""
    return p2p.restore(session_id)


@api.get("/{id}/calls")
def model_calls(session: TheSession) -> list[ModelCall]:
    """Every request to a model, with its reply and cost."""
    return session.history.calls


@pages.get("/")
def sessions_page(request: Request, feed: TheFeed, filters: Annotated[SessionFilters, Query()]) -> Response:
    after, kept, deleted = feed.latest(), feed.listing(), feed.listing(deleted=True)
    page = page_of(
        filters.select(deleted if filters.status == "deleted" else kept), filters.page, filters.per_page
    )
    return render(
        request,
        "sessions.html",
        after=after,
        filters=filters,
        page=page,
        shown=feed.summaries_of(row.id for row in page.items),
        total=len(kept),
        statuses=Counter(row.status for row in kept) + Counter({"deleted": len(deleted)}),
        envs=Counter(row.env for row in kept),
        models=Counter(row.model for row in kept),
    )


@pages.get("/new")
def new_session_page(
    request: Request, intent: str = "", env: str = "", deployable: bool = False, terrain: str = ""
) -> Response:
    robots = cards()
    listed = any(robot.id == env for robot in robots)
    return render(
        request,
        "new.html",
        parts=FORM_PARTS,
        intent=intent,
        robots=robots,
        chosen=env if listed else robots[0].id,
        other="" if listed else env,
        deployable=deployable,
        terrain=terrain,
        terrains=TERRAINS,
        upload_limits=UPLOAD_LIMITS,
        most_video_seconds=MAX_VIDEO_SECONDS,
        most_clip_seconds=LONGEST,
        most_characters=MAX_INTENT_CHARACTERS,
        **models_and_nodes(),
    )
