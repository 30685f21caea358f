"""Grippers and hands, found from a robot's shape, and what it means for one to hold an object.

The tests of a grasp take any `Readings`, so rewards and judges apply the same ones.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from p2p.envs.arrays import Array, namespace
from p2p.envs.errors import UnknownName
from p2p.envs.readings import Readings
from p2p.envs.robot import FLOOR, OTHERS, Part, Robot, per_robot
from p2p.envs.skeleton import chain

LONGEST_FINGER, FINGER_SHARE = 0.3, 0.2
"""From the palm: in m, and on a robot that travels as a share of its size. Longer branches are limbs."""
TIP_SHARE = 0.7
"""A branch that ends short of this share of the longest one is a linkage, and no finger."""
JAW_WORDS = ("jaw", "finger", "gripper", "thumb", "claw")
NEAR_CENTRE = 0.2
"""In a hand's reach: a site that is nearer than this to the middle of its fingertips marks it."""
OPPOSED = math.cos(math.radians(110))
"""Forces further apart than this squeeze an object. Nearer ones only bear it, as a tray or a cradle does."""
FIRM_SHARE = 0.05
"""Of the largest force on a hand. A part that presses less only brushes the object."""


@dataclass(frozen=True)
class Hand:
    """Its vectors are in world axes, in the standing pose."""

    palm: str
    fingers: tuple[str, ...]
    """Every body of them that collides."""
    tips: tuple[str, ...]
    centre: np.ndarray
    """Between the ends of its fingertips."""
    along: np.ndarray
    """The way that it points."""
    across: np.ndarray
    """The way that it closes."""
    reach: float
    """From the palm to the furthest fingertip's end, in m."""


def hand_roles(robot: Robot, given: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """`palms`, `fingertips`, `fingers` and `grippers`. The first two may be `given`."""
    found = _inferred(robot)
    palms = list(given.get("palms", found))
    tips = list(given.get("fingertips", [tip for palm in palms for tip in found.get(palm, ())]))
    hands = _hands(robot, palms, tips)
    roles = {"palms": [hand.palm for hand in hands], "fingertips": [t for hand in hands for t in hand.tips]}
    roles["fingers"] = [finger for hand in hands for finger in hand.fingers]
    roles["grippers"] = list(dict.fromkeys(name for hand in hands for name in _rigid(robot, hand.palm)))
    roles["grippers"] += [finger for finger in roles["fingers"] if finger not in roles["grippers"]]
    return roles if hands else {}


@per_robot
def hands_of(robot: Robot) -> list[Hand]:
    return _hands(robot, robot.roles.get("palms", ()), robot.roles.get("fingertips", ()))


@per_robot
def hand_at(robot: Robot, name: str) -> Hand:
    """The one nearest to this part in the standing pose."""
    if not (hands := hands_of(robot)):
        raise UnknownName("role", "grippers", robot.id, robot.roles)
    return min(hands, key=lambda hand: math.dist(hand.centre, robot.part(name).home))


def grasp_point(robot: Robot, hand: Hand) -> str | None:
    """The site between its fingertips, which moves with its palm."""
    joints = chain(robot, robot.index(hand.palm)[0])
    gaps = {
        part.name: math.dist(part.home, hand.centre)
        for column, part in enumerate(robot.parts)
        if part.kind == "site" and part.name not in robot.objects and chain(robot, column) == joints
    }
    nearest = min(gaps, key=gaps.__getitem__, default=None)
    return nearest if nearest and gaps[nearest] < NEAR_CENTRE * hand.reach else None


@per_robot
def in_own_axes(robot: Robot, name: str, *vector: float) -> list[float]:
    """A vector of the standing pose, along the axes of that part's body."""
    w, *axis = robot.part(name).quat
    twice = 2 * np.cross(vector, axis)
    return (vector + w * twice + np.cross(twice, axis)).tolist()


def _hands(robot: Robot, palms: Sequence[str], tips: Sequence[str]) -> list[Hand]:
    own = {palm: [tip for tip in tips if palm in robot.lineage(tip)] for palm in palms}
    return [_hand(robot, palm, tips) for palm, tips in own.items() if len(tips) > 1]


def _hand(robot: Robot, palm: str, tips: list[str]) -> Hand:
    middle, arm = np.array(robot.part(palm).home), chain(robot, robot.index(palm)[0])
    wrist = robot.joints[arm[-1]].anchor if arm else middle
    ends = np.array([_far_end(robot.part(tip), wrist) for tip in tips])
    chains = ([robot.joints[j] for j in chain(robot, robot.index(tip)[0]) if j not in arm] for tip in tips)
    knuckles = [(joints[0], end) for joints, end in zip(chains, ends, strict=True) if joints]
    along = _unit(
        ends.mean(0) - np.mean([joint.anchor for joint, _ in knuckles] or [robot.part(palm).home], axis=0)
    )
    across = max((a - b for a in ends for b in ends), key=np.linalg.norm)
    if len(tips) == 2 and knuckles:  # the way that a jaw moves is surer than where its shape ends
        joint, end = knuckles[0]
        across = np.array(joint.axis) if joint.kind == "slide" else np.cross(joint.axis, end - joint.anchor)
    below = (p for p in robot.parts if p.kind == "body" and palm in robot.lineage(p.name))
    fingers = tuple(part.name for part in below if part.collides and part.name not in _rigid(robot, palm))
    across, reach = _unit(across - along * (across @ along)), np.linalg.norm(ends - middle, axis=1).max()
    return Hand(palm, fingers, tuple(tips), ends.mean(0), along, across, float(reach))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1.0)


def _far_end(part: Part, place: Sequence[float] | np.ndarray) -> np.ndarray:
    return max(np.reshape(part.ends or part.home, (-1, 3)), key=lambda end: math.dist(end, place))


