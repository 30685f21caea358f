"""A session's page."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from p2p.dashboard.api.bodies import OVERSIGHT
from p2p.dashboard.library import TheFeed, TheSession
from p2p.dashboard.outcome import outcome_of
from p2p.dashboard.pages.sections import SECTIONS, Asked, Choices
from p2p.dashboard.templating import render
from p2p.dashboard.triaging import question_of
from p2p.judges.measures import LIBRARY

router = APIRouter()


@router.get("/sessions/{id}")
def page(
    request: Request, feed: TheFeed, session: TheSession, choices: Annotated[Choices, Query()]
) -> Response:
    if choices.tab not in SECTIONS:
        raise HTTPException(404, f"There is no tab {choices.tab!r}. There are: {', '.join(SECTIONS)}.")
    section = SECTIONS[choices.tab]
    return render(
        request,
        "session.html",
        session=session,
        outcome=outcome_of(session),
        question=question_of(session),
        oversight=OVERSIGHT,
        tabs={name: tab.title for name, tab in SECTIONS.items() if tab.applies(session) or tab is section},
        tab=choices.tab,
        section=section,
        measures=LIBRARY,
        **section.context(Asked(feed, session, choices)),
    )
