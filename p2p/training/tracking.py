"""The reward for following a reference motion, beside the task's own terms."""

import numpy as np

from p2p.envs.arrays import Array, namespace
from p2p.envs.robot import Robot, per_robot
from p2p.envs.simulator import Read
from p2p.reward_templates.terms import CATCH
from p2p.training.controller import steps_of
from p2p.training.reference import Reference, shape_of

WEIGHTS = {"orientation": 0.25, "height": 0.2, "velocity": 0.15, "joints": 0.15, "parts": 0.25, "flight": 0.2}
WEIGHTS |= {"ends": 0.7, "feet": 0.4, "pace": 0.25, "balance": 0.3}
"""These are for a clip, which is to be followed closely. A sketch is only a rough picture."""
TOTAL_WEIGHT = 4.0
"""Of the tracking terms together, on the floor. A task's own usually sum to 1 to 3."""
LAG_COST, TRAVEL_COST = 2.0, 4.0
"""For each rad, and for each body height."""
JUMP_COST = 4.0
"""Times the flight's weight, or a plan would only mime a jump. A flip may trade height and place for spin."""
LEAST_FLIGHT = 0.05
"""In body heights. A motion that never clears the floor by this has no flight term."""
LOST_ANGLE, LOST_HEIGHT = 1.5, 0.45
"""So far from the reference, in rad or below it in body heights, a training episode ends."""


class Tracking:
    """How far each environment is from the reference at one moment."""

    def __init__(self, robot: Robot, reference: Reference, read: Read, flies: bool) -> None:
        step, size = steps_of(read("time"), robot), _size(robot)
        rows, xp = reference.rows(step), namespace(step)
        errors = reference.errors(read, rows, robot.on_terrain)
        self._size, self._xp = size, xp
        self._active = (step < len(reference)) | bool(reference.period)
        self._turned = xp.sqrt(_squared(errors["orientation"]))
        self._below = errors["height"][:, 0] / size
        misplaced = reference.shape[rows] - shape_of(read, robot)
        squared_distance = _squared(misplaced)
        # Squared, in units of the error at which a term has fallen to 1/e.
        self._squares = {
            "orientation": xp.square(self._turned[:, None] / 0.5),
            "height": xp.square(self._below[:, None] / 0.17),
            "velocity": _squared(errors["velocity"])[:, None] / (0.45 * size),
            "joints": xp.square(errors["joints"] / 0.4),
            # A body can turn its root by bending, while its legs stay below it.
            "parts": squared_distance / (0.12 * size) ** 2,
        }
        if robot.clip:
            self._squares["ends"] = squared_distance[:, _columns(robot, False)] / (0.08 * size) ** 2
            self._squares["pace"] = self._squares["velocity"] * 6
        if robot.clip and robot.feet:
            feet = misplaced[:, _columns(robot, True)]
            self._squares["feet"] = xp.square((feet[..., 2] + errors["height"]) / (0.03 * size))
            # A body that is falling away from the clip must put its feet further that way.
            uncaught = (CATCH * (size / robot.gravity) ** 0.5 * errors["velocity"] - feet.mean(1))[:, :2]
            self._squares["balance"] = xp.square(uncaught).sum(1)[:, None] / (0.15 * size) ** 2
        # Rising on tiptoe follows most of a jump's height, and is safer.
        if flies:
            clear = xp.amin(read("part_clearance").T[robot.index("whole_body")], 0).clip(min=0)
            short = (reference.clearance[rows] - clear).clip(min=0)
            self._squares["flight"] = xp.square(short[:, None] / (0.08 * size))

    def terms(self) -> dict[str, Array]:
        return {
            f"track_{name}": TOTAL_WEIGHT * WEIGHTS[name] * self._xp.exp(-squares).mean(1) * self._active
            for name, squares in self._squares.items()
        }

    def cost(self, lag: np.ndarray, short: np.ndarray, tumbles: bool) -> np.ndarray:
        """For the planner. It grows without bound, so that it ranks samples which are all far off.

        `lag` is how far the whole body's turning has fallen behind, in rad. Unlike the orientation's error,
        it tells a body that has made a flip from one that never turned. `short` is the same for travel.
        """
        costs = {name: WEIGHTS[name] * np.sqrt(s + 0.05).mean(1) for name, s in self._squares.items()}
        costs["flight"] = costs.get("flight", 0.0) * (1 if tumbles else JUMP_COST)
        costs["travel"] = TRAVEL_COST * np.linalg.norm(short, axis=1) / self._size * (not tumbles)
        turned = np.maximum(
            costs.pop("orientation") + costs.pop("parts"), LAG_COST * np.linalg.norm(lag, axis=1)
        )
        return TOTAL_WEIGHT * self._active * (turned + sum(costs.values()))

    def account(self, env: int) -> str:
        """Why that environment is lost."""
        if self._turned[env] > LOST_ANGLE:
            return f"its body is turned {np.degrees(self._turned[env]):.0f}° away from the sketch"
        return f"it is {self._below[env] * self._size:.2f} m lower than the sketch"

    def lost(self) -> Array:
        return self._active & ((self._turned > LOST_ANGLE) | (self._below > LOST_HEIGHT))


def has_flight(robot: Robot, reference: Reference) -> bool:
    return bool(reference.clearance.max() > LEAST_FLIGHT * _size(robot))


@per_robot
def _columns(robot: Robot, feet: bool) -> list[int]:
    """In `Reference.shape`: the bodies that hold its feet, or all those at the ends of its limbs."""
    bodies = robot.roles["whole_body"]
    if feet:
        return [next(bodies.index(b) for b in robot.lineage(foot) if b in bodies) for foot in robot.feet]
    parents = {robot.part(body).parent for body in bodies}
    return [column for column, body in enumerate(bodies) if body not in parents]


def _size(robot: Robot) -> float:
    return max(robot.standing_height, 0.4 * robot.size)


def _squared(vectors: Array) -> Array:
    """Their lengths. NumPy is slow to sum along so short an axis."""
    squares = vectors * vectors
    return squares[..., 0] + squares[..., 1] + squares[..., 2]
