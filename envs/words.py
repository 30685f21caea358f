"""A robot's description in words."""

import math

import numpy as np

from p2p.envs.hands import hands_of
from p2p.envs.robot import ClipInfo, Joint, Part, Robot
from p2p.envs.skeleton import chain, twin_joints

SIGNS = {
    "pitch": "pitch: positive tips the nose down. A backflip takes pitch from 0 to -2π, a front flip to +2π.",
    "yaw": "yaw: positive is a left turn, counter-clockwise seen from above.",
    "roll": "roll: positive lifts the left side, so a roll to the right ends at +2π.",
}


def describe(robot: Robot) -> str:
    """For prompts and for `p2p envs ID`."""
    sections = [
        _overview(robot),
        _parts(robot),
        _roles(robot),
        _joints(robot),
        _pairs(robot),
        _objects(robot),
        _actions(robot),
    ]
    return "\n\n".join("\n".join(lines) for lines in (*sections, _commands(robot), _clip(robot)) if lines)


def _overview(robot: Robot) -> list[str]:
    lines = [
        f"{robot.id}: {robot.mass:.1f} kg, {robot.size:.2f} m at its longest, one step every {robot.dt:g} s.",
        "Forward is +x, left is +y, up is +z.",
    ]
    if robot.freedoms:
        lines.append(f"The root, {robot.roles['torso'][0]}, is free in {', '.join(robot.freedoms)} only.")
    else:
        lines.append("Its base is fixed: it cannot travel, jump or fall over.")
    if robot.feet:
        floor = "the ground" if robot.on_terrain else "the floor, which is at z = 0"
        lines.append(f"Standing, the root is {robot.standing_height:.2f} m above {floor}.")
    if robot.on_terrain:
        lines.append("The ground is raised or uneven, so z is not a height: use height() and clearance().")
    if robot.swims:
        lines.append("It moves through a viscous fluid and touches nothing.")
    if not robot.starts_upright:
        lines.append("Episodes start with it lying on the floor.")
    if robot.push:
        lines.append(
            f"Every few seconds a push changes its velocity by up to {robot.push:g} m/s, in judging too."
        )
    if robot.deployable:
        lines.append(
            "It is deployable. observe() adds to the policy's inputs, but may read only these, with their "
            f"noise: time, commands, prev_action, {', '.join(robot.sensors)}. Of the terms, that leaves it "
            "clock, command_clock, commanded, cycle and during. The reward may read anything, but takes no "
            "SKETCH, PLAN or ACTIONS. Criteria on motor_load (0.5), motor_speed (1) and action_jitter (0.1) "
            "are added for you, and training smooths the actions by itself."
        )
    lines += [text for axis, text in SIGNS.items() if axis in robot.freedoms]
    return [*lines, f"The policy observes {robot.observation}.", *robot.notes]


def _parts(robot: Robot) -> list[str]:
    lines = ["Parts, with their centres (x, y, z) in the standing pose. Trust these over the names:"]
    for part in robot.parts:
        notes = [f"{part.kind} on {part.parent}" if part.parent else part.kind]
        if part.ends:
            length, thick = (
                f"{m:.2f}" for m in (math.dist(part.ends[:3], part.ends[3:]) + part.thickness, part.thickness)
            )
            notes.append(f"{thick} m across" if length == thick else f"{length} m long, {thick} thick")
        if part.sides and part.name in robot.objects:
            notes[1:] = [f"{' by '.join(f'{side:.3g}' for side in part.sides)} m along its own axes"]
        notes += ["loose"] * (part.name in robot.loose)
        notes += ["task object"] * (part.name in robot.objects) + ["never collides"] * (not part.collides)
        lines.append(f"  {part.name}: {_vector(part.home)}; {', '.join(notes)}")
    return lines


def _roles(robot: Robot) -> list[str]:
    return ["Roles, usable wherever a part is named:"] + [
        f"  {role}: {', '.join(names)}" for role, names in robot.roles.items()
    ]


def _joints(robot: Robot) -> list[str]:
    lines, strengths = (
        ["Joints, in the order of joint_pos (right-handed about the axis given):"],
        robot.strengths,
    )
    undriven = "no action of its own" if any(a.kind == "command" for a in robot.actuators) else "no motor"
    chains = [chain(robot, index) for index in range(len(robot.parts))]
    for column, joint in enumerate(robot.joints):
        unit, effort, mass = ("rad", "N·m", "kg·m²") if joint.kind == "hinge" else ("m", "N", "kg")
        drive = f"up to {strengths[joint.name]:.3g} {effort}" if joint.name in strengths else undriven
        span = f"{joint.limits[0]:.2f} to {joint.limits[1]:.2f} {unit}" if joint.limits else "unlimited"
        home = f"{joint.home:.2f}"
        if joint.kind == "hinge":
            span += " ({}° to {}°)".format(*map(_degrees, joint.limits)) if joint.limits else ""
            home += f" ({_degrees(joint.home)}°)" if _degrees(joint.home) else ""
        drive += f" and {joint.max_speed:g} {unit}/s" * bool(joint.max_speed)
        limb = [part for part, joints in zip(robot.parts, chains, strict=True) if column in joints]
        lines.append(
            f"  {joint.name}: {joint.kind} of {joint.moves} at {_vector(joint.anchor)}, "
            f"axis {_vector(joint.axis)}, {span}, {home} standing; + {_effect(joint, limb)}; "
            f"{drive} on {joint.inertia:.2g} {mass}"
        )
    return lines


