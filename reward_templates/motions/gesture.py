"""Poses that are held and gestures that are repeated, from a few keyframes."""

import math
import re
from collections.abc import Sequence
from typing import Any

from p2p.reward_templates.body import Limb
from p2p.reward_templates.inline import terms
from p2p.reward_templates.motions.stance import hold_still, keep_stance, stay_in_place
from p2p.reward_templates.recipe import Keyframes, Recipe, rough
from p2p.reward_templates.running import running

Pose = dict[str, Any]
"""A keyframe without its time."""
COUNTED = ("count", "plural", "pace")
STANDING = """
    It stands upright on its feet with its chest and head up, and keeps its balance.
    Never stumble, or walk or step away.
"""
MOST_REPETITIONS = 20
NARROW_SERVO = 0.5
SHORTEST_BEAT = 0.3
"""In seconds. A small robot's servos are no quicker than a large one's."""
MOVE_BEATS = 2.2
"""The time from one pose to the next."""


def arms(r: Recipe, usual: str = "both") -> list[Limb]:
    """Those that the option `side` names."""
    r.require(r.body.arms, "has no arms")
    return _sided(r.body.arms, r.take("side", usual))


def two_legs(r: Recipe, usual: str) -> tuple[Limb, Limb]:
    """The one that the option `side` names, and the other."""
    r.require_biped()
    [leg] = _sided(r.body.legs, side := r.take("side", usual))[:1]
    r.require(side != "both", "does that with one leg: say which")
    return leg, next(other for other in r.body.legs if other is not leg)


def _sided(limbs: list[Limb], side: str) -> list[Limb]:
    return [limb for limb in limbs if side in ("both", side_name(limb))]


def side_name(limb: Limb) -> str:
    return "left" if limb.sign > 0 else "right"


def reach(limb: Limb, forward: float, outward: float, up: float) -> dict[str, tuple[float, float, float]]:
    """For a keyframe's `parts`: the limb's end, so many of its lengths from its shoulder or hip."""
    x, y, z = (
        root + limb.length * way
        for root, way in zip(limb.root, (forward, limb.sign * outward, up), strict=True)
    )
    return {limb.end: (round(x, 2), round(y, 2), round(z, 2))}


def hanging(r: Recipe) -> dict[str, tuple[float, float, float]]:
    """Both hands down by its sides."""
    return {name: place for arm in r.body.arms for name, place in reach(arm, 0.25, 0.3, -0.85).items()}


def _timed(r: Recipe, poses: Sequence[Pose]) -> Keyframes:
    narrow = [a for a in r.robot.actuators if a.kind == "position" and abs(a.scale) * a.high <= NARROW_SERVO]
    r.require(
        not r.body.erect or 2 * len(narrow) < len(r.robot.actuators),
        f"has servos that go {NARROW_SERVO} rad from standing at most. For that, "
        "put `action_scale = 2.5` in its TOML file",
    )
    each = MOVE_BEATS * max(r.body.beat, SHORTEST_BEAT)
    return [{"time": 0.2 + each * number, **pose} for number, pose in enumerate(poses, 1)]


def hold(r: Recipe, *poses: Pose, slack: float = 2.0) -> float:
    """Go through the poses and keep the last. Returns the time from which it is judged."""
    keys = _timed(r, poses)
    if r.modifiers.get("pace") == "slow":
        keys = [key | {"time": 2 * key["time"]} for key in keys]
        fields = {"unit": "m/s", "axis": "speed", "pay": 1.0, "meets": ["pace"], "start": 0.3 * r.first}
        most = rough(0.3 * r.body.speed)
        r.demand("unhurried", "Its torso moves at {}.", "top_speed", at_most=most, **fields)
    settle = round(keys[-1]["time"] + 1.0, 1)
    r.lasts(3.0, settle)
    if r.alone:
        r.sketched(lambda _: [*keys, {"time": r.seconds, **poses[-1]}], planned=False)
        hold_still(r, settle, slack, weight=0.5)
    return settle


