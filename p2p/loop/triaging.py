"""Triage inside the loop: after a crash, or a stall far from a pass, and before the reward is rewritten."""

from p2p.diagnosis.casework import Casework
from p2p.jobs.probes import CAUSES
from p2p.loop.examining import examine, foremost
from p2p.loop.run import Run
from p2p.models.choice import BUILTIN
from p2p.store.findings import Oversight
from p2p.store.history import History, Iteration, Trial
from p2p.store.triage import Round, TriageOpened

FAR = 0.5
"""A finalist is far from a pass until it has come this much of the way from doing nothing's score to 1."""


def corrected(run: Run, iteration: Iteration) -> bool:
    """True if a correction is approved, and the next iteration is to be its retraining."""
    history, request = run.history, run.history.request
    if request.triage == "off" or history.redirected or run.control.out_of_time or iteration.overruled:
        return False
    case, may_retrain = history.triage.last, not history.out_of_iterations
    round = case.rounds[-1] if case and case.rounds else None
    oversight = Oversight(approval=request.triage)
    if case and round and round.retrained_in == iteration.number:
        trial: Trial | None = foremost(run, iteration)
    elif case and round and _is_about(history, round, iteration):
        if case.conclusion and not (may_retrain and _still_to_make(round)):
            return False
        trial = history.trials[round.examined.trial]
        run.session.emit(TriageOpened(case=case.number, oversight=oversight))
    elif trial := _ailing(run, iteration):
        run.session.emit(TriageOpened(case=len(history.triage.cases) + 1, oversight=oversight))
    if trial is None:
        return False
    run.session.stage(f"Iteration {iteration.number}: triage")
    work = casework(run, request.model, request.vision_model, request.budget.max_cost, has_reviser=True)
    return work.advance(examine(run, trial), may_retrain)


def _is_about(history: History, round: Round, iteration: Iteration) -> bool:
    """About how the iteration ended, and not a look at it half-way."""
    trial, standing = history.trials[round.examined.trial], round.examined.standing
    judged = standing and history.original(history.evaluations[standing.evaluation]).id
    ended_so = trial.failure or (iteration.raced and judged == iteration.raced.finalist)
    return trial.iteration == iteration.number and bool(ended_so)


def _still_to_make(round: Round) -> bool:
    """A fault of the reward is for its author, unless the person has approved the correction."""
    if round.answer or not round.prescription:
        return bool(round.answer and round.answer.approved)
    return CAUSES[round.prescription.cause].area != "reward"


def _ailing(run: Run, iteration: Iteration) -> Trial | None:
    history, finalist = run.history, iteration.raced and iteration.raced.finalist
    if history.passed or history.awaits_video:
        return None
    if finalist:
        report = run.score(run.covering(history.evaluations[finalist]))
        idle = run.score(history.null("do-nothing")).score
        if report.passed:
            return None
        if not any(report.passes) and report.score - idle < FAR * (1 - idle):
            return history.trial_of(finalist)
    return next((trial for trial in iteration.trials if trial.failure), None)


def casework(
    run: Run, model: str, vision_model: str | None, max_cost: float | None, has_reviser: bool = False
) -> Casework:
    """The vision model is the agent, if there is one, since it can see the frames."""

    def overtaken() -> bool:
        run.control.check()
        return run.control.out_of_time or run.history.redirected

    client = None
    if (name := vision_model or model) != BUILTIN:
        from p2p.models.client import Client  # the SDKs take seconds to import

        client = Client(name, run.session, max_cost, run.control.check_budget)
    studio = run.studio if vision_model else None
    return Casework(run.session, run.lab, run.robot, overtaken, client, studio, has_reviser)
