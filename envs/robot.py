"""The description of a robot: what rewards and judges know of it on any simulator."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from p2p.envs.errors import UnknownName

DOUBT = "Check this:"
"""Begins a note about an inference that is likely to be wrong."""
VELOCITY = "base_velocity"
"""The command that a joystick gives, under the name that Isaac Lab's tasks have for it."""
FLOOR, ROBOT, OTHERS = "floor", "robot", "other_objects"
"""Among `Robot.things`. Several robots are `robot_1`, `robot_2` and so on, which are roles too."""
MOST_OBJECTS = 12
"""That are things of their own. A trajectory has a force for each part and each thing."""


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def per_robot(
    function: Callable[Concatenate["Robot", Arguments], Result],
) -> Callable[Concatenate["Robot", Arguments], Result]:
    """Keeps its results with the robot, which cannot be hashed. Rewards ask the same at every step."""

    @wraps(function)
    def cached(robot: "Robot", *args: Any) -> Result:
        results, key = vars(robot).setdefault("_results", {}), (function, args)
        if key not in results:
            results[key] = function(robot, *args)  # type: ignore[call-arg]
        return results[key]

    return cached  # type: ignore[return-value]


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
    quat: tuple[float, ...] = field(default=(1.0, 0.0, 0.0, 0.0), compare=False)
    """Its `part_quat` in the standing pose."""
    sides: tuple[float, ...] = field(default=(), compare=False)
    """Of the box around it, along its body's own axes, in m."""


def capsule(axes: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[tuple[float, ...], float]:
    """A `Part`'s ends and thickness, from its box: `low` to `high` along the rows of `axes`."""
    sides, centre = high - low, (low + high) / 2 @ axes
    half = axes[sides.argmax()] * np.ptp(sides) / 2
    return tuple(np.round([*centre - half, *centre + half], 4).tolist()), round(float(sides.min()), 4)


@dataclass(frozen=True)
class Joint:
    """A hinge (rad) or slide (m). The joints that carry a floating root are not listed."""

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
    """What the action sets: `torque`, `position` or `velocity`; or a `command` to the task's controller.
    On Isaac Lab one of the first three may be `relative`, `smoothed` or a `change of`, as `notes` say."""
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
class ClipInfo:
    """A motion that the robot is to imitate. Pairs are for the clip played once, and for its cycle."""

    name: str
    seconds: tuple[float, float]
    lead_in: tuple[float, float]
    """The seconds that it needs to get from its start pose into the motion."""
    travel: float
    movement: float
    """In m: the length of its path, and how far its parts move about their mean places."""
    tilt: float
    low: float
    """The most that its root leans, in rad, and the least of its height, as a share of the standing one."""
    clear: tuple[str, ...]
    """The parts that never come near the floor."""
    notes: tuple[str, ...] = ()
    file: str = field(default="", compare=False)
    """Where a session keeps it, for `clip.clip_of`."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "ClipInfo":
        return cls(**_with_tuples(fields))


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
    things: tuple[str, ...] = field(default=(), compare=False)
    """What a part can touch, as the last axis of `pair_force`: `FLOOR`, each robot, and each solid object
    with the bodies that are fixed to it. Empty unless it has that field."""
    object_joints: tuple[Joint, ...] = field(default=(), compare=False)
    """Such as a drawer's."""
    loose: tuple[str, ...] = field(default=(), compare=False)
    """The objects that have a free joint."""
    placed: tuple[str, ...] = ()
    """The objects whose start poses p2p draws. Their `home` is the middle of the range."""
    end_effectors: tuple[str, ...] = ()
    """The parts whose velocities the first actions set, six for each. See `arm.Arm`."""
    clip: ClipInfo | None = field(default=None, compare=False)

    @property
    def deployable(self) -> bool:
        return bool(self.sensors)

    @property
    def manipulator(self) -> bool:
        """A hand, or an arm with one. Isaac Lab's tasks are left out, having their own rate and settings."""
        return bool(self.end_effectors or ("grippers" in self.roles and not self.freedoms and not self.agent))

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

    def part(self, name: str) -> Part:
        """Of a role, the first."""
        return self.parts[self.index(name)[0]]

    def lineage(self, name: str) -> list[str]:
        """The part, the body that it hangs from, and so on to the top."""
        part = self.parts[self._part_columns[name]]
        return [name, *(self.lineage(part.parent) if part.parent else ())]

    @cached_property
    def _part_columns(self) -> dict[str, int]:
        return {part.name: column for column, part in reversed(list(enumerate(self.parts)))}

    @per_robot
    def thing_of(self, name: str) -> str | None:
        """The one of `things` that an object's part belongs to."""
        lineage = self.lineage(self.part(name).name)
        return next((body for body in lineage if body in self.things and body in self.objects), None)

    @per_robot
    def pair_index(self, names: tuple[str, ...], on: str) -> tuple[list[int], list[int], int]:
        """The parts and the things of the pair fields for contacts of `names` with `on`, and the sign that
        makes a force there one on `names`. At least one side must be among `things`."""
        if not self.things:
            raise UnknownName("thing to touch", on, self.id, ["none: leave `on` out"])
        for own, other, sign in ((names, (on,), 1), ((on,), names, -1)):
            if things := self._thing_columns(other):
                return self._with_fixed_bodies(own), things, sign
        raise UnknownName("thing to touch", on, self.id, self.things)

    def _thing_columns(self, names: tuple[str, ...]) -> list[int]:
        """Empty unless they are all things."""
        found: list[str] = []
        for name in names:
            found += [name] if name in self.things else [self.parts[i].name for i in self.index(name)]
        return [self.things.index(name) for name in found] if {*found} <= {*self.things} else []

    def _with_fixed_bodies(self, names: tuple[str, ...]) -> list[int]:
        columns = self.index(*("whole_body" if name == ROBOT else name for name in names or ("",)))
        named = {self.parts[column].name for column in columns}
        bodies = (part.name for part in self.parts if part.kind == "body" and part.name in self.objects)
        fixed = (self._part_columns[name] for name in bodies if self.thing_of(name) in named)
        return list(dict.fromkeys([*columns, *fixed]))

    def joint_index(self, name: str) -> int:
        """The column of a joint in `joint_pos` and `joint_vel`."""
        names = [joint.name for joint in self.joints]
        if name not in names:
            raise UnknownName("joint", name, self.id, names)
        return names.index(name)

    def joint_of(self, name: str) -> Joint:
        """The hinge or slide that moves an object's part, such as a drawer's."""
        lineage = self.lineage(self.part(name).name)
        for joint in (j for body in lineage for j in self.object_joints if j.moves == body):
            return joint
        jointed = [joint.moves for joint in self.object_joints]
        raise UnknownName("object with a joint", name, self.id, jointed or ["none"])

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
        kinds = {"parts": Part, "joints": Joint, "actuators": Actuator, "commands": Command}
        for key, kind in (kinds | {"object_joints": Joint}).items():
            data[key] = tuple(kind(**item) for item in data.get(key, ()))
        if data.get("agent"):
            data["agent"] = Agent(**data["agent"])
        if data.get("clip"):
            data["clip"] = ClipInfo.of(data["clip"])
        return cls(**data)


def _with_tuples(data: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
