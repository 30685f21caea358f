"""Keyframes for jumps and flips, sized from the robot's description."""

import math

from p2p.envs.robot import Robot
from p2p.reward_templates.stage import Keyframes

TUCK = 0.55
"""In a tuck, a joint that bends mainly one way goes this far toward its limit."""
CROUCH = 0.8
"""Of the torso's standing height."""


def leaps(
    robot: Robot, start: float, count: int, flight: float, pitch: float = 0, turn: float = 0, far: float = 0
) -> Keyframes:
    """Each is a crouch, `flight` seconds in the air that turn `turn` degrees over `far` m, and a landing."""
    # A long body rears up on the feet at one end, and leaves the floor already well into its turn.
    along = [robot.parts[foot].home[0] for foot in robot.index("feet")]
    length = min((max(along) - min(along)) / robot.standing_height, 1) * bool(turn)
    push = (0.55 + 0.5 * length) * math.sqrt(robot.standing_height / 9.81)
    lean = math.copysign(25 + 55 * length, turn) if turn else 0
    torso = robot.parts[robot.index("torso")[0]].home[2]
    low = {"on": "feet", "parts": {"torso": (None, None, round(CROUCH * torso, 2))}}
    keys: Keyframes = [{"time": start + 0.15, "on": "feet", "pitch": pitch}]
    crouched = start + 0.5
    for done in range(1, count + 1):
        off, down = crouched + push, crouched + push + flight
        tucked = {"time": off + flight / 2, "pitch": pitch + turn / 2, "joints": _tuck(robot), "air": True}
        keys += [{"time": crouched, **low}, {"time": off, "pitch": pitch + lean, "air": True}]
        keys += [tucked] * bool(turn)
        pitch += turn
        keys += [{"time": down, "on": "feet", "pitch": pitch} | ({"x": round(done * far, 2)} if far else {})]
        keys += [{"time": down + 0.25, **low}]
        crouched = down + 0.65
    keys += [{"time": time, "on": "feet", "pitch": pitch} for time in (crouched, crouched + 0.4)]
    return [key | {"time": round(key["time"], 2)} for key in keys]


def _tuck(robot: Robot) -> dict[str, int]:
    bends = {}
    for joint in (joint for joint in robot.joints if joint.limits and joint.kind == "hinge"):
        near, far = sorted((limit - joint.home for limit in joint.limits or ()), key=abs)
        if abs(far) > 3 * abs(near):
            bends[joint.name] = round(math.degrees(joint.home + TUCK * far))
    return bends
