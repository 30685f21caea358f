"""Measures of jumps, hops, flips and landings."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.measures.motion import SIDES
from p2p.judges.measures.registry import choose, measure

FLIPS = {"backward": ("pitch", -1), "forward": ("pitch", 1), "left": ("roll", -1), "right": ("roll", 1)}
# A flip is off the floor for at least this much of its turn, on either side of upside down.
AIRBORNE_MARGIN = np.radians(45)
IMPACT_SECONDS = 0.05


def _flip_angle(ep: Episode, direction: str) -> np.ndarray:
    axis, sign = choose("direction", direction, FLIPS)
    return sign * getattr(ep, axis)


@measure("of the time")
def airborne(ep: Episode) -> float:
    """In flight, with nothing touching the floor."""
    return sum(flight.landing - flight.takeoff - flight.landed for flight in events.flights(ep)) / len(ep)


@measure("m")
def jump_height(ep: Episode) -> float:
    """Of its highest flight: both the centre of mass and the lowest point rose this far. 0 with no flight."""
    return max((flight.height for flight in events.flights(ep)), default=0.0)


@measure("m")
def jump_length(ep: Episode, direction: str = "forward") -> float:
    """The furthest forward or backward that one flight carried it."""
    x = ep.com_pos[:, 0] * choose("direction", direction, {"forward": 1, "backward": -1})
    return max((float(x[flight.landing] - x[flight.takeoff]) for flight in events.flights(ep)), default=0.0)


@measure("jumps")
def jumps(ep: Episode, min_height: float = 0.02) -> float:
    """How many flights were at least `min_height` m high and came down again."""
    return sum(flight.landed and flight.height >= min_height for flight in events.flights(ep))


@measure("flips")
def flips(ep: Episode, direction: str) -> float:
    """Flips backward, forward, left or right: passes through upside down in flight. Rolling over counts 0."""
    angle, passed = _flip_angle(ep, direction), set()
    for flight in events.flights(ep):
        if ep.touched("torso")[flight.takeoff : flight.landing].any():
            continue  # a fast tumble bounces off its head or back, and can clear the floor upside down
        first = np.ceil((angle[flight.takeoff] + AIRBORNE_MARGIN - np.pi) / (2 * np.pi))
        last = np.floor((angle[flight.landing] - AIRBORNE_MARGIN - np.pi) / (2 * np.pi))
        passed |= set(range(int(first), int(last) + 1))
    return len(passed)


@measure("°")
def air_rotation(ep: Episode, direction: str) -> float:
    """The most that it turned in one flight, flipping backward, forward, left or right."""
    angle = np.degrees(_flip_angle(ep, direction))
    return max(
        (float(angle[flight.landing] - angle[flight.takeoff]) for flight in events.flights(ep)), default=0.0
    )


@measure("°")
def air_turn(ep: Episode, direction: str) -> float:
    """The most that it turned left or right, about the vertical, in one flight."""
    angle = choose("direction", direction, SIDES) * np.degrees(ep.yaw)
    return max(
        (float(angle[flight.landing] - angle[flight.takeoff]) for flight in events.flights(ep)), default=0.0
    )


@measure("body weights")
def impact(ep: Episode) -> float:
    """The hardest push from the floor over 0.05 s while the robot is coming down. Standing is 1."""
    steps, rising = max(round(IMPACT_SECONDS / ep.dt), 1), ep.com_vel[:, 2]
    # From the change of momentum, since a sampled contact force can miss the peak.
    push = 1 + (rising[steps:] - rising[:-steps]) / (steps * ep.dt * events.GRAVITY)
    return float(push[rising[:-steps] < 0].max(initial=1.0))
