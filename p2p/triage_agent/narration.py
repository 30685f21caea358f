"""The evidence chain in words, for a terminal or a report."""

from p2p.triage_agent.events import (
    TriageAnswered,
    TriageApplied,
    TriageConcluded,
    TriageDecided,
    TriageEvent,
    TriageExamined,
    TriagePrescribed,
    TriageProbed,
)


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
        case TriagePrescribed(prescription=made):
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
