"""Triage of a session, approval of its corrections, and the check of an evidence bundle."""

from pathlib import Path
from typing import Literal

from p2p.api import controller
from p2p.errors import InputError
from p2p.inputs.files import read_criteria
from p2p.inputs.preflight import as_input_errors, choose_models, preflight
from p2p.judges.criteria import Criteria
from p2p.loop.driver import begin_triage
from p2p.reward_templates.reader import read
from p2p.store import lock
from p2p.store.request import Budget
from p2p.store.session import Listener, Session
from p2p.triage_agent.events import PendingFix, TriageAnswered, triage_of
from p2p.triage_agent.records import TriageLimits, TriageRequest
from p2p.triage_agent.report import Diagnosis, report
from p2p.triage_agent.verification import Verification, verify_bundle

DEFAULT = TriageLimits()


def triage(
    session_id: str,
    *,
    repair: bool = False,
    approval: Literal["auto", "ask"] = "auto",
    intent: str | None = None,
    criteria: str | Path | None = None,
    model: str | None = None,
    vision_model: str | None = None,
    max_probes: int = DEFAULT.max_probes,
    max_retrains: int = DEFAULT.max_retrains,
    max_cost: float | None = None,
    detach: bool = False,
    on_event: Listener | None = None,
) -> Diagnosis:
    """Find out why a session's training failed. With `repair`, correct it, retrain and evaluate again.

    `intent` or `criteria` says what a session of `p2p train` was meant to do. With `approval="ask"`, each
    correction waits for `approve`. The models are the session's own unless others are named. `detach` returns
    once the case is open.
    """
    if approval == "ask" and not repair:
        raise InputError("--ask applies to a repair. Add --repair.")
    with controller.opened(session_id, on_event) as session:
        request = session.history.request
        own = model is None and vision_model is None
        models = choose_models(
            model or request.model, (request.vision_model or "none") if own else vision_model
        )
        limits = TriageLimits(approval=approval, max_probes=max_probes, max_retrains=max_retrains)
        asked = TriageRequest(
            repair=repair,
            criteria=_criteria(session, intent, criteria),
            model=models[0],
            vision_model=models[1],
            max_cost=request.budget.max_cost if max_cost is None else Budget(max_cost=max_cost).max_cost,
        )
        if repair and request.kind == "run":
            preflight(request, session.env, bool(session.history.version))  # its judges decide the retraining
        with lock.hold(session.folder) as held:
            session.catch_up()
            session.history.require_not_deleted()
            begin_triage(session, asked, limits)
            controller.control(session, held, detach)
        return report(session.id, triage_of(session.history).cases[-1])


def _criteria(session: Session, intent: str | None, file: str | Path | None) -> Criteria | None:
    if intent is None and file is None:
        return None
    if session.history.request.kind == "run":
        raise InputError("This session has criteria of its own. --intent and --criteria are for `p2p train`.")
    if file is None:
        return Criteria(**read(intent or "", session.env.describe()).composition.criteria())
    if intent is not None:
        raise InputError("Give --intent or --criteria, not both.")
    return read_criteria(file)


def approve(session_id: str, approved: bool = True) -> PendingFix:
    """Answer the correction that triage has proposed, from any process. Returns what was answered."""
    with controller.opened(session_id) as session, session.store.writing():
        session.catch_up()
        if not (pending := triage_of(session.history).pending):
            raise InputError(f"No correction of session {session.id} waits for an answer.")
        session.emit(TriageAnswered(case=pending.case, round=pending.round, approved=approved))
        return pending


def verify(bundle: str | Path) -> Verification:
    """Check an evidence bundle's hashes, and replay its decisions and evaluations. It needs no key or GPU."""
    with as_input_errors():
        return verify_bundle(Path(bundle).expanduser(), controller.local_scheduler)
