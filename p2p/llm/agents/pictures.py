"""What a reward's author is shown: its sketches, the plans that failed, and where the best policy fails."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, Field

from p2p.envs.shot import Shot
from p2p.envs.trajectory import Episode, Trajectory
from p2p.envs.video import Footage, seconds_of, tile
from p2p.llm.agents.author import digest_of
from p2p.llm.agents.prompts import ask, prompt, references
from p2p.llm.content import Content, Image
from p2p.llm.errors import ModelError, Rejected
from p2p.store.events import Planned
from p2p.store.history import Evaluation
from p2p.store.session import Session
from p2p.training.results import TRAJECTORY
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, RenderClient, Take
from p2p.workers.sketch_client import DrawnSketch, draw_sketch

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

FRAMES, FRAME_SIZE = 12, (360, 300)
BEFORE_FAILURE, AFTER_FAILURE = 0.8, 0.3
"""The seconds that a sheet of frames covers."""
BESIDE = (
    "Above each keyframe is the reference at the same time. Its scale differs. Compare the lean of the body, "
    "the bend of each limb, what is on the floor, and the timing."
)


class Critique(BaseModel):
    seen: str = Field(max_length=2000, description="What the keyframes show, in order.")
    faults: list[str] = Field([], max_length=8, description="Empty if it shows what was wished for.")


@dataclass(frozen=True)
class Drawing:
    sketch: DrawnSketch
    motion: str
    """A digest of its poses, which an edit to the rest of the file leaves as it is."""
    places: str
    """Where its extremities are in each keyframe that is drawn."""


class Pictures:
    """`vision` is the session's vision model, if it has one. A tool's docstring is sent to the model."""

    def __init__(
        self, session: Session, jobs: JobClient, renders: RenderClient, vision: "ModelClient | None"
    ) -> None:
        self._session, self._jobs, self._renders, self._vision = session, jobs, renders, vision
        self._drawings: dict[str, Drawing] = {}

    def draw(self, source: str) -> Drawing:
        """Raises `JobFailed` if the file has no sketch that can be posed."""
        if source not in self._drawings:
            folder = self._session.folder / "sketches" / digest_of(source)
            sketch = draw_sketch(self._jobs, self._renders, source, folder, self._session.reference)
            motion = Trajectory.load(folder / TRAJECTORY).episode(0)
            digest = hashlib.sha256(motion.arrays["qpos"].tobytes()).hexdigest()[:16]
            self._drawings[source] = Drawing(sketch, digest, _places(motion, sketch.drawn_times))
        return self._drawings[source]

    def remarks(self, drawing: Drawing, sees: bool) -> list[Content]:
        """Its problems, with its picture for an author that `sees`, or else a vision model's objections."""
        content: list[Content] = [f"- {problem}" for problem in drawing.sketch.problems]
        if not (picture := drawing.sketch.picture):
            return content
        legend = [BESIDE] * bool(self._session.reference)
        return (
            [*legend, Image(picture), *content] if sees else content + self._critique(picture, drawing.motion)
        )

    def _critique(self, picture: Path, motion: str) -> list[Content]:
        session, history = self._session, self._session.history
        if not self._vision or history.request.vision_model == history.request.model:
            return []
        try:
            critique = ask(
                self._vision,
                session,
                f"sketch/{motion}/{history.version}",
                Critique,
                lambda critique: None,
                instructions=prompt("sketch_critic.md"),
                prompt=[
                    *references(session, self._vision),
                    f"# The wish\n\n{history.wish}\n\nUnderstood as: {history.criteria.reading}",
                    f"# The sketch, on {history.request.env}",
                    *[BESIDE] * bool(session.reference),
                    Image(picture),
                ],
            )
        except ModelError as error:
            session.notice(f"The vision model did not look at a sketch: {error}")
            return []
        seen = f"Another model looked at its picture, and saw: {critique.seen}"
        return [seen, *(f"- {fault}" for fault in critique.faults)] if critique.faults else []

    @cached_property
    def reference_tools(self) -> list[Callable[..., list[Content]]]:
        reference = self._session.reference
        return [self.look_at_reference] if reference and seconds_of(reference) else []

    def look_at_reference(self, start: float, end: float) -> list[Content]:
        """See part of the reference video in 12 frames at most. Of 0.9 s or less, you see every frame.

        Args:
            start: In seconds.
            end: In seconds.
        """
        video = self._session.reference
        assert video
        if not 0 <= start < (end := min(end, seconds := seconds_of(video))):
            raise Rejected(f"The window needs 0 <= start < end <= {seconds:.2f}.")
        footage, sheet = (
            Footage(video),
            self._session.folder / "sketches" / f"reference-{start:.2f}-{end:.2f}.jpg",
        )
        sheet.parent.mkdir(exist_ok=True)
        tile([footage.picture(time) for time in footage.times_within(start, end, FRAMES)], 3).save(
            sheet, quality=88
        )
        return [Image(sheet)]

    def failed_plan(self, planned: Planned, title: str) -> list[Content]:
        take = Take(self._session.plan_folder(planned.id) / TRAJECTORY, 0, "plan")
        return self._frames(title, take, planned.made.failed_at)

    def failed_episode(self, evaluation: Evaluation) -> list[Content]:
        """The one that goes wrong at the median time, or with no such times, that of the median score."""
        report, times = evaluation.report, evaluation.report.failed_at()
        failing = [index for index, passes in enumerate(report.passes) if not passes]
        timed = [index for index in failing if times[index] is not None]
        if not (ranked := sorted(timed or failing, key=lambda i: (times[i] or 0, report.scores[i]))):
            return []
        episode = ranked[len(ranked) // 2]
        take = Take(self._session.trajectory(evaluation.id), episode)
        return self._frames("A typical failing episode of that policy", take, times[episode])

    def _frames(self, subject: str, take: Take, failed_at: float | None) -> list[Content]:
        """Nothing if they cannot be drawn: the author has the figures all the same."""
        start, end = 0.0, Trajectory.load(take.trajectory).episode(take.episode).seconds
        caption = f"{subject}, from start to end"
        if failed_at is not None:
            start = max(min(failed_at, end) - BEFORE_FAILURE, 0.0)
            end = min(start + BEFORE_FAILURE + AFTER_FAILURE, end)
            caption = f"{subject}, around its failure at {failed_at:.2f} s"
        folder = take.trajectory.parent / f"failure-{take.episode}-{start:.2f}-{end:.2f}"
        shot, times = Shot(size=FRAME_SIZE, close_up=(start, end)), np.linspace(start, end, FRAMES).tolist()
        with suppress(NoRenderer, JobFailed):
            sheets = self._renders.sheets(folder, [take], shot, times)
            return [f"{caption}, in reading order:", *map(Image, sheets)]
        return []


def _places(motion: Episode, times: list[float]) -> str:
    roles = motion.robot.roles
    parts = dict.fromkeys(part for role in ("head", "hands", "feet", "tip") for part in roles.get(role, ()))
    paths = {"centre of mass": motion.com_pos} | {part: motion.pos(part) for part in parts}
    lines = ["World positions (x, y, z), in m:"]
    for time in times:
        frame = min(round(time / motion.dt), len(motion) - 1)
        places = ("{} ({:.2f}, {:.2f}, {:.2f})".format(name, *path[frame]) for name, path in paths.items())
        lines.append(f"{time:.2f} s: {', '.join(places)}")
    return "\n".join(lines)
