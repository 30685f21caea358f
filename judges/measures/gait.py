"""Measures of how the feet are used."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.measures.registry import Parts, measure, names

# As shares of the standing height.
LEAST_LIFT, LEAST_LEAD = 0.015, 0.04


def _each(ep: Episode, feet: Parts) -> list[str]:
    return [ep.robot.parts[column].name for column in ep.robot.index(*names(feet))]


def _steps(ep: Episode, foot: str) -> int:
    clearance, lift = ep.clearance(foot), LEAST_LIFT * ep.robot.standing_height
    swings = events.runs(~ep.touching(foot))
    return sum(stop < len(ep) and first > 0 and clearance[first:stop].max() >= lift for first, stop in swings)


@measure("per s")
def step_rate(ep: Episode, feet: Parts = "feet") -> float:
    """How often the least used of these feet lifts and comes down. A dragged or carried foot gives 0."""
    return min(_steps(ep, foot) for foot in _each(ep, feet)) / ep.seconds


@measure("per s")
def lead_changes(ep: Episode, a: str = "left_feet", b: str = "right_feet") -> float:
    """How often one foot passes the other. Hopping or shuffling with the same foot ahead gives 0."""
    offset = ep.pos(a) - ep.pos(b)
    lead = offset[:, 0] * np.cos(ep.yaw) + offset[:, 1] * np.sin(ep.yaw)
    leaders = np.sign(lead[np.abs(lead) >= LEAST_LEAD * ep.robot.standing_height])
    return np.count_nonzero(np.diff(leaders)) / ep.seconds


@measure("correlation")
def in_phase(ep: Episode, a: str, b: str) -> float | None:
    """The correlation of two feet's clearances: 1 if they rise and fall together, negative if they take
    turns."""
    heights = np.stack([ep.clearance(a), ep.clearance(b)])
    return float(np.corrcoef(heights)[0, 1]) if heights.std(1).min() > 1e-4 else None


@measure("of the time")
def in_step(ep: Episode, a: str, b: str) -> float:
    """Two feet are both down or both up: near 1 for a bound or a hop, near 0 when they alternate."""
    return float((ep.touching(a) == ep.touching(b)).mean())
