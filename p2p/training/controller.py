"""What stands between a policy's network and the motors: a PD law, and a reference motion to follow.

It is part of the policy. It is stored in the checkpoint, and exports drive the stock environment with it.
"""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from p2p.envs.arrays import HOST, Array, beside, moved, namespace
from p2p.envs.robot import Robot
from p2p.envs.rollout import action_bounds
from p2p.envs.simulator import Law, Read, Simulator
from p2p.training.reference import Reference
from p2p.training.tensors import nest, section

INPUT_PREFIX = "controller/"
BASE_ACTION = f"{INPUT_PREFIX}action"
"""The last input: the action for a network output of 0. The policy adds `scale` times its output.

It alone changes between the network's steps, so the network gives it no weight, and training shows it as 0.
"""
FULL_TORQUE_ERROR = 0.35
"""In rad: no joint is so stiff that a smaller error asks for its whole torque."""
STABLE_SHARE = 0.6
"""Of the gain that would cancel an error in one step. Torque is held for a step, so more would ring."""
SERVO_STEP = 0.5
"""In rad: a unit of output moves a legged robot's servo no further, however wide its range."""
SATURATED = 3.0
"""The base action is cut off at this many times the action limits."""


@dataclass(frozen=True)
class Controller:
    """action = feedforward + scale * output - stiffness * joint position - damping * joint velocity."""

    joints: np.ndarray
    """For each actuator, the joint that it drives."""
    stiffness: np.ndarray
    damping: np.ndarray
    scale: np.ndarray
    feedforward: np.ndarray
    """A row for each of the reference's, or one without it."""
    reference: Reference | None = None
    repeat: np.ndarray = field(default_factory=lambda: np.array(1))
    """The control steps for which the network's output is held."""

    @classmethod
    def of(cls, sim: Simulator, pd: bool) -> "Controller":
        """It holds the standing pose. Without `pd`, the network's output goes to the motors as it is."""
        robot = sim.robot
        names, limit = [joint.name for joint in robot.joints], np.abs(action_bounds(robot)).max(0)
        joints = np.array([names.index(a.joint) if a.joint in names else 0 for a in robot.actuators])
        driven = np.array([pd and a.kind == "torque" and a.joint in names for a in robot.actuators])
        stiffness, damping = np.zeros((2, len(joints)))
        if driven.any():
            response = _response(sim, joints, limit)
            driven &= response != 0
            sign, response = np.sign(response) * driven, np.where(driven, np.abs(response), 1)
            stiffness = np.minimum(STABLE_SHARE / (response * robot.dt), limit / FULL_TORQUE_ERROR)
            critical = 2 * np.sqrt(stiffness * robot.dt / response)
            stiffness, damping = sign * stiffness, sign * np.minimum(STABLE_SHARE / response, critical)
        reach = np.array(
            [abs(a.scale) if pd and robot.feet and a.kind == "position" else 0 for a in robot.actuators]
        )
        scale = limit / np.where(driven, FULL_TORQUE_ERROR, np.maximum(reach / SERVO_STEP, 1))
        bare = cls(joints, stiffness, damping, scale, np.zeros(0))
        home = np.array([[joint.home for joint in robot.joints]])
        # A gripper stands at its limit, where half of all outputs would do the same. It starts mid-range.
        centred = np.array([a.kind == "position" and not robot.freedoms for a in robot.actuators])
        return replace(bare, feedforward=bare._holding(robot, home, np.zeros_like(home)) * ~centred)

    def following(self, robot: Robot, reference: Reference, joint_vel: np.ndarray) -> "Controller":
        feedforward = self._holding(robot, reference.joint_pos, joint_vel)
        return replace(self, feedforward=feedforward, reference=reference)

    def _holding(self, robot: Robot, joint_pos: np.ndarray, joint_vel: np.ndarray) -> np.ndarray:
        """The feedforward that aims at these joint states. A position servo is simply sent its target."""
        feedforward = self.stiffness * joint_pos[:, self.joints] + self.damping * joint_vel[:, self.joints]
        for column, actuator in enumerate(robot.actuators):
            if actuator.kind == "position" and actuator.joint == robot.joints[self.joints[column]].name:
                offset = joint_pos[:, self.joints[column]] - actuator.offset
                below = actuator.negative_scale or actuator.scale
                feedforward[:, column] = offset / np.where(offset * below < 0, below, actuator.scale)
        return feedforward

    def on(self, robot: Robot, like: Array = HOST) -> "ActiveController":
        """To drive that robot, with arrays of that kind."""
        return ActiveController(self, robot, like)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {name: value for name, value in vars(self).items() if name != "reference"}
        return own | nest(reference=vars(self.reference) if self.reference else {})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Controller":
        reference, own = section(arrays, "reference"), {k: v for k, v in arrays.items() if "/" not in k}
        return cls(**own, reference=Reference(**reference) if reference else None)


