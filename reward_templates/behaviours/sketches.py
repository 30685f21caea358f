"""Keyframes for jumps, flips and hops, sized from the robot's description."""

import math
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.stage import Keyframes

TUCK = 0.55
"""In a tuck, a joint that bends mainly one way goes this far toward its limit."""
CROUCH, DIP, RAISED = 0.8, 0.93, 0.4
"""Of the standing height: the torso's before a leap and between hops, and that of a foot held up."""
WHIPPED_FLIGHT = 0.75
"""Of the usual flight: a whip trades height for spin."""


def leaps(
    robot: Robot, start: float, count: int, flight: float, pitch: float = 0, turn: float = 0, far: float = 0
) -> Keyframes:
    """Each is a wind-up, `flight` seconds in the air that turn `turn` degrees over `far` m, and a landing."""
    # A long body rears up on the feet at one end, and leaves the floor already well into its turn.
    along = [robot.parts[foot].home[0] for foot in robot.index("feet")]
    length = min((max(along) - min(along)) / robot.standing_height, 1) * bool(turn)
    push = (0.55 + 0.5 * length) * math.sqrt(robot.standing_height / 9.81)
    way, tuck, toes = math.copysign(bool(turn), turn), _tuck(robot), _tiptoe(robot)
    low: dict[str, Any] = {"on": "feet", "parts": _lowered(robot, CROUCH)}
    # If a tuck throws the torso into the turn, straightening from a crouch would spin it the wrong way.
    lead = -_mean_pitch(robot, tuck)
    whips = lead * way > 0
    flight *= WHIPPED_FLIGHT if whips else 1
    keys: Keyframes = [{"time": start + 0.15, "on": "feet", "pitch": pitch}]
    ready = start + 0.5
    for done in range(1, count + 1):
        off, down = ready + push, ready + push + flight
        if whips:
            keys += [{"time": ready, "pitch": pitch - 10 * way, "joints": _scaled(robot, toes, -0.8)}]
            leaving = {"pitch": pitch + 45 * way, "joints": _scaled(robot, tuck, 0.3) | toes}
        else:
            keys += [{"time": ready, **low}]
            leaving = {"pitch": round(pitch + (25 + 55 * length) * way), "joints": toes}
        keys += [{"time": off, **leaving, "air": True}]
        if turn:
            middle = round(pitch + turn / 2 + 0.85 * lead * whips)
            keys += [{"time": off + flight / 2, "pitch": middle, "joints": tuck, "air": True}]
        pitch += turn
        keys += [{"time": down, "on": "feet", "pitch": pitch} | ({"x": round(done * far, 2)} if far else {})]
        keys += [{"time": down + 0.25, **low}]
        ready = down + 0.65
    keys += [{"time": time, "on": "feet", "pitch": pitch} for time in (ready, ready + 0.4)]
    return [key | {"time": round(key["time"], 2)} for key in keys]


def hops(robot: Robot, support: str, flight: float, speed: float) -> Keyframes:
    """For ever, at `speed` m/s forward, with any other foot held up."""
    down, height = robot.roles.get(support, (support,)), round(RAISED * robot.standing_height, 2)
    raised = {foot: (None, None, height) for foot in robot.feet if foot not in down}
    push, pose = 0.35 * math.sqrt(robot.standing_height / 9.81), {"pitch": 0, "parts": raised}
    times = [round(0.4 + after, 2) for after in (0, push, push + flight, 2 * push + flight)]
    cycle: Keyframes = [
        {"on": support, **pose, "parts": raised | _lowered(robot, DIP)},
        {**pose, "air": True},
        {"on": support, **pose},
        {"repeat_from": times[0]},
    ]
    placed = zip(times, cycle, strict=True)
    return [{"time": 0.1}, *({"time": t, **key, "x": round(speed * (t - times[0]), 2)} for t, key in placed)]


def _lowered(robot: Robot, share: float) -> dict[str, tuple[None, None, float]]:
    return {"torso": (None, None, round(share * robot.parts[robot.index("torso")[0]].home[2], 2))}


def _tuck(robot: Robot) -> dict[str, int]:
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
