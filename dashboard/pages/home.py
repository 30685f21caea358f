"""The list of sessions, and the form for a new one."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from p2p.dashboard.api.sessions import UPLOAD_LIMITS
from p2p.dashboard.library import TheFeed
from p2p.dashboard.pages.offers import models_and_nodes
from p2p.dashboard.robots import cards
from p2p.dashboard.searching import Filters, page_of
from p2p.dashboard.templating import render
from p2p.inputs.references import MAX_VIDEO_SECONDS
from p2p.store.request import MAX_INTENT_CHARACTERS

router = APIRouter()
# The form's cards, in order. A field goes to the API under its name, which `NewSession` must have.
FORM_PARTS = ["new/intent.html", "new/robot.html", "new/settings.html", "new/placement.html"]


@router.get("/")
def sessions(request: Request, feed: TheFeed, filters: Annotated[Filters, Query()]) -> Response:
    after, kept, deleted = feed.latest(), feed.summaries(), feed.summaries(deleted=True)
    found = filters.select(deleted if filters.status == "deleted" else kept)
    return render(
        request,
        "sessions.html",
        after=after,
        filters=filters,
        page=page_of(found, filters.page, filters.per_page),
        total=len(kept),
        statuses=Counter(summary.status for summary in kept) + Counter({"deleted": len(deleted)}),
        envs=Counter(summary.env for summary in kept),
        models=Counter(summary.model for summary in kept),
    )


@router.get("/new")
def new(request: Request, intent: str = "", env: str = "") -> Response:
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
        upload_limits=UPLOAD_LIMITS,
        most_video_seconds=MAX_VIDEO_SECONDS,
        most_characters=MAX_INTENT_CHARACTERS,
        **models_and_nodes(),
    )
