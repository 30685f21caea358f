"""The reward for following a reference motion, beside the task's own terms."""

import numpy as np

from p2p.envs.robot import Robot
from p2p.training.controller import steps_of
from p2p.training.reference import Read, Reference

WEIGHTS = {"orientation": 0.35, "height": 0.25, "velocity": 0.15, "joints": 0.25}
TOTAL_WEIGHT = 4.0
"""Of the tracking terms together, where a task's own usually sum to 1 to 3."""
LOST_ANGLE, LOST_HEIGHT = 1.5, 0.45
"""So far from the reference, in rad or below it in body heights, a training episode ends."""


class Tracking:
    """How far each environment is from the reference at one moment."""

    def __init__(self, robot: Robot, reference: Reference, read: Read) -> None:
        step, size = steps_of(read("time"), robot), max(robot.standing_height, 0.4 * robot.size)
        errors = reference.errors(read, reference.rows(step), robot.on_terrain)
        self._size = size
        self._active = (step < len(reference)) | bool(reference.period)
        self._turned = np.linalg.norm(errors["orientation"], axis=1)
        self._below = errors["height"][:, 0] / size
        # Squared, in units of the error at which a term has fallen to 1/e.
        self._squares = {
            "orientation": np.square(self._turned[:, None] / 0.5),
            "height": np.square(self._below[:, None] / 0.17),
            "velocity": np.square(errors["velocity"]).sum(1, keepdims=True) / (0.45 * size),
            "joints": np.square(errors["joints"] / 0.4),
        }

    def terms(self) -> dict[str, np.ndarray]:
        return {
            f"track_{name}": TOTAL_WEIGHT * WEIGHTS[name] * self._active * np.exp(-squares).mean(1)
            for name, squares in self._squares.items()
        }

    def cost(self) -> np.ndarray:
        """For the planner. It grows without bound, so that it ranks samples which are all far off."""
        distances = (WEIGHTS[name] * np.sqrt(s + 0.05).mean(1) for name, s in self._squares.items())
        return TOTAL_WEIGHT * self._active * sum(distances)

    def account(self, env: int) -> str:
        """Why that environment is lost."""
        if self._turned[env] > LOST_ANGLE:
            return f"its body is turned {np.degrees(self._turned[env]):.0f}° away from the sketch"
        return f"it is {self._below[env] * self._size:.2f} m lower than the sketch"

    def lost(self) -> np.ndarray:
        return self._active & ((self._turned > LOST_ANGLE) | (self._below > LOST_HEIGHT))
