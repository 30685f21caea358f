"""Reads a reward file's `SKETCH`: a few keyframes of a motion, in the format of `sketch.md`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

from p2p.envs.clip import FASTEST, SLOWEST
from p2p.envs.errors import UnknownName
from p2p.envs.robot import Robot
from p2p.envs.skeleton import twin_joints, twin_parts
from p2p.envs.user_code import CodeError

ANGLES = ("roll", "pitch", "yaw")
ROOT = (*ANGLES, "x", "y")
POSE_KEYS = ("time", *ROOT, "joints", "parts", "on", "mirror", "swap", "air")
LOOP_KEYS = ("time", *ROOT, "repeat_from", "times")
MAX_KEYFRAMES = 200
MAX_SECONDS = 600
MAX_NUMBER = 1e5
SHORTEST_LOOP = 0.1

Place = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Keyframe:
    """What its author stated, in rad and m. All else is left to whoever poses it."""

    time: float
    root: dict[str, float] = field(default_factory=dict)
    """Any of `ROOT`."""
    joints: dict[int, float] = field(default_factory=dict)
    """By column of `joint_pos`. They may lie past their limits."""
    parts: dict[int, Place] = field(default_factory=dict)
    on: frozenset[int] = frozenset()
    """Both by the parts' columns."""
    air: bool = False


@dataclass(frozen=True)
class Loop:
    """Keyframe `last` has the pose of keyframe `first` again, and ends the first cycle."""

    first: int
    last: int
    times: int | None
    """Cycles in all. None: to the end of the episode."""


@dataclass(frozen=True)
class Playback:
    """The session's clip, from `time` on."""

    time: float
    speed: float
    loop: bool


@dataclass(frozen=True)
class Sketch:
    keyframes: tuple[Keyframe, ...]
    loop: Loop | None = None
    clip: Playback | None = None
    """In place of keyframes."""

    @classmethod
    def parse(cls, entries: Any, robot: Robot) -> "Sketch":
        if not isinstance(entries, list | tuple) or not 0 < len(entries) <= MAX_KEYFRAMES:
            raise CodeError(
                f"SKETCH must be a list of 1 to {MAX_KEYFRAMES} keyframes, such as "
                '[{"time": 0.5, "pitch": 20}]. For a motion that repeats, use "repeat_from".'
            )
        if any(isinstance(entry, dict) and "clip" in entry for entry in entries):
            return cls((), clip=_playback(entries, robot))
        sketch = cls(())
        for number, entry in enumerate(entries, 1):
            try:
                sketch = sketch._with(entry, robot)
            except (CodeError, UnknownName) as error:
                raise CodeError(f"SKETCH keyframe {number}: {error}") from None
        if sketch.keyframes[-1].air and not (sketch.loop and sketch.loop.times is None):
            raise CodeError(
                f'SKETCH keyframe {len(entries)}: it is in the air and never lands. Add one without "air".'
            )
        return sketch

    @property
    def seconds(self) -> float:
        """When it ends: never, if it repeats to the end of the episode."""
        if not self.keyframes or not self.loop:
            return self.keyframes[-1].time if self.keyframes else -math.inf
        start, end = (self.keyframes[index].time for index in (self.loop.first, self.loop.last))
        return max(start + (end - start) * (self.loop.times or math.inf), self.keyframes[-1].time)

    def _with(self, entry: Any, robot: Robot) -> "Sketch":
        if not isinstance(entry, dict) or "time" not in entry:
            raise CodeError('it must be a dict with a "time" in seconds, such as {"time": 0.5, "pitch": 20}.')
        allowed = LOOP_KEYS if "repeat_from" in entry else POSE_KEYS
        if unknown := [key for key in entry if key not in allowed]:
            kind = 'one with "repeat_from"' if "repeat_from" in entry else "a pose"
            raise CodeError(
                f"{unknown[0]!r} is not a key of {kind}, which takes {', '.join(allowed)}. "
                'Joint angles go in "joints", and "times" goes with "repeat_from".'
            )
        time = _number(entry["time"], '"time"')
        if not 0 <= time <= MAX_SECONDS:
            raise CodeError(f'"time" is {time:g}. Give seconds from 0 to {MAX_SECONDS}.')
        if self.seconds == math.inf:
            raise CodeError('it follows a loop that never ends. Give that loop "times", or remove this.')
        if time < self.seconds + 1e-6:
            raise CodeError(
                f"its time is {time:g} s, but what comes before lasts to {self.seconds:g} s. Make it later."
            )
        if "repeat_from" in entry:
            return self._with_loop(entry, Keyframe(time, _root(entry, robot)))
        key = _pose(entry, time, robot)
        if key.air and key.on and self.keyframes and self.keyframes[-1].air:
            raise CodeError(
                'it is in mid-flight, since it and the one before have "air". Remove "on", or land first '
                'with a keyframe without "air".'
            )
        return replace(self, keyframes=(*self.keyframes, key))

    def _with_loop(self, entry: dict[str, Any], end: Keyframe) -> "Sketch":
        if self.loop:
            raise CodeError("a sketch has one loop at most. Write out the other with a Python `for`.")
        start, times = _number(entry["repeat_from"], '"repeat_from"'), entry.get("times")
        found = [index for index, key in enumerate(self.keyframes) if abs(key.time - start) < 1e-6]
        if not found:
            known = ", ".join(f"{key.time:g}" for key in self.keyframes) or "add one first"
            raise CodeError(
                f'"repeat_from" is {start:g}, but must be the time of an earlier keyframe: {known}.'
            )
        if end.time - start < SHORTEST_LOOP - 1e-9:
            raise CodeError(f"its cycle lasts {end.time - start:g} s. Make it {SHORTEST_LOOP} s or longer.")
        if times is not None and (_number(times, '"times"') < 1 or times != int(times)):
            raise CodeError(
                f'"times" is {times:g}. Give a whole number from 1, or omit it to go on for ever.'
            )
        if all(key.air for key in self.keyframes[found[0] :]):
            raise CodeError('its cycle never lands. Give it a keyframe without "air".')
        end = replace(self.keyframes[found[0]], time=end.time, root=end.root)
        return Sketch((*self.keyframes, end), Loop(found[0], len(self.keyframes), times and int(times)))


