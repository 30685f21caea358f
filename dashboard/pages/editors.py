"""The pages on which criteria and rewards are edited by hand."""

from fastapi import APIRouter, HTTPException, Request, Response

from p2p.dashboard.library import TheIteration, TheSession
from p2p.dashboard.templating import render
from p2p.judges.measures import LIBRARY

router = APIRouter(prefix="/sessions/{id}/edit")


@router.get("/criteria")
def criteria(request: Request, session: TheSession) -> Response:
    if not session.history.version:
        raise HTTPException(404, f"Session {session.id} has no criteria to edit.")
    return render(request, "edit_criteria.html", session=session, measures=LIBRARY)


@router.get("/reward/{number}")
def reward(request: Request, iteration: TheIteration) -> Response:
    if iteration.session.summary.kind != "run":
        raise HTTPException(404, "A session of `p2p train` has one reward. Start another to change it.")
    return render(request, "edit_reward.html", session=iteration.session, it=iteration)
