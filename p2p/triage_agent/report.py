"""What triage found, as `p2p triage` and the API give it, as it happens, and for the reward's author."""

from pydantic import BaseModel

from p2p.store.history import History, Iteration
from p2p.triage_agent.events import (
    Case,
    TriageAnswered,
    TriageApplied,
    TriageConcluded,
    TriageDecided,
    TriageEvent,
    TriageExamined,
    TriageFixProposed,
    TriageProbed,
    triage_of,
)
from p2p.triage_agent.probes import CAUSES
from p2p.triage_agent.probes.crashes import SETUP
from p2p.triage_agent.records import Outcome, ProposedFix, Recovery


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
    recovery: Recovery | None
    """None if nothing was retrained."""
    chain: Case


def report(session_id: str, case: Case) -> Diagnosis:
    causes, conclusion = [reading.cause for reading in case.confirmed if reading.cause], case.conclusion
    if conclusion and conclusion.outcome == "diagnosed" and not case.rounds:
        causes = [SETUP.name]  # it failed before any trial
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
        proposed=last.prescription if last and not last.retrained_in else None,
        corrections=case.applied,
        recovery=conclusion.recovery if conclusion else None,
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
    """An event as it happens. Normal readings are left out."""
    match event:
        case TriageExamined():
            crashes = [fact.text for fact in event.facts if fact.id.startswith("crash.")]
            state = event.standing.text if event.standing else next(iter(crashes), "It left no policy.")
            return [f"Triage of trial {event.trial}, after {event.steps:,} steps. {state}"]
        case TriageDecided(decision=decision) if decision.action == "inspect" and decision.hypotheses:
            return [f"  suspected by {event.by}: {', '.join(h.cause for h in decision.hypotheses)}"]
        case TriageProbed(reading=reading) if reading.cause:
            return [f"  probe {reading.probe} confirms {reading.cause}: {reading.finding}"]
        case TriageFixProposed(prescription=made):
            then = "restarts" if made.restarts else "continues"
            return [f"  correction {made.correction}: {made.text} Training {then}."]
        case TriageAnswered():
            return [
                f"  {'approved' if event.approved else 'declined'}{' automatically' * (event.by == 'policy')}"
            ]
        case TriageApplied():
            return [f"  retraining as iteration {event.iteration}"]
        case TriageConcluded():
            return [f"Triage: {event.text}"]
    return []


def triage_text(history: History, iteration: Iteration) -> str:
    """Empty unless a probe confirmed something. No author is told of a fault of the machine."""
    trials, lines = {trial.plan.id for trial in iteration.trials}, []
    for round in (r for case in triage_of(history).cases for r in case.rounds if r.examined.trial in trials):
        reading = round.confirmed
        if not (reading and (cause := CAUSES.get(reading.cause or ""))) or cause.area == "setup":
            continue
        if cause.area == "reward":
            where = f"the term {reading.term!r}" if reading.term else "the reward"
            lines.append(
                f"Triage found a fault in {where}, which you must fix. {cause.text} {reading.finding}"
            )
        else:
            state = "has been corrected" if round.retrained_in else "remains"
            lines.append(
                f"Triage found a fault in the {cause.area}, not the reward, which {state}. {cause.text}"
            )
    return "\n".join(dict.fromkeys(lines))
