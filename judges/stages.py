"""Finds where the criteria's stages begin and end in an episode, from its physics alone."""

from collections.abc import Callable

from pydantic import BaseModel, ConfigDict

from p2p.envs.trajectory import Episode
from p2p.judges.criteria import LAST_STAGE_SECONDS, NEAR_MISS, Criteria, Criterion, Stage

SCAN_SECONDS = 0.04
"""An event is looked for this often, and then placed at its first step."""
LEAST_GAIN = 1e-3
"""A smaller rise in an event's score is noise, and does not move the time at which it stalled."""

Measuring = Callable[[Criterion, Episode], float | None]


class Span(BaseModel):
    """One pass through a stage, in seconds on the episode's clock."""

    model_config = ConfigDict(frozen=True)

    name: str
    start: float
    end: float
    progress: float
    """1 if it was completed. Otherwise less, by how near it came."""
    stalled_at: float | None = None
    """When it came nearest to an event that never came."""

    @property
    def done(self) -> bool:
        return self.progress == 1


def find_stages(criteria: Criteria, ep: Episode, measure: Measuring) -> list[Span]:
    """The stages that began, in order, with each repetition."""
    spans: list[Span] = []
    start = 0.0
    for stage in criteria.sequence:
        if ep.seconds - start < ep.dt / 2:
            break
        end, stalled_at = min(start + (stage.seconds or ep.seconds), ep.seconds), None
        if stage.until:
            frame, progress = _event(stage, ep.window(start, end), measure)
            time = (round(start / ep.dt) + frame) * ep.dt
            end, stalled_at = (
                (min(time + stage.until.after, end), None) if progress == 1 else (end, round(time, 4))
            )
        else:
            needed = stage.seconds or LAST_STAGE_SECONDS
            progress = 1.0 if end - start > needed - ep.dt else NEAR_MISS * (end - start) / needed
        times = {"start": round(start, 4), "end": round(end, 4), "stalled_at": stalled_at}
        spans.append(Span(name=stage.name, progress=progress, **times))
        start = end
    return spans


def _event(stage: Stage, ep: Episode, measure: Measuring) -> tuple[int, float]:
    """The first frame at which its event has come, and 1; or else the frame and score of the nearest miss."""
    assert stage.until
    test, last = stage.until.test(stage.name), len(ep) - 1
    hold = max(round(stage.until.hold / ep.dt), 1) if stage.until.hold else 0

    def score(frame: int) -> float:
        return test.grade(measure(test, ep.window((frame - hold) * ep.dt if hold else 0, frame * ep.dt)))

    first, stride = max(hold, 1), max(round(SCAN_SECONDS / ep.dt), 1)
    nearest, best = 0, 0.0
    for frame in [*range(first, last, stride), last] if first <= last else ():
        if (found := score(frame)) == 1:
            return next(
                (f for f in range(max(frame - stride + 1, first), frame) if score(f) == 1), frame
            ), 1.0
        if found > best + LEAST_GAIN:
            nearest, best = frame, found
    return nearest, best


def window_in(span: Span, criterion: Criterion) -> tuple[float, float]:
    """A criterion's window on the episode's clock, cut to this pass through its stage. It may be empty."""
    start, end = (span.start + time for time in criterion.window(span.end - span.start))
    return max(start, span.start), max(min(end, span.end), span.start)
