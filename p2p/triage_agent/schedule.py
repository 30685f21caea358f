"""When triage acts. Like `next_step`, which asks them, these read the log and nothing else.

In the loop it looks at a crash, or at a stall far from a pass, before the reward is rewritten.
`p2p triage` asks for it outright.
"""

from p2p.judges.criteria import Criteria
from p2p.store.events import Stopped
from p2p.store.history import History, Iteration, Trial
from p2p.triage_agent.causes import CAUSES
from p2p.triage_agent.events import Case, Round, triage_of
from p2p.triage_agent.records import EvalResult, TriageRequest

FAR = 0.5
"""A finalist is far from a pass until it has come this much of the way from doing nothing's score to 1."""


def requested(history: History) -> TriageRequest | None:
    """What `p2p triage` asked for, if that is what the present controller was started for."""
    case = triage_of(history).last
    return case.request if case and case.opened_at > history.resumed_at else None


def is_due(history: History) -> bool:
    """Whether a case is to be opened, or taken a round on."""
    case = triage_of(history).last
    if requested(history):
        return bool(case and not case.conclusion)
    if not _may_act(history):
        return False
    if not (case := current_case(history)):
        return failing_trial(history) is not None
    # A fix that an earlier controller left unmade is taken up again.
    unmade = case.opened_at < history.resumed_at and may_retrain(history) and _is_to_be_made(case.rounds[-1])
    return not case.conclusion or unmade


def has_approved_fix(history: History) -> bool:
    """Whether the next iteration is a retraining. The present controller must have taken the case up."""
    case = triage_of(history).last if requested(history) else _may_act(history) and current_case(history)
    if not (case and case.rounds) or case.conclusion or case.opened_at < history.resumed_at:
        return False
    round = case.rounds[-1]
    approved = round.answer and round.answer.approved and not (round.retrained_in or round.moved_to)
    # Only `p2p triage` goes on to another session.
    stays = requested(history) or not (round.prescription and round.prescription.changes_task)
    return bool(approved and stays and may_retrain(history) and case.retrains_left)


def repair_moved_to(history: History) -> str | None:
    """The session in which the repair that the present controller was started for goes on."""
    case, request = triage_of(history).last, requested(history)
    return (
        case.rounds[-1].moved_to
        if request and request.repair and case and case.conclusion and case.rounds
        else None
    )


def is_retraining(history: History) -> bool:
    """Whether `p2p triage` waits for the newest iteration, to see if its fix worked."""
    case = triage_of(history).last
    return bool(requested(history) and case and not case.conclusion and _retrained_last(history, case))


def may_retrain(history: History) -> bool:
    request = requested(history)
    return (request.repair if request else not history.out_of_iterations) and not history.has_new_direction


def current_case(history: History) -> Case | None:
    """The last case, if it is about how the newest iteration ended, and not a look at it half-way."""
    case, iteration = triage_of(history).last, history.iterations[-1]
    if not (case and case.rounds):
        return None
    examined = case.rounds[-1].examined
    trial, result = history.trials[examined.trial], examined.standing
    judged = result and history.original(history.evaluations[result.evaluation]).id
    finalist = iteration.raced and iteration.raced.finalist
    ended_so = trial.iteration == iteration.number and (trial.failure or judged == finalist)
    opened_since = trial.iteration == iteration.number and 0 < iteration.first_judged_at < case.opened_at
    return case if ended_so or opened_since or _retrained_last(history, case) else None


def failing_trial(history: History) -> Trial | None:
    """The newest iteration's finalist if it is far from a pass, or else its first trial that crashed."""
    iteration = history.iterations[-1]
    if history.passed or history.awaits_video:
        return None
    if finalist := iteration.decided and iteration.decided.evaluation:
        report, idle = history.evaluations[finalist].report, history.null("do-nothing").report.score
        if report.passed:
            return None
        if not any(report.passes) and report.score - idle < FAR * (1 - idle):
            return history.trial_of(finalist)
    return next((trial for trial in iteration.trials if trial.failure), None)


def leading_trial(history: History, iteration: Iteration) -> Trial:
    """The finalist's trial. Without one, the first that crashed, or else the one that got furthest."""
    if iteration.raced and iteration.raced.finalist:
        return history.trial_of(iteration.raced.finalist)
    return max(iteration.trials, key=lambda trial: (bool(trial.failure), trial.reached.steps))


def unfinished_round(history: History, criteria: Criteria | None) -> Round | None:
    """The round that a repair takes up, if it is about the newest iteration, and by the same criteria."""
    case = triage_of(history).last
    if not (case and case.rounds and (round := case.rounds[-1]).prescription):
        return None
    result, declined = round.examined.standing, round.answer and not round.answer.approved
    wanted = history.criteria if history.version else criteria
    if declined or history.passed or (wanted and result and wanted != result.criteria):
        return None
    newest = round.retrained_in or history.trials[round.examined.trial].iteration
    return round if newest == len(history.iterations) else None


def retraining_baseline(history: History) -> tuple[EvalResult | None, Criteria | None]:
    """The result that the newest iteration is to improve on, and the criteria that it is held to."""
    # Not always the last case: `p2p resume` may finish a retraining after another has been opened.
    for case in triage_of(history).cases:
        if _retrained_last(history, case):
            before = case.rounds[-1].examined.standing
            return before, case.request.criteria if case.request else before.criteria if before else None
    return None, None


def status_afterwards(history: History) -> Stopped:
    """`p2p triage` leaves a session's status as it was, unless a repair changes its result."""
    before = history.status_before
    assert before is not None
    retrained = any(round.retrained_in for round in triage_of(history).cases[-1].rounds)
    repaired = retrained and history.best and history.iterations[-1].decided
    if repaired and history.request.kind == "train":
        return Stopped(status="trained")
    if repaired and before.status == "failed":
        return Stopped(status="not_passed", reason="Triage's repair did not pass.")
    return before


def _may_act(history: History) -> bool:
    """Whether the loop may triage. Not after a change of criteria: any policy would then look faulty."""
    request, last = history.request, history.iterations[-1] if history.iterations else None
    wanted = request.kind == "run" and request.triage != "off" and not history.status_before
    superseded = history.has_new_direction or history.new_criteria or history.budget_spent
    return bool(wanted and last and not last.overruled and not superseded)


def _retrained_last(history: History, case: Case) -> bool:
    return bool(case.rounds) and case.rounds[-1].retrained_in == len(history.iterations)


def _is_to_be_made(round: Round) -> bool:
    """A fault of the reward is for its author, unless the person has approved the fix."""
    if not (fix := round.prescription) or fix.changes_task:
        return False
    if round.answer:
        return round.answer.approved
    return not (fix.cause in CAUSES and CAUSES[fix.cause].area == "reward")
