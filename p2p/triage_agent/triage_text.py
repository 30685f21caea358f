"""What triage found in an iteration, for the reviser."""

from p2p.store.history import History, Iteration
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.probes import CAUSES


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
