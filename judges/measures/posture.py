"""Measures of pose and of what touches the floor."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.measures.registry import Parts, choose, measure, names, summary


@measure("of the time")
def upright(ep: Episode, max_tilt: float = 50.0, min_height: float = 0.6) -> float:
    """Within `max_tilt` degrees, above `min_height` of its standing height, and the torso off the floor."""
    return float(1 - events.fallen(ep, max_tilt, min_height).mean())


@measure("°")
def tilt(ep: Episode, parts: Parts = "torso", stat: str = "mean") -> float:
    """How far a part leans from how it stands, 0 to 180. `stat` is mean, min, max or range."""
    return summary(np.degrees(ep.tilt(*names(parts))), stat)


@measure("°")
def angle(ep: Episode, axis: str, stat: str = "mean") -> float:
    """The root's signed, unwrapped roll, pitch or yaw."""
    return summary(
        np.degrees(choose("axis", axis, {"roll": ep.roll, "pitch": ep.pitch, "yaw": ep.yaw})), stat
    )


@measure("°")
def elevation(ep: Episode, axis: str, stat: str = "mean") -> float:
    """How far above level the root's own forward or up axis points.

    Forward is 90 for a person on their back.
    """
    w, x, y, z = ep.root_quat.T
    rise = choose("axis", axis, {"forward": 2 * (x * z - w * y), "up": 1 - 2 * (x * x + y * y)})
    return summary(np.degrees(np.arcsin(rise.clip(-1, 1))), stat)


@measure("m")
def height(ep: Episode, part: str = "", stat: str = "mean") -> float:
    """The z of a part's centre, or with no part named, of the root; on terrain, above the ground there."""
    return summary(ep.height(part) if part else ep.height(), stat)


@measure("m")
def clearance(ep: Episode, parts: Parts, stat: str = "mean") -> float:
    """The gap between the floor and the lowest point of these parts."""
    return summary(ep.clearance(*names(parts)), stat)


@measure("m")
def distance(ep: Episode, a: str, b: str, stat: str = "mean", horizontal: bool = False) -> float:
    """Between the centres of two parts or task objects."""
    return summary(np.linalg.norm((ep.pos(a) - ep.pos(b))[:, : 2 if horizontal else 3], axis=1), stat)


@measure("rad or m")
def joint_position(ep: Episode, joint: str, stat: str = "mean") -> float:
    """A joint's position."""
    return summary(ep.joint(joint), stat)


@measure("of the time")
def touching(ep: Episode, parts: Parts, on: str = "") -> float:
    """Any of these parts makes contact, however briefly; with `on`, with that part, role or thing."""
    return float(ep.touched(*names(parts), on=on or None).mean())


@measure("of the time")
def held_clear(ep: Episode, parts: Parts, gap: float) -> float:
    """All of these parts are at least `gap` m above the floor."""
    return float((ep.clearance(*names(parts)) >= gap).mean())


@measure("of the time")
def balanced(ep: Episode, parts: Parts = "poles", max_tilt: float = 15.0) -> float:
    """All of these parts are within `max_tilt` degrees of upright."""
    return float((np.degrees(ep.tilt(*names(parts))) <= max_tilt).mean())
