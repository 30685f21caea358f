"""Triage's evidence chains, and its corrections. It runs in a detached process."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

import p2p
from p2p.dashboard import triaging
from p2p.dashboard.api.bodies import Answer, NewTriage
from p2p.dashboard.library import TheFeed, TheSession
from p2p.store.summary import Summary
from p2p.triage_agent.events import PendingFix, triage_of
from p2p.triage_agent.report import Diagnosis, report

router = APIRouter(prefix="/sessions/{id}/triage", tags=["Triage"])


class Triage(BaseModel):
    cases: list[Diagnosis]
    """Each as `p2p triage --json` prints it, oldest first."""
    under_way: bool
    """The last case is still being worked on."""
    pending: PendingFix | None


@router.get("")
def show_triage(session: TheSession) -> Triage:
    """Every evidence chain, and the correction that waits for an answer."""
    last = triage_of(session.history).last
    cases = [report(session.id, case) for case in triage_of(session.history).cases]
    under_way = bool(last and triaging.is_under_way(session, last))
    if last and under_way:
        cases[-1].summary = triaging.outcome_of_case(session, last).text
    return Triage(cases=cases, under_way=under_way, pending=triaging.question_of(session))


@router.post("", status_code=202)
def start_triage(feed: TheFeed, session: TheSession, body: NewTriage | None = None) -> Summary:
    """Diagnose a session that has stopped, or repair it. It answers once the case is open."""
    asked = body or NewTriage()
    options = [f"--max-probes={asked.max_probes}", f"--max-retrains={asked.max_retrains}"]
    options += ["--repair"] * asked.repair + ["--ask"] * asked.ask
    options += [f"--intent={asked.intent}"] * bool(asked.intent.strip())
    triaging.start(feed, session, options)
    return feed.summary(session.id)


@router.post("/answer")
def answer_triage(feed: TheFeed, session: TheSession, body: Answer) -> Summary:
    """Approve or decline a correction. If the session has stopped, an approval starts the repair."""
    pending = triaging.question_of(session)
    if not pending or (pending.case, pending.round) != (body.case, body.round):
        raise HTTPException(
            409, f"No correction of case {body.case}, round {body.round} waits for an answer."
        )
    p2p.approve(session.id, body.approved)
    if body.approved and not session.running:
        triaging.start(feed, session, ["--repair", "--ask"])
    return feed.summary(session.id)
