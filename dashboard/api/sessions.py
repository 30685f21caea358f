"""Starting, listing, renaming and deleting sessions."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, File, Form, HTTPException, Query, UploadFile
from pydantic import BaseModel

import p2p
from p2p.dashboard.api.bodies import NewSession, Title
from p2p.dashboard.api.uploads import parse_request
from p2p.dashboard.library import SessionId, TheFeed, TheSession
from p2p.dashboard.searching import Filters, page_of
from p2p.errors import InputError
from p2p.inputs.references import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES, MAX_VIDEO_SECONDS
from p2p.store.calls import ModelCall
from p2p.store.summary import Summary

router = APIRouter(prefix="/sessions", tags=["Sessions"])
UPLOAD_LIMITS = {"image": MAX_IMAGE_BYTES, "video": MAX_VIDEO_BYTES}


class SessionList(BaseModel):
    sessions: list[Summary]
    total: int
    pages: int


@router.get("")
def list_sessions(feed: TheFeed, filters: Annotated[Filters, Query()]) -> SessionList:
    """Search and filter the sessions."""
    found = filters.select(feed.summaries(deleted=filters.status == "deleted"))
    page = page_of(found, filters.page, filters.per_page)
    shown = list(page.items) if page.number == filters.page else []
    return SessionList(sessions=shown, total=page.total, pages=page.pages)


@router.post("", status_code=201)
def start(request: NewSession) -> Summary:
    """Start a session, in a process that outlives the server."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        return _start(request, Path(folder), {})


@router.post("/with-references", status_code=201)
def start_with_references(
    request: Annotated[str, Form(description="A NewSession, as JSON.")],
    image: Annotated[UploadFile | None, File(description=f"Up to {MAX_IMAGE_BYTES / 1e6:g} MB.")] = None,
    video: Annotated[
        UploadFile | None,
        File(description=f"Up to {MAX_VIDEO_BYTES / 1e6:g} MB and {MAX_VIDEO_SECONDS:g} s."),
    ] = None,
) -> Summary:
    """Start a session with an image or a video of what is wanted."""
    parsed = parse_request(NewSession, request)
    uploads = {kind: upload for kind, upload in (("image", image), ("video", video)) if upload}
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
        arguments[kind] = folder / kind
        with arguments[kind].open("wb") as file:
            shutil.copyfileobj(upload.file, file)
    try:
        return p2p.run(**arguments, detach=True)
    except InputError as error:
        cause = str(error)
        for kind, upload in uploads.items():
            cause = cause.replace(str(folder / kind), repr(upload.filename))
        raise InputError(cause) from error


@router.get("/{id}")
def show(feed: TheFeed, session_id: SessionId) -> Summary:
    """A session in brief."""
    return feed.summary(session_id)


@router.patch("/{id}")
def rename(session_id: SessionId, body: Title) -> Summary:
    """Give it a title."""
    return p2p.rename(session_id, body.title)


@router.delete("/{id}")
def delete(session_id: SessionId) -> Summary:
    """Take it off the list. Its files stay, and `restore` brings it back."""
    return p2p.delete(session_id)


@router.post("/{id}/restore")
def restore(session_id: SessionId) -> Summary:
    """Undo a delete."""
    return p2p.restore(session_id)


@router.get("/{id}/calls")
def model_calls(session: TheSession) -> list[ModelCall]:
    """Every request to a model, with its reply and cost."""
    return session.history.calls
