"""Decides without a model: each cause is ranked by the signs of it among the facts."""

from collections.abc import Sequence
from contextlib import suppress

from p2p.llm.errors import Rejected
from p2p.triage_agent.checks import Situation
from p2p.triage_agent.probes import CAUSES, PROBES
from p2p.triage_agent.probes.registry import Cause, Sign
from p2p.triage_agent.records import Decision, Fact, Hypothesis

MOST_HYPOTHESES = 5
LEAST_WEIGHT = 2
"""A lighter sign only decides between causes that are already suspected."""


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


def decide(situation: Situation) -> Decision:
    for reading in situation.readings:
        if reading.cause:
            cause = CAUSES[reading.cause]
            proven = [
                Hypothesis(cause=cause.name, facts=[f"probe.{reading.probe}"], why="The probe confirms it.")
            ]
            with suppress(Rejected):
                if cause.correction and situation.prescribe(name := cause.correction.name):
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
