"""The description of a robot: what rewards and judges know of it on any simulator, and the same in words."""

import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.skeleton import chain, twin_joints

DOUBT = "Check this:"
"""Begins a note about an inference that is likely to be wrong."""
VELOCITY = "base_velocity"
"""The command that a joystick gives, under the name that Isaac Lab's tasks have for it."""


@dataclass(frozen=True)
class Part:
    """A body, or a geom or site that is worth addressing apart from its body."""

    name: str
    kind: str
    """`body`, `geom` or `site`."""
    parent: str
    """The body that it hangs from; empty for the root and for task objects."""
    home: tuple[float, float, float]
    """Where its centre is in the standing pose, in m."""
    collides: bool
    ends: tuple[float, ...] = field(default=(), compare=False)
    """Of the capsule most like it: x, y and z of each end's centre in turn, in the standing pose."""
    thickness: float = field(default=0.0, compare=False)
    """That capsule's diameter, in m. A part without a shape has neither."""


def capsule(axes: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[tuple[float, ...], float]:
    """A `Part`'s ends and thickness, from its box: `low` to `high` along the rows of `axes`."""
    sides, centre = high - low, (low + high) / 2 @ axes
    half = axes[sides.argmax()] * np.ptp(sides) / 2
    return tuple(np.round([*centre - half, *centre + half], 4).tolist()), round(float(sides.min()), 4)


@dataclass(frozen=True)
class Joint:
    """A hinge (rad) or slide (m) of the robot. The joints that carry a floating root are not listed."""

    name: str
    kind: str
    moves: str
    """The body that it moves."""
    axis: tuple[float, float, float]
    """Its world axis in the standing pose."""
    limits: tuple[float, float] | None
    home: float
    anchor: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where it is in the standing pose, in m."""
    inertia: float = 0.0
    """Of all that it moves, in kg·m² or kg."""
    max_torque: float = 0.0
    max_speed: float = 0.0
    """What its motor allows. Only a deployable robot's driven joints have these."""


@dataclass(frozen=True)
class Actuator:
    """One column of the action."""

    joint: str
    low: float
    high: float
    gear: float = 1.0
    """N·m or N per unit of action."""
    kind: str = "torque"
    """What the action sets: `torque`, `position` or `velocity`; or a `command` to the task's controller."""
    offset: float = 0.0
    scale: float = 1.0
    """The actuator is given `offset + scale * action`."""
    negative_scale: float | None = None
    """Takes the place of `scale` for an action below 0, where the two limits are not equally far."""
    stiffness: float = 0.0
    damping: float = 0.0
    """Of a deployable robot's servo."""


@dataclass(frozen=True)
class Command:
    """Something that the task itself asks of the robot, and changes as it pleases."""

    name: str
    size: int
    meaning: str
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """For each of its numbers. An Isaac Lab task does not say."""


@dataclass(frozen=True)
class Input:
    """Some columns of a policy's input."""

    name: str
    unit: str
    columns: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Agent:
    """How a task's authors train it with PPO, under Stable-Baselines3's names, and where it will train."""

    source: str
    own_envs: int
    """The number of envs that these settings are meant for."""
    n_envs: int
    """The number that suits the device."""
    device: str
    n_steps: int
    minibatches: int
    n_epochs: int
    learning_rate: float
    desired_kl: float | None
    gamma: float
    gae_lambda: float
    clip_range: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    std: float
    net_arch: tuple[int, ...]


@dataclass(frozen=True)
class Robot:
    """Forward is +x, left is +y and up is +z, in the world and on the standing robot."""

    id: str
    dt: float
    """Seconds per control step."""
    episode_seconds: float
    """The environment's own time limit."""
    mass: float
    standing_height: float
    """The root's height above the floor when it stands, in m; 0 for a robot without feet."""
    size: float
    """The longest side of the box around the standing robot, in m."""
    freedoms: tuple[str, ...]
    """Which of x, y, z, roll, pitch and yaw the root is free to move in. Empty for a fixed base."""
    swims: bool
    starts_upright: bool
    parts: tuple[Part, ...]
    joints: tuple[Joint, ...]
    actuators: tuple[Actuator, ...]
    roles: dict[str, tuple[str, ...]]
    """Groups of parts, such as `feet`. A role that the robot lacks is absent."""
    aliases: dict[str, str]
    """Other names of parts: the geom of a body that has only one."""
    objects: tuple[str, ...]
    """The parts that are task objects and not the robot."""
    observation: str
    """What the policy sees without `observe`, in words."""
    notes: tuple[str, ...] = ()
    """Sentences on how this description was arrived at."""
    commands: tuple[Command, ...] = ()
    agent: Agent | None = None
    """Only an Isaac Lab task has one."""
    on_terrain: bool = False
    """The ground is not one level floor, so heights are measured from whatever is underneath."""
    gravity: float = field(default=9.81, compare=False)
    """Downward, in m/s²."""
    fields: tuple[str, ...] = field(default=(), compare=False)
    """Those of `readings.SOME_FIELDS` that it has."""
    sensors: tuple[str, ...] = ()
    """If it is deployable, the fields that its policy is shown. See `sensors.Sensors`."""
    history: int = 1
    """So many readings of them."""
    push: float = 0.0
    """The most that a push changes its velocity by in a judged episode, in m/s."""
    terrain: str = ""
    """The kind, if its ground is generated."""

    @property
    def deployable(self) -> bool:
        return bool(self.sensors)

    @property
    def feet(self) -> tuple[str, ...]:
        return self.roles.get("feet", ())

    @cached_property
    def strengths(self) -> dict[str, float]:
        """The most N·m or N, by joint, of those that have a motor of their own."""
        names = {joint.name for joint in self.joints}
        return {a.joint: abs(a.gear * a.high) for a in self.actuators if a.joint in names}

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns = {part.name: [i] for i, part in enumerate(self.parts)}
        columns |= {alias: columns[name] for alias, name in self.aliases.items()}
        return columns | {role: [columns[name][0] for name in names] for role, names in self.roles.items()}

    def index(self, *names: str) -> list[int]:
        """The columns, in any per-part field, of the parts with these names or roles."""
        for name in names:
            if not isinstance(name, str) or name not in self._columns:
                valid = dict.fromkeys([*(part.name for part in self.parts), *self.roles])
                raise UnknownName("part", name, self.id, valid)
        return list(dict.fromkeys(column for name in names for column in self._columns[name]))

    def joint_index(self, name: str) -> int:
        """The column of a joint in `joint_pos` and `joint_vel`."""
        names = [joint.name for joint in self.joints]
        if name not in names:
            raise UnknownName("joint", name, self.id, names)
        return names.index(name)

    def command_columns(self, name: str) -> slice:
        """The columns of a command in `commands`."""
        first = 0
        for command in self.commands:
            if command.name == name:
                return slice(first, first + command.size)
            first += command.size
        raise UnknownName("command", name, self.id, [command.name for command in self.commands] or ["none"])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Robot":
        data = json.loads(text, object_hook=_with_tuples)
        for key, kind in (("parts", Part), ("joints", Joint), ("actuators", Actuator), ("commands", Command)):
            data[key] = tuple(kind(**item) for item in data.get(key, ()))
        if data.get("agent"):
            data["agent"] = Agent(**data["agent"])
        return cls(**data)


def _with_tuples(data: dict[str, object]) -> dict[str, object]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}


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
        _actions(robot),
    ]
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


def _commands(robot: Robot) -> list[str]:
    lines = [f'  s.command("{c.name}"): (N, {c.size}). {c.meaning}' for c in robot.commands]
    heading = "Commands, drawn at random. Use them only if it is to follow them, and then in observe() too:"
    return [heading if not robot.agent else "The task's commands, which it draws at random:", *lines] * bool(
        lines
    )


def _vector(values: tuple[float, float, float]) -> str:
    return "(" + ", ".join(f"{round(value, 2) + 0.0:g}" for value in values) + ")"
