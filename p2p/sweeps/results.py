"""A sweep's results, as `--json` prints them, and the functions that look after sweeps."""

import shutil
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from statistics import mean
from typing import get_args

from pydantic import BaseModel

from p2p.errors import InputError, as_machine_errors
from p2p.store import lock
from p2p.sweeps.plan import Controls, SweepCase
from p2p.sweeps.rates import Grouping, Row, Tally, tallies, tally
from p2p.sweeps.record import (
    ATTEMPTED,
    DELETED,
    FORMAT_VERSION,
    LOG,
    OPEN,
    STOP,
    CaseResult,
    SweepRecord,
    SweepStatus,
    UnknownSweep,
    find,
    folders,
    hold,
    home,
)
from p2p.sweeps.revisions import current_results, revisions

STOPPING_SECONDS = 120.0
CACHED_SWEEPS = 128


class Brief(BaseModel):
    """A sweep without its cases, as lists show it."""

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
    budget: str = ""
    """Of a case, in words."""
    warning: str = ""
    """Why that budget is too small, if it is."""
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
        return [self.warning] * bool(self.warning) + [
            remark.format(f"{count:,} case{'s' * (count > 1)}")
            for remark, marks in counts.items()
            if (count := sum(marks))
        ]


def rows_of(record: SweepRecord) -> list[Row]:
    results = current_results(record)
    return [_row(case, results[case.number]) for case in record.plan.cases]


def sweep_of(record: SweepRecord, held: bool) -> Sweep:
    """`held` is whether a process has the sweep's lock."""
    rows, now, first = rows_of(record), time.time(), record.starts[:1]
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
        machines=list(dict.fromkeys(start.machine for start in record.working_starts or first)),
        versions=(record.working_starts or first)[-1].versions if first else {},
        checked=any(intent.has_reference for intent in record.plan.intents),
        arms=[arm.name for arm in record.plan.arms],
        seeds=record.plan.seeds,
        budget=record.plan.budget,
        warning=record.plan.warning,
        controls=record.controls,
        out=Path(record.controls.out or record.folder),
        total=tally("all", rows),
        by={grouping: tallies(rows, grouping) for grouping in get_args(Grouping)},
        cases=rows,
    )


def seconds_left(rows: list[Row], record: SweepRecord, now: float) -> float | None:
    """An open case is expected to take the mean time of the cases most like it, or else its `--minutes`."""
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
        elapsed = now - record.started[row.case] if row.status == "running" else row.seconds or 0.0
        left.append(max(whole - elapsed, 0.1 * whole))  # an overdue case still needs some time
    return round(max(sum(left) / record.lanes, *left, 0.0), 1) if left else 0.0


def _kinds(row: Row) -> list[tuple[str, ...]]:
    """The groups that a case belongs to, the narrowest first."""
    return [(row.arm, row.difficulty), (row.arm,), ()]


def _row(case: SweepCase, result: CaseResult) -> Row:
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


@as_machine_errors()
def show(sweep_id: str) -> Sweep:
    """`sweep_id` is an id, the start of one, or `last`."""
    return _read(find(sweep_id))


@as_machine_errors()
def list_sweeps(*, deleted: bool = False) -> list[Sweep]:
    """Newest first. One that cannot be read is left out, and `show` says why."""
    found = []
    for folder in folders(deleted):
        with suppress(InputError):
            found.append(_read(folder))
    return sorted(found, key=lambda sweep: sweep.created, reverse=True)


@as_machine_errors()
def stop(sweep_id: str, *, wait: bool = True) -> Sweep:
    """Pause its running sessions at a checkpoint, and wait until it has stopped."""
    if lock.is_held(folder := find(sweep_id)):
        (folder / STOP).touch()
        lock.wait_until_free(folder, STOPPING_SECONDS * wait)
    return _read(folder)


@as_machine_errors()
def delete(sweep_id: str, *, forever: bool = False) -> None:
    """Put its record away until `restore`, or remove it `forever`. Its sessions and its `--out` stay."""
    try:
        folder = find(sweep_id)
    except UnknownSweep:
        if not forever or sweep_id.strip().lower() == "last":
            raise
        folder = find(sweep_id, deleted=True)
    with hold(folder):
        if forever:
            shutil.rmtree(folder)
        else:
            (home() / DELETED).mkdir(exist_ok=True)
            folder.rename(home() / DELETED / folder.name)


@as_machine_errors()
def restore(sweep_id: str) -> Sweep:
    folder = find(sweep_id, deleted=True)
    return _read(folder.rename(home() / folder.name))


def is_stopping(sweep_id: str) -> bool:
    return (find(sweep_id) / STOP).exists()


def change_marker(folder: Path) -> tuple[bool, int]:
    """A cheap value that changes whenever the sweep does, for polling."""
    # The lock is read first: a holder writes its last entry before it unlocks.
    held, log = lock.is_held(folder), folder / LOG
    return held, log.stat().st_size if log.exists() else 0


def revision_marker() -> list[tuple[CaseResult, ...]]:
    """It changes when a session alters a sweep that is not running, which `change_marker` cannot see."""
    found = []
    for folder in folders():
        with suppress(InputError):
            held, size = change_marker(folder)
            found.append(() if held else revisions(_cached_record(folder, size)))
    return found


def _read(folder: Path) -> Sweep:
    held, size = change_marker(folder)
    if held:
        return sweep_of(SweepRecord.read(folder), held)
    return _cached_sweep(record := _cached_record(folder, size), revisions(record))


@lru_cache(CACHED_SWEEPS)
def _cached_record(folder: Path, size: int) -> SweepRecord:
    """The `size` of its log is only part of the cache's key."""
    return SweepRecord.read(folder)


@lru_cache(CACHED_SWEEPS)
def _cached_sweep(record: SweepRecord, revised: tuple[CaseResult, ...]) -> Sweep:
    """`revised` is only part of the cache's key. Callers share the result, and must not alter it."""
    return sweep_of(record, held=False)
