"""The video judge: what a vision model is shown of an episode, the tools it has, and its report.

It sees no reward and no measurement. `p2p.llm.agents.video_judge` renders the views and asks the model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from string import Template
from typing import Any, Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from p2p.envs.errors import UnknownName
from p2p.envs.shot import Camera, Overlay, Shot
from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.criteria import STAGES_DONE, Criteria, Criterion
from p2p.judges.stages import Span, window_in

Rating = Literal["met", "partly_met", "not_met", "cannot_tell"]
Beside = Literal["", "best", "reference"]


class Sighting(BaseModel):
    """One criterion, as it looks."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(description="The criterion's name.")
    seen: str = Field(max_length=1000, description="What you saw that bears on it.")
    times: list[float] = Field(max_length=24, description="The time stamps, in seconds, that show it.")
    rating: Rating


class VideoReport(BaseModel):
    model_config = ConfigDict(frozen=True)

    description: str = Field(max_length=3000, description="What the robot does, in order, with times.")
    sightings: list[Sighting] = Field(description="One for each criterion.")
    veto: str | None = Field(
        None,
        max_length=1000,
        description="Null, unless the person who asked would plainly reject this. Then why, with times.",
    )

    def sighting(self, name: str) -> Sighting | None:
        return next((sighting for sighting in self.sightings if sighting.name == name), None)


MOST_LOOKS = 4
OVERVIEW_STILLS, WINDOW_STILLS, PAIRED_STILLS = 24, 12, 8
STILL_SIZE, VIDEO_SIZE = (360, 270), (480, 360)
DEFAULT_OVERLAYS: tuple[Overlay, ...] = ("facing", "trail", "metres", "start")
MOST_BURSTS = 3

# Choosing stills and frame rates.
MOST_FLIGHTS, MOST_FALLS = 3, 2
BURST_STEP = 0.08  # seconds
AT_REST = 0.1  # robot lengths per second
# Between two frames that a judge is to compare, the robot turns at most this far.
LARGEST_TURN = np.radians(45)
UPSIDE_DOWN = np.radians(150)
LEAST_FPS, MOST_FPS = 8.0, 24.0


@dataclass(frozen=True)
class ViewSpec:
    """Stills at `times` if there are any. Otherwise video, to be sampled `rate` times per episode second."""

    shot: Shot
    start: float
    end: float
    times: Sequence[float] = ()
    rate: float = MOST_FPS
    beside: Beside = ""


class ViewSource(Protocol):
    """Renders views for the judge. It may have a best earlier iteration, or a reference, to compare with."""

    takes_video: bool
    has_best: bool
    reference_seconds: float | None
    """0 for an image."""

    def show(self, view: ViewSpec, question: str) -> Sequence[Any]:
        """Render the view, record that it was asked for, and return it as content for the model."""


