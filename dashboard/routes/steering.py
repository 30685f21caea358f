"""Steering a session, with the editors of criteria and rewards. A detached controller does any training."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

import p2p
from p2p.dashboard.common import Body, SessionId, Switch, TheIteration, TheSession
from p2p.dashboard.templating import render
from p2p.inputs.files import MAX_TEXT_BYTES
from p2p.judges.criteria import Criteria
from p2p.judges.measures import LIBRARY
from p2p.store.steering import MAX_REMARK_CHARACTERS
from p2p.store.summary import Summary
from p2p.training.results import DryRun

api = APIRouter(prefix="/sessions/{id}", tags=["Steering"])
pages = APIRouter(prefix="/sessions/{id}/edit")


class NewBudget(Body):
    """What is null stays as it is."""

    iterations: int | None = None
    minutes: float | None = None
    steps: int | None = None
    max_cost: float | None = None
    vision_model: str | None = Field(None, max_length=200)
    """Another video judge, or `none`."""


class CorrectionText(Body):
    text: str = Field(max_length=MAX_REMARK_CHARACTERS)


class ForkPoint(Body):
    iteration: int | None = None
    """Null: the best."""


class RewardSource(Body):
    source: str = Field(max_length=MAX_TEXT_BYTES)


class Overrule(Body):
    passed: bool
    note: str = Field("", max_length=MAX_REMARK_CHARACTERS)


@api.post("/corrections")
def steer(session_id: SessionId, body: CorrectionText) -> Summary:
    """Correct it in words. A finished session is reopened from its best policy."""
    return p2p.steer(session_id, body.text, detach=True)


@api.post("/pause")
def pause(session_id: SessionId) -> Summary:
    """Ask it to stop once its trials have saved their checkpoints."""
    return p2p.pause(session_id, wait=False)


@api.post("/resume")
def resume(session_id: SessionId, budget: NewBudget | None = None) -> Summary:
    """Go on from the last finished step, with a new budget or video judge if one is given."""
    return p2p.resume(session_id, **dict(budget or NewBudget()), detach=True)


@api.post("/cancel")
def cancel(session_id: SessionId) -> Summary:
    """Ask it to stop at once. Its best result is kept."""
    return p2p.cancel(session_id, wait=False)


@api.put("/pause-each-iteration")
def pause_each_iteration(session_id: SessionId, body: Switch) -> Summary:
    """Set whether it pauses after every iteration."""
    return p2p.pause_each_iteration(session_id, body.on)


@api.post("/forks", status_code=201)
def fork(session_id: SessionId, body: ForkPoint | None = None) -> Summary:
    """Make a new, paused session that goes on from an iteration."""
    return p2p.fork(session_id, iteration=body.iteration if body else None)


@api.get("/criteria")
def criteria(session: TheSession) -> Criteria:
    """The criteria that hold now."""
    if not session.history.version:
        raise HTTPException(404, f"Session {session.id} has no criteria.")
    return session.history.criteria


@api.put("/criteria")
def edit_criteria(session_id: SessionId, body: Criteria, version: int | None = None) -> Summary:
    """Test them on null rollouts and freeze them as a new version. The session must not be running.

    `version` is the one that was edited. Changes since then are kept, and a conflict with them is a 409.
    """
    return p2p.edit_criteria(session_id, body, version=version)


@api.post("/reward/check")
def check_reward(session_id: SessionId, body: RewardSource) -> DryRun:
    """Dry-run a reward, confined, and change nothing."""
    return p2p.check_reward(session_id, body.source)


@api.post("/reward")
def edit_reward(session_id: SessionId, body: RewardSource) -> Summary:
    """Dry-run a reward, confined, and make it the next iteration's."""
    return p2p.edit_reward(session_id, source=body.source, detach=True)


@api.put("/iterations/{number}/verdict")
def overrule(iteration: TheIteration, body: Overrule) -> Summary:
    """Overrule the judges. Ranking and the pre-screen follow it."""
    return p2p.overrule(iteration.session.id, iteration.number, body.passed, body.note)


@pages.get("/criteria")
def criteria_editor(request: Request, session: TheSession) -> Response:
    if not session.history.version:
        raise HTTPException(404, f"Session {session.id} has no criteria to edit.")
    return render(request, "edit_criteria.html", session=session, measures=LIBRARY)


@pages.get("/reward/{number}")
def reward_editor(request: Request, iteration: TheIteration) -> Response:
    if iteration.session.summary.kind != "run":
        raise HTTPException(404, "A session of `p2p train` has one reward. Start another to change it.")
    return render(request, "edit_reward.html", session=iteration.session, it=iteration)
