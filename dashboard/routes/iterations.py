"""A session's iterations, and their training curves."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from p2p.dashboard.common import TheIteration, TheSession
from p2p.dashboard.views import IterationView, updates_of
from p2p.judges.code_judge import CodeReport
from p2p.judges.hacks import Flag
from p2p.judges.verdict import Verdict
from p2p.store.events import Candidate, Diagnosed, TrialPlan, Watched
from p2p.store.iteration import Trial
from p2p.store.steering import Overruled
from p2p.store.summary import PlanSummary
from p2p.training.results import Update

api = APIRouter(prefix="/sessions/{id}/iterations", tags=["Iterations"])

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
    """Trials that differ only in their seed share a line."""
    grouped: dict[str, list[Trial]] = defaultdict(list)
    for trial in iteration.stored.trials:
        grouped[f"Reward {trial.plan.candidate + 1}, {iteration.route_of(trial)}"].append(trial)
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
    for update in updates_of(folder, MOST_BYTES):
        for key, value in _figures(update):
            if value is not None:
                series[key].append((update.steps, value))
    return series


def _figures(update: Update) -> Iterator[tuple[tuple[Kind, str], float | None]]:
    yield from ((("episode", name), getattr(update, name)) for name in EPISODE_FIGURES)
    yield ("episode", "curriculum_level"), update.lesson
    yield from ((("term", name), stats.mean) for name, stats in update.terms.items())
    yield from ((("ppo", name), value) for name, value in update.ppo.items())


class IterationSummary(BaseModel):
    number: int
    parent: int | None
    state: str
    best: bool
    verdict: Verdict | None
    overruled: Overruled | None
    flags: list[Flag]
    video: str | None
    preview: str | None
    terms: str | None


class TrialResult(BaseModel):
    plan: TrialPlan
    steps: int
    scores: dict[int, float]
    failure: str | None


class IterationDetail(IterationSummary):
    candidates: list[Candidate]
    plans: list[PlanSummary]
    trials: list[TrialResult]
    finalist: str | None
    code_judge: CodeReport | None
    video_judge: list[Watched]
    diagnoses: list[Diagnosed]


def _summary(iteration: IterationView) -> IterationSummary:
    stored, episode, preview = iteration.stored, iteration.episode_video, iteration.preview
    return IterationSummary(
        number=iteration.number,
        parent=stored.proposed.parent,
        state=iteration.state,
        best=iteration.is_best,
        verdict=iteration.verdict,
        overruled=stored.overruled,
        flags=stored.decided.flags if stored.decided else [],
        video=episode.video if episode else None,
        preview=preview.video if preview else None,
        terms=episode.terms if episode else None,
    )


@api.get("")
def list_iterations(session: TheSession) -> list[IterationSummary]:
    """Each iteration's verdict, with the addresses of its video and its reward terms per step."""
    return [_summary(iteration) for iteration in session.iterations]


@api.get("/{number}")
def show_iteration(iteration: TheIteration) -> IterationDetail:
    """Its rewards, its plans, its race and both judges' reports."""
    history, finalist = iteration.session.history, iteration.finalist
    trials = [
        TrialResult(
            plan=trial.plan,
            steps=trial.reached.steps,
            scores={rung.made.rung: rung.report.score for rung in history.rungs_of(trial)},
            failure=trial.failure.message if trial.failure else None,
        )
        for trial in iteration.stored.trials
    ]
    return IterationDetail(
        **dict(_summary(iteration)),
        candidates=iteration.proposed.candidates,
        plans=iteration.plans,
        trials=trials,
        finalist=finalist.id if finalist else None,
        code_judge=finalist.report if finalist and finalist.reports else None,
        video_judge=iteration.watched,
        diagnoses=iteration.diagnoses,
    )


@api.get("/{number}/curves")
def curves(iteration: TheIteration) -> Curves:
    """Per-term and PPO curves, with the range over seeds."""
    return curves_of(iteration)


@api.get("/{number}/reward", response_class=PlainTextResponse)
def reward(iteration: TheIteration) -> PlainTextResponse:
    """Download the reward that trained its finalist."""
    if iteration.candidate.source is None:
        raise HTTPException(404, "This session trained on the stock reward, which has no file.")
    name = f"reward-{iteration.session.id}-{iteration.number}.py"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return PlainTextResponse(iteration.candidate.source, headers=headers)