def repeat(
    r: Recipe,
    name: str,
    poses: Sequence[Pose],
    far: Pose,
    beats: float,
    of: str,
    values: Sequence[float],
    usual: int = 3,
    **args: str,
) -> float:
    """Go through the poses, then from the last to `far` and back, in so many of the body's beats each time.

    The measure `repetitions` counts them by the quantity `of`, whose `values` in those two poses are given.
    Returns the time at which they begin.
    """
    pace, usual_period = r.take("pace"), beats * max(r.body.beat, SHORTEST_BEAT)
    period = round(usual_period * {"slow": 1.5, "fast": 0.7, "flat out": 0.6}.get(pace, 1), 2)
    keys = _timed(r, poses)
    start, stated = round(keys[-1]["time"] + 0.3, 1), r.has("count")
    if r.asked_seconds and stated:
        period = round(r.asked_seconds / max(r.options["count"], 1), 2)
        r.require(period >= 0.5 * usual_period, "cannot do that many in that time")
    many = r.asked_seconds and max(r.asked_seconds // period, 1)
    count = r.take("count", many or (max(usual, 3) if r.has("plural", "endless") else usual))
    r.require(
        count in range(1, MOST_REPETITIONS + 1),
        f"can be asked for 1 to {MOST_REPETITIONS} in a row, not {count:g}",
    )
    r.accept("plural", "endless", "steadily")
    fields = {
        "args": _counting(of, values, args),
        "axis": "count",
        "start": start - 0.3,
        "weight": 4,
        "scale": count,
    }
    most, noun = count if stated or pace == "slow" else None, name.replace("_", " ")
    counted = r.demand(
        name, f"{noun.capitalize()}: {{}}.", "repetitions", name, at_least=count, at_most=most, **fields
    )
    count = min(max(math.ceil(counted.least or counted.most or 1), 1), MOST_REPETITIONS)
    noun = re.sub("(?<=ch)es$|s$", "", noun) if counted.most == 1 else noun
    r.doing.append(f"do {counted} {noun}")
    r.held, r.seconds, r.steady = (
        count * period,
        max(r.seconds, round(start + count * period + 1.0, 1)),
        False,
    )
    r.rhythm = start, period, count
    _follow(r, name, of, values, args)
    r.observe("cycle", lambda s: terms.cycle(s.stage_time - start, period, count))
    r.observe("cycle_ahead", lambda s: terms.cycle(s.stage_time - start + period / 4, period, count))
    if r.alone:
        cycle = [{"time": start, **poses[-1]}, {"time": start + period / 2, **far}]
        cycle += [{"time": start + period, "repeat_from": start, "times": count}]
        r.sketched(lambda _: [*keys, *cycle, {"time": r.seconds, **poses[-1]}], planned=False)
    return start


def in_time(r: Recipe, name: str, of: str, values: Sequence[float], **args: str) -> None:
    """After `repeat`: another quantity that goes back and forth with it."""
    start, _, count = r.rhythm
    claim, fields = f"So many with its {name.replace('_', ' ')}: {{}}.", {"start": start - 0.3, "weight": 2}
    r.demand(name, claim, "repetitions", name, args=_counting(of, values, args), at_least=count, **fields)
    _follow(r, name, of, values, args)


def _counting(of: str, values: Sequence[float], args: dict[str, str]) -> dict[str, Any]:
    rest, reached = values
    low, high = sorted(rest + share * (reached - rest) for share in (0.3, 0.7))
    return {"of": of, "low": float(low), "high": float(high), **args}


def _follow(r: Recipe, name: str, of: str, values: Sequence[float], args: dict[str, str]) -> None:
    (start, period, count), (rest, reached), part = r.rhythm, values, args.get("a", "")
    measure = "offset" if of in ("above", "ahead", "left") else of
    value = running(measure, args | {"direction": of, "part": part, "parts": part})
    assert value
    r.term(
        name,
        2.0,
        lambda s: terms.near(
            (value(s) - rest) / (reached - rest), terms.cycle(s.stage_time - start, period, count), 0.25
        ),
    )


def stand_through(r: Recipe) -> None:
    """For what the arms do: on its feet, and on the spot unless it is also travelling."""
    r.require_standing()
    if not r.groups & {"travel", "turn"}:
        r.accept("still")
        stay_in_place(r, weight=0.3)
    keep_stance(r)