class ActiveController:
    """A `Controller` at work, on the host or on a device."""

    def __init__(self, controller: Controller, robot: Robot, like: Array) -> None:
        self._gains, self._robot, self._xp = moved(controller, like), robot, namespace(like)
        self.reference = controller.reference and moved(controller.reference, like)
        self._low, self._high = (beside(like, bound) for bound in action_bounds(robot))

    def rows(self, step: Array) -> Array:
        return self.reference.rows(step) if self.reference else 0 * step

    def law(self, step: Array, output: Array) -> Law:
        """Holds the network's `output` from control step `step` on. Each call is for the next step."""
        offset, steps = self._gains.scale * output, itertools.count()
        return lambda read: self._within(self._base(self.rows(step + next(steps)), read) + offset, 1.0)

    def _base(self, rows: Array, read: Read) -> Array:
        gains = self._gains
        positions, speeds = (read(field)[:, gains.joints] for field in ("joint_pos", "joint_vel"))
        feedback = gains.stiffness * positions + gains.damping * speeds
        return self._within(gains.feedforward[rows] - feedback, SATURATED)

    def _within(self, actions: Array, limits: float) -> Array:
        return self._xp.minimum(self._xp.maximum(actions, limits * self._low), limits * self._high)

    def inputs(self, read: Read) -> dict[str, Array]:
        """The policy's last inputs, each (N, k)."""
        rows, inputs = self.rows(steps_of(read("time"), self._robot)), {}
        if reference := self.reference:
            errors = reference.errors(read, rows, self._robot.on_terrain)
            motion = self._xp.concatenate([reference.com_vel[rows], reference.root_ang_vel[rows]], axis=1)
            inputs = {"phase": reference.phase(rows), "motion": motion}
            inputs |= {f"{name}_error": error for name, error in errors.items()}
        base = inputs["base"] = self._base(rows, read)
        return {INPUT_PREFIX + name: value for name, value in inputs.items()} | {BASE_ACTION: base}


class HeldInputs:
    """Lets a policy that is asked at every control step act at the rate at which it was trained."""

    def __init__(self, controller: Controller, robot: Robot) -> None:
        self._robot, self._repeat, self._live = robot, controller.repeat, len(controller.scale)
        self._held: dict[int, np.ndarray] = {}
        """By the network's step, since the console can go back in time."""

    def __call__(self, inputs: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Between the network's steps, all but `BASE_ACTION` stay as they were. Rows share a clock."""
        tick, since = divmod(int(steps_of(time, self._robot).max()), int(self._repeat))
        if not since or tick not in self._held:
            self._held[tick] = inputs[:, : -self._live]
        return np.concatenate([self._held[tick], inputs[:, -self._live :]], axis=1)


def steps_of(time: Array, robot: Robot) -> Array:
    xp = namespace(time)
    return xp.asarray((time / robot.dt).round(), dtype=xp.int64)


def _response(sim: Simulator, joints: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """How much a unit of each action can speed its own joint up in one step: the inertia, measured.

    It is in the air, where that is least. Both directions are tried, since a joint limit may block one.
    Joints that move each other can swing together as one light body, so each counts its neighbours in.
    """
    robot, everyone = sim.robot, np.arange(sim.num_envs)
    sim.reset(everyone)
    aloft = np.array([[0, 0, robot.size]])
    qpos = sim.qpos_of(aloft, np.zeros((1, 3)), np.array([[joint.home for joint in robot.joints]]))

    def speeds(action: np.ndarray) -> np.ndarray:
        sim.start_from(everyone, qpos.repeat(sim.num_envs, 0), 0 * sim.read("qvel"))
        sim.step(np.tile(action, (sim.num_envs, 1)).astype(np.float32))
        # A stiff spring has pulled its joint back by the end of a step, which only the distance shows.
        return np.stack([sim.read("joint_vel")[0], 2 * sim.read("joint_pos")[0] / robot.dt])[:, joints]

    idle, probes = speeds(0 * limit), np.diag(0.2 * limit)
    tried = np.concatenate(
        [np.stack([(speeds(sign * p) - idle) / (sign * p.sum()) for p in probes], axis=1) for sign in (1, -1)]
    )
    own, each = tried.diagonal(axis1=1, axis2=2), np.arange(len(joints))
    matrix = tried[np.abs(own).argmax(0), each]
    size = np.sqrt(np.abs(matrix.diagonal())) + 1e-12
    return matrix.diagonal() * (np.sqrt(np.abs(matrix * matrix.T)) / np.outer(size, size)).sum(1)
