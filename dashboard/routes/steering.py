"""Steering a session, with the editors of criteria and rewards. A detached controller does any training."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

import p2p
from p2p.dashboard.common import NO_NULL, Body, SessionId, Switch, TheFeed, TheIteration, TheSession
from p2p.dashboard.routes.events import Cursor
from p2p.dashboard.templating import render
from p2p.dashboard.views import spent_of
from p2p.errors import InputError
from p2p.inputs.files import MAX_TEXT_BYTES
from p2p.judges.criteria import Criteria
from p2p.judges.measures import LIBRARY
from p2p.store.history import History
from p2p.store.request import Budget
from p2p.store.steering import MAX_REMARK_CHARACTERS
from p2p.store.summary import Summary
from p2p.training.results import DryRun

api = APIRouter(prefix="/sessions/{id}", tags=["Steering"])
pages = APIRouter(prefix="/sessions/{id}/edit")


class NewBudget(Body):
    """What is null stays as it is, and `none` lifts a limit."""

    iterations: int | None = None
    minutes: float | Literal["none"] | None = None
    steps: int | Literal["none"] | None = None
    max_cost: float | Literal["none"] | None = None
    nodes: list[str] | None = Field(None, max_length=1000)
    cluster: str | None = Field(None, max_length=300, pattern=NO_NULL)
    """With `none` and no nodes, it trains on every node."""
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
def resume(session: TheSession, budget: NewBudget | None = None) -> Summary:
    """Go on from the last finished step, with a new budget, nodes or video judge if one is given."""
    budget = budget or NewBudget()
    if session.summary.status == "not_passed" and not budget.vision_model:
        _require_room(session.history, budget)
    return p2p.resume(session.id, **dict(budget), detach=True)


def _require_room(history: History, budget: NewBudget) -> None:
    """A session that has ended would only end again if a new budget left a limit used up."""
    given = budget.model_dump(include=set(Budget.model_fields), exclude_none=True)
    if not given:
        return
    limits, spent = dict(history.request.budget) | given, spent_of(history)
    for name, limit in limits.items():
        if limit not in (None, "none") and name in spent and limit <= spent[name]:
            flag, lift = name.replace("_", "-"), ", or lift that limit" * (name != "iterations")
            raise InputError(f"--{flag} must be over {round(spent[name], 2):,}, which is used up{lift}.")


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
def edit_reward(feed: TheFeed, session: TheSession, body: RewardSource, after: Cursor) -> Summary:
    """Dry-run a reward, confined, and make it the next iteration's.

    `after` is the last event that the sender has seen. To replace a waiting edit that came later is a 409.
    """
    waiting = session.history.edited
    unseen = after is not None and feed.events(session.id, after, "reward_edited")
    if unseen and waiting and waiting.source != body.source:
        raise HTTPException(
            409,
            "Yours would replace a newer edit that waits to train. Reload to see it: your text is kept.",
        )
    return p2p.edit_reward(session.id, source=body.source, detach=True)


@api.put("/iterations/{number}/verdict")
def overrule(iteration: TheIteration, body: Overrule) -> Summary:
    """Overrule the judges. Ranking and the pre-screen follow it."""
    return p2p.overrule(iteration.session.id, iteration.number, body.passed, body.note)


@pages.get("/criteria")
def criteria_editor(request: Request, session: TheSession) -> Response:
    if not session.history.version:
        raise HTTPException(404, f"Session {session.id} has no criteria to edit.")
    return render(request, "edit_criteria.html", session=session, measures=LIBRARY)


@pages.get("/reward")
def waiting_reward_editor(request: Request, session: TheSession) -> Response:
    if not (waiting := session.history.edited):
        raise HTTPException(
            404, "No edited reward waits. One that has trained is in its iteration, on the timeline."
        )
    return render(request, "edit_reward.html", session=session, source=waiting.source, number=None)


@pages.get("/reward/{number}")
def reward_editor(request: Request, iteration: TheIteration) -> Response:
    if iteration.session.summary.kind != "run":
        raise HTTPException(404, "A session of `p2p train` has one reward. Start another to change it.")
    return render(
        request,
        "edit_reward.html",
        session=iteration.session,
        source=iteration.candidate.source,
        number=iteration.number,
    )
