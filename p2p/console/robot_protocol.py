"""What the console and a robot send each other: one JSON object to a UDP datagram.

Every list of joint values is in the order of `Hello.joints`, in rad or m.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

VERSION, PORT, MOST_BYTES = 1, 7600, 65_507
TIMEOUT = 0.09
"""In s. It leaves the robot's loop 10 ms to be in damping within 100 ms."""
LONGEST_STEP = 0.05

Mode = Literal["limp", "homing", "holding", "running", "damping"]
MOVING: tuple[Mode, ...] = ("homing", "holding", "running")


class Packet(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Hello(Packet):
    """The robot answers with a `Refusal`, or with a `RobotState` every `dt` seconds from then on."""

    kind: Literal["hello"] = "hello"
    version: int = VERSION
    joints: list[str] = []
    dt: float = 0.02


class Control(Packet):
    """The answer to each `RobotState`. Torque is kp * (target - position) - kd * speed."""

    kind: Literal["control"] = "control"
    link: str
    seq: int
    seen: float
    """The `time` of the newest state that the console has. Its age is what the watchdog measures."""
    do: Literal["stop", "home", "run", "leave"]
    """`leave` is a `stop` that also frees the robot for another console."""
    stops: int
    """The robot's, when the person asked for home. A request from before the last stop moves nothing."""
    target: list[float]
    kp: list[float]
    kd: list[float]


class Refusal(Packet):
    kind: Literal["refusal"] = "refusal"
    reason: str


class Sensed(BaseModel):
    """The base's axes are x forward, y left and z up while it stands."""

    time: float
    """In s, on the robot's own steady clock."""
    quat: tuple[float, float, float, float]
    """The base's orientation, wxyz."""
    gyro: tuple[float, float, float]
    """In rad/s, about the base's axes."""
    position: list[float]
    speed: list[float]
    torque: list[float]
    base_position: tuple[float, float, float] | None = None
    """In m, with z above the floor. It only places the picture."""


class RobotState(Packet, Sensed):
    kind: Literal["state"] = "state"
    link: str
    """Drawn by the robot for each console."""
    seq: int
    heard: float
    """The newest `Control.seen`."""
    mode: Mode
    stops: int
    """How often it has gone to damping."""
    reason: str
    """Why it last did."""


TO_ROBOT: TypeAdapter[Hello | Control] = TypeAdapter(Annotated[Hello | Control, Field(discriminator="kind")])
TO_CONSOLE: TypeAdapter[RobotState | Refusal] = TypeAdapter(
    Annotated[RobotState | Refusal, Field(discriminator="kind")]
)
