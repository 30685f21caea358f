"""What a session asks of its environment besides the robot: commands, randomisation, terrain, sensors,
actions and a clip."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from p2p.envs.errors import EnvError
from p2p.envs.robot import VELOCITY, ClipInfo, Command, Robot

TERRAINS = ("rough", "slope", "stairs")
END_EFFECTOR = "end_effector"
"""What a reward file's ACTIONS calls those of `Conditions.end_effector`."""
STRIP = 0.75
"""In robot sizes: generated terrain is level this far ahead of the start, and behind."""
MOST_COMMANDS = 16
"""Numbers, in all of them together."""
RESTING, UNUSED = 0.1, 0.25
"""The share of velocity commands that ask for nothing, and of their numbers that are 0."""
VELOCITY_MEANING = (
    f"m/s forward, m/s left and rad/s to the left, as it faces. Each is 0 in {UNUSED:.0%} of draws, and all "
    f"are in {RESTING:.0%}. "
)
Ranges = list[tuple[float, float]]


@dataclass(frozen=True)
class Randomisation:
    """Drawn for each episode. A range is of factors on the model's own value."""

    mass: tuple[float, float] = (1.0, 1.0)
    friction: tuple[float, float] = (1.0, 1.0)
    gains: tuple[float, float] = (1.0, 1.0)
    """For each actuator by itself."""
    com: float = 0.0
    """The most that the root's centre of mass moves, in m."""
    delay: float = 0.0
    """The most that an action is late, in s."""
    noise: float = 0.0
    """A factor on the usual noise of a deployable robot's sensors."""
    push: float = 0.0
    """The most that a push changes the root's horizontal velocity by, in m/s."""
    push_every: float = 4.0
    worst: bool = False
    """`com`, `delay` and `push` are always at their most."""

    def in_words(self) -> list[str]:
        """What varies."""
        words = {
            "mass": "mass by {:g} to {:g} times",
            "friction": "friction by {:g} to {:g} times",
            "gains": "gains by {:g} to {:g} times",
            "com": "the centre of mass by up to {:g} m",
            "delay": "a delay of up to {:g} s",
            "noise": "{:g} times the usual sensor noise",
            "push": f"a push of up to {{:g}} m/s about every {self.push_every:g} s",
        }
        values = {name: v for name in words if (v := getattr(self, name)) != getattr(Randomisation, name)}
        return [words[name].format(*v if isinstance(v, tuple) else [v]) for name, v in values.items()]

    def changed(self, changes: dict[str, Any]) -> "Randomisation":
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in changes.items()}
        return replace(self, **values)


@dataclass(frozen=True)
class Conditions:
    deployable: bool = False
    terrain: str = ""
    """One of `TERRAINS`. This and `deployable` act when a robot is packed."""
    commands: dict[str, Ranges] = field(default_factory=dict)
    """By name, the least and the most of each of its numbers."""
    command_seconds: float = 4.0
    randomise: dict[str, Any] = field(default_factory=dict)
    """Fields of a `Randomisation`. They go over the robot's own, and apply to judging too."""
    end_effector: bool = False
    """Its arms take end-effector actions. This too acts when a robot is packed."""
    clip: ClipInfo | None = None

    def __post_init__(self) -> None:
        if isinstance(self.clip, dict):  # from a job's spec
            object.__setattr__(self, "clip", ClipInfo.of(self.clip))
        if self.terrain and self.terrain not in TERRAINS:
            raise EnvError(f"Unknown terrain {self.terrain!r}. Known: {', '.join(TERRAINS)}.")
        object.__setattr__(self, "commands", {n: _ranges(n, given) for n, given in self.commands.items()})
        if sum(map(len, self.commands.values())) > MOST_COMMANDS:
            raise EnvError(f"Commands may have {MOST_COMMANDS} numbers in all. Remove some.")
        if not (_is_number(self.command_seconds) and self.command_seconds >= 0.1):
            raise EnvError("COMMAND_SECONDS must be a number of seconds, 0.1 or more.")

    def applied_to(self, robot: Robot) -> Robot:
        if self.randomise.get("push") and not robot.freedoms:
            raise EnvError(f"{robot.id} has a fixed base, so it cannot be pushed.")
        commands = tuple(self._command(name, ranges) for name, ranges in self.commands.items())
        return replace(robot, commands=commands, push=self.randomise.get("push", robot.push), clip=self.clip)

    def _command(self, name: str, ranges: Ranges) -> Command:
        low, high = zip(*ranges, strict=True)
        spans = ", ".join(f"{least:g} to {most:g}" for least, most in ranges)
        what = VELOCITY_MEANING * (name == VELOCITY)
        return Command(
            name, len(ranges), f"{what}Drawn every {self.command_seconds:g} s: {spans}.", low, high
        )


def usual_velocities(robot: Robot, top_speed: float | None = None) -> Ranges:
    """For a `VELOCITY` command: what a robot of its size walks at, as far as it is free to."""
    natural = math.sqrt(9.81 * robot.standing_height) if robot.feet else robot.size / 3
    wide = len(robot.feet) > 2
    usual = (0.6 if wide or "roll" not in robot.freedoms else 0.25) * natural
    tops = {"x": top_speed or usual, "y": min(top_speed or usual, usual) / 2, "yaw": 1.0 if wide else 0.5}
    most = (float(f"{top:.2g}") * (way in robot.freedoms) for way, top in tops.items())
    return [(0.0 - top, top) for top in most]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _ranges(name: Any, given: Any) -> Ranges:
    listed = isinstance(given, list | tuple) and given
    pairs = [given] if not listed or all(map(_is_number, given)) else given
    sound = (isinstance(p, list | tuple) and len(p) == 2 and all(map(_is_number, p)) for p in pairs)
    if not (isinstance(name, str) and name.isidentifier() and all(sound) and all(a <= b for a, b in pairs)):
        raise EnvError(
            f"The command {name!r} needs a plain name, and its least and most, such as (0.5, 2.0), or a list "
            f"of those. It has {given!r}."
        )
    if name == VELOCITY and len(pairs) != 3:
        raise EnvError(
            f"The command {VELOCITY} has three ranges: m/s forward, m/s left and rad/s to the left."
        )
    return [(float(least), float(most)) for least, most in pairs]
