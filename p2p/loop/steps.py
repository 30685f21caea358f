"""The loop, as a state machine: what a session does next follows from its log alone."""

from dataclasses import dataclass
from enum import Enum, auto

from p2p.store.events import Stopped
from p2p.store.history import History, Iteration
from p2p.triage_agent import schedule as triage


class Step(Enum):
    WRITE_CRITERIA = auto()
    APPLY_EDIT = auto()
    READ_CORRECTION = auto()
    PROPOSE = auto()
    """Write the next iteration's rewards, and plan its trials."""
    TRAIN = auto()
    """The newest iteration, up to its finalist."""
    RESCORE = auto()
    TRIAGE = auto()
    PROPOSE_FIX = auto()
    """Plan the next iteration as the last one again, with triage's fix."""


@dataclass(frozen=True)
class Judge:
    iteration: int


def next_step(history: History) -> Step | Judge | Stopped:
    """Pure. Every step adds events, after which the same step is no longer due."""
    last = history.iterations[-1] if history.iterations else None
    # A controller that was started for `p2p edit` or `p2p triage` does only what that calls for.
    unrestricted, is_run = history.status_before is None, history.request.kind == "run"
    may_spend = unrestricted and not history.budget_spent

    if history.criteria_edit:
        return Step.APPLY_EDIT
    if may_spend and is_run and not history.version:
        return Step.WRITE_CRITERIA
    if history.request.review and history.version == 1 and history.changed_criteria and unrestricted:
        return Stopped(status="paused", reason="Its criteria are ready for review.")
    if last and not last.raced and (unrestricted or triage.is_retraining(history)):
        return Step.TRAIN
    if may_spend and any(correction.waiting for correction in history.corrections):
        return Step.READ_CORRECTION
    if last and (unrestricted or history.changed_criteria or triage.is_retraining(history)):
        if history.unscored:
            return Step.RESCORE
        for iteration in history.iterations if is_run else [last]:
            if _needs_verdict(history, iteration):
                return Judge(iteration.number)

    finished = not history.has_new_direction and (_outcome(history) is not None or history.out_of_iterations)
    if (
        unrestricted
        and last
        and history.request.pause
        and last.first_judged_at > history.stopped_at
        and not finished
    ):
        return Stopped(status="paused", reason=f"It paused after iteration {last.number}.")
    if triage.has_approved_fix(history):
        return Step.PROPOSE_FIX
    if triage.is_due(history):
        return Step.TRIAGE
    if may_spend and not (finished if is_run else last):
        return Step.PROPOSE
    return _end(history, finished)


def _needs_verdict(history: History, iteration: Iteration) -> bool:
    raced, decided, verdict = iteration.raced, iteration.decided, iteration.verdict
    if not decided:
        return bool(raced and (raced.finalist or history.version))
    if not verdict or iteration.outdated:
        return bool(verdict)
    # A video judge that has given no report on a pass is asked once by each controller.
    unwatched = (
        verdict.passed and history.request.vision_model and not (verdict.video_judged or iteration.overruled)
    )
    return bool(verdict.awaits_video or unwatched) and iteration.last_judged_at < history.resumed_at


def _outcome(history: History) -> Stopped | None:
    """How the session stops, if its best policy leaves nothing to train for."""
    if history.awaits_video:
        return Stopped(
            status="paused",
            reason=f"The measurements pass, but the video judge gave no report. {history.awaits_video} "
            "Resuming asks it again, with no more training.",
        )
    return Stopped(status="passed") if history.passed else None


def _end(history: History, finished: bool) -> Stopped:
    if triage.requested(history):
        return _outcome(history) or triage.status_afterwards(history)
    if history.status_before:
        edited = Stopped(status="paused", reason="Its criteria were edited.")
        return (
            (finished and _outcome(history)) or edited if history.changed_criteria else history.status_before
        )
    if outcome := _outcome(history):
        return outcome
    failures = [trial.failure for trial in history.trials.values() if trial.failure]
    if failures and not history.best:  # which is not the same as a policy that falls short
        return Stopped(status="failed", reason=f"Every trial failed. The last: {failures[-1].message}")
    if history.request.kind == "train":
        return Stopped(status="trained")
    exhausted = f"No iteration of {history.request.budget.iterations} passed."
    return Stopped(status="not_passed", reason=exhausted if finished else history.budget_spent)
