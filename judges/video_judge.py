"""The video judge's brief, its tools and the check on its answer. It sees no reward and no measurement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any, Protocol

from p2p.envs.errors import UnknownName
from p2p.envs.shot import Camera, Overlay, Shot
from p2p.envs.trajectory import Episode
from p2p.judges import moments
from p2p.judges.criteria import Criteria
from p2p.judges.video_report import VideoReport

MOST_LOOKS = 4
OVERVIEW_STILLS, WINDOW_STILLS, PAIRED_STILLS = 24, 12, 8
STILL_SIZE, VIDEO_SIZE = (360, 270), (480, 360)
ALWAYS: tuple[Overlay, ...] = ("facing", "trail", "metres")


@dataclass(frozen=True)
class View:
    """Stills at `times` if there are any. Otherwise video, to be sampled `rate` times per episode second."""

    shot: Shot
    start: float
    end: float
    times: Sequence[float] = ()
    rate: float = moments.MOST_FPS
    beside_best: bool = False


class Projector(Protocol):
    takes_video: bool
    has_best: bool

    def show(self, view: View, question: str) -> Sequence[Any]:
        """Render the view, record that it was asked for, and return it as content for the model."""


class VideoJudge:
    """`reject` makes the exception that sends a message back to the model."""

    def __init__(
        self,
        intent: str,
        criteria: Criteria,
        ep: Episode,
        projector: Projector,
        reject: Callable[[str], Exception],
    ) -> None:
        self._intent, self._criteria, self._ep = intent, criteria, ep
        self._projector, self._reject = projector, reject

    @property
    def instructions(self) -> str:
        legend = "legend_mobile.md" if self._ep.robot.freedoms else "legend_fixed.md"
        texts = [files(__package__).joinpath(name).read_text("utf-8") for name in ("video_judge.md", legend)]
        return Template(texts[0]).substitute(legend=texts[1], looks=MOST_LOOKS)

    @property
    def tools(self) -> list[Callable[..., Any]]:
        return [self.look, *([self.compare_with_best] if self._projector.has_best else [])]

    def opening(self) -> list[Any]:
        ep, robot = self._ep, self._ep.robot
        bodies = ", ".join(part.name for part in robot.parts)
        brief = [
            f"The sentence: {self._intent or '(none: see the reference)'}",
            f"It was understood as: {self._criteria.reading}",
            f"The robot: {robot.id}, {robot.size:.2f} m at its longest. Its parts: {bodies}.",
            f"The episode lasts {ep.seconds:g} s, in steps of {ep.dt:g} s.",
            "The criteria, with the times that each is about:",
            *(f"- {c.name} ({self._span(c.start, c.end)}): {c.sentence}" for c in self._criteria.criteria),
        ]
        if self._projector.takes_video:
            view = View(
                Shot(overlays=ALWAYS, size=VIDEO_SIZE), 0, ep.seconds, rate=moments.resolving_rate(ep)
            )
            return ["\n".join(brief), "The episode:", *self._projector.show(view, "The whole episode")]
        shot, (start, end) = Shot(overlays=ALWAYS, size=STILL_SIZE), moments.burst(ep, WINDOW_STILLS)
        whole = View(shot, 0, ep.seconds, moments.key_moments(ep, OVERVIEW_STILLS))
        close = View(shot, start, end, moments.evenly(ep, start, end, WINDOW_STILLS))
        return [
            "\n".join(brief),
            "The whole episode, at the moments when most happens:",
            *self._projector.show(whole, "The whole episode"),
            f"From {start:.2f} to {end:.2f} s, in close and even steps:",
            *self._projector.show(close, "A moment in close steps"),
        ]

    def look(
        self,
        question: str,
        start: float,
        end: float,
        camera: Camera = "default",
        focus: str = "",
        zoom: float = 1.0,
        overlays: Sequence[Overlay] = ALWAYS,
    ) -> Sequence[Any]:
        """See a window of the episode again. A short window is slow motion, down to one step a frame.

        Args:
            question: What you want to find out.
            start: In seconds.
            end: In seconds.
            camera: Where to look from.
            focus: A part to follow from much nearer, or empty for the whole robot.
            zoom: From 0.3 (wide) to 4 (close).
            overlays: facing is the red arrow; trail the blue path; metres the floor marks; contacts puts
                a green ball in the middle of each part that touched the floor in the last step;
                joint_angles prints each joint's angle from its parent, counting whole turns, and a
                slide's position in metres, which is the way to tell where a cart is on its rail.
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
            question, start, end, Shot(camera, overlays=ALWAYS, size=self._size), beside_best=True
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
        return VIDEO_SIZE if self._projector.takes_video else STILL_SIZE

    def _span(self, start: float, end: float | None) -> str:
        seconds = self._criteria.seconds
        return (
            " to ".join(f"{t if t >= 0 else seconds + t:g}" for t in (start, seconds if end is None else end))
            + " s"
        )

    def _window(
        self, question: str, start: float, end: float, shot: Shot, beside_best: bool = False
    ) -> Sequence[Any]:
        ep, end = self._ep, min(end, self._ep.seconds)
        if not 0 <= start < end:
            raise self._reject(f"The window needs 0 <= start < end <= {ep.seconds:g}.")
        if self._projector.takes_video:
            # About 48 frames of a short window, but no more than were stored.
            rate = min(
                max(48 / (end - start), moments.resolving_rate(ep.window(start, end + ep.dt))), 1 / ep.dt
            )
            return self._projector.show(View(shot, start, end, rate=rate, beside_best=beside_best), question)
        times = moments.evenly(ep, start, end, PAIRED_STILLS if beside_best else WINDOW_STILLS)
        return self._projector.show(View(shot, start, end, times, beside_best=beside_best), question)
