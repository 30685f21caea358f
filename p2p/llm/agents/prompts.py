"""What the agents share: the parts of their prompts, and `ask`, which a resumed session replays."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from p2p.envs import readings
from p2p.judges.criteria import Criteria
from p2p.judges.measures import LIBRARY
from p2p.llm.content import Content, Image, Video
from p2p.llm.errors import ModelError
from p2p.store.session import Session

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

Answer = TypeVar("Answer", bound=BaseModel)
REFERENCE_FPS = 8.0
WITH_VIDEO = (
    "A video judge will watch too. For a matter of style that no measure can catch, and only then, add a "
    "criterion with no `measure`."
)
WITHOUT_VIDEO = "Nobody will watch the video, so every criterion needs a `measure`."


def prompt(name: str, **values: object) -> str:
    """Return a prompt file of this folder, with its `$names` filled in."""
    return Template(files(__package__).joinpath(name).read_text("utf-8")).substitute(values)


def markdown_sections(sections: Mapping[str, object]) -> str:
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items())


def criteria_json(criteria: Criteria) -> str:
    return f"```json\n{criteria.model_dump_json(exclude_defaults=True)}\n```"


def style_advice(session: Session) -> str:
    return WITH_VIDEO if session.history.request.vision_model else WITHOUT_VIDEO


def judge_manual() -> str:
    """How to write criteria and measures."""
    lines = []
    for name, measure in LIBRARY.items():
        arguments = list(inspect.signature(measure.function).parameters.values())[1:]
        shown = ", ".join(a.name if a.default is a.empty else f"{a.name}={a.default!r}" for a in arguments)
        lines.append(f"{name}({shown}) [{measure.unit}]: {inspect.getdoc(measure.function)}")
    return prompt("judge_manual.md", measures="\n".join(lines), fields=readings.reference("ep"))


def references(session: Session, client: "ModelClient") -> list[Content]:
    """The images and videos that the person gave, in a form that this model takes."""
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
    return content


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
