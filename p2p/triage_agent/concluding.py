"""What a case comes to. It follows from the probes and the evaluation, never from an agent's word."""

from p2p.triage_agent.events import Case, TriageConcluded
from p2p.triage_agent.facts import Progress
from p2p.triage_agent.probes import CAUSES, PROBES
from p2p.triage_agent.records import Outcome, Recovery

NO_INTENT = "It has no criteria, so give --intent or --criteria to check its reward against what you meant."


def conclude(session_id: str, case: Case, has_reviser: bool = False) -> TriageConcluded:
    round, standing = case.rounds[-1], case.rounds[-1].examined.standing
    recovery: Recovery | None = None
    if case.applied:
        recovery = "recovered" if standing and standing.passed else "not_recovered"
    if recovery == "recovered" and standing:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Recovered. {standing.text}")
    outcome, text = (
        ("diagnosed", _next_step(session_id, case, has_reviser)) if round.confirmed else _clear(case)
    )
    if recovery:
        return TriageConcluded(outcome="diagnosed", recovery=recovery, text=f"Not recovered. {text}")
    return TriageConcluded(outcome=outcome, text=text)


def _next_step(session_id: str, case: Case, has_reviser: bool) -> str:
    round = case.rounds[-1]
    assert round.confirmed and round.confirmed.cause
    cause = CAUSES[round.confirmed.cause]
    if has_reviser and cause.area == "reward":
        step = "The evidence goes to the reward's author."
    elif round.answer and not round.answer.approved:
        step = "The correction was declined."
    elif round.prescription and len(case.applied) >= case.oversight.max_retrains:
        step = "The budget for retraining is spent."
    elif round.prescription:
        step = f"`p2p triage {session_id} --repair` corrects it and retrains."
    elif any(made.cause == cause.name for made in case.applied):
        step = "Its correction did not clear it."
    else:
        step = cause.advice or "No correction was made."
    return f"{cause.text} {step}"


def _clear(case: Case) -> tuple[Outcome, str]:
    """No probe of its last round is abnormal."""
    round = case.rounds[-1]
    examined, standing, progress = round.examined, round.examined.standing, Progress(round.examined.facts)
    if standing and standing.passed and standing.criteria:
        return "hold", "The policy passes its criteria, so there is nothing to correct."
    taken = sum(reading.measured for reading in round.readings)
    probed = f"{taken} of {len(PROBES)} probes gave a reading, and none is abnormal."
    note = f" {NO_INTENT}" if standing and not standing.criteria else ""
    if any(fact.id.startswith("crash.") for fact in examined.facts):
        return "inconclusive", f"The trial crashed, and nothing explains it. {probed}"
    if standing and standing.passed:
        return "hold", f"It has learned. {probed}{note}"
    if case.probes_left <= 0 and len(round.readings) < len(PROBES):
        return "inconclusive", f"The budget for probes is spent. {probed}"
    if progress.improving and progress.transfers:
        return "hold", f"It is still improving, so train it for longer. {probed}{note}"
    # On some robots, doing nothing returns more than a healthy policy does for a long time.
    if progress.short or (progress.young and progress.transfers and standing and not standing.criteria):
        return "hold", f"{examined.steps:,} steps are too few to expect much. {probed}{note}"
    return "inconclusive", f"It has not reached its goal, and no cause is confirmed. {probed}{note}"
