"""What a robot did in an episode, or in a window of one, in a few figures."""

from collections.abc import Iterator

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.store.episodes import Figure

MOST_JOINTS = 4


def furthest_joints(ep: Episode, positions: np.ndarray) -> list[int]:
    """Those that end furthest from `positions`, as a share of their range."""
    spans = [joint.limits[1] - joint.limits[0] if joint.limits else 2 * np.pi for joint in ep.robot.joints]
    return np.argsort(-np.abs(ep.joint_pos[-1] - positions) / spans)[:MOST_JOINTS].tolist()


def outcomes(ep: Episode, joints: list[int]) -> list[Figure]:
    """Of the whole robot, and of these joints."""
    return [Figure(name=name, unit=unit, value=value) for name, unit, value in _outcomes(ep, joints)]


def _outcomes(ep: Episode, joints: list[int]) -> Iterator[tuple[str, str, float]]:
    robot = ep.robot
    for axis, name in enumerate(("forward", "leftward")):
        if "xy"[axis] in robot.freedoms:
            yield f"mean {name} speed", "m/s", float(ep.com_pos[-1, axis] - ep.com_pos[0, axis]) / ep.seconds
    if "z" in robot.freedoms:
        yield "mean root height", "m", float(ep.height()[1:].mean())
        yield "greatest root height", "m", float(ep.height()[1:].max())
        yield "root height at the end", "m", float(ep.height()[-1])
    for angle in ("roll", "pitch", "yaw"):
        if angle in robot.freedoms:
            yield f"change of {angle}", "rad", float(ep.arrays[angle][-1] - ep.arrays[angle][0])
    if robot.feet:
        yield "share of steps with a foot down", "", float(ep.touching("feet")[1:].mean())
        if rest := [p.name for p in robot.parts if p.name not in (*robot.feet, *robot.objects)]:
            yield "share of steps with another part down", "", float(ep.touched(*rest)[1:].mean())
    for name in robot.objects if "tip" in robot.roles else ():
        yield (
            f"distance from tip to {name} at the end",
            "m",
            float(np.linalg.norm((ep.pos("tip") - ep.pos(name))[-1])),
        )
    yield "mean squared action", "", float(np.square(ep.action[1:]).mean())
    for index in joints:
        joint = robot.joints[index]
        unit = "rad" if joint.kind == "hinge" else "m"
        yield f"joint {joint.name} at the end", unit, float(ep.joint_pos[-1, index])
