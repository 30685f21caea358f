"""Triage: where a case stands, starting one in a detached controller, and answering a proposed fix."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

import p2p
from p2p.dashboard.common import NO_NULL, Body, TheFeed, TheSession
from p2p.dashboard.templating import ENVIRONMENT
from p2p.dashboard.views import OutcomeText, SessionView
from p2p.errors import InputError
from p2p.store.lock import SessionBusy
from p2p.store.request import MAX_INTENT_CHARACTERS
from p2p.store.summary import Summary
from p2p.triage_agent.causes import CAUSES
from p2p.triage_agent.events import Case, PendingFix, Round, TriageDecided
from p2p.triage_agent.records import Fact, ProbeResult, TriageLimits
from p2p.triage_agent.report import Diagnosis, report

api = APIRouter(prefix="/sessions/{id}/triage", tags=["Triage"])

DEFAULT_LIMITS = TriageLimits()
ENDINGS = {
    "recovered": ("Recovered", "good"),
    "not_recovered": ("Not recovered", "bad"),
    "diagnosed": ("Cause found", "warn"),
    "hold": ("Nothing to correct", "good"),
    "inconclusive": ("Inconclusive", "warn"),
}


class NewTriage(Body):
    """The options of `p2p triage`. The models are the session's own."""

    repair: bool = False
    """Correct the fault, retrain and evaluate again."""
    ask: bool = False
    """In a repair, wait for an answer to each fix."""
    intent: str = Field("", max_length=MAX_INTENT_CHARACTERS, pattern=NO_NULL)
    """What a session of `p2p train` was meant to do."""
    max_probes: int = DEFAULT_LIMITS.max_probes
    max_retrains: int = DEFAULT_LIMITS.max_retrains


class Answer(Body):
    """It names the fix, so that a page that is out of date cannot approve another."""

    case: int
    round: int
    approved: bool


def is_under_way(session: SessionView, case: Case) -> bool:
    return session.running and case is session.triage.last and not case.conclusion


def is_current(session: SessionView, case: Case) -> bool:
    """Nothing has been trained since."""
    history = session.history
    if case is not session.triage.last:
        return False
    if not case.rounds:
        return session.running or not history.iterations
    round = case.rounds[-1]
    return (round.retrained_in or history.trials[round.examined.trial].iteration) == len(history.iterations)


def pending_fix_of(session: SessionView) -> PendingFix | None:
    """The pending fix, if an answer to it would still change anything."""
    pending, case = session.triage.pending, session.triage.last
    if not (pending and case and is_current(session, case)) or session.summary.deleted:
        return None
    asks = pending.awaited and case.oversight.approval == "ask"
    return pending if (asks if session.running else not session.history.passed) else None


def outcome_of_case(session: SessionView, case: Case) -> OutcomeText:
    if conclusion := case.conclusion:
        headline, tone = ENDINGS[conclusion.recovery or conclusion.outcome]
        return OutcomeText(headline, tone, conclusion.text.removeprefix(f"{headline}. "))
    if not is_under_way(session, case):
        return OutcomeText("Unfinished", "plain", "Triage was stopped before it finished.")
    if pending_fix_of(session):
        return OutcomeText("Waits for you", "waiting", "Nothing is retrained until you answer.")
    retraining = case.rounds and case.rounds[-1].retrained_in
    return OutcomeText(
        "Under way", "running", "It is retraining." if retraining else "It is looking for the cause."
    )


def decisions_of(round: Round) -> list[tuple[TriageDecided, list[ProbeResult]]]:
    """Each decision, with the results of the probes that it asked for."""
    decisions: list[tuple[TriageDecided, list[ProbeResult]]] = []
    for step in round.steps:
        if isinstance(step, TriageDecided):
            decisions.append((step, []))
        else:
            decisions[-1][1].append(step.reading)
    return decisions


def term_agreements(facts: list[Fact]) -> list[tuple[str, float, str]]:
    """Each reward term's name, its correlation with the judge, and what it pays."""
    texts = {fact.id: fact.text for fact in facts}
    ids = {fact.id.removesuffix(".agreement"): fact.value for fact in facts if fact.id.endswith(".agreement")}
    terms = (id for id in ids if id.startswith("term.") and f"{id}.spread" in texts)
    return [(id.removeprefix("term."), ids[id] or 0.0, texts[f"{id}.spread"]) for id in terms]


# Globals, since imported macros cannot see a page's own variables.
ENVIRONMENT.globals |= {f.__name__: f for f in (decisions_of, is_current, outcome_of_case, term_agreements)}
ENVIRONMENT.globals |= {"causes": CAUSES}


class Triage(BaseModel):
    cases: list[Diagnosis]
    """Each as `p2p triage --json` prints it, oldest first."""
    under_way: bool
    """The last case is still being worked on."""
    pending: PendingFix | None


@api.get("")
def show_triage(session: TheSession) -> Triage:
    """Every evidence chain, and the fix that waits for an answer."""
    last = session.triage.last
    cases = [report(session.id, case) for case in session.triage.cases]
    under_way = bool(last and is_under_way(session, last))
    if last and under_way:
        cases[-1].summary = outcome_of_case(session, last).text
    return Triage(cases=cases, under_way=under_way, pending=pending_fix_of(session))


@api.post("", status_code=202)
def start_triage(feed: TheFeed, session: TheSession, body: NewTriage | None = None) -> Summary:
    """Diagnose a session that has stopped, or repair it. It answers once the case is open."""
    _start(session, body or NewTriage())
    return feed.summary(session.id)


@api.post("/answer")
def answer_triage(feed: TheFeed, session: TheSession, body: Answer) -> Summary:
    """Approve or decline a fix. If the session has stopped, an approval starts the repair."""
    pending = pending_fix_of(session)
    if not pending or (pending.case, pending.round) != (body.case, body.round):
        raise HTTPException(409, f"No fix of case {body.case}, round {body.round} waits for an answer.")
    p2p.approve(session.id, body.approved)
    if body.approved and not session.running:
        _start(session, NewTriage(repair=True, ask=True))
    return feed.summary(session.id)


def _start(session: SessionView, asked: NewTriage) -> None:
    if session.running:
        raise SessionBusy(f"Session {session.id} is running. Pause it first.")
    if session.summary.deleted:
        raise InputError(f"Session {session.id} is deleted. Restore it first.")
    p2p.triage(
        session.id,
        repair=asked.repair,
        approval="ask" if asked.ask else "auto",
        intent=asked.intent if asked.intent.strip() else None,
        max_probes=asked.max_probes,
        max_retrains=asked.max_retrains,
        detach=True,
    )
