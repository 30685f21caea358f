"""Finds what each column of the action does, by trying it. A direct task says so only in its code."""

import math
from typing import Any

import numpy as np
import torch

from p2p.envs.isaac.anatomy import Anatomy
from p2p.envs.isaac.driver import Driver
from p2p.envs.robot import Actuator, Joint

KINDS = ("torque", "position", "velocity")
NUDGE, WIDEST = 0.5, 10.0


def try_actions(driver: Driver, anatomy: Anatomy, joints: list[Joint]) -> tuple[list[Actuator], set[int]]:
    """Also returns the joints that any action drives."""
    space, robot = driver.env.single_action_space, anatomy.robot

    def targets(action: np.ndarray) -> np.ndarray:
        anatomy.pose_at_home()
        driver.step(torch.tensor(action[None], dtype=torch.float32))
        sent = robot.actuators.target_command
        return np.array(
            [each.torch[0].numpy() for each in (sent.effort, sent.position, sent.velocity)], float
        )

    rest, actuators, driven = targets(np.zeros(space.shape)), [], set()
    for column, (unit, name) in enumerate(zip(np.eye(space.shape[0]), _names(driver), strict=True)):
        change = (targets(NUDGE * unit) - targets(-NUDGE * unit)) / (2 * NUDGE)
        kind, joint = divmod(int(np.abs(change).argmax()), len(joints))
        moved = np.flatnonzero(np.abs(change[kind]) > max(0.1 * abs(change[kind, joint]), 1e-6))
        driven.update(moved.tolist())
        scale, offset, limit = round(change[kind, joint], 4), round(rest[kind, joint], 4), 1.0
        if len(moved) == 1 and KINDS[kind] == "position":
            beyond = (targets(2 * unit) - targets(unit))[kind, joint]
            if beyond / scale > 0.5:  # the task does not clip it, so it may reach the joint's limits
                ends = joints[joint].limits or (offset - math.pi, offset + math.pi)
                limit = round(
                    float(np.clip(max(abs(end - offset) for end in ends) / abs(scale), 1, WIDEST)), 2
                )
        bounds = (float(space.low[column]), float(space.high[column]))
        low, high = bounds if np.isfinite(bounds).all() else (-limit, limit)
        if len(moved) != 1:
            actuators.append(Actuator(name, low, high, kind="command"))
        elif KINDS[kind] == "torque":
            actuators.append(Actuator(joints[joint].name, low, high, float(scale)))
        else:
            strength = min(float(robot.data.joint_effort_limits.torch[0, joint]), _rating(robot, joint))
            details = (strength / high, KINDS[kind], float(offset), float(scale))
            actuators.append(Actuator(joints[joint].name, low, high, *details))
    return actuators, driven


def _rating(robot: Any, joint: int) -> float:
    """A modelled motor keeps its limit to itself, and leaves the solver's wide open."""
    name = robot.joint_names[joint]
    for motor in robot.actuators.values():
        if name in getattr(motor, "joint_names", ()) and hasattr(motor, "actuator_effort_limit"):
            return float(motor.actuator_effort_limit[0, motor.joint_names.index(name)])
    return math.inf


def _names(driver: Driver) -> list[str]:
    if not driver.managed:
        return [f"action_{column}" for column in range(driver.env.single_action_space.shape[0])]
    manager = driver.env.action_manager
    terms = zip(manager.active_terms, manager.action_term_dim, strict=True)
    return [f"{name}_{index}" if size > 1 else name for name, size in terms for index in range(size)]