def _playback(entries: Sequence[Any], robot: Robot) -> Playback:
    if not robot.clip:
        raise CodeError('SKETCH has a "clip", but there is none. Give one to `p2p run` with --motion FILE.')
    entry = entries[0]
    if len(entries) > 1 or not {"time", "clip"} <= entry.keys() <= {"time", "clip", "loop"}:
        raise CodeError(
            'A SKETCH with a clip has one entry, such as {"time": 0.8, "clip": 1.0, "loop": True}.'
        )
    time, speed = _number(entry["time"], 'SKETCH\'s "time"'), _number(entry["clip"], 'SKETCH\'s "clip"')
    if not (0 <= time <= MAX_SECONDS and SLOWEST <= speed <= FASTEST):
        raise CodeError(
            f'In SKETCH, "time" is from 0 to {MAX_SECONDS} s, and "clip" a speed from '
            f"{SLOWEST:g} to {FASTEST:g}."
        )
    return Playback(time, speed, _flag(entry, "loop"))


def _pose(entry: dict[str, Any], time: float, robot: Robot) -> Keyframe:
    stated = _root(entry, robot), _joints(entry, robot), _parts(entry, robot), _on(entry, robot)
    key = Keyframe(time, *stated, air=_flag(entry, "air"))
    if (key.air or key.on) and ("z" not in robot.freedoms or robot.swims):
        raise CodeError(f'{robot.id} neither stands on the floor nor leaves it. Remove "air" and "on".')
    mirror, swap = _flag(entry, "mirror"), _flag(entry, "swap")
    if (mirror or swap) and all(column == twin for column, (twin, _) in twin_joints(robot).items()):
        raise CodeError(f'{robot.id} has no left-right pairs of joints. Remove "mirror" and "swap".')
    if mirror:
        other = _swapped(key, robot)
        key = replace(
            key, joints=other.joints | key.joints, parts=other.parts | key.parts, on=other.on | key.on
        )
    return _swapped(key, robot) if swap else key


def is_symmetric(key: Keyframe, robot: Robot) -> bool:
    """It says the same of both sides of a robot that is free to move."""
    other = _swapped(key, robot)
    return (
        bool(robot.freedoms)
        and not key.root.get("roll")
        and (key.on, key.parts.keys(), key.joints.keys())
        == (other.on, other.parts.keys(), other.joints.keys())
        and all(abs(value - other.joints[column]) < 0.01 for column, value in key.joints.items())
        and all(
            a == b or (a is not None and b is not None and abs(a - b) < 0.01)
            for part, place in key.parts.items()
            for a, b in zip(place, other.parts[part], strict=True)
        )
    )


