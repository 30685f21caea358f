"""Keyframes for jumps, flips and hops, sized from the robot's description."""

import math
from collections.abc import Mapping
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.body import Body
from p2p.reward_templates.recipe import Keyframes

TUCK = 0.55
"""In a tuck, a joint that bends mainly one way goes this far toward its limit."""
CROUCH, DIP, RAISED = 0.8, 0.93, 0.4
"""Of the standing height: the torso's before a leap and between hops, and that of a foot held up."""
WHIPPED_FLIGHT = 0.75
"""Of the usual flight: a whip trades height for spin."""


def leaps(
    body: Body,
    angles: Mapping[str, float],
    count: int,
    flight: float,
    axis: str = "pitch",
    turn: float = 0,
    far: float = 0,
) -> Keyframes:
    """Each is a wind-up, `flight` seconds in the air that turn `turn` degrees over `far` m, and a landing.

    `angles` are the root's before the first.
    """
    robot, angle, tumbles = body.robot, round(angles.get(axis, 0)), bool(turn) and axis != "yaw"
    # A long body rears up on the feet at one end, and leaves the floor already well into its turn.
    length = min(body.stance(axis == "roll"), 1) * tumbles
    push = (0.55 + 0.5 * length) * body.beat
    way, tuck, toes = math.copysign(bool(turn), turn), tuck_of(robot), _tiptoe(robot)
    low: dict[str, Any] = {"on": "feet", "parts": lowered(robot, CROUCH)}
    # If a tuck throws the torso into the turn, straightening from a crouch would spin it the wrong way.
    lead = -_mean_pitch(robot, tuck) * (axis == "pitch")
    whips = lead * way > 0
    flight *= WHIPPED_FLIGHT if whips else 1
    level = {"pitch": round(angles.get("pitch", 0))}
    keys: Keyframes = [{"time": 0.15, "on": "feet", **level, axis: angle}]
    ready = 0.5
    for done in range(1, count + 1):
        off, down = ready + push, ready + push + flight
        if whips:
            keys += [{"time": ready, axis: angle - 10 * way, "joints": _scaled(robot, toes, -0.8)}]
            leaving = {axis: angle + 45 * way, "joints": _scaled(robot, tuck, 0.3) | toes}
        else:
            keys += [{"time": ready, **low}]
            leaving = {**level, axis: round(angle + (25 + 55 * length) * way), "joints": toes}
        keys += [{"time": off, **leaving, "air": True}]
        if turn:
            middle = round(angle + turn / 2 + 0.85 * lead * whips)
            keys += [{"time": off + flight / 2, axis: middle, "joints": tuck if tumbles else {}, "air": True}]
        angle += round(turn)
        keys += [
            {"time": down, "on": "feet", **level, axis: angle} | ({"x": round(done * far, 2)} if far else {})
        ]
        keys += [{"time": down + 0.25, **low}]
        ready = down + 0.65
    return keys + [{"time": time, "on": "feet", **level, axis: angle} for time in (ready, ready + 0.4)]


def hops(body: Body, support: tuple[str, ...], flight: float, speed: float) -> Keyframes:
    """For ever, at `speed` m/s forward, with any other foot held up."""
    robot, height = body.robot, round(RAISED * body.height, 2)
    raised = {foot: (None, None, height) for foot in robot.feet if foot not in support}
    push, pose = 0.35 * body.beat, {"pitch": 0, "parts": raised}
    times = [round(0.4 + after, 2) for after in (0, push, push + flight, 2 * push + flight)]
    cycle: Keyframes = [
        {"on": list(support), **pose, "parts": raised | lowered(robot, DIP)},
        {**pose, "air": True},
        {"on": list(support), **pose},
        {"repeat_from": times[0]},
    ]
    placed = zip(times, cycle, strict=True)
    return [{"time": 0.1}, *({"time": t, **key, "x": round(speed * (t - times[0]), 2)} for t, key in placed)]


def lowered(robot: Robot, share: float) -> dict[str, tuple[None, None, float]]:
    return {"torso": (None, None, round(share * robot.parts[robot.index("torso")[0]].home[2], 2))}


def tuck_of(robot: Robot) -> dict[str, int]:
    bends = {}
    for joint in (joint for joint in robot.joints if joint.limits and joint.kind == "hinge"):
        near, far = sorted((limit - joint.home for limit in joint.limits or ()), key=abs)
        if abs(far) > 3 * abs(near):
            bends[joint.name] = round(math.degrees(joint.home + TUCK * far))
    return bends


def _tiptoe(robot: Robot) -> dict[str, int]:
    """The ankles of feet that lie flat, pressed down."""
    angles = {}
    for joint in (j for j in robot.joints if j.moves in robot.feet and abs(j.axis[1]) > 0.9):
        centre = robot.parts[robot.index(joint.moves)[0]].home
        if joint.limits and centre[0] - joint.anchor[0] > abs(centre[2] - joint.anchor[2]):
            limit = joint.limits[joint.axis[1] > 0]
            angles[joint.name] = round(math.degrees(joint.home + TUCK * (limit - joint.home)))
    return angles


def _scaled(robot: Robot, joints: dict[str, int], share: float) -> dict[str, int]:
    """That share of the way from the standing pose to those angles."""
    home = {joint.name: math.degrees(joint.home) for joint in robot.joints}
    return {name: round(home[name] + share * (angle - home[name])) for name, angle in joints.items()}


def _mean_pitch(robot: Robot, joints: dict[str, int]) -> float:
    """By how many degrees those joint angles pitch its bodies on average, with the torso held."""
    parents, bodies = {part.name: part.parent for part in robot.parts}, robot.roles["whole_body"]
    bent = [joint for joint in robot.joints if joint.name in joints]
    total = 0.0
    for body in bodies:
        while body:
            total += sum(j.axis[1] * (joints[j.name] - math.degrees(j.home)) for j in bent if j.moves == body)
            body = parents[body]
    return total / len(bodies)
