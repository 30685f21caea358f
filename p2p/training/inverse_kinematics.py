"""Finds the pose that a keyframe asks for, by weighted least squares within the joints' limits."""

from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from p2p.envs.robot import Robot
from p2p.envs.rotation import from_euler
from p2p.envs.skeleton import chain
from p2p.envs.trajectory import Episode
from p2p.reward_templates.sketch import ANGLES, Keyframe
from p2p.training.poser import AT_FLOOR, NUDGE, Poser, overhang

# Weights, per robot size or per rad. They are far enough apart to act as an order of priority.
FLOOR, PLACE, FLAT, STATED, STANCE, BALANCE, FREE_ROOT, FREE_JOINT = 100, 20, 15, 4, 3, 2, 0.2, 0.1
REACHED = 0.02
"""In robot sizes. Past this a place pulls no harder, so one that is out of reach distorts little."""
LIFT = 0.03
"""In robot sizes: how far a foot that is left out of `on` is raised."""
MOST_STEPS, TRIES = 40, 4


def solve(
    poser: Poser, key: Keyframe, stated: np.ndarray, before: np.ndarray | None, held: bool
) -> np.ndarray:
    """The pose nearest to `stated` that has the keyframe's parts in their places and on the floor.

    Parts that were on the floor in the pose `before` stay as far apart. A `held` pose is balanced.
    """
    if not key.on and not key.parts:
        return stated
    robot, goals = poser.robot, Goals(poser, key, stated[2], before, held)
    moved = {*key.on, *key.parts, *goals.lifted}
    tilts = [axis for axis in (0, 1) if key.on and ANGLES[axis] in robot.freedoms]
    free = np.array(tilts + sorted({3 + joint for part in moved for joint in chain(robot, part)}), int)
    free = free[poser.low[free] < poser.high[free]]
    if not len(free):
        return stated
    stiffness, low, high = _stiffness(robot, key)[free], poser.low[free], poser.high[free]

    def pose_of(values: np.ndarray) -> np.ndarray:
        pose = facing_forward(stated)
        pose[free] = values
        return pose

    @lru_cache(1)
    def evaluate(*values: float) -> tuple[np.ndarray, np.ndarray]:
        errors = goals.errors(poser.read_around(pose_of(np.array(values)), free))
        slopes = (errors[1:] - errors[0]).T / NUDGE
        return np.append(errors[0], stiffness * (values - stated[free])), np.vstack(
            [slopes, np.diag(stiffness)]
        )

    # A straight limb is a stationary point, so each try starts a little inside the limits.
    near, far = np.maximum(low, stated[free] - np.pi), np.minimum(high, stated[free] + np.pi)
    margin, rng, best = 0.08 * (far - near), np.random.default_rng(0), None
    guess, loose = stated[free].clip(near + margin, far - margin), (stiffness < STATED) & (free > 2)
    for attempt in range(TRIES):
        found = least_squares(
            lambda values: evaluate(*values)[0],
            guess,
            lambda values: evaluate(*values)[1],
            (low, high),
            ftol=1e-3,
            max_nfev=MOST_STEPS,
        )
        if best is None or found.cost < 0.9 * best.cost:
            best = found
        if not loose.any() or not misses(poser, key, pose_of(best.x)):
            break
        guess = np.where(
            loose, near + (far - near) * (rng.uniform(0.1, 0.9, len(free)) if attempt else 0.5), guess
        )
    assert best
    pose = pose_of(best.x)
    pose[2] = stated[2]
    return pose


def facing_forward(pose: np.ndarray) -> np.ndarray:
    """Places are in the heading's frame, which is the world's at a yaw of 0."""
    return np.where(np.arange(len(pose)) == 2, 0.0, pose)


def _stiffness(robot: Robot, key: Keyframe) -> np.ndarray:
    """How firmly each column of a pose keeps its value. Of the free joints, the lighter move first."""
    inertia = np.array([joint.inertia for joint in robot.joints]) + 1e-9
    joints = FREE_JOINT * np.maximum((inertia / inertia.max()) ** 0.25, 0.5)
    joints[list(key.joints)] = STATED
    return np.append([STATED if name in key.root else FREE_ROOT for name in ANGLES], joints)


