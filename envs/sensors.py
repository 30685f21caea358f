"""What a deployable robot senses, and how a policy is shown it. It runs on NumPy or torch."""

import math

import numpy as np

from p2p.envs.arrays import HOST, Array, beside, namespace
from p2p.envs.readings import SCAN_AHEAD, SCAN_LEFT
from p2p.envs.robot import Input, Robot
from p2p.envs.simulator import Read

IMU, JOINTS = ("base_ang_vel", "projected_gravity"), ("joint_pos", "joint_vel", "action")
NOISE = {
    "base_ang_vel": 0.2,
    "projected_gravity": 0.05,
    "joint_pos": 0.01,
    "joint_vel": 1.5,
    "action": 0.0,
    "height_scan": 0.03,
}
"""Either way, in each one's unit: what the field trains with."""
SPREADS = {
    "base_ang_vel": 0.5,
    "projected_gravity": 0.7,
    "joint_pos": 0.4,
    "joint_vel": 0.15,
    "action": 0.15,
    "height_scan": 0.3,
}
OLDER = 0.4
"""How large the network is shown each reading, and older ones against that. A command's spread is 1.

At full size, the weights' own noise turns so many noisy inputs into jitter, and buries the few that matter.
"""
SLIDE_SHARE = 0.1
"""A slide's noise in m is this share of a hinge's in rad."""
KNOWN = ("time", "commands", "prev_action")
"""What a robot's computer knows without a sensor."""


class Sensors:
    """A frame is one reading of `Robot.sensors`, in a row. The observation is the last few, newest first.

    Joints are in the order of their actuators, then any others. Their positions count from `default`.
    """

    def __init__(self, robot: Robot, like: Array = HOST) -> None:
        names = [joint.name for joint in robot.joints]
        servos = {a.joint: a.offset for a in robot.actuators if a.kind == "position"}
        ordered = dict.fromkeys([*(a.joint for a in robot.actuators if a.joint in names), *names])
        self.robot, self.joints = robot, [robot.joints[names.index(name)] for name in ordered]
        self.default = np.array([servos.get(joint.name, joint.home) for joint in self.joints], np.float32)
        self.inputs = [self._input(name) for name in robot.sensors]
        ends = np.cumsum([each.size for each in self.inputs]).tolist()
        self.columns = {i.name: slice(end - i.size, end) for i, end in zip(self.inputs, ends, strict=True)}
        self.size = ends[-1]
        order, endless = np.array([names.index(name) for name in ordered]), np.zeros(self.size, bool)
        endless[self.columns["joint_pos"]] = [j.kind == "hinge" and not j.limits for j in self.joints]
        noise = np.concatenate([np.full(each.size, NOISE[each.name]) for each in self.inputs])
        for name in ("joint_pos", "joint_vel"):
            noise[self.columns[name]] *= [1 if j.kind == "hinge" else SLIDE_SHARE for j in self.joints]
        self._xp, self._wraps = namespace(like), bool(endless.any())
        self._order, self._back, self._default, self._endless, self.noise = (
            beside(like, values) for values in (order, order.argsort(), self.default, endless, noise)
        )

    def _input(self, name: str) -> Input:
        joints, robot = tuple(joint.name for joint in self.joints), self.robot
        points = (f"x{x * robot.size:+.2f} y{y * robot.size:+.2f}" for x in SCAN_AHEAD for y in SCAN_LEFT)
        unit, columns = {
            "base_ang_vel": ("rad/s, about the base's own axes", tuple("xyz")),
            "projected_gravity": ("unit vector, in the base's frame", tuple("xyz")),
            "joint_pos": ("rad or m, from the default position", joints),
            "joint_vel": ("rad/s or m/s", joints),
            "action": ("the policy's last action; zeros at first", tuple(a.joint for a in robot.actuators)),
            "height_scan": ("m of the base above the ground, at points that turn with it", tuple(points)),
        }[name]
        return Input(name, unit, columns)

    def spreads(self) -> np.ndarray:
        """For each column of the observation. See `SPREADS`."""
        newest = np.concatenate([np.full(each.size, SPREADS[each.name]) for each in self.inputs])
        return np.concatenate([newest, *[OLDER * newest] * (self.robot.history - 1)])

    def frame(self, read: Read) -> Array:
        """Without noise."""
        values = {name: read(name) for name in self.columns}
        values["joint_pos"] = values["joint_pos"][:, self._order] - self._default
        values["joint_vel"] = values["joint_vel"][:, self._order]
        return self._xp.concatenate(list(values.values()), axis=1)

    def first(self, frame: Array) -> Array:
        """The observation as an episode begins."""
        return self._xp.concatenate([self._wrapped(frame)] * self.robot.history, axis=1)

    def after(self, observation: Array, frame: Array) -> Array:
        older = observation[:, : self.size * (self.robot.history - 1)]
        return self._xp.concatenate([self._wrapped(frame), older], axis=1)

    def _wrapped(self, frame: Array) -> Array:
        """A joint without limits is shown within half a turn of its default."""
        return frame - self._endless * math.tau * (frame / math.tau).round() if self._wraps else frame

    def field(self, observation: Array, name: str) -> Array:
        """A `State` field, as it was last sensed."""
        if name == "prev_action":
            return observation[:, self.size :][:, self.columns["action"]] * 1.0
        values = observation[:, self.columns[name]]
        if name == "joint_pos":
            return (values + self._default)[:, self._back]
        return values[:, self._back] if name == "joint_vel" else values * 1.0


def privileged(robot: Robot, read: Read) -> Array:
    """What only a deployable policy's critic sees: the true state."""
    names = ["root_quat", "root_lin_vel", "root_ang_vel", "joint_pos", "joint_vel"]
    columns, xp = [read(name) for name in names], namespace(read("time"))
    if robot.freedoms:
        (x, y, _), cos, sin = read("root_lin_vel").T, xp.cos(read("yaw")), xp.sin(read("yaw"))
        columns += [xp.stack([x * cos + y * sin, y * cos - x * sin], axis=1), read("projected_gravity")]
        columns.append(read("height_scan") if "height_scan" in robot.fields else read("root_pos")[:, 2:])
    if robot.feet:
        columns += [read(name)[:, robot.index("feet")] * 1.0 for name in ("contact", "part_clearance")]
    if robot.objects:
        columns += [read("part_pos")[:, column] - read("root_pos") for column in robot.index(*robot.objects)]
    return xp.concatenate(columns, axis=1)
