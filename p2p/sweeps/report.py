"""A sweep's results: what `--json` prints, results.json holds and the Python API returns."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import get_args

from pydantic import BaseModel

from p2p.sweeps.entries import ATTEMPTED, OPEN, Result, SweepStatus
from p2p.sweeps.plan import Case, Controls
from p2p.sweeps.record import FORMAT_VERSION, Record
from p2p.sweeps.revisions import current
from p2p.sweeps.tally import Grouping, Row, Tally, tallies, tally


class Brief(BaseModel):
    format: int = FORMAT_VERSION
    id: str | None
    """None in a dry run."""
    suite: str
    status: SweepStatus
    reason: str
    command: str
    created: datetime
    seconds: float
    """Of running time, summed over resumes."""
    seconds_left: float | None
    """While it runs, once there is something to go by."""
    machines: list[str]
    versions: dict[str, str]
    checked: bool
    """Whether any of its intents has a reference check. `total.basis` says whether all have."""
    arms: list[str]
    seeds: list[int]
    controls: Controls
    out: Path | None
    """The folder of results.json, results.csv and report.html."""
    total: Tally

    @property
    def name(self) -> str:
        return Path(self.suite).name


class Sweep(Brief):
    by: dict[Grouping, list[Tally]]
    cases: list[Row]

    @property
    def ok(self) -> bool:
        """Every case that can run here was measured, whether or not it passed, and at least one could."""
        broken = any(row.status == "crashed" or row.reference == "error" for row in self.cases)
        return self.status == "finished" and not broken and self.total.passed is not None

    @property
    def unfinished(self) -> bool:
        """Whether a resume has work to do."""
        return not all(row.settled for row in self.cases)

    @property
    def remarks(self) -> list[str]:
        """What a reader of its rates should know."""
        counts = {
            "A person had a hand in the result of {}, which is more help than a sweep gives.": [
                row.steered for row in self.cases
            ],
            "In {}, the session has gone on since. What it did after the sweep is in no rate.": [
                row.later == "continued" for row in self.cases
            ],
            "In {}, the session has been deleted. The result still counts.": [
                row.later == "deleted" for row in self.cases
            ],
            "An overrule chose another policy in {}. A resume puts it to the reference check.": [
                row.reference == "outdated" for row in self.cases
            ],
            "The reference check broke in {}. A resume checks again.": [
                row.reference == "error" for row in self.cases
            ],
        }
        return [
            remark.format(f"{count:,} case{'s' * (count > 1)}")
            for remark, marks in counts.items()
            if (count := sum(marks))
        ]


def rows_of(record: Record) -> list[Row]:
    results = current(record)
    return [_row(case, results[case.number]) for case in record.plan.cases]


def report(record: Record, held: bool) -> Sweep:
    """`held` is whether a process has the sweep's lock."""
    rows, now, first = rows_of(record), time.time(), record.sittings[:1]
    status: SweepStatus
    if record.ended:
        status, reason = record.ended.status, record.ended.reason
    elif held:
        status, reason = "running", ""
    else:
        status, reason = "interrupted", "Its process died."
        rows = [r.model_copy(update={"status": "interrupted"}) if r.status == "running" else r for r in rows]
    running = status == "running" and bool(first)
    return Sweep(
        id=record.id,
        suite=record.plan.suite,
        status=status,
        reason=reason,
        command=record.plan.command(record.controls),
        created=datetime.fromtimestamp(first[0].time if first else now, UTC),
        seconds=round(record.seconds + (now - record.last_time) * running, 2),
        seconds_left=seconds_left(rows, record, now) if running else None,
        machines=list(dict.fromkeys(sitting.machine for sitting in record.worked or first)),
        versions=(record.worked or first)[-1].versions if first else {},
        checked=any(intent.has_reference for intent in record.plan.intents),
        arms=[arm.name for arm in record.plan.arms],
        seeds=record.plan.seeds,
        controls=record.controls,
        out=Path(record.controls.out or record.folder),
        total=tally("all", rows),
        by={grouping: tallies(rows, grouping) for grouping in get_args(Grouping)},
        cases=rows,
    )


def seconds_left(rows: list[Row], record: Record, now: float) -> float | None:
    """An open case should take the mean of those most like it so far, or failing any, its `--minutes`."""
    taken: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for row in rows:
        if row.status in ATTEMPTED:
            for kind in _kinds(row):
                taken[kind].append(row.seconds or 0.0)
    typical = {kind: mean(seconds) for kind, seconds in taken.items() if any(seconds)}
    left = []
    for row in (row for row in rows if row.status in OPEN):
        limit = row.max_minutes and 60 * row.max_minutes
        if (whole := next((typical[kind] for kind in _kinds(row) if kind in typical), limit)) is None:
            return None
        behind = now - record.started[row.case] if row.status == "running" else row.seconds or 0.0
        left.append(max(whole - behind, 0.1 * whole))  # one that is late still has some way to go
    return round(max(sum(left) / record.lanes, *left, 0.0), 1) if left else 0.0


def _kinds(row: Row) -> list[tuple[str, ...]]:
    return [(row.arm, row.difficulty), (row.arm,), ()]


def _row(case: Case, result: Result) -> Row:
    budget = case.arm.budget
    return Row(
        **dict(case.intent),
        **dict(result),
        arm=case.arm.name,
        model=case.arm.model,
        max_iterations=budget.iterations,
        max_minutes=budget.minutes,
        max_steps=budget.steps,
        seed=case.seed,
        stage=case.stage,
    )
