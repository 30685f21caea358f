"""The parts of a session's page that are fetched when they are opened."""

from fastapi import APIRouter, HTTPException, Request, Response

from p2p.dashboard.library import TheIteration, TheSession
from p2p.dashboard.templating import PANELS, render

router = APIRouter(prefix="/sessions/{id}")


@router.get("/iterations/{number}/{panel}")
def iteration_panel(request: Request, iteration: TheIteration, panel: str) -> Response:
    if panel not in PANELS:
        raise HTTPException(404, f"There is no panel {panel!r}. There are: {', '.join(PANELS)}.")
    return render(request, f"iteration/{panel}.html", it=iteration, session=iteration.session)


@router.get("/calls/{number}")
def call(request: Request, session: TheSession, number: int) -> Response:
    if not 1 <= number <= len(session.history.calls):
        raise HTTPException(404, f"Session {session.id} has no model call {number}.")
    return render(request, "session/call.html", call=session.history.calls[number - 1])
