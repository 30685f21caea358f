"""Finds the pose that a keyframe asks for, by weighted least squares within the joints' limits."""

from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from p2p.envs.robot import Robot
from p2p.envs.skeleton import chain, twin_joints
from p2p.envs.trajectory import Episode
from p2p.reward_templates.sketch import ANGLES, Keyframe, is_symmetric
from p2p.training.poser import AT_FLOOR, NUDGE, Poser, overhang

# Weights, per robot size or per rad. They are far enough apart to act as an order of priority.
FLOOR, PLACE, FLAT = 60, 20, 15
STATED, STANCE, BALANCE, SYMMETRY, FREE_ROOT, FREE_JOINT = 4, 3, 3, 2, 0.5, 0.1
FIRMNESS = (0.1, 1.0)
"""On the floor, the first row is scaled by each in turn: at full weight, a search crawls."""
REACHED = 0.02
"""In robot sizes. Past this a place pulls no harder, so one that is out of reach distorts little."""
LIFT = 0.03
"""In robot sizes: how far a foot that is left out of `on` is raised."""
STEP = 0.07
"""In robot sizes: stated joints that move a planted part further than this are taken to mean a step."""
PIVOT = np.radians(30)
"""A smaller turn twists the legs. In a greater one, the feet go round with the root."""
MOST_STEPS, RANDOM_TRIES = 25, 1

Before = tuple[Keyframe, np.ndarray]
"""A keyframe and its pose."""


def solve(poser: Poser, key: Keyframe, stated: np.ndarray, before: Before | None, held: bool) -> np.ndarray:
    """The pose nearest to `stated` that has the keyframe's parts in their places and on the floor.

    Parts that stay on the floor from the keyframe `before` stay as far apart. A `held` pose is balanced.
    """
    if not key.on and not key.parts:
        return stated
    robot, goals = poser.robot, Goals(poser, key, stated, before, held)
    moved = {*key.on, *key.parts, *goals.lifted}
    tilts = [axis for axis in (0, 1) if key.on and ANGLES[axis] in robot.freedoms]
    free = np.array(tilts + sorted({3 + joint for part in moved for joint in chain(robot, part)}), int)
    free = free[poser.low[free] < poser.high[free]]
    if not len(free):
        return stated
    stiffness, low, high = _stiffness(robot, key), poser.low[free], poser.high[free]
    springs = np.vstack([np.diag(stiffness), *_symmetry(robot) * is_symmetric(key, robot)])[:, free]

    def pose_of(values: np.ndarray) -> np.ndarray:
        pose = facing_forward(stated)
        pose[free] = values
        return pose

    @lru_cache(1)
    def evaluate(firmness: float, *values: float) -> tuple[np.ndarray, np.ndarray]:
        errors = goals.errors(poser.read_around(pose_of(np.array(values)), free), firmness)
        slopes = (errors[1:] - errors[0]).T / NUDGE
        return np.append(errors[0], springs @ (values - stated[free])), np.vstack([slopes, springs])

    def descend(values: np.ndarray, gently: bool) -> tuple[float, np.ndarray]:
        for firmness in FIRMNESS if gently else FIRMNESS[-1:]:
            found = least_squares(
                lambda values, firmness: evaluate(firmness, *values)[0],
                values,
                lambda values, firmness: evaluate(firmness, *values)[1],
                (low, high),
                ftol=3e-3,
                max_nfev=MOST_STEPS,
                args=(firmness,),
            )
            values = found.x
        return found.cost, pose_of(values)

    # A straight limb is a stationary point, so each try starts a little inside the limits.
    near, far = np.maximum(low, stated[free] - np.pi), np.minimum(high, stated[free] + np.pi)
    margin, loose = 0.1 * (far - near), (stiffness[free] < STATED) & (free > 2)
    guess = stated[free].clip(near + margin, far - margin)
    cost, pose = descend(guess, gently=bool(key.on))
    for shares in (0.5, 0.8, 0.2, *np.random.default_rng(0).uniform(0.1, 0.9, (RANDOM_TRIES, len(free)))):
        if not loose.any() or not misses(poser, key, pose):
            break
        # A gentle search lets bent legs straighten again, and so may be what missed.
        other_cost, other = descend(np.where(loose, near + (far - near) * shares, guess), gently=False)
        if other_cost < 0.9 * cost:
            cost, pose = other_cost, other
    pose[2] = stated[2]
    return pose


def _symmetry(robot: Robot) -> np.ndarray:
    """Rows that are zero for a change of pose that is the same on both sides."""
    rows = np.eye(3 + len(robot.joints))
    pairs = [rows[3 + column] - sign * rows[3 + twin] for column, (twin, sign) in twin_joints(robot).items()]
    return SYMMETRY * np.array([rows[0], *pairs])


def facing_forward(pose: np.ndarray) -> np.ndarray:
    """Places are in the heading's frame, which is the world's at a yaw of 0."""
    return np.where(np.arange(len(pose)) == 2, 0.0, pose)


