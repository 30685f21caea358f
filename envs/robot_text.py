"""A robot description in words, for prompts and for `p2p envs ID`."""

from p2p.envs.robot import Robot

SIGNS = {
    "pitch": "pitch: positive tips the nose down. A backflip takes pitch from 0 to -2π, a front flip to +2π.",
    "yaw": "yaw: positive is a left turn, counter-clockwise seen from above.",
    "roll": "roll: positive lifts the left side, so a roll to the right ends at +2π.",
}


def describe(robot: Robot) -> str:
    sections = [_overview(robot), _parts(robot), _roles(robot), _joints(robot), _actions(robot)]
    return "\n\n".join("\n".join(lines) for lines in (*sections, _commands(robot)) if lines)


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
    lines += [text for axis, text in SIGNS.items() if axis in robot.freedoms]
    return [*lines, f"The policy observes {robot.observation}.", *robot.notes]


def _parts(robot: Robot) -> list[str]:
    lines = ["Parts, with their centres (x, y, z) in the standing pose. Trust these over the names:"]
    for part in robot.parts:
        notes = [f"{part.kind} on {part.parent}" if part.parent else part.kind]
        notes += ["task object"] * (part.name in robot.objects) + ["never collides"] * (not part.collides)
        lines.append(f"  {part.name}: {_vector(part.home)}; {', '.join(notes)}")
    return lines


def _roles(robot: Robot) -> list[str]:
    return ["Roles, usable wherever a part is named:"] + [
        f"  {role}: {', '.join(names)}" for role, names in robot.roles.items()
    ]


def _joints(robot: Robot) -> list[str]:
    lines = ["Joints, in the order of joint_pos (right-handed about the axis given):"]
    strengths = {actuator.joint: abs(actuator.gear * actuator.high) for actuator in robot.actuators}
    undriven = "no action of its own" if any(a.kind == "command" for a in robot.actuators) else "no motor"
    for joint in robot.joints:
        unit, effort, mass = ("rad", "N·m", "kg·m²") if joint.kind == "hinge" else ("m", "N", "kg")
        drive = f"up to {strengths[joint.name]:.3g} {effort}" if joint.name in strengths else undriven
        span = f"{joint.limits[0]:.2f} to {joint.limits[1]:.2f} {unit}" if joint.limits else "unlimited"
        lines.append(
            f"  {joint.name}: {joint.kind} of {joint.moves} at {_vector(joint.anchor)}, "
            f"axis {_vector(joint.axis)}, {span}, {joint.home:.2f} standing; "
            f"{drive} on {joint.inertia:.2g} {mass}"
        )
    return lines


def _actions(robot: Robot) -> list[str]:
    if all((a.kind, a.offset, a.scale, a.negative_scale) == ("torque", 0, 1, None) for a in robot.actuators):
        columns = ", ".join(f"{a.joint} [{a.low:g}, {a.high:g}]" for a in robot.actuators)
        return [f"Actions, in order: {columns}"]
    return ["Actions, in order, with what each sets:"] + [
        f"  {a.joint} [{a.low:g}, {a.high:g}]: {a.kind} = {round(a.offset, 3):g} + {a.scale:.3g} * action"
        + (f" ({a.negative_scale:.3g} * action below 0)" if a.negative_scale else "")
        for a in robot.actuators
    ]


def _commands(robot: Robot) -> list[str]:
    lines = [f'  s.command("{c.name}"): (N, {c.size}). {c.meaning}' for c in robot.commands]
    return ["The task's commands, which it draws at random:", *lines] if lines else []


def _vector(values: tuple[float, float, float]) -> str:
    return "(" + ", ".join(f"{round(value, 2) + 0.0:g}" for value in values) + ")"
