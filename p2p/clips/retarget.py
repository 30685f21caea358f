"""Puts a person's motion on a two-legged robot: each of its bones points as the person's does."""

import math
from itertools import accumulate, pairwise

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from p2p.clips.landmarks import UP, Landmarks, landmarks_of, unit
from p2p.clips.recording import BadClip, Recording
from p2p.envs.rotation import continuous
from p2p.envs.skeleton import chain
from p2p.envs.trajectory import Episode
from p2p.reward_templates.body import Body, Limb
from p2p.reward_templates.sketch import ANGLES
from p2p.training.inverse_kinematics import has_sole
from p2p.training.poser import NUDGE, Poser

FPS = 30
SMOOTHING = 0.02
"""In seconds. Captures shake, and their errors would be large velocities."""
WEIGHTS = {"hips": 1.5, "shoulders": 1.0, "spine": 1.2, "leg": 2.0, "arm": 1.0, "toes": 1.0, "sole": 0.4}
TO_HOME, TO_LAST = 0.12, 0.25
"""They settle what directions leave open, such as the twist of a straight limb."""
FRESH_STEPS, STEPS, LONGEST_STEP = 15, 4, 0.4
FRESH_EVERY, WORTH_A_SWING = 6, 0.75
"""A limb can wind itself up against its limits. So some frames are also solved from the standing pose, which
is taken if it leaves this share of the cost."""
TOP_SPEED = 15.0
"""Of a joint, in rad/s."""
PLANTED = 0.04
"""In leg lengths: a foot this near the floor is on it. A capture's floor is never quite level."""

Directions = dict[str, np.ndarray]
"""By the keys of `WEIGHTS`: unit vectors, as (frames, vectors, 3)."""
Point = tuple[int, np.ndarray]
"""A part's column, and a place on it in the standing pose."""


def retarget(recording: Recording, poser: Poser) -> tuple[float, np.ndarray, np.ndarray]:
    """The frame rate, and for each frame a pose and the root's shift."""
    assert recording.skeleton is not None
    robot, limbs = poser.robot, RobotLimbs(poser)
    places = gaussian_filter1d(recording.skeleton, SMOOTHING * recording.fps, axis=0, mode="nearest")
    times = np.arange(len(places)) / recording.fps
    places = make_interp_spline(times, places, 1)(np.arange(0, times[-1] + 1e-6, 1 / FPS))
    person = landmarks_of(places, recording.parents)
    wanted, hips = _directions(person.legs, person.arms) | _feet(person), person.legs[:, :, 0].mean(1)
    angles = continuous(_frames(wanted["hips"][:, 0], wanted["spine"][:, 0]))
    if "yaw" not in robot.freedoms:  # it goes along its one line, whichever way the person faces
        facing = Rotation.from_euler("z", -angles[:, 2:]).as_matrix()
        wanted = {name: vectors @ facing.swapaxes(1, 2) for name, vectors in wanted.items()}
        hips = np.cumsum(np.einsum("tij,tj->ti", facing, np.diff(hips, axis=0, prepend=hips[:1])), axis=0)
    angles *= [name in robot.freedoms for name in ANGLES]

    solved, pose = [], np.append(angles[0], poser.home[3:])
    for frame, turn in enumerate(np.diff(angles, axis=0, prepend=angles[:1])):
        pose = pose + np.append(turn, np.zeros(len(robot.joints)))
        aim = {name: wanted[name][frame] for name in wanted}
        cost, pose = limbs.fit(aim, pose, STEPS, TO_LAST) if frame else (np.inf, pose)
        if frame % FRESH_EVERY == 0:
            fresh_cost, fresh = limbs.fit(aim, np.append(pose[:3], poser.home[3:]), FRESH_STEPS, 0.0)
            pose = fresh if fresh_cost < WORTH_A_SWING * cost else pose
        solved.append(pose)
    poses = np.array(solved)
    poses[:, 3:] = (_slowed(poses[:, 3:]) + _slowed(poses[::-1, 3:])[::-1]) / 2

    shape, scale = poser.read(poses), limbs.leg_length / person.leg_length
    shift = scale * hips - limbs.places(shape, limbs.legs)[:, :, 0].mean(1)
    height = scale * _clearance(person) - poser.bottoms(shape)[:, poser.solid].min(1)
    shift[:, 2] = gaussian_filter1d(height, SMOOTHING * FPS, mode="nearest")
    return FPS, poses, shift * [axis in robot.freedoms for axis in "xyz"]