def _stiffness(robot: Robot, key: Keyframe) -> np.ndarray:
    """How firmly each column of a pose keeps its value.

    Of the free joints, limbs move before a spine, and a leg bends before it twists or splays.
    """
    reaching = {joint for part in key.parts for joint in chain(robot, part)}
    easy = [column in reaching or abs(joint.axis[1]) > 0.5 for column, joint in enumerate(robot.joints)]
    joints = np.where(easy, FREE_JOINT, 3 * FREE_JOINT)
    twins = twin_joints(robot)
    if spine := [column for column, (twin, _) in twins.items() if column == twin]:
        joints[spine] = FREE_ROOT if len(spine) < len(twins) else FREE_JOINT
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
        self, poser: Poser, key: Keyframe, stated: np.ndarray, before: Before | None, held: bool
    ) -> None:
        robot = poser.robot
        self._poser, self._on, self._held, self._places = poser, sorted(key.on), held, key.parts
        feet = set(robot.index(*robot.feet))
        self.lifted = sorted(feet - key.on) if feet & key.on else []
        self._flat = [foot for foot in self._on if key.on <= feet and has_sole(robot, foot)]
        self._flat_heights = (
            poser.standing.part_pos[0, self._flat, 2] - poser.bottoms(poser.standing)[0, self._flat]
        )
        soles = [robot.parts[foot].name for foot in self._flat]
        self._above = [i for i in poser.solid if i not in key.on and robot.parts[i].parent not in soles]
        self._planted: list[int] = []
        if before and key.on:
            self._keep_stance(key, stated, before, feet)

    def _keep_stance(self, key: Keyframe, stated: np.ndarray, before: Before, feet: set[int]) -> None:
        poser, turn = self._poser, stated[2] - before[1][2]
        earlier = facing_forward(before[1])
        earlier[2] = -turn if abs(turn) < PIVOT else 0
        shape = poser.read(np.array([earlier, facing_forward(stated)]))
        placed = {part for part, (x, y, _) in key.parts.items() if (x, y) != (None, None)}
        # Many a standing pose leaves some feet just off the floor.
        heights = poser.bottoms(shape)[0] - poser.bottoms(shape)[0, poser.solid].min()
        down = before[0].on or {foot for foot in feet if heights[foot] < STEP * poser.robot.size}
        planted = sorted((key.on & down) - placed)
        if len(planted) < 2:
            return
        was, asked = _centred(self._touching(shape, planted))
        if not key.joints or np.abs(asked - was).max() < STEP * poser.robot.size:
            self._planted, self._stance = planted, was

    def errors(self, shape: Episode, firmness: float) -> np.ndarray:
        """(poses, errors), weighted."""
        poser, on, size = self._poser, self._on, self._poser.robot.size
        bottoms = poser.bottoms(shape).astype(float)
        # A sole's lowest point jumps from heel to toe just where it lies flat. Its centre moves smoothly.
        bottoms[:, self._flat] = shape.part_pos[:, self._flat, 2] - self._flat_heights
        floor = (bottoms[:, on].mean(1) if on else bottoms[:, poser.solid].min(1) * poser.falls)[:, None]
        heights, errors = (bottoms - floor) / size, []
        for part, place in self._places.items():
            gap = np.nan_to_num(shape.part_pos[:, part] - floor * [0, 0, 1] - np.array(place, float)) / size
            errors.append(PLACE * gap / np.sqrt(1 + np.linalg.norm(gap, axis=1, keepdims=True) / REACHED))
        if on:
            errors += [FLOOR * heights[:, on], PLACE * np.minimum(heights[:, self._above], 0)]
            errors.append(PLACE * np.minimum(heights[:, self.lifted] - LIFT, 0))
        if self._flat:
            errors.append(FLAT * (turns := poser.turns(shape, self._flat))[..., :2, 2])
        errors = [firmness * error for error in errors]
        if self._flat:
            errors.append(FREE_JOINT * 5 * turns[..., 1, 0])  # toes forward
        if self._planted:
            errors.append(STANCE * (_centred(self._touching(shape, self._planted)) - self._stance) / size)
        if on and self._held:
            # Anywhere well inside a wide support will do.
            points = self._touching(shape, on)
            errors.append(BALANCE * overhang(shape.com_pos[:, :2], points - _centred(points) / 4) / size)
        return np.concatenate([error.reshape(len(bottoms), -1) for error in errors], axis=1)

    def _touching(self, shape: Episode, parts: list[int]) -> np.ndarray:
        """(poses, parts, 2): where each meets the floor: at its lower end, or its middle if it lies flat."""
        ends = self._poser.undersides(shape, parts)
        slope = np.tanh((ends[:, :, 0, 2:] - ends[:, :, 1, 2:]) / (5 * AT_FLOOR * self._poser.robot.size))
        return (ends.mean(2) + slope * (ends[:, :, 1] - ends[:, :, 0]) / 2)[..., :2]


def _centred(points: np.ndarray) -> np.ndarray:
    return points - points.mean(1, keepdims=True)


def has_sole(robot: Robot, foot: int) -> bool:
    """It hangs from an ankle near the floor. A leg that ends in a ball or a point rests at any angle."""
    ankle = min((robot.joints[joint].anchor[2] for joint in chain(robot, foot)), default=np.inf)
    part = robot.parts[foot]
    return ankle - min(part.ends[2::3] or part.home[2:]) + part.thickness / 2 < 0.15 * robot.standing_height