def _rigid(robot: Robot, body: str) -> list[str]:
    """It, and the bodies that hang from it with no joint between."""
    moved = {joint.moves for joint in robot.joints}
    children = (p.name for p in robot.parts if p.kind == "body" and p.parent == body and p.name not in moved)
    return [body, *(name for child in children for name in _rigid(robot, child))]


def _inferred(robot: Robot) -> dict[str, list[str]]:
    """By palm, its fingertips. A palm is where short jointed branches part, or a jaw meets a fixed one."""
    bodies = [p for p in robot.parts if p.kind == "body" and p.name not in robot.objects]
    solid, moved = [p.name for p in bodies if p.collides], {joint.moves for joint in robot.joints}
    inner = {name for body in solid for name in robot.lineage(body)[1:]}
    legs = {name for foot in robot.feet for name in robot.lineage(foot)}
    longest = min(LONGEST_FINGER, FINGER_SHARE * robot.size) if robot.freedoms else LONGEST_FINGER
    ends, found = [name for name in solid if name not in inner], {}
    deepest_first = sorted(bodies, key=lambda part: -len(robot.lineage(part.name)))
    for single_jaw, palm in itertools.product((False, True), deepest_first):
        below = {end: robot.lineage(end) for end in ends if palm.name in robot.lineage(end)[1:]}
        branches = {end: lineage[: lineage.index(palm.name)] for end, lineage in below.items()}
        gaps = {
            end: math.dist(_far_end(robot.part(end), palm.home), palm.home)
            for end, branch in branches.items()
            if moved & {*branch}
        }
        if not gaps or max(gaps.values()) > longest or palm.name in legs:
            continue
        tips = [end for end, gap in gaps.items() if gap >= TIP_SHARE * max(gaps.values())]
        jaw = len(tips) == 1 == len(branches[tips[0]]) and any(w in tips[0].lower() for w in JAW_WORDS)
        if (jaw and palm.collides) if single_jaw else len({branches[tip][-1] for tip in tips}) > 1:
            found[palm.name], ends = tips + [palm.name] * jaw, [end for end in ends if end not in below]
    return {part.name: found[part.name] for part in bodies if part.name in found}


def gripped(r: Readings[Any], name: str) -> Array:
    """(N,) bool: two parts of the robot's hands squeeze the object between them."""
    parts, [thing], _ = r.robot.pair_index(("grippers",), _thing(r.robot, name))
    forces = r.pair_force[:, parts, thing]
    sizes = (forces * forces).sum(2) ** 0.5
    firm = sizes > FIRM_SHARE * namespace(sizes).amax(sizes, 1)[:, None]
    opposed = (forces[:, :, None] * forces[:, None]).sum(3) < OPPOSED * sizes[:, :, None] * sizes[:, None]
    return (opposed & firm[:, :, None] & firm[:, None]).any(2).any(1)


def resting(r: Readings[Any], name: str) -> Array:
    """(N,) bool: during the step, the object touched the floor or another object."""
    robot, own = r.robot, _thing(r.robot, name)
    others = [
        robot.things.index(t) for t in robot.things if t != own and t in (FLOOR, OTHERS, *robot.objects)
    ]
    return abs(r.pair_force[:, robot.pair_index((own,), FLOOR)[0]][:, :, others]).sum((1, 2, 3)) > 0


def only_in_hand(r: Readings[Any], name: str) -> Array:
    """(N,) bool: nothing but a hand touched it, and it is not in the floor. It may be in the air."""
    robot, own = r.robot, _thing(r.robot, name)
    arms = [body for body in robot.roles["whole_body"] if body not in robot.roles.get("grippers", ())]
    clear = ~resting(r, own) & (r.clearance(own) > 0)
    return clear & ~r.touched(*arms, on=own) if arms else clear


def held(r: Readings[Any], name: str) -> Array:
    """(N,) bool: it is gripped, and nothing else bears it."""
    return gripped(r, name) & only_in_hand(r, name)


def dropped(r: Readings[Any], name: str) -> Array:
    """(N,) bool: it touches something other than a hand, or is out of the reach of every palm."""
    robot, away = r.robot, ~only_in_hand(r, name)
    near = away & ~away
    for hand in hands_of(robot):
        gap = r.pos(name) - r.pos(hand.palm)
        near = near | ((gap * gap).sum(1) < (hand.reach + max(robot.part(name).sides, default=0)) ** 2)
    return away | ~near


def opening(r: Readings[Any], name: str) -> Array:
    """(N,): how far an object's joint is from shut (0) to its other limit (1)."""
    shut, opened = travel_of(r.robot, name)
    return (r.joint(r.robot.joint_of(name).name) - shut) / (opened - shut)


def travel_of(robot: Robot, name: str) -> tuple[float, float]:
    """Its joint's positions when it is shut and open. Shut is the limit nearest to 0, where it is drawn."""
    joint = robot.joint_of(name)
    if not joint.limits:
        raise ValueError(f"the joint {joint.name} has no range, so nothing says when it is open")
    shut, opened = sorted(joint.limits, key=abs)
    return (0.0, max(joint.limits)) if abs(shut) > 0.5 * abs(opened) else (shut, opened)


def half_height(robot: Robot, name: str) -> float:
    """Of the box around an object, as it starts."""
    sides = robot.part(name).sides or (0.0, 0.0, 0.0)
    return float(np.abs(in_own_axes(robot, robot.part(name).name, 0.0, 0.0, 1.0)) @ sides / 2)


def _thing(robot: Robot, name: str) -> str:
    if not (thing := robot.thing_of(name)):
        solid = [each for each in robot.things if each in robot.objects]
        raise UnknownName("solid object", name, robot.id, solid or ["none"])
    return thing
