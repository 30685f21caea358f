"""End-effector actions: a policy sets each hand's velocity, and inverse kinematics moves the servos."""

from collections.abc import Sequence

import mujoco
import numpy as np

from p2p.envs.arm import AXES, FEWEST_JOINTS, Arm, has_arm
from p2p.envs.arrays import Array, beside, moved, namespace
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.controls import force_limit, is_joint_servo, servo_gains
from p2p.envs.mjcf.scene import driven_joints
from p2p.envs.mjcf.setup import ActionMap, ActionScale
from p2p.envs.robot import Actuator, Robot

LEASH = (0.15, 0.5)
"""In rad or m: a target leads its joint by what its servo's full effort needs, within these bounds. Without
a limit it would run on when the hand is blocked."""


def tips_to_drive(robot: Robot) -> list[str]:
    tips = robot.roles.get("grasp_points") or robot.roles.get("tip", ())
    if not (found := [tip for tip in tips if has_arm(robot, tip)]):
        raise EnvError(
            f"End-effector actions need a fixed base, and an arm of {FEWEST_JOINTS} joints or more up to "
            "its tip. Name the tip in [roles], or use the joints' own actions."
        )
    columns = [column for tip in found for column in Arm(robot, tip).columns]
    if len(set(columns)) < len(columns):
        raise EnvError(
            f"{' and '.join(found)} share joints, so they cannot each have end-effector actions. Name one as "
            "grasp_points in [roles], or use the joints' own actions."
        )
    return found


def actuators_of(anatomy: MjcfAnatomy, robot: Robot, tip: str) -> list[int]:
    """For each joint of its arm."""
    model, found = anatomy.model, []
    for joint in (anatomy.joints[column] for column in Arm(robot, tip).columns):
        own = [actuator for actuator in range(model.nu) if driven_joints(model, actuator) == [joint]]
        if len(own) != 1:
            raise EnvError(
                f"End-effector actions need one actuator on each joint of the arm, and "
                f"{model.joint(joint).name} has {len(own)}. Use the joints' own actions."
            )
        found += own
    return found


def has_servos(anatomy: MjcfAnatomy, robot: Robot, tips: Sequence[str]) -> bool:
    return all(is_joint_servo(anatomy.model, a) for tip in tips for a in actuators_of(anatomy, robot, tip))


class EndEffectors:
    """The action has six columns for each tip, and then one for each actuator that is not an arm's."""

    def __init__(
        self, anatomy: MjcfAnatomy, robot: Robot, tips: Sequence[str], controls: list[ActionScale]
    ) -> None:
        self._model, self._joints, self._tips, self._dt = anatomy.model, anatomy.joints, tips, robot.dt
        self._arms = [Arm(robot, tip) for tip in tips]
        self._servos = [actuators_of(anatomy, robot, tip) for tip in tips]
        in_arms = [actuator for servos in self._servos for actuator in servos]
        self.others = [actuator for actuator in range(len(controls)) if actuator not in in_arms]
        self._order, self._scales = np.argsort(in_arms + self.others), [controls[a] for a in self.others]

    def actuators(self) -> list[Actuator]:
        """The first columns of the action."""
        return [
            Actuator(f"{tip}_{axis}", -1.0, 1.0, 0.0, "command", scale=float(speed))
            for tip, arm in zip(self._tips, self._arms, strict=True)
            for axis, speed in zip(AXES, arm.speeds, strict=True)
        ]

    def on(self, like: Array) -> "ArmControls":
        arms = [
            (moved(arm, like), beside(like, own), beside(like, self._at(arm)), beside(like, self._leash(own)))
            for arm, own in zip(self._arms, self._servos, strict=True)
        ]
        others = moved(ActionMap(self._scales), like) if self._scales else None
        return ArmControls(arms, others, beside(like, self._order), self._dt)

    def _at(self, arm: Arm) -> np.ndarray:
        return self._model.jnt_qposadr[np.array(self._joints)[arm.columns]].astype(int)

    def _leash(self, servos: list[int]) -> np.ndarray:
        model: mujoco.MjModel = self._model
        return np.clip([1.5 * force_limit(model, a) / servo_gains(model, a)[0] for a in servos], *LEASH)


class ArmControls:
    """`EndEffectors` at work, on the host or on a device. The servos' targets are all that it remembers."""

    def __init__(
        self, arms: list[tuple[Arm, Array, Array, Array]], others: ActionMap | None, order: Array, dt: float
    ) -> None:
        self._arms, self._others, self._order, self._dt = arms, others, order, dt

    def __call__(self, action: Array, ctrl: Array, qpos: Array) -> Array:
        xp, columns = namespace(action), []
        for index, (arm, servos, at, leash) in enumerate(self._arms):
            targets = arm.moved(ctrl[:, servos], action[:, 6 * index : 6 * index + 6] * arm.speeds * self._dt)
            columns.append(xp.minimum(xp.maximum(targets, qpos[:, at] - leash), qpos[:, at] + leash))
        if self._others:
            columns.append(self._others.ctrl(action[:, 6 * len(self._arms) :]))
        return xp.concatenate(columns, axis=1)[:, self._order]
