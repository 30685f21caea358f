"""What the skills with a hand and an object share: taking hold, holding, and bringing it somewhere."""

from typing import Any

from p2p.envs.arm import has_arm
from p2p.envs.hands import half_height, hand_at
from p2p.envs.robot import FLOOR
from p2p.reward_templates.inline import Expression, StagedState, Tensor, terms
from p2p.reward_templates.motions import arm
from p2p.reward_templates.objects import object_named, place_named
from p2p.reward_templates.recipe import Recipe, rough

TAKING_HOLD = """
    The object starts on the floor, at a random location.
    It moves and lowers its arm, hand and gripper down over and toward the object, and reaches it.
    It opens and closes its fingers and gripper around the object, and grips, grasps, grabs, pinches and
    squeezes it firmly and securely.
"""
NEVER = "Never drop, throw, toss, knock, push, slide, lose or release the object, or let it slip, fall or go."
SECONDS = 3.0
"""To get to an object and take hold of it."""
LEAST_SHARE = 0.95
"""Of the time. A contact may flicker."""
LONGEST_FALL = 0.12
"""In s: from 7 cm."""


def the_object(r: Recipe, verb: str) -> str:
    """That which the step names, or else the last one spoken of, or else the scene's load."""
    robot, phrase = r.robot, r.take("thing")
    r.require(robot.objects, f"has no object to {verb}")
    usual = r.course.thing or robot.roles.get("load", ("",))[0]
    r.course.thing = object_named(robot, phrase or "object") if phrase or not usual else usual
    return r.course.thing


def the_place(r: Recipe, part: str) -> str:
    place = place_named(r.robot, r.take("place", "target"))
    r.require(place != part, f"cannot bring {part} to itself")
    return place


def require_hand(r: Recipe, part: str, verb: str, loose: bool = True) -> None:
    robot = r.robot
    r.require(not robot.freedoms, f"travels, and can be asked to {verb} things only with a fixed base")
    r.require(
        "grippers" in robot.roles,
        f"has no gripper to {verb} with. If it has one, give palms and fingertips in [roles]",
    )
    r.require(robot.things, "was packed by an earlier p2p, and cannot sense a grip. Give its own file")
    r.require(
        not loose or robot.thing_of(part) in robot.loose, f"cannot {verb} {part}, which has no free joint"
    )


def take_hold(r: Recipe, part: str, verb: str) -> None:
    """The terms and inputs that lead the hand to a loose object, and close it there."""
    require_hand(r, part, verb)
    hand = hand_at(r.robot, part)
    r.require(has_arm(r.robot, hand.palm), f"has no arm to {verb} with")
    approach(r, part)
    r.term("square", 0.5, lambda s: terms.near(terms.misalignment(s, part).norm(dim=1), 0, 0.25))
    r.term("from_above", 0.3, lambda s: -terms.pointing(s, part)[:, 2])
    r.term("grip", 1.0, lambda s: terms.gripped(s, part))
    r.term("scrape", -0.5, lambda s: s.touched("whole_body", on="floor"))
    r.observe("misalignment", lambda s: terms.misalignment(s, part))
    r.steady = False


def approach(r: Recipe, part: str) -> None:
    far, close = rough(0.15 * r.robot.size), rough(0.4 * r.robot.part(part).thickness)

    def gap(s: StagedState) -> Tensor:
        return terms.way_to_grasp(s, part).norm(dim=1)

    r.term("approach", 1.0, lambda s: terms.near(gap(s), 0, far))
    r.term("arrive", 0.5, lambda s: terms.near(gap(s), 0, close))
    # Nothing else pays for the fingers until they touch, which noise seldom brings about.
    r.term(
        "close",
        2.0,
        lambda s: terms.near(gap(s), 0, close).square() * terms.near(terms.aperture(s, part), 0, 3 * close),
    )
    # Normalised over a whole reach, the last centimetres would be too small to see.
    r.observe("way_to_grasp", lambda s: terms.way_to_grasp(s, part))
    r.observe("last_of_the_way", lambda s: (terms.way_to_grasp(s, part) / (2 * close)).tanh())
    r.observe("pointing", lambda s: terms.pointing(s, part))
    r.observe("gripped", lambda s: terms.gripped(s, part))


