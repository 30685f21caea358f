"""The websocket's messages: the commands that a viewer sends, and the status that it gets."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from p2p.envs.shot import Camera
from p2p.store.episodes import Segment

MAX_SECONDS = 120.0
Address = Annotated[str, Field(max_length=500)]
Ending = Literal["time", "terminated", "diverged"]


class ManualInput(BaseModel):
    """What the person's controls say: the action itself, or what to add to the policy's."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mode: Literal["offset", "absolute"] = "offset"
    values: list[float] = Field([], max_length=1024)
    """One for each actuator, in its own units. Empty: all zero."""


class ConsoleMessage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EpisodeSetup(ConsoleMessage):
    policy: int | Address
    """An iteration's number, or the address of an openpi server."""
    critic: int | Address | None = None
    pictures: bool = True
    """Whether a server is sent the camera's picture."""
    seed: int = Field(0, ge=0, lt=2**31)
    seconds: float = Field(gt=0, le=MAX_SECONDS)


class Begin(ConsoleMessage):
    """Discards the live episode for a new one. If that cannot start, one that has moved is kept."""

    do: Literal["begin"] = "begin"
    setup: EpisodeSetup


class Press(ConsoleMessage):
    do: Literal["play", "pause", "step", "intervene", "accept", "abandon", "save"]
    setup: EpisodeSetup | None = None
    """What `play`, `step` or `intervene` is meant for. An episode with another is replaced if it has not
    moved yet, and the press is refused if it has. Null: the live episode's, or else the last asked for."""


class Move(ConsoleMessage):
    do: Literal["move"] = "move"
    hand: ManualInput


class Pace(ConsoleMessage):
    do: Literal["pace"] = "pace"
    speed: float = Field(ge=0.01, le=1)


class SetView(ConsoleMessage):
    do: Literal["look"] = "look"
    view: Camera


class Seen(ConsoleMessage):
    """The viewer has shown an update. Only so many are sent ahead of this."""

    do: Literal["seen"] = "seen"


Command = Begin | Press | Move | Pace | SetView | Seen
COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="do")])


class EpisodeStatus(BaseModel):
    """The live episode."""

    serial: int
    """Differs from one episode to the next."""
    setup: EpisodeSetup
    dt: float
    steps: int
    most_steps: int
    segments: list[Segment]
    takeover: int | None
    """The step at which the person took over, while they are in control."""
    ended: Ending | None
    action: list[float]
    proposed: list[float]
    """Both are of the last step."""
    values_from: int
    values: list[float | None]
    """The critic's, which replace those that the viewer has from frame `values_from` on."""


class ConsoleStatus(BaseModel):
    episode: EpisodeStatus | None
    starting: bool
    playing: bool
    speed: float
    view: Camera
    hand: ManualInput
    fault: str
    """Why the last command did nothing, or why it stopped playing."""
    warnings: list[str]
    saved: int | None
    """The number of the episode that was saved last."""


@dataclass(frozen=True)
class ConsoleUpdate:
    status: ConsoleStatus
    jpeg: bytes
    """Empty if the picture has not changed."""
