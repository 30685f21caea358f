"""The code judge: scores episodes against criteria, from recorded physics alone. It never sees a reward."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from p2p.envs.trajectory import Episode, Trajectory
from p2p.envs.user_code import CodeError, UserCode
from p2p.judges.criteria import STAGES_DONE, Criteria, Criterion
from p2p.judges.failure_time import failure_frame
from p2p.judges.measures import LIBRARY
from p2p.judges.measures.exploits import jitter, penetration
from p2p.judges.measures.registry import Measure
from p2p.judges.stages import Measuring, Span, find_stages, window_in

FILENAME = "judge.py"
PASS_SHARE = 0.8
"""The share of episodes in which a policy must meet the criteria."""
SLOW_MEASURE = 0.05
"""In CPU seconds. A slower one gets no failure times, which take about 15 times as long again."""
SLOW_STAGES = 5.0
"""The CPU seconds that finding one episode's stages may take."""
UNFINISHED = 0.5
"""A criterion keeps this share of its score in a stage that was not completed."""


class Measured(BaseModel):
    """One criterion over all the episodes."""

    model_config = ConfigDict(frozen=True)

    name: str
    unit: str
    values: list[float | None]
    """Per episode. None: the event never happened, or the simulation diverged."""
    scores: list[float]
    failed_at: list[float | None] = []
    """Per episode, the time at which it went wrong. None if it is met, or if its bound was only never
    reached. Empty in reports from older stores."""
    required: bool = True

    @property
    def failure_times(self) -> list[float | None]:
        """`failed_at`, with an entry for every episode."""
        return self.failed_at or [None] * len(self.scores)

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
    stages: list[list[Span]] = []
    """Per episode, the stages that began. Empty if the criteria have none."""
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

    def failure_times(self) -> list[list[float]]:
        """Per episode, the times at which required criteria went wrong."""
        times = zip(*(m.failure_times for m in self.measured if m.required), strict=True)
        return [[time for time in row if time is not None] for row in times]

    def failed_at(self) -> list[float | None]:
        """The earliest of those, if there is one."""
        return [min(times, default=None) for times in self.failure_times()]

    def joined(self, others: Sequence["CodeReport"]) -> "CodeReport":
        """With the episodes of reports by the same criteria after its own."""
        reports = [self, *others]
        measured = [
            Measured(
                name=same[0].name,
                unit=same[0].unit,
                values=[value for part in same for value in part.values],
                scores=[score for part in same for score in part.scores],
                failed_at=[time for part in same for time in part.failure_times],
                required=same[0].required,
            )
            for same in zip(*(report.measured for report in reports), strict=True)
        ]
        return CodeReport(
            measured=measured,
            scores=[score for report in reports for score in report.scores],
            passes=[passes for report in reports for passes in report.passes],
            stages=[spans for report in reports for spans in report.stages],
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


class Outcome(NamedTuple):
    """One criterion in one episode."""

    value: float | None
    score: float
    failed_at: float | None = None


class CodeJudge:
    """Runs the criteria's own Python code, so use it only inside a sandboxed job."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._code = UserCode(criteria.code, FILENAME)
        own = {
            name: Measure(function, "")
            for name, function in self._code.names.items()
            if callable(function) and getattr(function, "__module__", None) == self._code.names["__name__"]
        }
        self._measures = LIBRARY | own
        self._events = [stage.until.test(stage.name) for stage in criteria.stages if stage.until]
        for test in (*(c for c in criteria.measured if c.measure != STAGES_DONE), *self._events):
            if test.measure not in self._measures:
                raise CodeError(
                    f"{self._title(test)} names the unknown measure {test.measure!r}. "
                    f"Known: {', '.join(self._measures)}"
                )

    def judge(self, trajectory: Trajectory, on_episode: Callable[[], None] = lambda: None) -> CodeReport:
        criteria, seconds, rows = self.criteria.measured, self.criteria.seconds, []
        dt, recorded = trajectory.robot.dt, trajectory.arrays["time"].shape[1] - 1
        steps = max(round(seconds / dt), 1)
        if recorded < steps:
            raise CodeError(f"The criteria need {seconds:g} s, but only {recorded * dt:g} s were recorded.")
        episodes = [ep.window(0, steps * dt) for ep in trajectory.episodes()]
        complete, found = [ep for ep in episodes if len(ep) > steps], []
        # Errors within a stage count as no value, and a stage may never begin, so misuse must show here.
        for test in [*self._events, *(c for c in criteria if c.stage)] if complete else ():
            self._value(test, complete[0])
        for ep in episodes:
            if ep in complete:
                found.append(self._stages(ep))
                rows.append([self._outcome(criterion, ep, found[-1]) for criterion in criteria])
            else:
                found.append([])
                rows.append([Outcome(None, 0.0, ep.seconds)] * len(criteria))
            on_episode()
        scores = np.array([[outcome.score for outcome in row] for row in rows])
        return CodeReport(
            measured=[
                Measured(
                    name=c.name,
                    unit=self._unit(c),
                    values=[outcome.value for outcome in column],
                    scores=[outcome.score for outcome in column],
                    failed_at=[None if o.failed_at is None else round(o.failed_at, 4) for o in column],
                    required=c.required,
                )
                for c, column in zip(criteria, zip(*rows, strict=True), strict=True)
            ],
            scores=np.average(scores, axis=1, weights=[c.weight for c in criteria]).tolist(),
            passes=(scores[:, [c.required for c in criteria]] == 1).all(1).tolist(),
            stages=found if self.criteria.stages else [],
            diverged=len(episodes) - len(complete),
            jitter=median(map(jitter, complete)) if complete else 0.0,
            penetration=median(map(penetration, complete)) if complete else 0.0,
        )

    def _title(self, test: Criterion) -> str:
        return f"{'Stage' if test in self._events else 'Criterion'} {test.name!r}"

    def _unit(self, criterion: Criterion) -> str:
        known = self._measures.get(criterion.measure or "")
        return (known and known.unit) or criterion.unit

    def _stages(self, ep: Episode) -> list[Span]:
        began = time.thread_time()

        def measure(test: Criterion, window: Episode) -> float | None:
            if time.thread_time() - began > SLOW_STAGES:
                raise CodeError(
                    f"Stage {test.name!r}: {test.measure}() is too slow to be run at every few steps. "
                    "Make it take a few milliseconds, or give the stage a `hold`."
                )
            return self._value_if_any(test, window)

        return find_stages(self.criteria, ep, measure)

    def _outcome(self, criterion: Criterion, ep: Episode, spans: list[Span]) -> Outcome:
        sequence = self.criteria.sequence
        if criterion.measure == STAGES_DONE:
            share = sum(span.progress for span in spans) / len(sequence)
            stalled_at = next((span.stalled_at for span in spans if not span.done), None)
            return Outcome(share, criterion.grade(share), stalled_at)
        if not criterion.stage:
            return self._in_window(criterion, ep, criterion.start, criterion.end, self._value)
        stages = [stage for stage in sequence if stage.name == criterion.stage]
        reach = max(abs(criterion.start), abs(criterion.end or 0))
        outcomes = []
        for span in (span for span in spans if span.name == criterion.stage):
            # "For the last 2 s" is not met by a robot that only gets there with 1 s left.
            if stages[0].is_open and reach > span.end - span.start + ep.dt:
                return Outcome(None, 0.0)
            outcome = self._in_window(criterion, ep, *window_in(span, criterion), self._value_if_any)
            outcomes.append(outcome if span.done else outcome._replace(score=UNFINISHED * outcome.score))
        worst = min(outcomes, key=lambda outcome: outcome.score, default=Outcome(None, 0.0))
        failed_at = next((o.failed_at for o in outcomes if o.failed_at is not None), None)
        return Outcome(worst.value, worst.score * len(outcomes) / len(stages), failed_at)

    def _in_window(
        self, criterion: Criterion, ep: Episode, start: float, end: float | None, measure: Measuring
    ) -> Outcome:
        window, began = ep.window(start, end), time.thread_time()
        value = measure(criterion, window)
        slow = time.thread_time() - began > SLOW_MEASURE
        if value is None or (bound := criterion.missed_bound(value)) is None or slow:
            return Outcome(value, criterion.grade(value))

        def part(first: int, last: int) -> float | None:
            return self._value_if_any(criterion, window.window(first * ep.dt, last * ep.dt))

        unit = self._unit(criterion)
        is_rate = unit.startswith(("of ", "per ")) or unit.endswith("/s")
        frame = failure_frame(part, len(window) - 1, value, bound, is_rate)
        failed_at = None if frame is None else float(window.time[frame] - ep.time[0])
        return Outcome(value, criterion.grade(value), failed_at)

    def _value_if_any(self, criterion: Criterion, window: Episode) -> float | None:
        """For a window that the measure's author did not choose, and that may be too short for it."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._value(criterion, window)
        except CodeError:
            return None

    def _value(self, criterion: Criterion, window: Episode) -> float | None:
        try:
            if len(window) < 2:
                raise CodeError(f"its window is shorter than one step, {window.dt:g} s")
            with self._code.blamed():
                value = self._measures[criterion.measure or ""].function(window, **criterion.args)
            if value is not None and not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
                raise CodeError(
                    f"{criterion.measure}() must return one finite number or None, not {value!r:.80}"
                )
        except CodeError as error:
            raise CodeError(f"{self._title(criterion)}: {error}") from error
        return None if value is None else float(value)