class RobotLimbs:
    """The robot's own landmarks."""

    def __init__(self, poser: Poser) -> None:
        robot, body = poser.robot, Body(poser.robot)
        if not (body.erect and len(body.legs) == 2 and all(leg.length for leg in body.legs)):
            raise BadClip(
                f"is of a person, and {robot.id} does not stand on two legs with knees. Give a clip of this "
                "robot's own qpos, or a --video."
            )
        self._poser = poser
        self._feet = [robot.index(leg.end)[0] for leg in body.legs]
        self._soles = all(has_sole(robot, foot) for foot in self._feet)
        self.legs = [self._points(leg) for leg in body.legs]
        self._arms = [self._points(arm) for arm in body.arms]
        self._chest = robot.index(body.chest)
        self._hips = robot.index(body.hips)
        self.leg_length = sum(math.dist(a, b) for (_, a), (_, b) in pairwise(self.legs[0]))
        turns = [column for column, name in enumerate(ANGLES) if name in robot.freedoms]
        self._free = np.array([*turns, *(np.flatnonzero((poser.low < poser.high)[3:]) + 3)])

    def _points(self, limb: Limb) -> list[Point]:
        """Its hip, knee and ankle, or the like. Without an ankle, its foot."""
        robot = self._poser.robot
        end, middle = robot.index(limb.end)[0], robot.index(limb.lower)[0]
        joints = [robot.joints[column] for column in chain(robot, end)]
        own = joints[next(i for i, joint in enumerate(joints) if joint.anchor == limb.root) :]
        bend = next(joint for joint in own if joint.moves == limb.lower)
        # The joints of one hip or shoulder may be spread along the limb. The second is about their middle.
        top = own[min(1, max(own.index(bend) - 1, 0))]
        last = robot.parts[end].home if own[-1].moves == limb.lower else own[-1].anchor
        points = [(robot.index(top.moves)[0], top.anchor), (middle, bend.anchor), (middle, last)]
        return [(part, np.array(place)) for part, place in points]

    def places(self, shape: Episode, limbs: list[list[Point]]) -> np.ndarray:
        """(poses, limbs, points, 3)."""
        parts, homes = zip(*(point for limb in limbs for point in limb), strict=True)
        offsets = np.array(homes) - [self._poser.robot.parts[part].home for part in parts]
        turned = np.einsum("npij,pj->npi", self._poser.turns(shape, parts), offsets)
        return (shape.part_pos[:, parts] + turned).reshape(len(turned), len(limbs), -1, 3)

    def directions(self, shape: Episode) -> Directions:
        poser, arms = self._poser, self.places(shape, self._arms) if self._arms else None
        found = _directions(self.places(shape, self.legs), arms)
        hips, chest = poser.turns(shape, self._hips), poser.turns(shape, self._chest)
        found |= {"hips": hips[..., 1], "spine": np.hstack([hips[..., 2], chest[..., 2]])}
        if self._soles:
            feet = poser.turns(shape, self._feet)
            found |= {"toes": feet[..., 0], "sole": feet[..., 2]}
        return found

    def fit(self, wanted: Directions, start: np.ndarray, steps: int, stay: float) -> tuple[float, np.ndarray]:
        """The cost and the pose whose directions are nearest to those, by Gauss-Newton within the limits."""
        poser, free, pose = self._poser, self._free, start.copy()
        to_home = TO_HOME * (free > 2)
        for _ in range(steps):
            found = self.directions(poser.read_around(pose, free))
            gaps = (WEIGHTS[name] * (found[name] - wanted[name]) for name in found if name in wanted)
            errors = np.hstack([gap.reshape(len(free) + 1, -1) for gap in gaps])
            slopes = np.vstack(
                [(errors[1:] - errors[0]).T / NUDGE, np.diag(to_home), TO_LAST * np.eye(len(free))]
            )
            misfit = np.append(errors[0], to_home * (pose - poser.home)[free])
            low = np.clip((poser.low - pose)[free], -LONGEST_STEP, -1e-9)
            high = np.clip((poser.high - pose)[free], 1e-9, LONGEST_STEP)
            step = lsq_linear(slopes, -np.append(misfit, stay * (pose - start)[free]), (low, high), "bvls").x
            pose[free] += step
            if np.abs(step).max() < 0.01:
                break
        return float(misfit @ misfit), pose.clip(poser.low, poser.high)


def _slowed(joints: np.ndarray) -> np.ndarray:
    most = TOP_SPEED / FPS
    return np.array(list(accumulate(joints, lambda last, row: row.clip(last - most, last + most))))


def _directions(legs: np.ndarray, arms: np.ndarray | None) -> Directions:
    def bones(limbs: np.ndarray) -> np.ndarray:
        return unit(np.diff(limbs[:, :, :3], axis=2)).reshape(len(limbs), 4, 3)

    def across(limbs: np.ndarray) -> np.ndarray:
        return unit(limbs[:, :1, 0] - limbs[:, 1:, 0])

    found = {"hips": across(legs), "leg": bones(legs)}
    if arms is None:
        return found
    spine = unit(arms[:, :, 0].mean(1) - legs[:, :, 0].mean(1))[:, None]
    return found | {"shoulders": across(arms), "arm": bones(arms), "spine": spine}


def _feet(person: Landmarks) -> Directions:
    """A toe is lower than its ankle, by as much as it is while that ankle is at its lowest."""
    _, knee, ankle, toe = np.moveaxis(person.legs, 2, 0)
    if np.linalg.norm(toe - ankle, axis=2).min() < 0.02 * person.leg_length:
        return {}
    toes = unit(toe - ankle)
    down = ankle[..., 2] <= np.percentile(ankle[..., 2], 30, axis=0)
    dip = np.nanmedian(np.where(down, -np.arcsin(toes[..., 2]), np.nan), axis=0)[:, None]
    over = unit(np.cross(toes, np.cross(knee - ankle, toes)))
    return {"toes": np.cos(dip) * toes + np.sin(dip) * over, "sole": np.cos(dip) * over - np.sin(dip) * toes}


def _frames(left: np.ndarray, up: np.ndarray) -> np.ndarray:
    ahead = unit(np.cross(left, up) + 1e-9 * UP)
    return np.stack([ahead, np.cross(up, ahead), up], axis=2)


def _clearance(person: Landmarks) -> np.ndarray:
    """Of its lowest part. An ankle is above the floor even when its heel is down."""
    ankles, floor = person.legs[:, :, 2, 2].min(1), np.percentile(person.lowest, 10)
    heel = min(np.percentile(ankles, 10) - floor, 0.15 * person.leg_length)
    return np.maximum(np.minimum(person.lowest, ankles - heel) - floor - PLANTED * person.leg_length, 0)