def allow(r: Recipe, seconds: float, hold: float = 1.0) -> None:
    """So long to do it at the usual pace, and then `hold` seconds, or as many as asked, to keep it so."""
    pace, deadline = r.take("pace"), r.take("deadline")
    r.require(deadline is None or 0.5 <= deadline <= 30, "can be given 0.5 to 30 s for that")
    seconds = deadline or round(seconds * {"slow": 2.0, "fast": 0.7, "flat out": 0.6}.get(pace, 1.0), 1)
    r.lasts(hold, settle=seconds)
    r.doing[-1] += f" for {r.asked_seconds:g} s" if r.asked_seconds else ""
    r.doing[-1] += f", getting there within {seconds:g} s" if deadline or pace in ("fast", "flat out") else ""
    tip, usual = r.robot.roles["fingertips"][0], rough(0.3 * r.robot.size)
    fields = {"args": {"part": tip}, "unit": "m/s", "axis": "speed", "usual": 2 * usual}
    most = usual if pace == "slow" else None
    if limit := r.demand(
        "unhurried", "Its hand's top speed is {}.", "top_speed", "hurry", at_most=most, **fields
    ).most:
        limit = r.param("speed_limit", limit)
        r.term("hurry", -3.0, lambda s: (s.vel(tip).norm(dim=1) / limit - 0.7).clamp(min=0))
    r.accept("still", "steadily", "no_falls")


def holds(r: Recipe, part: str) -> None:
    """At the step's end."""
    claim = f"Ends with {part} squeezed between its fingers, and touching nothing else."
    r.course.holding = True
    r.accept("endless")
    fields = {"args": {"part": part}, "start": -r.held, "weight": 2}
    r.demand("holds", claim, "held", "grip", at_least=LEAST_SHARE, **fields)
    never_throws(r, part)


def never_throws(r: Recipe, part: str) -> None:
    fields = {"args": {"part": part}, "scale": 0.5, "weight": 0.5}
    r.demand(
        "not_thrown", f"Never throws or drops {part}.", "thrown", "flying", at_most=LONGEST_FALL, **fields
    )
    r.term("flying", -2.0, lambda s: ~(s.touched(part) | terms.resting(s, part)))


def comes_to_rest(r: Recipe, part: str) -> None:
    most = rough(2 * r.robot.part(part).thickness)
    fields = {"args": {"part": part}, "start": -r.held, "unit": "m/s", "axis": "motion", "scale": 10 * most}
    r.demand("at_rest", f"Ends with {part} moving at {{}}.", "top_speed", "steady", at_most=most, **fields)


def near_enough(r: Recipe, part: str) -> float:
    """How far from its target an object may end, in m."""
    return rough(max(0.75 * r.robot.part(part).thickness, 0.03 * r.robot.size))


def in_the_air(r: Recipe, part: str, place: str) -> bool:
    """Whether the place is a marker above anything that the object could rest on."""
    robot = r.robot
    rise = robot.part(place).home[2] - robot.part(part).home[2]
    return not robot.thing_of(place) and rise > max(robot.part(part).sides)


def arrives(r: Recipe, part: str, place: str, level: bool, more: float = 0.0) -> float:
    """Demands that it end there, or `more` m short. Returns the width of a term for that."""
    fields: dict[str, Any] = {"args": {"a": part, "b": place, "stat": "max", "horizontal": level}}
    fields |= {"unit": "m", "axis": "gap", "start": -r.held, "scale": 0.3 * r.robot.size, "weight": 3}
    claim, most = f"Ends with {part} {{}} from {place}.", arm.tolerance(r, near_enough(r, part)) + more
    gap = r.demand("arrives", claim, "distance", "closer", "arrived", at_most=most, **fields)
    return r.param("arrival_width", 0.6 * max((gap.most or r.robot.size) - more, 0.005))


