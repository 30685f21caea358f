"""Measures of how closely a clip is followed. It plays from `begins` s, at `speed` times its own."""

import numpy as np

from p2p.envs.clip import FASTEST, LIFTED, PLANTED, SLOWEST, clip_of
from p2p.envs.trajectory import Episode
from p2p.judges import events
from p2p.judges.measures.registry import measure, summary

CONTACT_SLACK = 0.06
"""In seconds, at each end of a clip's stance or swing."""


def _both(ep: Episode, begins: float, speed: float, loop: bool) -> tuple[np.ndarray, np.ndarray]:
    """The places of its parts, and of the clip's, from the floor below the centre of mass."""
    own = ep.robot.index("whole_body")
    places = ep.part_pos[:, own] - ep.com_pos[:, None] * [1, 1, 0]
    return places, clip_of(ep.robot, loop).at("parts", (ep.time - begins) * speed)[:, own]


@measure("m")
def clip_error(
    ep: Episode, begins: float, speed: float = 1.0, loop: bool = False, stat: str = "mean"
) -> float:
    """The mean distance of its parts from the clip's, travel aside. With `loop`, the clip's cycle repeats."""
    places, wanted = _both(ep, begins, speed, loop)
    return summary(np.linalg.norm(places - wanted, axis=2).mean(1), stat)


@measure("m")
def clip_part_error(ep: Episode, begins: float, speed: float = 1.0, loop: bool = False) -> float:
    """The same mean over time for its worst part alone, which a mean over all of them hides."""
    places, wanted = _both(ep, begins, speed, loop)
    return float(np.linalg.norm(places - wanted, axis=2).mean(0).max())


@measure("of the movement")
def clip_match(ep: Episode, begins: float, speed: float = 1.0, loop: bool = False) -> float:
    """The share of the variance of the clip's parts that its own explain. Holding any one pose gives 0."""
    places, wanted = _both(ep, begins, speed, loop)
    return float(1 - (places - wanted).var(0).sum() / (wanted.var(0).sum() + 1e-12))


@measure("of the clip's speed")
def clip_speed(ep: Episode, begins: float, loop: bool = False) -> float:
    """The speed at which the clip's joints correlate best with its own."""
    clip, speeds = clip_of(ep.robot, loop), np.geomspace(0.8 * SLOWEST, 1.25 * FASTEST, 150)
    time, joints = (values[:: len(ep) // 100 + 1] for values in (ep.time, ep.joint_pos))
    played = np.array([clip.at("pose", (time - begins) * speed)[:, 3:] for speed in speeds])
    played -= played.mean(1, keepdims=True)
    fits = (played * joints).sum((1, 2)) / (np.linalg.norm(played, axis=(1, 2)) + 1e-9)
    return float(speeds[fits.argmax()])


@measure("of the way")
def clip_drift(ep: Episode, begins: float, speed: float = 1.0, loop: bool = False) -> float:
    """The furthest that it strays from the clip's path, over that path's length plus the robot's size."""
    path, wanted = ep.com_pos[:, :2], clip_of(ep.robot, loop).at("com", (ep.time - begins) * speed)[:, :2]
    length = np.linalg.norm(np.diff(wanted, axis=0), axis=1).sum()
    return float(np.linalg.norm(path - path[0] - wanted + wanted[0], axis=1).max() / (length + ep.robot.size))


@measure("of the time")
def clip_contacts(ep: Episode, begins: float, speed: float = 1.0, loop: bool = False) -> float:
    """Feet are down while the clip's are down, and up while they are up: the lesser of those shares."""
    robot, slack = ep.robot, round(CONTACT_SLACK / ep.dt)
    gaps = clip_of(robot, loop).at("clearance", (ep.time - begins) * speed) / robot.size
    down, up = list[bool](), list[bool]()
    for foot in robot.feet:
        gap, touched = gaps[:, robot.index(foot)[0]], ep.touched(foot)
        for found, phase, agrees in ((down, gap < PLANTED, touched), (up, gap > LIFTED, ~touched)):
            for first, stop in events.runs(phase):
                found += agrees[first + slack : max(stop - slack, 0)].tolist()
    return min((float(np.mean(found)) for found in (down, up) if found), default=1.0)
