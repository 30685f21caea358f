"""Flights and falls, found in an episode's physics. The code in stored criteria imports this module."""

from dataclasses import dataclass

import numpy as np

from p2p.envs.trajectory import Episode

GRAVITY = 9.81
# Gaps in contact shorter than this are chatter, not a step or a flight.
SHORTEST_FLIGHT = 0.08


@dataclass(frozen=True)
class Flight:
    """Frames: the last with contact, and the first with contact again (or the last of the episode)."""

    takeoff: int
    apex: int
    landing: int
    landed: bool
    height: float
    """In m: the lesser of the centre of mass's rise and the lowest point's clearance, so that
    neither tucking the legs nor stretching the body counts."""


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The (first, past-the-last) frames of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def flights(ep: Episode) -> list[Flight]:
    """The times that the whole robot left the floor. The drop from its start state is not one."""
    found, clearance, com = [], ep.clearance("whole_body"), ep.com_pos[:, 2]
    for first, stop in runs(~ep.touching("whole_body")):
        if first > 0 and (stop - first + 1) * ep.dt >= SHORTEST_FLIGHT:
            apex = first + int(com[first:stop].argmax())
            height = max(min(com[apex] - com[first - 1], clearance[first:stop].max()), 0)
            found.append(Flight(first - 1, apex, min(stop, len(ep) - 1), stop < len(ep), float(height)))
    return found


def fallen(ep: Episode, max_tilt: float = 50.0, min_height: float = 0.6) -> np.ndarray:
    """Per frame: leaning past `max_tilt` degrees, too low, or with the torso on the floor."""
    low = ep.height() < min_height * ep.robot.standing_height
    return (np.degrees(ep.tilt("torso")) > max_tilt) | low | ep.touched("torso")
