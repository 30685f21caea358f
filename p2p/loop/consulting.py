"""`p2p triage`: triage of a whole session, which keeps its status unless a repair changes its result."""

from dataclasses import dataclass

from p2p.diagnosis.facts import Crash
from p2p.jobs.faults import JobFailed
from p2p.judges.criteria import Criteria
from p2p.loop.controller import drive, resuming
from p2p.loop.examining import examine, foremost
from p2p.loop.main import outcome
from p2p.loop.retraining import plan_retraining, retrain
from p2p.loop.run import Run
from p2p.loop.triaging import casework
from p2p.scheduler.local import LocalScheduler
from p2p.store.events import Stopped
from p2p.store.findings import Oversight
from p2p.store.history import History
from p2p.store.session import Session
from p2p.store.triage import Round, TriageConcluded, TriageOpened


@dataclass(frozen=True)
class Consultation:
    repair: bool
    oversight: Oversight
    criteria: Criteria | None
    """For a session that has none of its own."""
    model: str
    vision_model: str | None
    max_cost: float | None


def consult(session: Session, scheduler: LocalScheduler, asked: Consultation) -> None:
    """The caller holds the session's lock."""
    history = session.history
    before = Stopped(status=history.status, reason=history.reason)
    if before.status == "running":
        before = Stopped(status="interrupted", reason="Its controller died.")
    iterations, unfinished = len(history.iterations), _unfinished(history, asked)
    standing = unfinished and unfinished.examined.standing
    criteria = asked.criteria or (standing.criteria if standing else None)
    session.emit(resuming(history))
    session.emit(TriageOpened(case=len(history.triage.cases) + (not unfinished), oversight=asked.oversight))

    def task(run: Run) -> Stopped:
        try:
            _work(run, asked, criteria, unfinished, before)
        except JobFailed as error:
            session.emit(TriageConcluded(outcome="inconclusive", text=f"Triage could not go on. {error}"))
        return _afterwards(history, before)

    try:
        drive(session, scheduler, task)
    finally:
        # A race that was stopped half-way is for `p2p resume`. Any other stop leaves the session as it was.
        racing = history.request.kind == "run" and len(history.iterations) > iterations
        if not history.triage.cases[-1].conclusion and not racing:
            session.emit(before)


def _unfinished(history: History, asked: Consultation) -> Round | None:
    """The round that a repair takes up, if it is about the newest iteration, and by the same criteria."""
    case = history.triage.last
    if not (asked.repair and case and case.rounds and (round := case.rounds[-1]).prescription):
        return None
    standing, declined = round.examined.standing, round.answer and not round.answer.approved
    wanted = history.criteria if history.version else asked.criteria
    if declined or history.passed or (wanted and standing and wanted != standing.criteria):
        return None
    newest = round.retrained_in or history.trials[round.examined.trial].iteration
    return round if newest == len(history.iterations) else None


def _work(
    run: Run, asked: Consultation, criteria: Criteria | None, round: Round | None, before: Stopped
) -> None:
    history = run.history
    if not history.iterations:
        text = f"The session stopped before any trial. {before.reason}"
        failed = before.status == "failed"
        run.session.emit(TriageConcluded(outcome="diagnosed" if failed else "inconclusive", text=text))
        return
    work = casework(run, asked.model, asked.vision_model, asked.max_cost)
    run.session.stage("Triage")
    if round and round.retrained_in:
        subject = retrain(run, criteria)
    else:
        iteration = (
            history.best_iteration if history.passed and history.best_iteration else history.iterations[-1]
        )
        trial = history.trials[round.examined.trial] if round else foremost(run, iteration)
        # A fault of the machine stops a race without being put down to any trial.
        stopped = before.status == "failed" and history.request.kind == "run" and not iteration.raced
        subject = examine(run, trial, criteria, Crash("setup", before.reason) if stopped else None)
    while work.advance(subject, asked.repair and not history.redirected):
        plan_retraining(run)
        subject = retrain(run, criteria)
        run.session.stage("Triage")


def _afterwards(history: History, before: Stopped) -> Stopped:
    if ended := outcome(history):
        return ended
    repaired = history.triage.cases[-1].applied and history.best and history.iterations[-1].decided
    if repaired and history.request.kind == "train":
        return Stopped(status="trained")
    if repaired and before.status == "failed":
        return Stopped(status="not_passed", reason="Triage's repair did not pass.")
    return before
