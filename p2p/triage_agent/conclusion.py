"""How a case ends. It follows from the probes and the evaluation, never from a model's word."""

from p2p.triage_agent.causes import CAUSES, TRAIN_ON
from p2p.triage_agent.causes.robot import OUT_OF_REACH, WITHIN_REACH
from p2p.triage_agent.decisions import GAINING
from p2p.triage_agent.evaluation import CLEARLY_WORSE
from p2p.triage_agent.events import Case, Round, TriageConcluded
from p2p.triage_agent.facts import TrainingProgress
from p2p.triage_agent.records import Outcome, Recovery

PREDICTIONS: dict[Recovery | None, str] = {
    "recovered": " That should recover it.",
    "not_recovered": " That helps, but may not be enough.",
}
NO_INTENT = "It has no criteria, so give --intent or --criteria to check its reward against what you meant."


def conclude(session_id: str, case: Case, in_loop: bool) -> TriageConcluded:
    round, result = case.rounds[-1], case.rounds[-1].examined.standing
    if round.moved_to:
        text = f"Session {round.moved_to} trains with the correction, and this one stays as it is."
        return TriageConcluded(outcome="diagnosed", text=text)
    recovery: Recovery | None = None
    if case.applied:
        recovery = "recovered" if result and result.passed else "not_recovered"
    if recovery == "recovered" and result:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Recovered. {result.text}")
    outcome, text = (
        ("diagnosed", _what_next(session_id, case, in_loop)) if round.confirmed else _without_cause(case)
    )
    if recovery:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Not recovered. {text}")
    return TriageConcluded(outcome=outcome, text=text)


def after_moving(case: Case, successor: Case) -> TriageConcluded:
    """From how the new session did, by the same criteria."""
    round, result = case.rounds[-1], successor.rounds[-1].examined.standing if successor.rounds else None
    assert round.prescription and successor.conclusion
    recovered = bool(result and result.passed) or successor.conclusion.recovery == "recovered"
    where = f"in session {round.moved_to}, with this change: {round.prescription.text}"
    if not recovered:
        text = f"Not recovered {where} {successor.conclusion.text}"
        return TriageConcluded(outcome="diagnosed", recovery="not_recovered", text=text)
    ending = result.text if result and result.passed else successor.conclusion.text
    caution = (
        " That is a changed robot: if the real one is like it, mend your file." * round.prescription.robot
    )
    return TriageConcluded(
        outcome="diagnosed", recovery="recovered", text=f"Recovered {where} {ending}{caution}"
    )


def _what_next(session_id: str, case: Case, in_loop: bool) -> str:
    round = case.rounds[-1]
    reading = round.confirmed
    assert reading and reading.cause
    cause = CAUSES.get(reading.cause)
    if in_loop and cause and cause.area == "reward":
        step = "The evidence goes to the reward's author."
    elif round.answer and not round.answer.approved:
        step = "The correction was declined."
    elif round.prescription and not case.retrains_left:
        step = "The budget for retraining is spent."
    elif fix := round.prescription:
        where = " in a new session" * fix.changes_task
        step = f"`p2p triage {session_id} --repair` corrects it and retrains{where}."
        step += PREDICTIONS.get(reading.predicts, "")
    elif any(made.cause == reading.cause for made in case.applied):
        step = "Its correction did not clear it."
    else:
        step = (cause and cause.advice) or "No correction was made."
    return f"{cause.text if cause else reading.finding} {step}"


def _without_cause(case: Case) -> tuple[Outcome, str]:
    """No probe of its last round confirms anything."""
    round = case.rounds[-1]
    result, facts = round.examined.standing, {fact.id: fact.value or 0 for fact in round.examined.facts}
    if result and result.passed and result.criteria:
        return "hold", "The policy passes its criteria, so there is nothing to correct."
    note = _tried(round) + f" {NO_INTENT}" * bool(result and not result.criteria)
    if not result:
        crashed = any(id.startswith("crash.") for id in facts)
        return (
            "inconclusive",
            f"The trial {'crashed' if crashed else 'left no policy'}, and nothing explains it.{note}",
        )
    if result.passed:
        return "hold", f"It has learned.{note}"
    control = next((reading.values for reading in round.readings if reading.probe == TRAIN_ON), {})
    on_its_way = control.get("passed") or control.get("closed", 0) >= GAINING
    then = "passes" if control.get("passed") else "is nearer"
    longer = f"Train it for longer: by {control.get('steps', 0):,.0f} steps it {then}."
    if facts.get("eval.merit", 0) < CLEARLY_WORSE:
        wrong = "It does worse than doing nothing"
    elif facts.get("eval.decline", 0) > -CLEARLY_WORSE:
        wrong = "Its score fell while its return rose"
    elif on_its_way:
        return "hold", f"{longer}{note}"
    elif not result.criteria and TrainingProgress(round.examined.facts).short:
        return "hold", f"{round.examined.steps:,} steps are too few to expect much.{note}"
    else:
        wrong = "It has not reached its goal"
    ending = f" {longer}" if on_its_way else _feasibility(facts.get("plan.reach"))
    spent = " The budget for probes is spent." * (case.probes_left <= 0)
    return "inconclusive", f"{wrong}, and no cause is confirmed.{ending}{spent}{note}"


def _tried(round: Round) -> str:
    count = sum(reading.measured and reading.probe != TRAIN_ON for reading in round.readings)
    return f" Fixes tried in vain: {count}." * bool(count)


def _feasibility(reach: float | None) -> str:
    if reach is not None and reach < OUT_OF_REACH:
        return f" A planner comes only {reach:.0%} of the way, so the robot may be unable to do this."
    if reach is not None and reach > WITHIN_REACH:
        return f" A planner comes {reach:.0%} of the way: it can be done, but was not learned."
    return ""
