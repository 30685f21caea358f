"""What the agents share: the parts of their prompts, and `ask`, which a resumed session replays."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from p2p.envs import readings
from p2p.envs.robot import Robot
from p2p.judges.criteria import Criteria
from p2p.judges.measures import LIBRARY
from p2p.llm.content import Content, Image, Video
from p2p.llm.errors import ModelError
from p2p.store.request import SLIDE_RATE
from p2p.store.session import Session

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

Answer = TypeVar("Answer", bound=BaseModel)
REFERENCE_FPS = 8.0
LEAST_SLIDE, MOST_SLIDES = 0.05, 24
WITH_VIDEO = (
    "A video judge will watch too. For a matter of style that no measure can catch, and only then, add a "
    "criterion with no `measure`."
)
WITHOUT_VIDEO = "Nobody will watch the video, so every criterion needs a `measure`."
CRITERIA_FROM_REFERENCE = (
    "Say in `reading` what it shows, with times. Require each of those things, from both sides and in as "
    "many criteria as it takes, so that no other motion could pass, but no more exactly than you can see."
)
REWARD_FROM_REFERENCE = (
    "Write a SKETCH of it, with a keyframe at each extreme of the motion, at the time that it has there. "
    "Try it with draw_sketch, which shows each below the reference at that time, and mend what differs."
)


def prompt(name: str, **values: object) -> str:
    """Return a prompt file of this folder, with its `$names` filled in."""
    return Template(files(__package__).joinpath(name).read_text("utf-8")).substitute(values)


def markdown_sections(sections: Mapping[str, object]) -> str:
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items())


def criteria_json(criteria: Criteria) -> str:
    return f"```json\n{criteria.model_dump_json(exclude_defaults=True)}\n```"


def style_advice(session: Session) -> str:
    return WITH_VIDEO if session.history.request.vision_model else WITHOUT_VIDEO


def judge_manual(robot: Robot | None = None) -> str:
    """How to write criteria and measures."""
    lines = []
    for name, measure in LIBRARY.items():
        if name.startswith("clip_") and not (robot and robot.clip):
            continue
        arguments = list(inspect.signature(measure.function).parameters.values())[1:]
        shown = ", ".join(a.name if a.default is a.empty else f"{a.name}={a.default!r}" for a in arguments)
        lines.append(f"{name}({shown}) [{measure.unit}]: {inspect.getdoc(measure.function)}")
    return prompt("judge_manual.md", measures="\n".join(lines), fields=readings.reference("ep"))


def references(session: Session, client: "ModelClient", use: str = "") -> list[Content]:
    """The images and videos that the person gave, in a form that this model takes, and how to `use` them."""
    content: list[Content] = []
    for reference in session.history.request.references:
        path = session.folder / reference.file
        if reference.kind == "image":
            content += ["A reference image of what the person wants:", Image(path)]
        elif client.takes_video:
            content += ["A reference video of what the person wants:", Video(path, REFERENCE_FPS)]
        else:
            content += ["Frames of a reference video of what the person wants, in reading order:"]
            content += [Image(session.folder / sheet) for sheet in reference.sheets]
        content += _camera_travel(reference.floor_slide)
    return content + [prompt("reference.md", use=use)] * bool(content and use)


def _camera_travel(slide: list[float]) -> list[str]:
    """In stills, a performer whom the camera follows seems to stay on the spot."""
    if not slide or max(slide) - min(slide) < LEAST_SLIDE:
        return []
    shown = range(0, len(slide), len(slide) // MOST_SLIDES + 1)
    figures = ", ".join(f"{slide[i]:+z.2f} at {i / SLIDE_RATE:.1f} s" for i in shown)
    return [
        "Its camera moves, so the performer travels even while it stays in the middle. Measured at the foot "
        "of the picture, the floor has slid by these picture widths to the right, where + means that the "
        f"camera and whatever it follows went left: {figures}."
    ]


def ask(
    client: "ModelClient",
    session: Session,
    key: str,
    output: type[Answer],
    check: Callable[[Answer], None],
    **rest: Any,
) -> Answer:
    """`ModelClient.ask`, under `key/1`, `key/2` and so on.

    The newest stored conversation is replayed. If it replays to a failure, a new one is started, or else a
    resumed session would fail in the same way for ever.
    """
    for attempt in itertools.count(1):
        if session.find(f"{key}/{attempt + 1}", 0):
            continue
        stored, calls = session.find(f"{key}/{attempt}", 0), len(session.history.calls)
        try:
            return client.ask(
                key=f"{key}/{attempt}", purpose=key.partition("/")[0], output=output, check=check, **rest
            )
        except ModelError as error:
            replayed = stored and len(session.history.calls) == calls
            if not (replayed and error.kind in ("blocked", "empty", "truncated", "invalid")):
                raise
    raise AssertionError("unreachable")
