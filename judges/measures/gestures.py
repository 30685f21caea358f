"""Measures of where parts are in relation to each other, and of gestures that are held or repeated."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.measures.registry import choose, measure, summary


def _offset(ep: Episode, a: str, b: str, direction: str) -> np.ndarray:
    x, y, z = (ep.pos(a) - ep.pos(b)).T
    cos, sin = np.cos(ep.yaw), np.sin(ep.yaw)
    return choose("direction", direction, {"above": z, "ahead": x * cos + y * sin, "left": y * cos - x * sin})


def _quantity(ep: Episode, of: str, a: str, b: str) -> np.ndarray:
    quantities = {
        "height": lambda: ep.height(a) if a else ep.height(),
        "clearance": lambda: ep.clearance(a),
        "tilt": lambda: np.degrees(ep.tilt(a)),
        "joint": lambda: ep.joint(a),
        "distance": lambda: np.linalg.norm(ep.pos(a) - ep.pos(b), axis=1),
    } | dict.fromkeys(("above", "ahead", "left"), lambda: _offset(ep, a, b, of))
    return choose("quantity", of, quantities)()


@measure("m")
def offset(ep: Episode, a: str, b: str, direction: str, stat: str = "mean") -> float:
    """How far part `a` is above, ahead or left of part `b`, as the robot faces. Negative the other way."""
    return summary(_offset(ep, a, b, direction), stat)


@measure("times")
def repetitions(ep: Episode, of: str, low: float, high: float, a: str = "", b: str = "") -> float:
    """Round trips of a quantity between below `low` and above `high`, from either side: squats, waves, claps.
    `of` is the height, clearance, tilt (°) or joint of `a`; or its distance, above, ahead or left from `b`.
    """
    if low > high:
        raise ValueError(f"low, {low:g}, is above high, {high:g}")
    values = _quantity(ep, of, a, b)
    sides = values[(values < low) | (values > high)] > high
    return int(np.count_nonzero(np.diff(sides))) // 2


@measure("s")
def longest_hold(
    ep: Episode, of: str, a: str = "", b: str = "", low: float = -np.inf, high: float = np.inf
) -> float:
    """The longest unbroken time for which such a quantity is from `low` to `high`."""
    values = _quantity(ep, of, a, b)
    held = events.runs((values >= low) & (values <= high))
    return round(max((stop - 1 - first for first, stop in held), default=0) * ep.dt, 6)
