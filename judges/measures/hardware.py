"""Measures of what a real robot's motors would have to stand."""

import numpy as np

from p2p.envs.trajectory import Episode
from p2p.judges.measures.registry import measure


def _limits(ep: Episode, name: str) -> np.ndarray:
    limits = np.array([getattr(joint, name) for joint in ep.robot.joints])
    if not ep.robot.deployable:
        raise ValueError("only a deployable robot has the limits that this measure needs")
    return np.where(limits > 0, limits, np.inf)


@measure("of its limit")
def motor_load(ep: Episode) -> float:
    """The hardest-working motor's root-mean-square torque, which is what heats it. Deployable robots only."""
    return float(np.sqrt(np.square(ep.joint_torque[1:] / _limits(ep, "max_torque")).mean(0)).max())


@measure("of its limit")
def motor_speed(ep: Episode) -> float:
    """The highest speed of any joint. Deployable robots only."""
    return float((np.abs(ep.joint_vel) / _limits(ep, "max_speed")).max())


@measure("rad")
def action_jitter(ep: Episode) -> float:
    """Root-mean-square second difference of servos' targets. A smooth gait at 50 Hz gives under 0.05."""
    targets = ep.action[1:] * [actuator.scale for actuator in ep.robot.actuators]
    return float(np.sqrt(np.square(np.diff(targets, 2, axis=0)).mean())) if len(targets) > 2 else 0.0


@measure("W")
def power(ep: Episode) -> float:
    """The motors' mean mechanical power, with braking counted too. Not on Isaac Lab."""
    return float(np.abs(ep.joint_torque * ep.joint_vel)[1:].sum(1).mean())
