"""Measures of travel, turning and stillness."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges.measures.registry import choose, measure, summary

DIRECTIONS = {"forward": 0.0, "left": np.pi / 2, "backward": np.pi, "right": -np.pi / 2}
SIDES = {"left": 1, "right": -1}
AXES = {"roll": "roll", "pitch": "pitch", "yaw": "yaw"}


def _advances(ep: Episode, direction: str, own_heading: bool) -> np.ndarray:
    angle = ep.yaw[1:] * own_heading + choose("direction", direction, DIRECTIONS)
    moves = np.diff(ep.com_pos, axis=0)
    return moves[:, 0] * np.cos(angle) + moves[:, 1] * np.sin(angle)


def _slowest(changes: np.ndarray, dt: float, over: float) -> float:
    steps = min(max(round(over / dt), 1), len(changes))
    return float(np.convolve(changes, np.ones(steps), "valid").min() / (steps * dt))


def _first(happens: np.ndarray, dt: float) -> float:
    return float((happens.argmax() if happens.any() else len(happens)) * dt)


@measure("m/s")
def speed(ep: Episode, direction: str = "forward", own_heading: bool = False) -> float:
    """Mean signed speed forward, backward, left or right: as it first faced, or as it faces each moment."""
    return float(_advances(ep, direction, own_heading).sum() / ep.seconds)


@measure("m/s")
def slowest_speed(
    ep: Episode, direction: str = "forward", own_heading: bool = False, over: float = 2.0
) -> float:
    """The same in its slowest stretch of `over` seconds. One dive forward scores about 0."""
    return _slowest(_advances(ep, direction, own_heading), ep.dt, over)


@measure("m")
def travel(ep: Episode, direction: str = "forward", own_heading: bool = False) -> float:
    """Net signed distance covered forward, backward, left or right."""
    return float(_advances(ep, direction, own_heading).sum())


@measure("m")
def distance_to(ep: Episode, x: float, y: float, stat: str = "mean") -> float:
    """From the centre of mass to a point on the floor, in world coordinates."""
    return summary(np.linalg.norm(ep.com_pos[:, :2] - [x, y], axis=1), stat)


def _from_centre(ep: Episode, direction: str, radius: float) -> tuple[np.ndarray, int]:
    sign, place = choose("direction", direction, SIDES), ep.com_pos[:, 0] + 1j * ep.com_pos[:, 1]
    return place - place[0] - sign * radius * 1j * np.exp(1j * ep.yaw[0]), sign


@measure("laps")
def laps(ep: Episode, direction: str, radius: float) -> float:
    """Round the point that is `radius` m to its left or right as the window begins."""
    offset, sign = _from_centre(ep, direction, radius)
    return float(sign * np.angle(offset[1:] * offset[:-1].conj()).sum() / (2 * np.pi))


@measure("m")
def off_circle(ep: Episode, direction: str, radius: float) -> float:
    """The furthest that it strays from that circle."""
    return float(np.abs(np.abs(_from_centre(ep, direction, radius)[0]) - radius).max())


@measure("m")
def drift(ep: Episode) -> float:
    """The furthest that it gets, horizontally, from where it was at the start of the window."""
    return float(np.linalg.norm(ep.com_pos[:, :2] - ep.com_pos[0, :2], axis=1).max())


@measure("turns")
def turns(ep: Episode, axis: str) -> float:
    """The root's net signed turns of roll, pitch or yaw, in the air or not. A backflip is -1 of pitch."""
    angle = getattr(ep, choose("axis", axis, AXES))
    return float(angle[-1] - angle[0]) / (2 * np.pi)


@measure("rad/s")
def turn_rate(ep: Episode, axis: str = "yaw") -> float:
    """The root's mean signed rate of roll, pitch or yaw. Turning left is positive."""
    return turns(ep, axis) * 2 * np.pi / ep.seconds


@measure("rad/s")
def slowest_turn_rate(ep: Episode, direction: str, over: float = 2.0) -> float:
    """The rate of turning left or right in its slowest stretch of `over` seconds."""
    return _slowest(choose("direction", direction, SIDES) * np.diff(ep.yaw), ep.dt, over)


@measure("s")
def turn_time(ep: Episode, direction: str, degrees: float) -> float:
    """How long it takes to first turn this far left or right. If it never does, more than the window."""
    turned = choose("direction", direction, SIDES) * np.degrees(ep.yaw - ep.yaw[0])
    return _first(turned >= degrees, ep.dt)


@measure("s")
def arrival_time(ep: Episode, a: str, b: str, within: float) -> float:
    """The same for two parts or task objects to first come `within` m of each other."""
    return _first(np.linalg.norm(ep.pos(a) - ep.pos(b), axis=1) <= within, ep.dt)


@measure("rad/s")
def wobble(ep: Episode) -> float:
    """Root-mean-square rate at which the root rolls and pitches."""
    return float(np.sqrt(np.square(ep.root_ang_vel[:, :2]).sum(1).mean()))


@measure("°")
def heading_error(ep: Episode) -> float:
    """How far it faces from +x, on average."""
    return float(np.degrees(np.abs(np.angle(np.exp(1j * ep.yaw)))).mean())


@measure("m/s")
def motion(ep: Episode) -> float:
    """Root-mean-square speed of all its parts. Under about a tenth of its length a second looks still."""
    return float(np.sqrt(np.square(ep.part_vel[:, ep.robot.index("whole_body")]).sum(2).mean()))


@measure("m/s")
def top_speed(ep: Episode, part: str = "torso") -> float:
    """The highest speed of one part."""
    return float(np.linalg.norm(ep.vel(part), axis=1).max())


@measure("of the most")
def effort(ep: Episode) -> float:
    """The mean squared action, where 1 is every actuator at its limit."""
    limits = np.array([max(-actuator.low, actuator.high) for actuator in ep.robot.actuators])
    return float(np.square(ep.action[1:] / limits).mean())


@measure("of range")
def action_change(ep: Episode) -> float:
    """Root-mean-square change of action per step, as a share of the action range. Under 0.1 is smooth."""
    span = np.array([actuator.high - actuator.low for actuator in ep.robot.actuators])
    return float(np.sqrt(np.square(np.diff(ep.action, axis=0) / span).mean()))
