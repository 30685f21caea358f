"""Decisions: the host's checks, which every one must pass, and the rules that make them without a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from p2p.llm.errors import Rejected
from p2p.triage_agent.causes import CAUSES, PROBES, TRAIN_ON
from p2p.triage_agent.causes.registry import PLAIN, STRONG, Cause, Known, Suspicion
from p2p.triage_agent.events import Round
from p2p.triage_agent.facts import TrainingProgress
from p2p.triage_agent.records import Decision, Fact, Hypothesis, ProbeResult, ProposedFix

MOST_HYPOTHESES, MOST_GUESSES = 6, 3
"""A guess is a cause that the facts do not speak for."""
NEARLY = 0.25
"""A policy that passes in this share of its episodes is given no fix on a guess."""
GAINING = 0.3
"""Nor is one that training on brings this share of the way, unless a whole round got it nowhere."""
AHEAD = 0.1
"""Of doing nothing."""


@dataclass(frozen=True)
class Situation:
    """All that a decision may rest on."""

    known: Known
    readings: Sequence[ProbeResult]
    """Of this round."""
    earlier: Sequence[Round]
    probes_left: int
    in_loop: bool = False
    """In `p2p run`, whose budget is for the search. There a fault of the reward is for its author to fix."""

    @property
    def untried(self) -> list[str]:
        tried = {reading.probe for reading in self.readings}
        return [name for name in PROBES if name not in tried]

    def propose_fix(self, name: str) -> ProposedFix:
        """Raises `Rejected` unless a probe of this round has tried the fix, and it worked."""
        reading = next((r for r in self.readings if r.fix and r.fix.correction == name), None)
        if not (reading and reading.fix):
            raise Rejected(f"No abnormal probe supports {name}. Inspect first, or hold.")
        if self.in_loop and CAUSES[reading.fix.cause].area == "reward":
            raise Rejected("The reward's author will correct this, from your evidence. Hold.")
        for round in self.earlier:
            if (tried := round.confirmed) and (tried.cause, tried.term) == (reading.cause, reading.term):
                raise Rejected(f"{name} was tried in round {round.number}, and the fault is still there.")
        return reading.fix


def check_grounds(decision: Decision, facts: Sequence[Fact], readings: Sequence[ProbeResult]) -> None:
    """What holds whichever causes and probes there are, and so for the decisions of any release."""
    tried = [reading.probe for reading in readings]
    known = {fact.id for fact in facts} | {f"probe.{name}" for name in tried}
    if unknown := [id for hypothesis in decision.hypotheses for id in hypothesis.facts if id not in known]:
        raise Rejected(f"There is no fact {unknown[0]!r}. Cite only ids from the list.")
    if bool(decision.probes) != (decision.action == "inspect"):
        raise Rejected("Name probes if, and only if, the action is inspect.")
    if bool(decision.correction) != (decision.action == "correct"):
        raise Rejected("Name a correction if, and only if, the action is correct.")
    for index, name in enumerate(decision.probes):
        if name in tried + decision.probes[:index]:
            raise Rejected(f"The probe {name} runs once a round, and would give the same reading again.")
    if decision.correction and not any(reading.cause for reading in readings):
        raise Rejected(f"No abnormal probe supports {decision.correction}. Inspect first, or hold.")


def check(decision: Decision, situation: Situation) -> None:
    """Raises `Rejected`, with what to put right."""
    terms = situation.known.names("term.", ".spread")
    for hypothesis in decision.hypotheses:
        if hypothesis.cause not in CAUSES:
            raise Rejected(f"There is no cause {hypothesis.cause!r}. Registered: {', '.join(CAUSES)}.")
        if terms and hypothesis.term not in (None, *terms):
            raise Rejected(f"There is no term {hypothesis.term!r}. The facts have: {', '.join(terms)}.")
    for name in (name for name in decision.probes if name not in PROBES):
        raise Rejected(f"There is no probe {name!r}. Registered: {', '.join(PROBES)}.")
    check_grounds(decision, situation.known.facts, situation.readings)
    if len(decision.probes) > situation.probes_left:
        raise Rejected(f"The budget has {situation.probes_left} probes left.")
    if decision.correction:
        situation.propose_fix(decision.correction)


def rank(known: Known) -> list[tuple[Cause, Suspicion]]:
    """The causes that the facts point to and that a probe can try, the likeliest first."""
    crashed = bool(known.names("crash."))
    suspicions = ((cause, cause.suspect(known)) for cause in CAUSES.values())
    found = [(cause, s) for cause, s in suspicions if s and s.weight > 0 and (crashed or cause.fixes(s))]
    return sorted(found, key=lambda pair: -pair[1].weight)[:MOST_HYPOTHESES]


def _hypothesis(cause: Cause, suspicion: Suspicion, known: Known) -> Hypothesis:
    cited = [id for id in suspicion.facts if id in known.by_id] or [known.facts[0].id]
    why = "; ".join(str(known.by_id[id]).partition(": ")[0] for id in cited)
    return Hypothesis(cause=cause.name, facts=cited, why=why[:600], term=suspicion.term)


def _to_probe(situation: Situation, ranked: Sequence[tuple[Cause, Suspicion]]) -> list[str]:
    """Those that the facts speak for, then training on, then a few guesses. A step at a time."""
    known, untried = situation.known, situation.untried
    likely = [cause.probe for cause, s in ranked if s.weight >= STRONG and cause.probe in untried]
    if situation.in_loop or not known.result or known.result.passed:
        guesses = [cause.probe for cause, _ in ranked if cause.probe in untried and not known.result]
        return likely or guesses[:MOST_GUESSES]
    control = next((reading for reading in situation.readings if reading.probe == TRAIN_ON), None)
    if control is None:
        progress = TrainingProgress(known.facts)
        on_its_way = (
            progress.improving and known.value("eval.merit") > AHEAD and known.value("reward.pull", 1) > 0
        )
        on_its_way = on_its_way or known.value("eval.pass_share") >= NEARLY
        return likely if likely and (ranked[0][1].weight >= PLAIN or not on_its_way) else [TRAIN_ON]
    if control.values.get("passed"):
        return []
    stalled = known.value("train.rounds") >= 1 and known.value("eval.merit") < AHEAD
    gaining = control.values.get("closed", 0) >= GAINING and not stalled
    if likely or gaining or known.value("eval.pass_share") >= NEARLY:
        return likely
    guesses = [cause.probe for cause, s in ranked if s.weight < STRONG][:MOST_GUESSES]
    return [probe for probe in guesses if probe in untried]


def decide_by_rules(situation: Situation) -> Decision:
    """Fix what a probe has confirmed. Until then, try the fixes of the likeliest causes."""
    for reading in situation.readings:
        if cause := CAUSES.get(reading.cause or ""):
            facts = [f"probe.{reading.probe}"]
            proven = [
                Hypothesis(cause=cause.name, facts=facts, why="The probe confirms it.", term=reading.term)
            ]
            with suppress(Rejected):
                situation.propose_fix(cause.correction)
                return Decision(
                    reasoning=cause.text, hypotheses=proven, action="correct", correction=cause.correction
                )
            return Decision(
                reasoning=f"{cause.text} No correction applies.", hypotheses=proven, action="hold"
            )
    ranked = rank(situation.known)
    hypotheses = [_hypothesis(cause, suspicion, situation.known) for cause, suspicion in ranked]
    wanted = _to_probe(situation, ranked)
    if probes := wanted[: situation.probes_left]:
        reasoning = (
            "See if it only needs more steps." if probes == [TRAIN_ON] else "Try the likeliest fixes first."
        )
        return Decision(reasoning=reasoning, hypotheses=hypotheses, action="inspect", probes=probes)
    reasoning = "The budget for probes is spent." if wanted else "No fix is left that is worth a try."
    return Decision(reasoning=reasoning, hypotheses=[], action="hold")