def bring(r: Recipe, part: str, place: str, over: float, level: bool) -> Expression:
    """Carries it until it is `over` m above its resting place there. Returns the way that is left, (N, 3).

    With `level`, the judge takes no account of how high it then is.
    """
    robot, size = r.robot, r.robot.size
    rise = max(robot.part(part).home[2] - robot.part(place).home[2], 0.0)
    rise = half_height(robot, part) + half_height(robot, place) if robot.thing_of(place) else rise
    clear, rise = rough(1.2 * max(robot.part(part).sides)), rise + over
    close = arrives(r, part, place, level)
    claim, fields = f"Holds {part} for most of its way.", {"args": {"part": part}, "at_least": 0.7}
    r.demand("carries", claim, "carried", "aloft", "dragged", **fields)

    def way(s: StagedState) -> Tensor:
        return terms.way_between(s, part, place, rise)

    def away(s: StagedState) -> Tensor:
        return (way(s)[:, :2].norm(dim=1) / clear).clamp(max=1)

    r.term("closer", 3.0, lambda s: terms.near(way(s).norm(dim=1), 0, 0.12 * size))
    r.term("arrived", 1.5, lambda s: terms.near(way(s).norm(dim=1), 0, close))
    r.term(
        "aloft",
        1.5,
        lambda s: terms.holding(s, part) * (1 - (way(s)[:, 2] / clear + away(s)).abs()).clamp(min=0),
    )
    r.term(
        "dragged",
        -2.0,
        lambda s: ~terms.holding(s, part) * (s.vel(part)[:, :2].norm(dim=1) / (0.1 * size)).clamp(max=2),
    )
    r.observe("way", way)
    r.observe("last_of_its_way", lambda s: (way(s) / clear).tanh())
    return way


def slide(r: Recipe, part: str) -> None:
    """Pushes it onto the target."""
    robot, place = r.robot, the_place(r, part)
    r.require("tip" in robot.roles and place != FLOOR, "has no arm to push with, or no target to push to")
    r.doing.append(f"push {part} onto {place} and leave it there")
    if "grippers" in robot.roles and robot.thing_of(part) in robot.loose:
        return _push_by_hand(r, part, place)
    mover, goal = (
        role if (name,) == robot.roles.get(role) else name
        for role, name in (("load", part), ("target", place))
    )
    r.term("approach", 0.5, lambda s: terms.near(terms.distance(s, "tip", mover), 0, 0.2 * robot.size))
    return arm.bring(r, mover, goal)


def _push_by_hand(r: Recipe, part: str, place: str) -> None:
    """A hand could lift or flick it instead, and must get behind it to steer it."""
    robot, size, thick = r.robot, r.robot.size, r.robot.part(part).thickness
    r.require(not in_the_air(r, part, place), f"has {place} in the air: ask it to carry {part} there")
    r.require(not r.course.holding, f"has {part} in its hand by then: ask it to carry or put that there")
    allow(r, 2 * SECONDS)
    touch = (thick + robot.part(place).thickness) / 2 if robot.thing_of(place) else 0.0
    close = arrives(r, part, place, level=True, more=touch)
    fields = {
        "args": {"part": part, "stat": "max"},
        "at_most": rough(thick / 2),
        "unit": "m",
        "scale": 0.2 * size,
    }
    r.demand("stays_down", f"Raises {part} by {{}}.", "raised", "flying", **fields)
    never_throws(r, part)
    comes_to_rest(r, part)

    def way(s: StagedState) -> Tensor:
        return terms.way_between(s, part, place)[:, :2]

    def behind(s: StagedState) -> Tensor:
        return terms.way_behind(s, part, place, thick)

    r.term("behind", 1.0, lambda s: terms.near(behind(s).norm(dim=1), 0, 0.1 * size))
    r.term("closer", 3.0, lambda s: terms.near(way(s).norm(dim=1), touch, 0.15 * size))
    r.term("arrived", 1.5, lambda s: terms.near(way(s).norm(dim=1), touch, close))
    r.term(
        "steady",
        1.0,
        lambda s: terms.near(way(s).norm(dim=1), touch, close) * terms.near(s.vel(part).norm(dim=1), 0, 0.05),
    )
    r.term("level", 1.0, lambda s: terms.near(s.tilt(part), 0, 0.3))
    r.term("from_above", 0.3, lambda s: -terms.pointing(s, part)[:, 2])
    r.observe("way", way)
    r.observe("behind", behind)
    r.observe("last_of_the_way", lambda s: (terms.way_to_grasp(s, part) / (2 * thick)).tanh())
    r.steady = False
