"""The fields that every simulator provides, and access to them by part and joint name.

The leading axis, N, runs over environments in a `State` and over time in an `Episode`.
"""

from typing import Any, Generic, TypeVar

from p2p.envs.errors import UnknownName
from p2p.envs.robot import Robot

Array = TypeVar("Array")

FIELDS = {
    "time": "(N,) seconds on the episode's clock",
    "root_pos": "(N, 3) the root's world position, m",
    "root_quat": "(N, 4) the root's orientation, wxyz; the identity is upright and facing +x",
    "root_lin_vel": "(N, 3) the root's world velocity, m/s",
    "root_ang_vel": "(N, 3) the root's angular velocity about the world axes, rad/s",
    "roll": "(N,) rad, unwrapped: it goes on counting past a half turn",
    "pitch": "(N,) rad, unwrapped",
    "yaw": "(N,) rad, unwrapped",
    "com_pos": "(N, 3) the whole robot's centre of mass, m",
    "com_vel": "(N, 3) its world velocity, m/s; smoother than the root's",
    "joint_pos": "(N, joints) rad or m; an unlimited hinge goes on counting turns",
    "joint_vel": "(N, joints) rad/s or m/s",
    "part_pos": "(N, parts, 3) each part's centre, m",
    "part_quat": "(N, parts, 4) the orientation of each part's body, wxyz",
    "part_vel": "(N, parts, 3) each centre's world velocity, m/s",
    "part_tilt": "(N, parts) rad from 0 to π: how far each part leans from how it stands",
    "part_clearance": "(N, parts) the height of each part's lowest point above the floor, m",
    "contact": "(N, parts) bool, at the step's end: a robot's part is on the floor, an object or another "
    "robot; an object is touched by a robot. Self-contact is left out",
    "contact_force": "(N, parts) the size of that force, N",
    "grazed": "(N, parts) bool: in contact at some time during the step, but no longer at its end",
    "action": "(N, actions) the action that led to this state; zeros after a reset",
    "prev_action": "(N, actions) the one before it",
}

SCAN_AHEAD, SCAN_LEFT = (-0.5, -0.25, 0, 0.25, 0.5, 0.75, 1), (-0.3, 0, 0.3)
"""The grid of a height scan, in robot sizes."""
SOME_FIELDS = {
    "joint_torque": "(N, joints) what the motors exert at the step's end, N·m or N; not on Isaac Lab",
    "height_scan": f"(N, {len(SCAN_AHEAD) * len(SCAN_LEFT)}) on MuJoCo terrain only: the root's height above "
    "the ground at points around it, back to front and right to left as it faces, m",
    "pair_force": "(N, parts, things, 3) if its description lists things: the mean force over the step on "
    "each part from each thing, N in world axes",
    "object_joint_pos": "(N, object joints) if any object has a hinge or a slide: rad or m",
    "object_joint_vel": "(N, object joints) likewise, rad/s or m/s",
    "base_ang_vel": "(N, 3) if deployable and free to move: the gyro, rad/s about the root's own axes",
    "projected_gravity": "(N, 3) likewise: down, as a unit vector in the root's own frame",
}

METHODS = {
    "height(*names)": "(N,) the z of a part's centre, or of the root; on terrain, above the ground there",
    "pos(*names)": "(N, 3) the centre of a part; of several or a role, their mean",
    "vel(*names)": "(N, 3) its velocity",
    "tilt(*names)": "(N,) rad from upright; of several, the largest",
    "clearance(*names)": "(N,) the lowest point's height above the floor",
    "quat(name)": "(N, 4) the orientation of a part's body, wxyz",
    "touching(*names, on=None)": "(N,) bool: any of them is in contact; with `on`, with that part, role or "
    "thing at any time in the step, as in touching('box', on='floor'). "
    "One side must be among the things of the description",
    "touched(*names, on=None)": "(N,) bool: any of them is, or was during the step; use it for what must "
    "never touch",
    "force(*names, on=None)": "(N,) their summed contact force",
    "force_vector(*names, on)": "(N, 3) the net force on them from `on`, in world axes",
    "joint(name)": "(N,) the position of a robot's or an object's joint",
    "joint_speed(name)": "(N,) its signed velocity",
    "command(name)": "(N, k) a command, if the robot's description lists any",
    "dt": "seconds per step, a float",
    "robot": "the description: .feet (names), .standing_height, .mass, .index(*names) (per-part columns)",
}


