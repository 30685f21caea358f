"""Measures of what a hand does with an object. They tell holding from throwing, pushing and pinning."""

import numpy as np
from scipy.spatial.transform import Rotation

from p2p.envs import hands
from p2p.envs.trajectory import Episode
from p2p.judges.events import runs
from p2p.judges.measures.registry import Parts, choose, measure, names, summary

AXES = {"x": 0, "y": 1, "z": 2}


@measure("of the time")
def gripped(ep: Episode, part: str) -> float:
    """The object is squeezed between two parts of a hand. One that only rests on or against it is not."""
    return float(hands.gripped(ep, part).mean())


@measure("of the time")
def held(ep: Episode, part: str) -> float:
    """It is gripped, and touches nothing but the hand: it is not thrown, pinned, or on or in the floor."""
    return float(hands.held(ep, part).mean())


@measure("of the time")
def dropped(ep: Episode, part: str) -> float:
    """It touches anything but a hand, or has left the hand. Lying on the palm is not dropped."""
    return float(hands.dropped(ep, part).mean())


@measure("of the time")
def set_down(ep: Episode, part: str) -> float:
    """It rests on the floor or on another object, not sunk into the floor, and no robot touches it."""
    sunk = ep.clearance(part) < -0.2 * ep.robot.part(part).thickness
    return float((hands.resting(ep, part) & ~ep.touched(part) & ~sunk).mean())


@measure("m")
def raised(ep: Episode, part: str, stat: str = "mean") -> float:
    """How far an object's centre is above where it starts."""
    return summary(ep.pos(part)[:, 2] - ep.robot.part(part).home[2], stat)


@measure("of the way")
def carried(ep: Episode, part: str) -> float:
    """The share of an object's level path on which it is held, and not pushed, dragged or thrown."""
    moves = np.linalg.norm(np.diff(ep.pos(part)[:, :2], axis=0), axis=1)
    return float(moves @ hands.held(ep, part)[1:] / moves.sum()) if moves.sum() > 1e-3 else 0.0


@measure("s")
def thrown(ep: Episode, part: str) -> float:
    """The longest that an object touches nothing, but for a drop at the start. A fall of 5 cm takes 0.1 s."""
    free = ~(hands.resting(ep, part) | ep.touched(part))
    return max(((stop - first) * ep.dt for first, stop in runs(free) if ep.time[first] > ep.dt), default=0.0)


@measure("of its travel")
def opening(ep: Episode, part: str, stat: str = "mean") -> float:
    """Of a drawer, a door or a lid: 0 is shut, and 1 is at its joint's other limit."""
    return summary(hands.opening(ep, part), stat)


@measure("°")
def object_turn(ep: Episode, part: str, axis: str = "z") -> float:
    """An object's net signed turn about the world's x, y or z. About z, positive is to the left."""
    turns = Rotation.from_quat(ep.quat(part), scalar_first=True)
    return float(np.degrees((turns[1:] * turns[:-1].inv()).as_rotvec()[:, choose("axis", axis, AXES)].sum()))


@measure("N")
def contact_force(ep: Episode, parts: Parts, on: str, stat: str = "max") -> float:
    """The summed force between these parts and a part, a role or a thing."""
    return summary(ep.force(*names(parts), on=on), stat)