def _swapped(key: Keyframe, robot: Robot) -> Keyframe:
    """Its mirror image. What has no twin stays as it is."""
    twins = twin_joints(robot)
    joints = {}
    for column, value in key.joints.items():
        twin, sign = twins.get(column, (column, 1))
        joints[twin] = robot.joints[twin].home + sign * (value - robot.joints[column].home)
    parts = {robot.index(name)[0]: robot.index(twin)[0] for name, twin in twin_parts(robot).items()}
    middle = robot.parts[0].home[1]
    return replace(
        key,
        root={name: -value if name in ("roll", "yaw", "y") else value for name, value in key.root.items()},
        joints=joints,
        parts={
            parts.get(i, i): (x, y if y is None else 2 * middle - y, z) for i, (x, y, z) in key.parts.items()
        },
        on=frozenset(parts.get(part, part) for part in key.on),
    )


def _parts(entry: dict[str, Any], robot: Robot) -> dict[int, Place]:
    places: dict[int, Place] = {}
    for name, place in _table(entry, "parts", '{"head": (0.1, None, 1.2)}').items():
        if not isinstance(place, list | tuple) or len(place) != 3:
            raise CodeError(f"the place of {name!r} must be (forward, left, up) in m, with None for any.")
        x, y, z = (value if value is None else _number(value, f"the place of {name!r}") for value in place)
        columns = _own(robot, name)
        if len(columns) > 1 and None not in (x, y, z):
            raise CodeError(
                f"{name!r} is {len(columns)} parts, which cannot all be in one place. Name one and "
                'add "mirror": True, or give None where they differ.'
            )
        places |= dict.fromkeys(columns, (x, y, z))
    return places


def _on(entry: dict[str, Any], robot: Robot) -> frozenset[int]:
    names = entry.get("on", ())
    if not isinstance(names, str | list | tuple | set):
        raise CodeError('"on" must be a part or a role, or a list of them, such as ["feet", "hands"].')
    return frozenset(_own(robot, *[names] if isinstance(names, str) else names))


def _own(robot: Robot, *names: str) -> list[int]:
    columns = robot.index(*names)
    if objects := [robot.parts[i].name for i in columns if robot.parts[i].name in robot.objects]:
        raise CodeError(f"{objects[0]!r} is a task object, and a sketch poses only the robot. Remove it.")
    return columns


def _root(entry: dict[str, Any], robot: Robot) -> dict[str, float]:
    root = {name: _number(entry[name], f'"{name}"') for name in ROOT if name in entry}
    for name, value in root.items():
        if value and name not in robot.freedoms:
            free = f"is free in {', '.join(robot.freedoms)} only" if robot.freedoms else "is fixed"
            raise CodeError(f'the root of {robot.id} {free}. Remove "{name}".')
    return {name: math.radians(value) if name in ANGLES else value for name, value in root.items()}


def _joints(entry: dict[str, Any], robot: Robot) -> dict[int, float]:
    names, joints = [joint.name for joint in robot.joints], {}
    stated = _table(entry, "joints", '{"*knee": -60}')
    for pattern in sorted(stated, key=lambda pattern: pattern in names):  # a full name beats a pattern
        value = _number(stated[pattern], f"joint {pattern!r}")
        matched = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        for column in map(robot.joint_index, matched or [pattern]):
            joints[column] = math.radians(value) if robot.joints[column].kind == "hinge" else value
    return joints


def _table(entry: dict[str, Any], key: str, example: str) -> dict[str, Any]:
    table = entry.get(key, {})
    if not isinstance(table, dict) or not all(isinstance(name, str) for name in table):
        raise CodeError(f'"{key}" must be a dict by name, such as {example}.')
    return table


def _flag(entry: dict[str, Any], key: str) -> bool:
    if not isinstance(value := entry.get(key, False), bool):
        raise CodeError(f'"{key}" must be True or False, not {value!r:.40}.')
    return value


def _number(value: Any, what: str) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and abs(value) <= MAX_NUMBER):
        raise CodeError(f"{what} must be a number between ±{MAX_NUMBER:g}, not {value!r:.40}.")
    return float(value)