class VideoJudge:
    """The prompt, tools and answer check for one episode. A tool's docstring is sent to the model.

    `reject` makes the exception that sends a message back to the model.
    """

    def __init__(
        self,
        intent: str,
        criteria: Criteria,
        ep: Episode,
        views: ViewSource,
        reject: Callable[[str], Exception],
        stages: Sequence[Span] = (),
    ) -> None:
        self._intent, self._criteria, self._ep = intent, criteria, ep
        self._views, self._reject, self._stages = views, reject, stages

    @property
    def instructions(self) -> str:
        legend = "legend_mobile.md" if self._ep.robot.freedoms else "legend_fixed.md"
        texts = [files(__package__).joinpath(name).read_text("utf-8") for name in ("video_judge.md", legend)]
        return Template(texts[0]).substitute(legend=texts[1], looks=MOST_LOOKS)

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return [self.look, *([self.compare_with_best] if self._views.has_best else [])]

    def first_message(self) -> list[Any]:
        ep, robot = self._ep, self._ep.robot
        bodies = ", ".join(part.name for part in robot.parts)
        brief = [
            f"The sentence: {self._intent or '(none: see the reference)'}",
            f"It was understood as: {self._criteria.reading}",
            f"The robot: {robot.id}, {robot.size:.2f} m at its longest. Its parts: {bodies}.",
            f"The episode lasts {ep.seconds:g} s, in steps of {ep.dt:g} s.",
            "The criteria, with the times that each is about:",
            *(f"- {c.name} ({self._span(c)}): {c.sentence}" for c in self._criteria.criteria),
        ]
        if self._stages:
            brief.append("Instruments place its stages at these times. Check by eye what happens in each:")
            brief += [
                f"- {span.name}: {span.start:.2f} to {span.end:.2f} s{'' if span.done else ', not completed'}"
                for span in self._stages
            ]
        tracked = any(c.measure in ("velocity_error", "turn_rate_error") for c in self._criteria.criteria)
        asked: tuple[Overlay, ...] = ("commands",) if tracked or ".command(" in self._criteria.code else ()
        shot = Shot(overlays=DEFAULT_OVERLAYS + asked, size=self._size)
        if self._views.takes_video:
            title, whole = "The episode:", ViewSpec(shot, 0, ep.seconds, rate=needed_fps(ep))
        else:
            title = "The whole episode, at the moments when most happens:"
            whole = ViewSpec(shot, 0, ep.seconds, key_moments(ep, OVERVIEW_STILLS))
        message = ["\n".join(brief), title, *self._views.show(whole, "The whole episode")]
        for start, end in self._bursts():
            near = replace(shot, size=VIDEO_SIZE, close_up=(start, end))
            close = ViewSpec(near, start, end, even_times(ep, start, end, WINDOW_STILLS))
            message += [f"From {start:.2f} to {end:.2f} s, in close and even steps:"]
            message += self._views.show(close, "A moment in close steps")
        if (shown := self._views.reference_seconds) is not None:
            message += ["Beside the reference, at the same times. Being a little early or late is no fault:"]
            message += self._window("Beside the reference", 0, shown or ep.seconds, shot, "reference")
        return message

    def look(
        self,
        question: str,
        start: float,
        end: float,
        camera: Camera = "default",
        focus: str = "",
        zoom: float = 1.0,
        overlays: Sequence[Overlay] = DEFAULT_OVERLAYS,
    ) -> Sequence[Any]:
        """See a window of the episode again. A short window is slow motion, down to one step a frame.

        Args:
            question: What you want to find out.
            start: In seconds.
            end: In seconds.
            camera: Where to look from.
            focus: A part to follow from much nearer, or empty for the whole robot.
            zoom: From 0.3 (wide) to 4 (close).
            overlays: facing is the red arrow; trail the blue path; metres the floor marks; start the
                orange ring; contacts puts a green ball in the middle of each part that touched the floor in
                the last step; joint_angles prints each joint's angle from its parent, counting whole turns,
                and a slide's position in metres, which is the way to tell where a cart is on its rail;
                commands prints what it is being asked, if it is to follow any.
        """
        if not 0.3 <= zoom <= 4:
            raise self._reject("zoom must be from 0.3 to 4.")
        try:
            self._ep.robot.index(focus or "torso")
        except UnknownName as error:
            raise self._reject(str(error)) from error
        return self._window(question, start, end, Shot(camera, focus, zoom, tuple(overlays), self._size))

    def compare_with_best(
        self, question: str, start: float, end: float, camera: Camera = "default"
    ) -> Sequence[Any]:
        """See a window of this episode beside the same window of the best earlier attempt. Each is labelled.

        It is for a sentence that compares, such as "faster" or "softer".

        Args:
            question: What you want to find out.
            start: In seconds.
            end: In seconds.
            camera: Where to look from.
        """
        return self._window(
            question, start, end, Shot(camera, overlays=DEFAULT_OVERLAYS, size=self._size), "best"
        )

    def check(self, report: VideoReport) -> None:
        names = [criterion.name for criterion in self._criteria.criteria]
        if sorted(sighting.name for sighting in report.sightings) != sorted(names):
            raise self._reject(f"Give exactly one sighting for each of: {', '.join(names)}.")
        for sighting in report.sightings:
            if sighting.rating != "cannot_tell" and not sighting.times:
                raise self._reject(f"Cite the times that show {sighting.name!r}, or rate it cannot_tell.")
            if not all(0 <= time <= self._ep.seconds + self._ep.dt for time in sighting.times):
                raise self._reject(
                    f"The times of {sighting.name!r} must be from 0 to {self._ep.seconds:g} s."
                )

    @property
    def _size(self) -> tuple[int, int]:
        return VIDEO_SIZE if self._views.takes_video else STILL_SIZE

    def _judged(self, criterion: Criterion) -> list[tuple[float, float]]:
        """Its windows in this episode: one for each pass through its stage."""
        if not criterion.stage:
            return [criterion.window(self._criteria.seconds)]
        windows = [window_in(span, criterion) for span in self._stages if span.name == criterion.stage]
        return [(start, end) for start, end in windows if start < end]

    def _span(self, criterion: Criterion) -> str:
        windows = [f"{round(start, 2):g} to {round(end, 2):g} s" for start, end in self._judged(criterion)]
        return ", ".join(windows) or "its time never came"

    def _bursts(self) -> list[tuple[float, float]]:
        """A short window inside each judged one, the weightiest first, unless it holds one already."""
        ep, bursts = self._ep, list[tuple[float, float]]()
        ranked = sorted(self._criteria.criteria, key=lambda c: (not c.required, -c.weight))
        judged = [window for c in ranked if c.measure != STAGES_DONE for window in self._judged(c)[:1]]
        for start, end in [*judged, *((span.start, span.end) for span in self._stages)]:
            if len(part := ep.window(start, end)) > 1 and not any(
                start <= (a + b) / 2 <= end for a, b in bursts
            ):
                first, last = burst_window(part, WINDOW_STILLS)
                offset = float(part.time[0] - ep.time[0])
                bursts.append((offset + first, offset + last))
        return sorted(bursts[:MOST_BURSTS])

    def _window(
        self, question: str, start: float, end: float, shot: Shot, beside: Beside = ""
    ) -> Sequence[Any]:
        ep, end = self._ep, min(end, self._ep.seconds)
        if not 0 <= start < end:
            raise self._reject(f"The window needs 0 <= start < end <= {ep.seconds:g}.")
        if self._views.takes_video:
            # About 48 frames of a short window, but no more than were stored.
            rate = min(max(48 / (end - start), needed_fps(ep.window(start, end + ep.dt))), 1 / ep.dt)
            return self._views.show(ViewSpec(shot, start, end, rate=rate, beside=beside), question)
        times = even_times(ep, start, end, PAIRED_STILLS if beside == "best" else WINDOW_STILLS)
        return self._views.show(ViewSpec(shot, start, end, times, beside=beside), question)


