"""What a check is given, and what it returns."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from p2p.envs.mjcf import controls
from p2p.envs.mjcf.env import LoadedMjcf
from p2p.envs.mjcf.scene import JOINT, TRANSMISSION
from p2p.envs.mjcf.setup import restore, without_visuals


class Finding(NamedTuple):
    severity: float
    """Above 1, it is outside what working robots have."""
    text: str
    fix: str


class RobotCopy:
    """`spec` and `setup` are to be changed. The rest describes the robot as it was."""

    def __init__(self, loaded: LoadedMjcf) -> None:
        self.spec, self.setup, self.robot = loaded.source.copy(), loaded.env.setup, loaded.robot
        self.anatomy, self.model, self.home = loaded.anatomy, loaded.env.model, loaded.anatomy.home
        self.legged = bool(loaded.anatomy.feet)
        direct = np.flatnonzero(self.model.actuator_trntype == TRANSMISSION.mjTRN_JOINT.value).tolist()
        joints = {actuator: int(self.model.actuator_trnid[actuator, 0]) for actuator in direct}
        own = {*loaded.anatomy.joints, *loaded.anatomy.carrying}
        self.drives = {actuator: joint for actuator, joint in joints.items() if joint in own}
        """By actuator, its joint."""

    def change(self, **fields: Any) -> None:
        self.setup = replace(self.setup, **fields)

    def joint(self, index: int) -> mujoco.MjsJoint:
        return self.spec.joint(self.model.joint(index).name)

    def is_hinge(self, joint: int) -> bool:
        return bool(self.model.jnt_type[joint] == JOINT.mjJNT_HINGE.value)

    def stride(self, joint: int) -> float:
        """A large move of a joint, in rad or m."""
        return controls.STRIDE if self.is_hinge(joint) else self.robot.size / 4

    def strength(self, actuator: int) -> float:
        """The most that it exerts: for a servo, at an error of one stride."""
        stiffness, damping = controls.servo_gains(self.model, actuator)
        asked = stiffness * self.stride(self.drives[actuator]) or self.setup.controls[actuator].strength
        limit = controls.force_limit(self.model, actuator)
        return limit if math.isfinite(limit) and not (stiffness or damping) else min(asked, limit)

    def load(self, joint: int) -> float:
        """What it takes to lift its limb or the robot, and to swing it, if the joint itself is free."""
        free = mujoco.MjModel.__copy__(self.model)
        free.dof_M0[:] -= free.dof_armature
        free.dof_damping[:] = free.dof_frictionloss[:] = free.jnt_stiffness[:] = 0
        dof = int(self.model.jnt_dofadr[joint])
        return controls.needed_effort(free, self.home, dof, self.anatomy.root, self.legged)

    def names(self, actuators: Iterable[int]) -> str:
        return listed([self.model.joint(self.drives[actuator]).name for actuator in actuators])

    def scale_motor(self, index: int, factor: float) -> None:
        motor, joint = self.spec.actuators[index], self.joint(self.drives[index])
        motor.gainprm[0] *= factor
        motor.biasprm[:3] = factor * self.model.actuator_biasprm[index, :3]
        motor.forcerange, joint.actfrcrange = motor.forcerange * factor, joint.actfrcrange * factor
        if self.setup.controls[index].kind != "torque":  # a stiffer servo needs it to stay stable
            self.spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        scales = list(self.setup.controls)
        scales[index] = replace(scales[index], strength=factor * scales[index].strength)
        self.change(controls=scales)

    def free_servo(self, index: int) -> None:
        """Lets it aim anywhere within its joint's limits."""
        self.spec.actuators[index].ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        self.spec.actuators[index].inheritrange = 0

    def infer_actions(self, actuators: Iterable[int]) -> None:
        """These get the ranges that p2p gives the model as it now is, with no `action_scale`."""
        model = without_visuals(self.spec).compile()
        restore(home := mujoco.MjData(model), self.setup.home)
        mujoco.mj_forward(model, home)
        scales = controls.infer_controls(model, home, self.anatomy.root, self.legged, {})[0]
        if self.setup.sensors:
            scales = controls.linear_controls(model, scales, self.legged, {})
        kept = {
            index: scale for index, scale in enumerate(self.setup.controls) if index not in set(actuators)
        }
        self.change(controls=[kept.get(index, scale) for index, scale in enumerate(scales)])


Check = Callable[[RobotCopy], Finding | None]
CHECKS: dict[str, Check] = {}


def check(function: Check) -> Check:
    CHECKS[function.__name__] = function
    return function


def listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
