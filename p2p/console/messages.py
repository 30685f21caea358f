"""The websocket's messages: the commands that a viewer sends, and the status that it gets."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from p2p.console.robot_protocol import Mode
from p2p.envs.conditions import MOST_COMMANDS
from p2p.envs.robot import Robot
from p2p.envs.shot import Camera
from p2p.store.episodes import Segment

MAX_SECONDS = 120.0
Address = Annotated[str, Field(max_length=500)]
Mapping = Annotated[str, Field(max_length=4000)]
Ending = Literal["time", "terminated", "diverged", "stopped"]


class ManualInput(BaseModel):
    """What the person's controls say: the action itself, or what to add to the policy's."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mode: Literal["offset", "absolute"] = "offset"
    values: list[float] = Field([], max_length=1024)
    """One for each actuator, in its own units. Empty: all zero."""


class ConsoleMessage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Joystick(ConsoleMessage):
    """What a policy that follows commands is told to do."""

    drawn: bool = False
    """Leave the commands to chance, as in training. A robot gets `values` all the same."""
    values: list[float] = Field([], max_length=MOST_COMMANDS)
    """The numbers of all the robot's commands, in order. Empty: all zero."""

    def commands(self, robot: Robot) -> np.ndarray | None:
        """(1, numbers), each within its range. None if they are drawn."""
        if self.drawn or not robot.commands:
            return None
        low, high = np.concatenate([(command.low, command.high) for command in robot.commands], axis=1)
        return np.clip(self.values or 0.0, low, high)[None]


class EpisodeSetup(ConsoleMessage):
    policy: int | Address
    """An iteration's number, or the address of an openpi server."""
    critic: int | Address | None = None
    pictures: bool = True
    """Whether a server is sent the camera's picture."""
    mapping: Mapping = ""
    """What a server is sent, as lines of `its key = our key`. Empty: the default keys."""
    seed: int = Field(0, ge=0, lt=2**31)
    seconds: float = Field(gt=0, le=MAX_SECONDS)
    robot: Address | None = None
    """The HOST:PORT of a robot to run on, in place of the simulator. It has no critic and no seed."""


class Begin(ConsoleMessage):
    """Discards the live episode for a new one. If that cannot start, one that has moved is kept."""

    do: Literal["begin"] = "begin"
    setup: EpisodeSetup


class Press(ConsoleMessage):
    do: Literal["play", "pause", "step", "intervene", "accept", "abandon", "save", "home"]
    """`home` is for a robot, on which `pause` and `abandon` mean damping."""
    setup: EpisodeSetup | None = None
    """What `play`, `step` or `intervene` is meant for. An episode with another is replaced if it has not
    moved yet, and the press is refused if it has. Null: the live episode's, or else the last asked for."""


class Move(ConsoleMessage):
    do: Literal["move"] = "move"
    hand: ManualInput


class Steer(ConsoleMessage):
    do: Literal["steer"] = "steer"
    joystick: Joystick


class Pace(ConsoleMessage):
    do: Literal["pace"] = "pace"
    speed: float = Field(ge=0.01, le=1)


class SetView(ConsoleMessage):
    do: Literal["look"] = "look"
    view: Camera


class Cancel(ConsoleMessage):
    """Stops waiting for the policy's server, and pauses. Any `play` or `step` behind the wait is dropped."""

    do: Literal["cancel"] = "cancel"


class Seen(ConsoleMessage):
    """The viewer has shown an update. Only so many are sent ahead of this."""

    do: Literal["seen"] = "seen"


Command = Begin | Press | Move | Steer | Pace | SetView | Cancel | Seen
COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="do")])


class RobotStatus(BaseModel):
    mode: Mode | None
    """As the robot reports it. Null while it does not."""
    moving: bool
    """It has been asked for home, and not stopped since."""
    reason: str
    """Why it was stopped."""
    missed: int
    """Steps that the console was too late for. The robot kept its targets, and the recording skips them."""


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
    commands: list[float] | None
    """What the policy reads now. Null if it follows none."""
    velocity: list[float] | None
    """Forward, left and turning, as reached. Only a simulator knows it."""
    robot: RobotStatus | None


class Waiting(BaseModel):
    server: str
    """Its name, for people."""
    seconds: int
    blocks: bool
    """Whether a command is waiting, so that later ones wait too unless `Cancel` is sent."""


class ConsoleStatus(BaseModel):
    episode: EpisodeStatus | None
    asked: EpisodeSetup | None
    """The last that was asked for, whether or not it started."""
    starting: bool
    waiting: Waiting | None
    """For the policy's server."""
    playing: bool
    speed: float
    view: Camera
    hand: ManualInput
    joystick: Joystick
    fault: str
    """Why the last command did nothing, or why it stopped playing. A policy's stays until that works."""
    field: str | None
    """The part of the setup that a fault or warning is about."""
    warnings: list[str]
    saved: int | None
    """The number of the episode that was saved last."""


@dataclass(frozen=True)
class ConsoleUpdate:
    status: ConsoleStatus
    jpeg: bytes
    """Empty if the picture has not changed."""
