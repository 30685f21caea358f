"""Decisions: the host's checks, which every one must pass, and the rules that make them without a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from p2p.llm.errors import Rejected
from p2p.store.history import Trial
from p2p.training.presets import PPOSettings
from p2p.training.results import Fix
from p2p.triage_agent.events import Round
from p2p.triage_agent.probes import CAUSES, FIXES, PROBES
from p2p.triage_agent.probes.registry import Cause, FixContext, Sign
from p2p.triage_agent.records import Decision, Fact, Hypothesis, ProbeResult, ProposedFix

MOST_HYPOTHESES = 5
LEAST_WEIGHT = 2
"""A lighter sign only decides between causes that are already suspected."""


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
    """Faults of the reward are then for its author to fix."""

    @property
    def untried(self) -> list[str]:
        tried = {reading.probe for reading in self.readings}
        return [name for name in PROBES if name not in tried]

    def propose_fix(self, name: str) -> ProposedFix:
        """Raises `Rejected` unless an abnormal reading of this round supports the fix."""
        if name not in FIXES:
            raise Rejected(f"There is no correction {name!r}. Registered: {', '.join(FIXES)}.")
        fix = FIXES[name]
        reading = next((r for r in self.readings if r.cause and CAUSES[r.cause].fix is fix), None)
        if reading is None or reading.cause is None:
            raise Rejected(f"No abnormal probe supports {name}. Inspect first, or hold.")
        if self.has_reviser and CAUSES[reading.cause].area == "reward":
            raise Rejected("The reward's author will correct this, from your evidence. Hold.")
        for round in self.earlier:
            if (tried := round.confirmed) and (tried.cause, tried.term) == (reading.cause, reading.term):
                raise Rejected(f"{name} was tried in round {round.number}, and the fault is still there.")
        change = fix.plan(FixContext(reading, self.trial.plan.ppo, self.preset, self.trial.candidate.source))
        if change is None:
            raise Rejected(f"{name} cannot be made for this trial. Hold.")
        settings = [f"{key} from {getattr(self.trial.plan.ppo, key)} to {v}" for key, v in change.ppo.items()]
        return ProposedFix(
            correction=name,
            cause=reading.cause,
            target=fix.target,
            text=f"Set {', and '.join(settings)}." if settings else change.text,
            restarts=fix.restarts,
            ppo=change.ppo,
            reward=change.reward,
            mend=None if change.value is None else Fix(correction=name, value=change.value),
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
        situation.propose_fix(decision.correction)


def _shown(sign: Sign, fact: Fact) -> bool:
    if fact.value is None or (sign.relative and not fact.reference):
        return False
    return sign.above < fact.value / (fact.reference if sign.relative and fact.reference else 1) < sign.below


def _signs(cause: Cause, facts: Sequence[Fact]) -> list[tuple[Sign, Fact]]:
    return [
        (sign, fact) for sign in cause.signs for fact in facts if fact.id == sign.fact and _shown(sign, fact)
    ]


def _weight(cause: Cause, facts: Sequence[Fact]) -> float:
    return sum(sign.weight for sign, _ in _signs(cause, facts))


def rank(facts: Sequence[Fact]) -> list[Hypothesis]:
    """The causes that any fact points to, the likeliest first."""
    likely = [cause for cause in CAUSES.values() if _weight(cause, facts) >= LEAST_WEIGHT]
    hypotheses = []
    for cause in sorted(likely, key=lambda cause: (cause.by_elimination, -_weight(cause, facts))):
        cited = {fact.id: fact for sign, fact in _signs(cause, facts) if sign.weight > 0}
        why = "; ".join(str(fact).partition(": ")[0] for fact in cited.values())
        hypotheses.append(Hypothesis(cause=cause.name, facts=list(cited), why=why))
    return hypotheses[:MOST_HYPOTHESES]


def decide_by_rules(situation: Situation) -> Decision:
    """Fix what a probe has confirmed. Until then, probe the causes with the most signs first."""
    for reading in situation.readings:
        if reading.cause:
            cause = CAUSES[reading.cause]
            proven = [
                Hypothesis(cause=cause.name, facts=[f"probe.{reading.probe}"], why="The probe confirms it.")
            ]
            with suppress(Rejected):
                if cause.fix and situation.propose_fix(name := cause.fix.name):
                    return Decision(
                        reasoning=cause.text, hypotheses=proven, action="correct", correction=name
                    )
            return Decision(
                reasoning=f"{cause.text} No correction applies.", hypotheses=proven, action="hold"
            )

    def order(probe: str) -> tuple[float, bool]:
        causes = PROBES[probe].causes
        weights = [_weight(cause, situation.facts) for cause in causes if not cause.by_elimination]
        return -max([0, *weights]), len(weights) < len(causes)

    if probes := sorted(situation.untried, key=order)[: situation.probes_left]:
        hypotheses = rank(situation.facts)
        reasoning = (
            "Probe the likeliest causes first." if hypotheses else "No fact stands out, so try each probe."
        )
        return Decision(reasoning=reasoning, hypotheses=hypotheses, action="inspect", probes=probes)
    reasoning = "The budget for probes is spent." if situation.untried else "No probe is abnormal."
    return Decision(reasoning=reasoning, hypotheses=[], action="hold")