def fields_of(robot: Robot) -> tuple[str, ...]:
    """Some have more: a task's `commands`, and on terrain the z of the `ground` under each part."""
    return (*FIELDS, *["commands"] * bool(robot.commands), *["ground"] * robot.on_terrain, *robot.fields)


def reference(variable: str) -> str:
    """Every field and method, a line each, as `variable.name: meaning`."""
    return "\n".join(
        f"{variable}.{name}: {meaning}" for name, meaning in (FIELDS | SOME_FIELDS | METHODS).items()
    )


class Readings(Generic[Array]):
    """Read-only fields, each fetched on first use."""

    def __init__(self, robot: Robot) -> None:
        self.robot: Robot
        self.dt: float
        vars(self).update(robot=robot, dt=robot.dt)

    def _fetch(self, field: str) -> Array:
        raise NotImplementedError

    def _least(self, values: Any) -> Array:
        """The minimum over the last axis, which torch and NumPy spell differently."""
        raise NotImplementedError

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_"):
            raise AttributeError(field)
        if field not in FIELDS and field not in fields_of(self.robot):
            raise UnknownName("field", field, type(self).__name__, [*fields_of(self.robot), *METHODS])
        value = vars(self)[field] = self._fetch(field)
        return value

    def __setattr__(self, field: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only, so {field} cannot be set")

    def _of(self, values: Any, names: tuple[str, ...]) -> Any:
        """Those parts' columns. It may be a view."""
        # Of no parts, a mean would be NaN and a contact always False, so that is an unknown name too.
        return values[:, self.robot.index(*names or ("",))]

    def _mean(self, values: Any) -> Array:
        """Over the parts' axis."""
        return values.mean(1)

    def pos(self, *names: str) -> Array:
        return self._mean(self._of(self.part_pos, names))

    def height(self, *names: str) -> Array:
        z = (self.pos(*names) if names else self.root_pos)[:, 2]  # type: ignore[index]
        if not self.robot.on_terrain:
            return z * 1.0
        # The root is measured from the ground at its feet, as it may stand astride a gap or a rock.
        return z - self._of(self.ground, names or self.robot.feet or ("torso",)).mean(1)

    def vel(self, *names: str) -> Array:
        return self._mean(self._of(self.part_vel, names))

    def tilt(self, *names: str) -> Array:
        least: Any = self._least(-self._of(self.part_tilt, names))
        return -least

    def clearance(self, *names: str) -> Array:
        return self._least(self._of(self.part_clearance, names))

    def quat(self, name: str) -> Array:
        return self.part_quat[:, self.robot.index(name)[0]] * 1.0

    def touching(self, *names: str, on: str | None = None) -> Array:
        if on is None:
            return self._of(self.contact, names).any(1)
        force: Any = self.force(*names, on=on)
        return force > 0

    def touched(self, *names: str, on: str | None = None) -> Array:
        if on is None:
            return self._of(self.contact | self.grazed, names).any(1)
        return self.touching(*names, on=on)

    def force(self, *names: str, on: str | None = None) -> Array:
        if on is None:
            return self._of(self.contact_force, names).sum(1)
        forces = self._between(names, on)[0]
        return ((forces * forces).sum(3) ** 0.5).sum((1, 2))

    def force_vector(self, *names: str, on: str) -> Array:
        forces, sign = self._between(names, on)
        return sign * forces.sum((1, 2))

    def _between(self, names: tuple[str, ...], on: str) -> tuple[Any, int]:
        parts, things, sign = self.robot.pair_index(names, on)
        return self.pair_force[:, parts][:, :, things], sign

    def joint(self, name: str) -> Array:
        return self._joint(name, "pos")

    def joint_speed(self, name: str) -> Array:
        return self._joint(name, "vel")

    def _joint(self, name: str, kind: str) -> Array:
        own, others = (
            [joint.name for joint in each] for each in (self.robot.joints, self.robot.object_joints)
        )
        if name not in own + others:
            raise UnknownName("joint", name, self.robot.id, own + others)
        field, names = ("joint", own) if name in own else ("object_joint", others)
        return getattr(self, f"{field}_{kind}")[:, names.index(name)] * 1.0

    def command(self, name: str) -> Array:
        columns = self.robot.command_columns(name)
        return self.commands[:, columns] * 1.0
