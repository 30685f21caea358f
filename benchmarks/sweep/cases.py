"""Runs one case as an ordinary session, then puts its best policy to the reference check."""

import math
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import p2p
from p2p.api.controller import opened
from p2p.benchmarks.sweep.intents import reference_of
from p2p.benchmarks.sweep.options import RowOptions
from p2p.errors import InputError
from p2p.reward_templates.goal import Refusal
from p2p.scheduler.job import Scheduler
from p2p.store.database import UnknownSession
from p2p.store.events import Event
from p2p.store.lock import SessionBusy
from p2p.store.session import Session
from p2p.store.summary import Summary
from p2p.sweeps.plan import SweepCase
from p2p.sweeps.record import CaseResult, CaseStatus, SweepRecord
from p2p.sweeps.revisions import history_as_settled
from p2p.training.results import TRAJECTORY
from p2p.workers.client import JobClient

STATUSES: dict[str, CaseStatus] = {"passed": "passed", "not_passed": "not_passed", "failed": "crashed"}
# After these the record is brought up to date, so that a kill loses neither the session nor its cost.
NOTED = ("started", "resumed", "model_called", "decided", "rendered")


def train_case(record: SweepRecord, case: SweepCase, limit: float | None) -> CaseResult:
    """Start the case's session, or go on with it. `limit` is what the sweep's cap leaves it."""
    plan, controls, budget = record.plan, record.controls, case.arm.budget

    def on_event(session: Session, event: Event) -> None:
        if event.kind in NOTED:
            record.note(_result(case, session.summary(), "running"))

    shared: dict[str, Any] = {"nodes": controls.nodes, "cluster": controls.cluster, "on_event": on_event}
    shared["max_cost"] = min((cap for cap in (limit, budget.max_cost) if cap is not None), default=None)
    try:
        if earlier := _earlier(record, case):
            over = STATUSES.get(earlier.status) in ("passed", "not_passed") and not _capped(case, earlier)
            # Or it would keep a cap or a node that the sweep no longer has.
            shared |= {name: "none" for name in ("max_cost", "cluster") if shared[name] is None}
            summary = earlier if over else p2p.resume(earlier.id, **shared)
        else:
            options = RowOptions.parse(case.intent.options)
            summary = p2p.run(
                case.intent.instruction,
                env=case.intent.env_id,
                deployable=options.deployable,
                terrain=options.terrain or None,
                motion=case.intent.clip or None,
                model=case.arm.model,
                vision_model=plan.vision_model,
                iterations=budget.iterations,
                minutes=budget.minutes,
                steps=budget.steps,
                seed=case.seed,
                ppo=plan.ppo,
                cores=plan.cores,
                triage=plan.triage,
                racing=plan.racing,
                prescreen=plan.prescreen,
                warm_start=plan.warm_start,
                planning=plan.planning,
                starts=plan.starts,
                chaining=plan.chaining,
                unconfined=plan.unconfined,
                lessons=False,
                **shared,
            )
    except SessionBusy as error:
        return with_status(record, case, "interrupted", str(error))
    except InputError as error:
        if isinstance(error.__cause__, Refusal):
            return with_status(record, case, "refused", str(error).partition("\n")[0])
        return with_status(record, case, "unavailable", str(error))
    status = STATUSES.get(summary.status, "interrupted")
    if _out_of_money(summary):
        status = "capped" if _capped(case, summary) else "not_passed"
    return _result(case, summary, status).model_copy(update={"steered": _steered(case, summary)})


def check_case(record: SweepRecord, result: CaseResult, case: SweepCase, scheduler: Scheduler) -> CaseResult:
    """Run the reference check, once the session has ended. Nothing of it is written to the session."""
    reference = reference_of(case.intent)
    if reference is None:
        return result.model_copy(update={"reference": "none"})
    if not result.session or result.status not in ("passed", "not_passed"):
        return result
    with opened(result.session) as session, tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        history, _ = history_as_settled(
            session.store, session.id, record.settled_at.get(case.number, math.inf)
        )
        if not (history.best and history.best.evaluation):
            return result
        best = history.evaluations[history.best.evaluation]
        trajectory = session.trajectory(best.id)
        if not history.long_enough(best, reference.seconds):
            policy, reward = session.policy(best.id), history.trial_of(best.id).candidate.source
            JobClient(scheduler, session.env).evaluate(
                Path(scratch), policy, best.made.seeds, reference.seconds, reward
            )
            trajectory = Path(scratch, TRAJECTORY)
        finding = reference.check(trajectory, session.env.packed if session.env.is_own else None)
    found = {
        "reference": "passed" if finding.passed else "failed",
        "evaluation": best.id,
        "reference_episodes": finding.episodes,
        "reference_passes": finding.passes,
        "reference_reasons": finding.reasons,
    }
    return CaseResult.model_validate(dict(result) | found)


def with_status(record: SweepRecord, case: SweepCase, status: CaseStatus, reason: str = "") -> CaseResult:
    """The case's last result with a new status. It keeps the session, and what that has spent."""
    return record.results[case.number].model_copy(update={"status": status, "reason": reason})


def _earlier(record: SweepRecord, case: SweepCase) -> Summary | None:
    with suppress(UnknownSession):  # a case whose session was deleted starts afresh
        if session_id := record.results[case.number].session:
            summary = p2p.show(session_id)
            return None if summary.deleted else summary
    return None


def _out_of_money(summary: Summary) -> bool:
    """A session that cannot pay its video judge pauses. Any other ends."""
    if summary.status == "paused" and summary.verdict:
        return "--max-cost" in (summary.verdict.awaits_video or "")
    return summary.status == "not_passed" and "--max-cost" in summary.reason


def _capped(case: SweepCase, summary: Summary) -> bool:
    """Whether the sweep's cap ended the session, which is no failure, rather than the case's own budget."""
    if not _out_of_money(summary):
        return False
    with opened(summary.id) as session:
        return session.history.request.budget.max_cost != case.arm.budget.max_cost


def _steered(case: SweepCase, summary: Summary) -> bool:
    with opened(summary.id) as session:
        history = session.history
    budget = history.request.budget.model_copy(update={"max_cost": case.arm.budget.max_cost})
    return bool(
        history.corrections
        or budget != case.arm.budget
        or any(criteria.by_person for criteria in history.versions)
        or any(it.overrule or it.proposed.candidates[0].edit == "by_hand" for it in history.iterations)
    )


def _result(case: SweepCase, summary: Summary, status: CaseStatus) -> CaseResult:
    return CaseResult(
        case=case.number,
        status=status,
        reason=summary.reason,
        reference="not_run" if case.intent.has_reference else "none",
        score=summary.score,
        seconds=summary.seconds,
        env_steps=summary.env_steps,
        cost_usd=summary.cost_usd,
        iterations=summary.iterations,
        session=summary.id,
        video=summary.video.relative_to(summary.folder).as_posix() if summary.video else None,
    )
