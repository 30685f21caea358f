"""The code judge: scores episodes against criteria, from recorded physics alone. It never sees a reward."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from statistics import mean, median

import numpy as np
from pydantic import BaseModel, ConfigDict

from p2p.envs.trajectory import Episode, Trajectory
from p2p.envs.user_code import CodeError, UserCode
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.measures import LIBRARY
from p2p.judges.measures.exploits import jitter, penetration
from p2p.judges.measures.registry import Measure

FILENAME = "judge.py"
PASS_SHARE = 0.8
"""The share of episodes in which a policy must meet the criteria."""


class Measured(BaseModel):
    """One criterion over all the episodes."""

    model_config = ConfigDict(frozen=True)

    name: str
    unit: str
    values: list[float | None]
    """Per episode. None: the event never happened, or the simulation diverged."""
    scores: list[float]

    @property
    def score(self) -> float:
        return mean(self.scores)

    @property
    def met(self) -> int:
        return self.scores.count(1.0)

    @property
    def holds(self) -> bool:
        return self.met / len(self.scores) >= PASS_SHARE

    @property
    def typical(self) -> float | None:
        values = [value for value in self.values if value is not None]
        return median(values) if values else None


class CodeReport(BaseModel):
    """What the code judge found in a batch of episodes."""

    model_config = ConfigDict(frozen=True)

    measured: list[Measured]
    scores: list[float]
    """Per episode: the weighted mean over the measured criteria."""
    passes: list[bool]
    """Per episode: whether it met every required one."""
    diverged: int = 0
    """How many episodes were cut short. They meet no criterion."""
    jitter: float = 0.0
    penetration: float = 0.0
    """The medians of these two measures, taken whatever the criteria ask."""

    @property
    def score(self) -> float:
        return mean(self.scores)

    @property
    def pass_share(self) -> float:
        return sum(self.passes) / len(self.passes)

    @property
    def passed(self) -> bool:
        """Enough of these episodes pass. A verdict asks for more: see `verdict.proven`."""
        return self.pass_share >= PASS_SHARE

    def joined(self, others: Sequence["CodeReport"]) -> "CodeReport":
        """With the episodes of reports by the same criteria after its own."""
        reports = [self, *others]
        measured = [
            Measured(
                name=same[0].name,
                unit=same[0].unit,
                values=[value for part in same for value in part.values],
                scores=[score for part in same for score in part.scores],
            )
            for same in zip(*(report.measured for report in reports), strict=True)
        ]
        return CodeReport(
            measured=measured,
            scores=[score for report in reports for score in report.scores],
            passes=[passes for report in reports for passes in report.passes],
            diverged=sum(report.diverged for report in reports),
            jitter=median(report.jitter for report in reports),
            penetration=median(report.penetration for report in reports),
        )

    def typical_values(self) -> dict[str, float]:
        """By criterion, for those whose event happened."""
        return {m.name: m.typical for m in self.measured if m.typical is not None}

    @property
    def typical_episode(self) -> int:
        """The episode to show: the median by score of those that agree with `passed`, not a lucky one."""
        agreeing = [index for index, passes in enumerate(self.passes) if passes == self.passed]
        return sorted(agreeing, key=self.scores.__getitem__)[len(agreeing) // 2]


class CodeJudge:
    """Runs the criteria's own Python code, so use it only inside a sandboxed job."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._code = UserCode(criteria.code, FILENAME)
        self._measures = {criterion.name: self._resolve(criterion) for criterion in criteria.measured}

    def judge(self, trajectory: Trajectory, on_episode: Callable[[], None] = lambda: None) -> CodeReport:
        criteria, seconds, values = self.criteria.measured, self.criteria.seconds, []
        dt, recorded = trajectory.robot.dt, trajectory.arrays["time"].shape[1] - 1
        steps = max(round(seconds / dt), 1)
        if recorded < steps:
            raise CodeError(f"The criteria need {seconds:g} s, but only {recorded * dt:g} s were recorded.")
        episodes = [ep.window(0, steps * dt) for ep in trajectory.episodes()]
        complete = [ep for ep in episodes if len(ep) > steps]
        for ep in episodes:
            values.append([self._value(criterion, ep) if ep in complete else None for criterion in criteria])
            on_episode()
        scores = np.array(
            [[c.grade(value) for c, value in zip(criteria, row, strict=True)] for row in values]
        )
        return CodeReport(
            measured=[
                Measured(
                    name=c.name, unit=self._measures[c.name].unit, values=list(column), scores=list(graded)
                )
                for c, column, graded in zip(criteria, zip(*values, strict=True), scores.T, strict=True)
            ],
            scores=np.average(scores, axis=1, weights=[c.weight for c in criteria]).tolist(),
            passes=(scores[:, [c.required for c in criteria]] == 1).all(1).tolist(),
            diverged=len(episodes) - len(complete),
            jitter=median(map(jitter, complete)) if complete else 0.0,
            penetration=median(map(penetration, complete)) if complete else 0.0,
        )

    def _resolve(self, criterion: Criterion) -> Measure:
        own = {
            name: Measure(function, criterion.unit)
            for name, function in self._code.names.items()
            if callable(function) and getattr(function, "__module__", None) == self._code.names["__name__"]
        }
        known = LIBRARY | own
        if criterion.measure not in known:
            raise CodeError(
                f"Criterion {criterion.name!r} names the unknown measure {criterion.measure!r}. "
                f"Known: {', '.join(known)}"
            )
        return known[criterion.measure]

    def _value(self, criterion: Criterion, ep: Episode) -> float | None:
        window = ep.window(criterion.start, criterion.end)
        try:
            if len(window) < 2:
                raise CodeError(f"its window is shorter than one step, {ep.dt:g} s")
            with self._code.blamed():
                value = self._measures[criterion.name].function(window, **criterion.args)
            if value is not None and not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
                raise CodeError(
                    f"{criterion.measure}() must return one finite number or None, not {value!r:.80}"
                )
        except CodeError as error:
            raise CodeError(f"Criterion {criterion.name!r}: {error}") from error
        return None if value is None else float(value)
