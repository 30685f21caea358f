"""Compares what triage found with the mistake that was made."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from p2p.benchmarks.triage.cases import CaseSet, Fault
from p2p.triage_agent.report import Diagnosis


class Blame(NamedTuple):
    cause: str | None = None
    term: str | None = None

    def is_right(self, fault: Fault) -> bool:
        return self.cause in fault.causes and (not fault.terms or self.term in fault.terms)

    def __str__(self) -> str:
        return f"{self.cause} in {self.term}" if self.term else self.cause or "nothing"


class CaseScore(BaseModel):
    name: str
    decision: str
    first: Blame
    """What was ranked first, before any probe."""
    confirmed: Blame
    probes: int
    corrections: int
    recovery: str | None

    def __str__(self) -> str:
        found = f"ranked {self.first}, confirmed {self.confirmed} after {self.probes} probes"
        return f"{self.name}: {self.recovery or self.decision}; {found}"


def score(name: str, diagnosis: Diagnosis) -> CaseScore:
    round = diagnosis.chain.rounds[0]
    ranked = [Blame(h.cause, h.term) for decided in round.decisions[:1] for h in decided.decision.hypotheses]
    return CaseScore(
        name=name,
        decision=diagnosis.decision,
        first=next(iter(ranked), Blame()),
        confirmed=Blame(diagnosis.cause, diagnosis.term),
        probes=len(round.readings),
        corrections=len(diagnosis.corrections),
        recovery=diagnosis.recovery,
    )


def table(cases: CaseSet, results: Sequence[CaseScore]) -> str:
    faulty = [(cases.faults[result.name], result) for result in results if result.name in cases.faults]
    lines = ["| Faults in | Cases | Ranked first | Confirmed | Of those, recovered |", "|---" * 5 + "|"]
    for area in ("reward", "robot", "settings", "all"):
        rows = [(fault, result) for fault, result in faulty if area in (fault.area, "all")]
        first = sum(result.first.is_right(fault) for fault, result in rows)
        found = [result for fault, result in rows if result.confirmed.is_right(fault)]
        recovered = sum(result.recovery == "recovered" for result in found)
        lines.append(f"| {area} | {len(rows)} | {first} | {len(found)} | {recovered} |")
    healthy = [result for result in results if result.name in cases.healthy]
    corrected, probed = sum(bool(r.corrections) for r in healthy), sum(bool(r.probes) for r in healthy)
    return "\n".join(
        [*lines, f"\nOf {len(healthy)} healthy runs, {probed} were probed and {corrected} corrected."]
    )
