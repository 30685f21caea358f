"""Compares what triage found with what was injected."""

from collections.abc import Sequence
from statistics import mean

from pydantic import BaseModel

from p2p.benchmarks.triage.runs import PlannedRun
from p2p.triage_agent.decisions import rank
from p2p.triage_agent.probes import CAUSES
from p2p.triage_agent.report import Diagnosis


class RunScore(BaseModel):
    name: str
    group: str
    truth: list[str]
    passed_anyway: bool
    decision: str
    first: str | None
    """The cause ranked first, before any probe."""
    first_unaided: str | None
    """The same, had there been no healthy run to compare with."""
    confirmed: list[str]
    probes: list[int]
    """How many each confirmation took."""
    corrections: int
    recovery: str | None

    @property
    def found(self) -> bool:
        return set(self.truth) == set(self.confirmed)

    @property
    def fixable(self) -> bool:
        return not self.passed_anyway and all(CAUSES[cause].fix for cause in self.truth)


def score(planned: PlannedRun, diagnosis: Diagnosis) -> RunScore:
    rounds = diagnosis.chain.rounds
    examined, ranked = rounds[0].examined, [h for d in rounds[0].decisions[:1] for h in d.decision.hypotheses]
    # The preset is a reference that every run has.
    kept = ("setting.", "ppo.first_std", "ppo.last_std")
    unaided = rank(
        [f if f.id.startswith(kept) else f.model_copy(update={"reference": None}) for f in examined.facts]
    )
    return RunScore(
        name=planned.name,
        group=planned.group,
        truth=planned.truth,
        passed_anyway=bool(examined.standing and examined.standing.passed),
        decision=diagnosis.decision,
        first=ranked[0].cause if ranked else None,
        first_unaided=unaided[0].cause if ranked and unaided else None,
        confirmed=diagnosis.causes,
        probes=[len(round.readings) for round in rounds if round.confirmed],
        corrections=len(diagnosis.corrections),
        recovery=diagnosis.recovery,
    )


def _share(count: int, of: int) -> str:
    return f"{count} of {of}" + (f" ({count / of:.0%})" if of else "")


def table(results: Sequence[RunScore]) -> str:
    groups = {
        "Developed on": ("single", "compound"),
        "Compound alone": ("compound",),
        "Held out": ("held_out",),
    }
    lines = [
        "| Faults | Ranked first | With no reference | Confirmed | Mean probes | Recovered |",
        "|---" * 6 + "|",
    ]
    for title, names in groups.items():
        if runs := [result for result in results if result.group in names]:
            probes = [count for run in runs if run.found for count in run.probes]
            fixable = [run for run in runs if run.fixable]
            cells = (
                _share(sum(run.first in run.truth for run in runs), len(runs)),
                _share(sum(run.first_unaided in run.truth for run in runs), len(runs)),
                _share(sum(run.found for run in runs), len(runs)),
                f"{mean(probes):.1f}" if probes else "none",
                _share(sum(run.recovery == "recovered" for run in fixable), len(fixable)),
            )
            lines.append(f"| {title} | {' | '.join(cells)} |")
    controls = [result for result in results if result.group == "control"]
    lines.append(
        f"\nOf {len(controls)} healthy controls, {sum(run.decision == 'hold' for run in controls)} were held "
        f"and {sum(run.corrections > 0 for run in controls)} corrected. "
        f"{sum(not run.passed_anyway for run in controls)} did not pass their criteria, and so were probed."
    )
    return "\n".join(lines)
