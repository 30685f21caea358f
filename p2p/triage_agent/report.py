"""What triage found, as `p2p triage` and the API give it, as it happens, and for the reward's author."""

from pydantic import BaseModel

from p2p.store.history import History, Iteration
from p2p.triage_agent.causes import CAUSES
from p2p.triage_agent.causes.crashes import SETUP
from p2p.triage_agent.events import (
    Case,
    Round,
    TriageAnswered,
    TriageApplied,
    TriageConcluded,
    TriageDecided,
    TriageEvent,
    TriageExamined,
    TriageFixProposed,
    TriageMoved,
    TriageProbed,
    triage_of,
)
from p2p.triage_agent.records import Outcome, ProbeResult, ProposedFix, Recovery


class Diagnosis(BaseModel):
    id: str
    """The session's."""
    decision: Outcome
    cause: str | None
    """The first that a probe confirmed."""
    area: str | None
    """Where it lies: reward, learner, environment or setup."""
    term: str | None
    """The reward term at fault."""
    causes: list[str]
    summary: str
    evidence: list[str]
    proposed: ProposedFix | None
    """A fix that has not been applied."""
    corrections: list[ProposedFix]
    predicted: Recovery | None
    """Whether the last fix met the goal in its probe's short training."""
    recovery: Recovery | None
    """None if nothing was retrained."""
    moved_to: str | None
    """The session that retrains, if the fix changes the robot or its environment."""
    chain: Case


def report(session_id: str, case: Case) -> Diagnosis:
    causes, conclusion = [reading.cause for reading in case.confirmed if reading.cause], case.conclusion
    if conclusion and conclusion.outcome == "diagnosed" and not case.rounds:
        causes = [SETUP]  # it failed before any trial
    last = case.rounds[-1] if case.rounds else None
    unfinished = "Triage was stopped before it finished. Run it again to go on."
    return Diagnosis(
        id=session_id,
        decision=conclusion.outcome if conclusion else "diagnosed" if causes else "inconclusive",
        cause=next(iter(causes), None),
        area=CAUSES[causes[0]].area if causes and causes[0] in CAUSES else None,
        term=case.confirmed[0].term if case.confirmed else None,
        causes=causes,
        summary=conclusion.text if conclusion else unfinished,
        evidence=evidence_lines(case) or [conclusion.text if conclusion else unfinished],
        proposed=last.prescription if last and not (last.retrained_in or last.moved_to) else None,
        corrections=case.applied,
        recovery=conclusion.recovery if conclusion else None,
        predicted=case.confirmed[-1].predicts if case.confirmed else None,
        moved_to=last.moved_to if last else None,
        chain=case,
    )


def evidence_lines(case: Case) -> list[str]:
    """What the conclusion rests on: for each round the evaluation, the facts cited and the probes."""
    lines = []
    for round in case.rounds:
        examined, confirmed = round.examined, round.confirmed
        cited = {
            id
            for decided in round.decisions
            for hypothesis in decided.decision.hypotheses
            if confirmed and hypothesis.cause == confirmed.cause
            for id in hypothesis.facts
        }
        if examined.standing:
            lines.append(f"Trial {examined.trial}: {examined.standing.text}")
        lines += [str(fact) for fact in examined.facts if fact.id in cited or fact.id.startswith("crash.")]
        for reading in round.readings:
            if reading.cause or not case.confirmed:
                lines.append(f"probe.{reading.probe} ({reading.status}): {reading.finding}")
    return lines


def narrate(event: TriageEvent) -> list[str]:
    """An event as it happens."""
    match event:
        case TriageExamined():
            crashes = [fact.text for fact in event.facts if fact.id.startswith("crash.")]
            state = event.standing.text if event.standing else next(iter(crashes), "It left no policy.")
            return [f"Triage of trial {event.trial}, after {event.steps:,} steps. {state}"]
        case TriageDecided(decision=decision) if decision.action == "inspect" and decision.hypotheses:
            return [f"  suspected by {event.by}: {', '.join(h.cause for h in decision.hypotheses)}"]
        case TriageProbed(reading=reading) if reading.measured:
            return [f"  probe {reading.probe} confirms {reading.cause or 'nothing'}: {reading.finding}"]
        case TriageFixProposed(prescription=made):
            then = "restarts" if made.restarts else "continues"
            return [f"  correction {made.correction}: {made.text} Training {then}."]
        case TriageAnswered():
            return [
                f"  {'approved' if event.approved else 'declined'}{' automatically' * (event.by == 'policy')}"
            ]
        case TriageApplied():
            return [f"  retraining as iteration {event.iteration}"]
        case TriageMoved():
            return [f"  retraining as session {event.session}"]
        case TriageConcluded():
            return [f"Triage: {event.text}"]
    return []


def _confirmed_in(history: History, iteration: Iteration) -> list[Round]:
    trials = {trial.plan.id for trial in iteration.trials}
    rounds = (round for case in triage_of(history).cases for round in case.rounds)
    return [round for round in rounds if round.examined.trial in trials and round.confirmed]


def reward_fault(history: History) -> ProbeResult | None:
    """The one that a probe has confirmed in the newest iteration, for the next to correct."""
    readings = (round.confirmed for it in history.iterations[-1:] for round in _confirmed_in(history, it))
    return next((reading for reading in readings if reading and reading.fix and reading.fix.reward), None)


def triage_text(history: History, iteration: Iteration) -> str:
    """Empty unless a probe confirmed something. No author is told of a fault of the machine."""
    lines = []
    for round in _confirmed_in(history, iteration):
        reading = round.confirmed
        if not (reading and (cause := CAUSES.get(reading.cause or ""))) or cause.area == "setup":
            continue
        if cause.area == "reward":
            where = f"the term {reading.term!r}" if reading.term else "the reward"
            lines.append(
                f"Triage found a fault in {where}, which you must fix. {cause.text} "
                f"It tried this: {reading.finding}"
            )
        else:
            state = "has been corrected" if round.retrained_in else "remains"
            lines.append(
                f"Triage found a fault in the {cause.area}, not the reward, which {state}. {cause.text}"
            )
    return "\n".join(dict.fromkeys(lines))
