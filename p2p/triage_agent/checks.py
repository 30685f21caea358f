"""The host's checks, which every decision must pass, whoever made it."""

from collections.abc import Sequence
from dataclasses import dataclass

from p2p.llm.errors import Rejected
from p2p.store.history import Trial
from p2p.training.presets import PPOSettings
from p2p.training.results import Fix
from p2p.triage_agent.events import Round
from p2p.triage_agent.probes import CAUSES, FIXES, PROBES
from p2p.triage_agent.probes.registry import FixContext
from p2p.triage_agent.records import Decision, Fact, ProbeResult, ProposedFix


@dataclass(frozen=True)
class Situation:
    """All that a decision may rest on."""

    trial: Trial
    preset: PPOSettings
    facts: Sequence[Fact]
    readings: Sequence[ProbeResult]
    """Of this round."""
    earlier: Sequence[Round]
    probes_left: int
    has_reviser: bool = False
    """Faults of the reward are then for its author to correct."""

    @property
    def untried(self) -> list[str]:
        tried = {reading.probe for reading in self.readings}
        return [name for name in PROBES if name not in tried]

    def prescribe(self, name: str) -> ProposedFix:
        """Raises `Rejected` unless an abnormal reading of this round supports the correction."""
        if name not in FIXES:
            raise Rejected(f"There is no correction {name!r}. Registered: {', '.join(FIXES)}.")
        correction = FIXES[name]
        reading = next(
            (r for r in self.readings if r.cause and CAUSES[r.cause].correction is correction), None
        )
        if reading is None or reading.cause is None:
            raise Rejected(f"No abnormal probe supports {name}. Inspect first, or hold.")
        if self.has_reviser and CAUSES[reading.cause].area == "reward":
            raise Rejected("The reward's author will correct this, from your evidence. Hold.")
        for round in self.earlier:
            if (tried := round.confirmed) and (tried.cause, tried.term) == (reading.cause, reading.term):
                raise Rejected(f"{name} was tried in round {round.number}, and the fault is still there.")
        change = correction.plan(
            FixContext(reading, self.trial.plan.ppo, self.preset, self.trial.candidate.source)
        )
        if change is None:
            raise Rejected(f"{name} cannot be made for this trial. Hold.")
        settings = [f"{key} from {getattr(self.trial.plan.ppo, key)} to {v}" for key, v in change.ppo.items()]
        return ProposedFix(
            correction=name,
            cause=reading.cause,
            target=correction.target,
            text=f"Set {', and '.join(settings)}." if settings else change.text,
            restarts=correction.restarts,
            ppo=change.ppo,
            reward=change.reward,
            mend=None if change.mend is None else Fix(correction=name, value=change.mend),
        )


def check(decision: Decision, situation: Situation) -> None:
    """Raises `Rejected`, with what to put right."""
    known = {fact.id for fact in situation.facts} | {
        f"probe.{reading.probe}" for reading in situation.readings
    }
    for hypothesis in decision.hypotheses:
        if hypothesis.cause not in CAUSES:
            raise Rejected(f"There is no cause {hypothesis.cause!r}. Registered: {', '.join(CAUSES)}.")
        if unknown := [id for id in hypothesis.facts if id not in known]:
            raise Rejected(f"There is no fact {unknown[0]!r}. Cite only ids from the list.")
    if bool(decision.probes) != (decision.action == "inspect"):
        raise Rejected("Name probes if, and only if, the action is inspect.")
    if bool(decision.correction) != (decision.action == "correct"):
        raise Rejected("Name a correction if, and only if, the action is correct.")
    for index, name in enumerate(decision.probes):
        if name not in PROBES:
            raise Rejected(f"There is no probe {name!r}. Registered: {', '.join(PROBES)}.")
        if name not in situation.untried or name in decision.probes[:index]:
            raise Rejected(f"The probe {name} runs once a round, and would give the same reading again.")
    if len(decision.probes) > situation.probes_left:
        raise Rejected(f"The budget has {situation.probes_left} probes left.")
    if decision.correction:
        situation.prescribe(decision.correction)
