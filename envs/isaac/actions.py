"""Finds what each column of an action does by trying it, since a direct task says so only in its code."""

import math
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from p2p.envs.isaac.adapter import TaskAdapter
from p2p.envs.isaac.anatomy import SceneAnatomy
from p2p.envs.robot import Actuator, Joint

KINDS = ("torque", "position", "velocity")
NUDGE, WIDEST = 0.5, 10.0
"""The action that each column is tried with, and the widest bound given to one that states none."""
SHIFT = 0.01
"""How far the joints are moved, in rad or m, to see whether their targets move with them."""
NEGLIGIBLE = 1e-3
"""A share of an action's effect that is put down to rounding."""


class ActionProbe:
    """Physics stands still meanwhile, so that the targets show the task's arithmetic alone."""

    def __init__(self, adapter: TaskAdapter, anatomy: SceneAnatomy, joints: list[Joint]) -> None:
        self._adapter, self._anatomy, self._joints = adapter, anatomy, joints
        self._space = adapter.env.single_action_space
        self._start = {name: value.clone() for name, value in adapter.env_tensors().items()}
        self.driven: set[int] = set()
        """The joints that any action drives."""
        self._meanings: dict[str, list[str]] = {}
        self._idle = np.zeros(self._space.shape)
        with patch.object(adapter.env.sim, "step"):
            self._rest = self._targets(self._idle, self._idle)
            self._follows = (self._targets(self._idle, shift=SHIFT)[0] - self._rest[0]) / SHIFT > 0.5
            self.actuators = [self._column(*named) for named in enumerate(_action_names(adapter))]

    @property
    def notes(self) -> list[str]:
        return [f"The action for {', '.join(names)} {text}" for text, names in self._meanings.items()]

    def _targets(self, *actions: np.ndarray, shift: float = 0.0) -> np.ndarray:
        """(actions, KINDS, joints): what the motors are sent after each in turn, from the same start."""
        for name, value in self._adapter.env_tensors().items():
            if name in self._start:
                value.copy_(self._start[name])
        self._anatomy.pose_at_home(shift)
        sent = []
        for action in actions:
            self._adapter.step(torch.tensor(action[None], dtype=torch.float32))
            now = self._anatomy.robot.actuators.target_command
            sent.append([each.torch[0].tolist() for each in (now.effort, now.position, now.velocity)])
        return np.array(sent)

    def _column(self, column: int, term: str) -> Actuator:
        unit = np.eye(len(self._idle))[column]
        up, down = (self._targets(sign * NUDGE * unit, self._idle) for sign in (1, -1))
        change, left = (up - down) / (2 * NUDGE)
        at = kind, index = divmod(int(np.abs(change).argmax()), len(self._joints))
        moved = np.flatnonzero(np.abs(change[kind]) > max(0.1 * abs(change[at]), 1e-6))
        self.driven.update(moved.tolist())
        bounds = float(self._space.low[column]), float(self._space.high[column])
        low, high = bounds if np.isfinite(bounds).all() else (-1.0, 1.0)
        if len(moved) and all(
            np.allclose(self._targets(sign * NUDGE / 4 * unit)[0], far[0], atol=NEGLIGIBLE * abs(change[at]))
            for sign, far in ((1, up), (-1, down))
        ):
            names = " and ".join(self._joints[each].name for each in moved)
            below, above = (" and ".join(f"{v:.3g}" for v in side[0, kind, moved]) for side in (down, up))
            self._explain(
                term, f"is a switch: the {KINDS[kind]} of {names} is set to {below} below 0, else to {above}."
            )
            return Actuator(term, low, high, kind="command")
        if len(moved) != 1:
            return Actuator(term, low, high, kind="command")

        joint, name = self._joints[index], KINDS[kind]
        (offset, second), scale, kept = self._rest[:, kind, index], change[at], left[at] / change[at]
        if kept > 1 - NEGLIGIBLE:
            name, offset = f"change of {name}", second - offset
            self._explain(joint.name, "is added to the last target at every step, so 0 holds that target.")
        elif self._follows[at]:
            name, offset = f"relative {name}", offset - joint.home
            self._explain(
                joint.name,
                "is added to the joint's present position, so with 0 the joint gives way to any load.",
            )
        elif kept > NEGLIGIBLE:
            name, offset, scale = (
                f"smoothed {name}",
                offset + (second - offset) / (1 - kept),
                scale / (1 - kept),
            )
            offset = round(offset, 3) + 0.0  # rounding errors have grown by as much
            self._explain(
                joint.name, f"is smoothed: each step, the target goes {1 - kept:.2g} of the way to it."
            )
        offset, scale = round(float(offset), 4), round(float(scale), 4)
        if name == "torque":
            return Actuator(joint.name, low, high, scale)
        if name in ("position", "smoothed position") and not np.isfinite(bounds).all():
            beyond = (self._targets(2 * unit) - self._targets(unit))[0][at]
            if beyond / change[at] > 0.5:  # the task does not clip it, so it may reach the joint's limits
                ends = joint.limits or (offset - math.pi, offset + math.pi)
                high = round(
                    float(np.clip(max(abs(end - offset) for end in ends) / abs(scale), 1, WIDEST)), 2
                )
                low = -high
        return Actuator(
            joint.name, low, high, _strength(self._anatomy.robot, index) / high, name, offset, scale
        )

    def _explain(self, name: str, meaning: str) -> None:
        self._meanings.setdefault(meaning, []).append(name)


def _strength(robot: Any, joint: int) -> float:
    """A modelled motor keeps its limit to itself, and leaves the solver's wide open."""
    name, limit = robot.joint_names[joint], float(robot.data.joint_effort_limits.torch[0, joint])
    for motor in robot.actuators.values():
        if name in getattr(motor, "joint_names", ()) and hasattr(motor, "actuator_effort_limit"):
            return min(limit, float(motor.actuator_effort_limit[0, motor.joint_names.index(name)]))
    return limit


def _action_names(adapter: TaskAdapter) -> list[str]:
    if not adapter.managed:
        return [f"action_{column}" for column in range(adapter.env.single_action_space.shape[0])]
    manager = adapter.env.action_manager
    terms = zip(manager.active_terms, manager.action_term_dim, strict=True)
    return [f"{name}_{index}" if size > 1 else name for name, size in terms for index in range(size)]