WAYS = (("back", "forward"), ("right", "left"), ("down", "up"))
TURNS = (("right side up", "left side up"), ("nose up", "nose down"), ("to the right", "to the left"))


def _effect(joint: Joint, limb: list[Part]) -> str:
    """What a positive move from standing does to the far end of the limb, if the root stays still."""
    limb = [part for part in limb if part.kind != "site"]
    end = max(limb, key=lambda part: math.dist(part.home, joint.anchor), default=None)
    if joint.kind == "slide" or end is None:
        return f"moves it {_words(np.array(joint.axis), WAYS)}"
    arm = np.subtract(end.home, joint.anchor)
    way = np.cross(joint.axis, arm)
    if np.linalg.norm(way) <= 0.4 * np.linalg.norm(arm):
        return f"twists {end.name} {_words(np.array(joint.axis), TURNS)}"
    return f"swings {end.name} {_words(way, WAYS)}"


def _words(vector: np.ndarray, words: tuple[tuple[str, str], ...]) -> str:
    sizes = np.abs(vector)
    main = [axis for axis in np.argsort(-sizes, kind="stable") if sizes[axis] > 0.55 * sizes.max()]
    return " and ".join(words[axis][int(vector[axis] > 0)] for axis in main)


def _pairs(robot: Robot) -> list[str]:
    names = [joint.name for joint in robot.joints]
    pairs = [
        f"{names[a]} = {'-' * (sign < 0)}{names[b]}" for a, (b, sign) in twin_joints(robot).items() if a < b
    ]
    return [f"Left-right pairs, as in a symmetric pose: {', '.join(pairs)}"] if pairs else []


def _objects(robot: Robot) -> list[str]:
    lines = [f"Things, for `on` in contacts: {', '.join(robot.things)}"] * bool(robot.things)
    for joint in robot.object_joints:
        unit = "rad" if joint.kind == "hinge" else "m"
        span = f"{joint.limits[0]:.2f} to {joint.limits[1]:.2f} {unit}" if joint.limits else "unlimited"
        lines.append(
            f"An object's joint, {joint.name}: {joint.kind} of {joint.moves} at {_vector(joint.anchor)}, "
            f"axis {_vector(joint.axis)}, {span}, {joint.home:.2f} at the start"
        )
    for hand in hands_of(robot):
        lines.append(
            f"The hand of {hand.palm} points along {_vector(hand.along)}, "
            f"and closes along {_vector(hand.across)}."
        )
    return lines


def _degrees(angle: float) -> int:
    return round(math.degrees(angle))


def _actions(robot: Robot) -> list[str]:
    if all((a.kind, a.offset, a.scale, a.negative_scale) == ("torque", 0, 1, None) for a in robot.actuators):
        columns = ", ".join(f"{a.joint} [{a.low:g}, {a.high:g}]" for a in robot.actuators)
        return [f"Actions, in order: {columns}"]
    return ["Actions, in order, with what each sets:"] + [
        f"  {a.joint} [{a.low:g}, {a.high:g}]: {a.kind} = {round(a.offset, 3):g} + {a.scale:.3g} * action"
        + (f" ({a.negative_scale:.3g} * action below 0)" if a.negative_scale else "")
        + f"; kp {a.stiffness:.3g}, kd {a.damping:.3g}" * bool(a.stiffness)
        for a in robot.actuators
    ]


def clip_in_words(clip: ClipInfo) -> str:
    facts = f"The clip {clip.name} lasts {clip.seconds[0]:.3g} s, and travels {clip.travel:g} m."
    return " ".join([facts, *clip.notes])


def _clip(robot: Robot) -> list[str]:
    if not (clip := robot.clip):
        return []
    once, looped = clip.lead_in
    return [
        f"The person gave a motion clip, which has been put on this robot. {clip_in_words(clip)}",
        f'  SKETCH = [{{"time": {once:g}, "clip": 1.0}}] leads from the start pose into it, and plays it '
        f'from that time at that speed. With "loop": True and a time of {looped:g}, a cycle of '
        f"{clip.seconds[1]:.3g} s from it repeats. Such a sketch has no other keyframes.",
        "  Following it is paid for already. It is nearly physical, so set PLAN = False. A biped that "
        "can topple sideways needs `terms.harness`, drawn toward `terms.clip_velocity`.",
        "  The clip_ measures compare an episode with it. Give them the sketch's time, as `begins` and as "
        "`start`, its speed and its loop.",
    ]


def _commands(robot: Robot) -> list[str]:
    if not robot.commands:
        return []
    lines = [f'  s.command("{c.name}"): (N, {c.size}). {c.meaning}' for c in robot.commands]
    heading = "Commands, drawn at random. Use them only if it is to follow them, and then in observe() too:"
    return [heading if not robot.agent else "The task's commands, which it draws at random:", *lines]


def _vector(values: tuple[float, float, float] | np.ndarray) -> str:
    return "(" + ", ".join(f"{round(value, 2) + 0.0:g}" for value in values) + ")"
