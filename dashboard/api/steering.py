"""Directing a session. Whatever trains does so in a detached controller."""

from fastapi import APIRouter, HTTPException

import p2p
from p2p.dashboard.api.bodies import ForkPoint, NewBudget, Overrule, Remark, RewardSource, Switch
from p2p.dashboard.library import SessionId, TheIteration, TheSession
from p2p.judges.criteria import Criteria
from p2p.store.summary import Summary
from p2p.training.results import DryRun

router = APIRouter(prefix="/sessions/{id}", tags=["Steering"])


@router.post("/corrections")
def steer(session_id: SessionId, body: Remark) -> Summary:
    """Correct it in words. A finished session is reopened from its best policy."""
    return p2p.steer(session_id, body.text, detach=True)


@router.post("/pause")
def pause(session_id: SessionId) -> Summary:
    """Ask it to stop once its trials have saved their checkpoints."""
    return p2p.pause(session_id, wait=False)


@router.post("/resume")
def resume(session_id: SessionId, budget: NewBudget | None = None) -> Summary:
    """Go on from the last finished step, with a new budget or video judge if one is given."""
    return p2p.resume(session_id, **dict(budget or NewBudget()), detach=True)


@router.post("/cancel")
def cancel(session_id: SessionId) -> Summary:
    """Ask it to stop at once. Its best result is kept."""
    return p2p.cancel(session_id, wait=False)


@router.put("/pause-each-iteration")
def pause_each_iteration(session_id: SessionId, body: Switch) -> Summary:
    """Set whether it pauses after every iteration."""
    return p2p.pause_each_iteration(session_id, body.on)


@router.post("/forks", status_code=201)
def fork(session_id: SessionId, body: ForkPoint | None = None) -> Summary:
    """Make a new, paused session that goes on from an iteration."""
    return p2p.fork(session_id, iteration=body.iteration if body else None)


@router.get("/criteria")
def criteria(session: TheSession) -> Criteria:
    """The criteria that hold now."""
    if not session.history.version:
        raise HTTPException(404, f"Session {session.id} has no criteria.")
    return session.history.criteria


@router.put("/criteria")
def edit_criteria(session_id: SessionId, body: Criteria, version: int | None = None) -> Summary:
    """Test them on null rollouts and freeze them as a new version. The session must not be running.

    `version` is the one that was edited. Changes since then are kept, and a conflict with them is a 409.
    """
    return p2p.edit_criteria(session_id, body, version=version)


@router.post("/reward/check")
def check_reward(session_id: SessionId, body: RewardSource) -> DryRun:
    """Dry-run a reward, confined, and change nothing."""
    return p2p.check_reward(session_id, body.source)


@router.post("/reward")
def edit_reward(session_id: SessionId, body: RewardSource) -> Summary:
    """Dry-run a reward, confined, and make it the next iteration's."""
    return p2p.edit_reward(session_id, source=body.source, detach=True)


@router.put("/iterations/{number}/verdict")
def overrule(iteration: TheIteration, body: Overrule) -> Summary:
    """Overrule the judges. Ranking and the pre-screen follow it."""
    return p2p.overrule(iteration.session.id, iteration.number, body.passed, body.note)