def misses(poser: Poser, key: Keyframe, pose: np.ndarray) -> list[tuple[int, np.ndarray | float]]:
    """The parts that are not where the keyframe says: each with its place, or with its height if `on`."""
    shape, tolerance = poser.read(facing_forward(pose)[None]), REACHED * poser.robot.size
    bottoms = poser.bottoms(shape)[0]
    floor = bottoms[poser.solid].min() * poser.falls
    places = shape.part_pos[0] - [0, 0, floor]
    gaps = {part: np.nan_to_num(places[part] - np.array(key.parts[part], float)) for part in key.parts}
    return [
        *((part, places[part]) for part, gap in gaps.items() if np.linalg.norm(gap) > tolerance),
        *((part, bottoms[part] - floor) for part in sorted(key.on) if bottoms[part] - floor > tolerance),
    ]


class Goals:
    """A keyframe's demands on a pose that faces forward."""

    def __init__(
        self, poser: Poser, key: Keyframe, yaw: float, before: np.ndarray | None, held: bool
    ) -> None:
        robot = poser.robot
        self._poser, self._on, self._held, self._places = poser, sorted(key.on), held, key.parts
        feet = set(robot.index(*robot.feet))
        self.lifted = sorted(feet - key.on) if feet & key.on else []
        self._flat = [foot for foot in self._on if key.on <= feet and _has_sole(robot, foot)]
        self._planted: list[int] = []
        if before is not None and key.on:
            shape = poser.read(before[None])
            placed = {part for part, (x, y, _) in key.parts.items() if (x, y) != (None, None)}
            self._planted = sorted(key.on.intersection(poser.resting(shape)) - placed)
        if self._planted:
            heading = from_euler(np.array([[0, 0, yaw]])).as_matrix()[0, :2, :2]
            self._stance = _centred(self._touching(shape, self._planted)) @ heading

    def errors(self, shape: Episode) -> np.ndarray:
        """(poses, errors), weighted."""
        poser, on, size = self._poser, self._on, self._poser.robot.size
        bottoms = poser.bottoms(shape).astype(float)
        floor = (bottoms[:, on].mean(1) if on else bottoms[:, poser.solid].min(1) * poser.falls)[:, None]
        heights, errors = (bottoms - floor) / size, []
        for part, place in self._places.items():
            gap = np.nan_to_num(shape.part_pos[:, part] - floor * [0, 0, 1] - np.array(place, float)) / size
            errors.append(PLACE * gap / np.sqrt(1 + np.linalg.norm(gap, axis=1, keepdims=True) / REACHED))
        if on:
            errors += [FLOOR * heights[:, on], FLOOR * np.minimum(heights[:, poser.solid], 0)]
            errors.append(PLACE * np.minimum(heights[:, self.lifted] - LIFT, 0))
        if self._flat:
            errors.append(FLAT * poser.turns(shape, self._flat)[..., :2, 2])
        if self._planted:
            errors.append(STANCE * (_centred(self._touching(shape, self._planted)) - self._stance) / size)
        if on and self._held:
            # Anywhere in the inner half of a wide support will do.
            points = self._touching(shape, on)
            errors.append(BALANCE * overhang(shape.com_pos[:, :2], points - _centred(points) / 2) / size)
        return np.concatenate([error.reshape(len(bottoms), -1) for error in errors], axis=1)

    def _touching(self, shape: Episode, parts: list[int]) -> np.ndarray:
        """(poses, parts, 2): where each meets the floor. That is its lower end, or its middle if it lies flat."""
        ends = self._poser.undersides(shape, parts)
        slope = np.tanh((ends[:, :, 0, 2:] - ends[:, :, 1, 2:]) / (5 * AT_FLOOR * self._poser.robot.size))
        return (ends.mean(2) + slope * (ends[:, :, 1] - ends[:, :, 0]) / 2)[..., :2]


def _centred(points: np.ndarray) -> np.ndarray:
    return points - points.mean(1, keepdims=True)


def _has_sole(robot: Robot, foot: int) -> bool:
    """It hangs from an ankle near the floor. A leg that ends in a ball or a point rests at any angle."""
    ankle = min((robot.joints[joint].anchor[2] for joint in chain(robot, foot)), default=np.inf)
    part = robot.parts[foot]
    return ankle - min(part.ends[2::3] or part.home[2:]) + part.thickness / 2 < 0.15 * robot.standing_height
