"""The description of a robot: what rewards and judges know of it on any simulator."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from p2p.envs.errors import UnknownName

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
