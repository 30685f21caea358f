"""Chooses which moments of an episode to show to a judge that takes stills."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges import events

MOST_FLIGHTS, MOST_FALLS = 3, 2
BURST_STEP = 0.08
AT_REST = 0.1
"""In robot lengths per second."""
# Between two frames that a judge is to compare, the robot turns at most this far.
LARGEST_TURN = np.radians(45)
UPSIDE_DOWN = np.radians(150)
LEAST_FPS, MOST_FPS = 8.0, 24.0


def _turning(ep: Episode) -> np.ndarray:
    """The angle turned through in each step: by the root or, on a fixed base, by any joint."""
    if not ep.robot.freedoms:
        return np.abs(np.diff(ep.joint_pos, axis=0)).max(1)
    return np.abs(np.diff([ep.roll, ep.pitch, ep.yaw], axis=1)).max(0)


def _highest_flights(ep: Episode) -> list[events.Flight]:
    return (
        sorted(events.flights(ep), key=lambda flight: -flight.height)[:MOST_FLIGHTS] if ep.robot.feet else []
    )


def key_moments(ep: Episode, count: int) -> list[float]:
    """The start and end, take-offs, apexes, landings and falls; the rest go where the most changes."""
    frames = [0, len(ep) - 1]
    if ep.robot.feet:
        frames += [
            first for first, _ in events.runs(events.fallen(ep) & ep.touching("non_feet"))[:MOST_FALLS]
        ]
    for flight in _highest_flights(ep):
        frames += [flight.apex, flight.takeoff, flight.landing]
    frames += np.linspace(0, len(ep) - 1, count // 3).round().astype(int).tolist()  # no stretch goes unseen
    chosen = sorted(list(dict.fromkeys(frames))[:count])
    # Half a turn weighs as much as a quarter of the episode in motion, or a whole one at rest.
    moving = np.linalg.norm(ep.part_vel[1:], axis=2).max(1) > AT_REST * ep.robot.size
    change = np.cumsum([0, *(_turning(ep) / np.pi + np.where(moving, 4, 1) / len(ep))])
    while len(chosen) < min(count, len(ep)):
        gap = int(np.argmax(np.diff(change[chosen]) * (np.diff(chosen) > 1)))
        before, after = chosen[gap : gap + 2]
        middle = np.searchsorted(change, (change[before] + change[after]) / 2)
        chosen.insert(gap + 1, int(np.clip(middle, before + 1, after - 1)))
    return [round(frame * ep.dt, 4) for frame in chosen]


def evenly(ep: Episode, start: float, end: float, count: int) -> list[float]:
    frames = np.unique(np.linspace(start / ep.dt, end / ep.dt, count).round())
    return [round(float(frame) * ep.dt, 4) for frame in frames]


def burst(ep: Episode, count: int) -> tuple[float, float]:
    """A short window for close, even stills: spread-out ones cannot show a gait or the way of a spin."""
    step = max(round(BURST_STEP / ep.dt), 1) * ep.dt
    length = min(step * (count - 1), ep.seconds)
    flights = [flight for flight in _highest_flights(ep) if flight.height > 0.1 * ep.robot.standing_height]
    busiest = np.convolve(_turning(ep), np.ones(max(round(length / ep.dt), 1)), "same").argmax()
    centre = (flights[0].apex if flights else busiest) * ep.dt
    if inverted := events.runs(ep.tilt("torso") > UPSIDE_DOWN):  # a flip is told from a roll right there
        centre = inverted[0][0] * ep.dt
    start = float(np.clip(centre - length / 2, 0, ep.seconds - length))
    return start, start + length


def resolving_rate(ep: Episode) -> float:
    """Frames per second of the episode that leave no doubt of which way it turns."""
    return max(float(_turning(ep).max()) / ep.dt / LARGEST_TURN, LEAST_FPS)
