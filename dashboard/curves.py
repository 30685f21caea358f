"""An iteration's training curves. Trials that differ only in their seed share a line."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from p2p.dashboard.views import IterationView
from p2p.scheduler.files import METRICS, read_tail
from p2p.store.parts import Trial
from p2p.training.results import Update

MOST_POINTS, MOST_BYTES = 150, 32 << 20
EPISODE_FIGURES = ("episode_return", "episode_steps", "terminated_share")
Kind = Literal["episode", "term", "ppo"]
Points = list[tuple[int, float]]


class Group(BaseModel):
    label: str
    trials: list[str]


class Curve(BaseModel):
    """The mean, lowest and highest over a group's seeds, of those that trained that far."""

    group: int
    steps: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


class Chart(BaseModel):
    kind: Kind
    name: str
    lines: list[Curve]


class Curves(BaseModel):
    groups: list[Group]
    charts: list[Chart]


def curves_of(iteration: IterationView) -> Curves:
    grouped: dict[str, list[Trial]] = defaultdict(list)
    for trial in iteration.stored.trials:
        grouped[f"Reward {trial.plan.candidate + 1}, {iteration.start_of(trial)}"].append(trial)
    groups, lines = [], defaultdict(list)
    for index, (label, trials) in enumerate(grouped.items()):
        seeds = "1 seed" if len(trials) == 1 else f"mean and range of {len(trials)} seeds"
        groups.append(Group(label=f"{label} ({seeds})", trials=[trial.plan.id for trial in trials]))
        runs = [_series(iteration.session.summary.folder / "trials" / trial.plan.id) for trial in trials]
        for key in dict.fromkeys(key for run in runs for key in run):
            lines[key].append(spread(index, [run[key] for run in runs if key in run]))
    charts = [Chart(kind=kind, name=name, lines=found) for (kind, name), found in lines.items()]
    return Curves(
        groups=groups, charts=sorted(charts, key=lambda c: ("episode", "term", "ppo").index(c.kind))
    )


def spread(group: int, runs: list[Points]) -> Curve:
    """Each run is averaged within at most `MOST_POINTS` equal stretches of steps."""
    width = max(run[-1][0] for run in runs) / MOST_POINTS or 1.0
    table = np.full((2, len(runs), MOST_POINTS + 1), np.nan)
    for row, run in enumerate(runs):
        points = np.array(run, float).T
        stretch = np.clip(np.ceil(points[0] / width), 0, MOST_POINTS).astype(int)
        counts = np.bincount(stretch, minlength=MOST_POINTS + 1)
        for column, values in enumerate(points):
            sums = np.bincount(stretch, values, MOST_POINTS + 1)
            table[column, row, counts > 0] = sums[counts > 0] / counts[counts > 0]
    steps, values = table[..., ~np.isnan(table[0]).all(0)]
    return Curve(
        group=group,
        steps=np.nanmean(steps, 0).round().tolist(),
        mean=np.nanmean(values, 0).tolist(),
        low=np.nanmin(values, 0).tolist(),
        high=np.nanmax(values, 0).tolist(),
    )


def _series(folder: Path) -> dict[tuple[Kind, str], Points]:
    series: dict[tuple[Kind, str], Points] = defaultdict(list)
    for update in _updates(folder):
        for key, value in _figures(update):
            if value is not None:
                series[key].append((update.steps, value))
    return series


def _figures(update: Update) -> Iterator[tuple[tuple[Kind, str], float | None]]:
    yield from ((("episode", name), getattr(update, name)) for name in EPISODE_FIGURES)
    yield from ((("term", name), stats.mean) for name, stats in update.terms.items())
    yield from ((("ppo", name), value) for name, value in update.ppo.items())


def _updates(folder: Path) -> list[Update]:
    """Reward code can write to this file, and a killed job leaves half a line."""
    updates: list[Update] = []
    for line in read_tail(folder / METRICS, MOST_BYTES).splitlines():
        with suppress(ValidationError):
            update = Update.model_validate_json(line)
            # After a resume, the steps since the last checkpoint are trained again.
            while updates and updates[-1].steps >= update.steps:
                updates.pop()
            updates.append(update)
    return updates