def _turning(ep: Episode) -> np.ndarray:
    """The angle turned through in each step: by the root or, on a fixed base, by any joint."""
    if not ep.robot.freedoms:
        return np.abs(np.diff(ep.joint_pos, axis=0)).max(1)
    return np.abs(np.diff([ep.roll, ep.pitch, ep.yaw], axis=1)).max(0)


def _highest_flights(ep: Episode) -> list[events.Flight]:
    return (
        sorted(events.flights(ep), key=lambda flight: -flight.height)[:MOST_FLIGHTS] if ep.robot.feet else []
    )


def key_moments(ep: Episode, count: int) -> list[float]:
    """The start and end, take-offs, apexes, landings and falls; the rest go where the most changes."""
    frames = [0, len(ep) - 1]
    if ep.robot.feet:
        frames += [
            first for first, _ in events.runs(events.fallen(ep) & ep.touching("non_feet"))[:MOST_FALLS]
        ]
    for flight in _highest_flights(ep):
        frames += [flight.apex, flight.takeoff, flight.landing]
    frames += np.linspace(0, len(ep) - 1, count // 3).round().astype(int).tolist()  # no stretch goes unseen
    chosen = sorted(list(dict.fromkeys(frames))[:count])
    # Fill the gaps where most changes. Half a turn counts as 1, a whole episode in motion 4, at rest 1.
    moving = np.linalg.norm(ep.part_vel[1:], axis=2).max(1) > AT_REST * ep.robot.size
    change = np.cumsum([0, *(_turning(ep) / np.pi + np.where(moving, 4, 1) / len(ep))])
    while len(chosen) < min(count, len(ep)):
        gap = int(np.argmax(np.diff(change[chosen]) * (np.diff(chosen) > 1)))
        before, after = chosen[gap : gap + 2]
        middle = np.searchsorted(change, (change[before] + change[after]) / 2)
        chosen.insert(gap + 1, int(np.clip(middle, before + 1, after - 1)))
    return [round(frame * ep.dt, 4) for frame in chosen]


def even_times(ep: Episode, start: float, end: float, count: int) -> list[float]:
    frames = np.unique(np.linspace(start / ep.dt, end / ep.dt, count).round())
    return [round(float(frame) * ep.dt, 4) for frame in frames]


def burst_window(ep: Episode, count: int) -> tuple[float, float]:
    """A short window for close, even stills: spread-out ones cannot show a gait or the way of a spin."""
    step = max(round(BURST_STEP / ep.dt), 1) * ep.dt
    length = min(step * (count - 1), ep.seconds)
    flights = [flight for flight in _highest_flights(ep) if flight.height > 0.1 * ep.robot.standing_height]
    busiest = np.convolve(_turning(ep), np.ones(max(round(length / ep.dt), 1)), "same").argmax()
    centre = (flights[0].apex if flights else busiest) * ep.dt
    if inverted := events.runs(ep.tilt("torso") > UPSIDE_DOWN):  # a flip is told from a roll right there
        centre = inverted[0][0] * ep.dt
    start = float(np.clip(centre - length / 2, 0, ep.seconds - length))
    return start, start + length


def needed_fps(ep: Episode) -> float:
    """Frames per second of the episode that leave no doubt of which way it turns."""
    return max(float(_turning(ep).max()) / ep.dt / LARGEST_TURN, LEAST_FPS)
