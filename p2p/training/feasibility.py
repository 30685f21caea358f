"""What a robot is unlikely to manage of a posed sketch. Bounds are generous: the planner decides."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import linprog

from p2p.envs.robot import Joint
from p2p.envs.skeleton import chain
from p2p.envs.trajectory import Episode
from p2p.reward_templates.sketch import ANGLES, Keyframe
from p2p.training.inverse_kinematics import facing_forward, misses
from p2p.training.poser import AT_FLOOR, COMPASS, NUDGE, Poser, overhang

PAST_LIMIT, OVERRULED = np.radians(3), np.radians(20)
"""Smaller changes to a stated angle are made without remark. A slide's 0.1 m counts as a radian."""
SWAY = 0.04
"""In robot sizes: how far outside its support a centre of mass may be, and still be brought back."""
PUSH_SECONDS, PUSH_EFFICIENCY = 1.0, 0.5
"""How long before take-off a push may start, and the share of the motors' work that lifts the body."""
FLOOR_CUT = 0.03
"""In robot sizes."""


def of_keyframe(poser: Poser, key: Keyframe, pose: np.ndarray) -> Iterator[str]:
    robot = poser.robot
    for column, value in key.joints.items():
        joint, allowed = robot.joints[column], np.clip(value, poser.low[3 + column], poser.high[3 + column])
        unit = 1 if joint.kind == "hinge" else 0.1
        if joint.limits and abs(value - allowed) > PAST_LIMIT * unit:
            low, high = (_amount(joint, limit) for limit in joint.limits)
            yield (
                f"{joint.name} is {_amount(joint, value)}, past its limits of {low} to {high}, so it is "
                f"posed at {_amount(joint, allowed)}. Check its sign, or bend another joint."
            )
        elif abs(pose[3 + column] - allowed) > OVERRULED * unit:
            yield _overruled(joint.name, _amount(joint, value), _amount(joint, pose[3 + column]))
    for name, angle in zip(ANGLES, pose, strict=False):
        if abs(angle - key.root.get(name, angle)) > OVERRULED:
            yield _overruled(name, f"{np.degrees(key.root[name]):.0f}°", f"{np.degrees(angle):.0f}°")
    for part, found in misses(poser, key, pose) if key.on or key.parts else ():
        name = robot.parts[part].name
        if isinstance(found, np.ndarray):
            wanted = _place(key.parts[part])
            more = ', add "on" so that the legs may bend' * (poser.falls and not key.on and not key.air)
            yield (
                f"{name} cannot reach {wanted}: it gets to {_place(found.tolist())}. "
                f"Move its place nearer{more}, or state fewer joints."
            )
        else:
            yield f"{name} stays {found:.2f} m above the floor. Turn the root so that it can reach."
    for part in sorted(key.on):
        if part not in poser.solid and robot.parts[part].kind != "site":
            yield f"{robot.parts[part].name} never collides, so it bears no weight. Rest on another part."


def _overruled(name: str, stated: str, posed: str) -> str:
    return (
        f'{name} is posed at {posed} and not {stated}, to meet "on" and "parts". Restate it, or leave it out.'
    )


def of_held_pose(poser: Poser, pose: np.ndarray) -> Iterator[str]:
    robot, pose = poser.robot, facing_forward(pose)
    shape = poser.read_around(pose, np.arange(len(pose)))
    points = np.zeros((len(pose) + 1, 0, 3))
    if poser.falls:
        parts = poser.resting(shape)
        ends = poser.undersides(shape, parts)
        points = ends[:, ends[0, ..., 2] < ends[0, ..., 2].min(1, keepdims=True) + 3 * AT_FLOOR * robot.size]
        outside = overhang(shape.com_pos[0, :2], points[0, :, :2])
        if outside.max() > SWAY * robot.size:
            x, y = COMPASS[outside.argmax()]
            way = (
                ("behind", "ahead of")[int(x > 0)] if abs(x) > abs(y) else ("right of", "left of")[int(y > 0)]
            )
            yield (
                f"the pose is held, but its centre of mass is {outside.max():.2f} m {way} its support "
                f"({', '.join(robot.parts[part].name for part in parts)}), so it topples. "
                'Lean the other way, or give "on" and leave out the root\'s angles and a few joints.'
            )
            return
    load, column = _static_load(poser, pose, shape, points)
    if load > 1:
        joint = robot.joints[column]
        strength, unit = robot.strengths[joint.name], "N·m" if joint.kind == "hinge" else "N"
        yield (
            f"holding the pose takes {load * strength:.0f} {unit} of {joint.name}, which has {strength:.3g}. "
            "Bring the weight nearer to that joint, or rest on more parts."
        )


def _static_load(poser: Poser, pose: np.ndarray, shape: Episode, points: np.ndarray) -> tuple[float, int]:
    """The largest share of its strength that a joint needs under the best contact forces, and that joint.

    By virtual work. `shape` and the contact `points` have the pose and then a nudge of each of its columns.
    """
    robot, count = poser.robot, points.shape[1]
    weight = robot.mass * robot.gravity
    gravity = weight * (shape.com_pos[1:, 2] - shape.com_pos[0, 2]).astype(float) / NUDGE
    levers = (points[1:] - points[0]).reshape(len(pose), 3 * count) / NUDGE
    strength = np.array([0, 0, 0, *(robot.strengths.get(joint.name, 0) for joint in robot.joints)])
    # A joint's limit bears any load.
    clear = np.minimum(pose - poser.low, poser.high - pose) > PAST_LIMIT
    driven = np.flatnonzero((strength > 0) & np.isfinite(strength) & clear)
    if not len(driven):
        return 0.0, 0
    # The unknowns are a force at each point, and then the share.
    rows, bounds = [], []
    for sign in (1, -1):
        rows.append(np.column_stack([sign * levers[driven], -strength[driven]]))
        bounds.append(sign * gravity[driven])
        if count:
            friction = np.kron(np.eye(count), [[sign, 0, -1], [0, sign, -1]])
            rows.append(np.pad(np.vstack([sign * levers[:3], friction]), ((0, 0), (0, 1))))
            bounds += [sign * gravity[:3] + SWAY * robot.size * weight, np.zeros(2 * count)]
    total = np.pad(np.tile(np.eye(3), count), ((0, 0), (0, 1)))
    cost = np.eye(3 * count + 1)[-1]
    found = linprog(
        cost, np.vstack(rows), np.concatenate(bounds), total, [0, 0, weight * bool(count)], (None, None)
    )
    if not found.success:
        return 0.0, 0
    shares = np.abs(gravity - levers @ found.x[:-1])[driven] / strength[driven]
    return float(shares.max()), int(driven[shares.argmax()]) - 3


def of_speeds(poser: Poser, times: Sequence[float], poses: np.ndarray) -> Iterator[tuple[float, str]]:
    """Each joint's first swing that full torque, then full braking, could not make in time."""
    robot = poser.robot
    # A joint's inertia is stated with its parent held still. A floating body gives way, which is quicker.
    allowance = 4 if robot.freedoms else 1.5
    for joint, angles in zip(robot.joints, poses[:, 3:].T, strict=True):
        if not (strength := robot.strengths.get(joint.name)):
            continue
        turning = np.flatnonzero(np.diff(np.sign(np.diff(angles)))) + 1
        for a, b in pairwise([0, *turning, len(times) - 1]):
            swing, seconds = abs(angles[b] - angles[a]), times[b] - times[a]
            least = 2 * np.sqrt(joint.inertia * swing / strength)
            if seconds < least / allowance:
                yield (
                    times[a],
                    (
                        f"{joint.name} moves {_amount(joint, swing)} in {seconds:.2g} s, but its motor "
                        f"needs about {least:.2g} s. Allow more time, or move it less."
                    ),
                )
                break


def of_flight(poser: Poser, ep: Episode, first: int, last: int, cut: np.ndarray) -> Iterator[str]:
    """From frame `first` to `last`. `cut` is how far under the floor its arc would take each frame."""
    robot, seconds, com = poser.robot, (last - first) * ep.dt, ep.com_pos
    if (depth := cut[first : last + 1].max()) > FLOOR_CUT * robot.size:
        frame = first + int(cut[first : last + 1].argmax())
        part = robot.parts[poser.solid[ep.part_clearance[frame, poser.solid].argmin()]].name
        yield (
            f"in this flight, {part} would be {depth:.2f} m under the floor at {frame * ep.dt:.2f} s. "
            "Fly for longer, or tuck sooner."
        )
    push = slice(max(first - round(PUSH_SECONDS / ep.dt), 0), first + 1)
    velocity = (com[last] - com[first]) / seconds + [0, 0, robot.gravity * seconds / 2]
    run_up = np.linalg.norm(np.diff(com[push, :2], axis=0), axis=1).max(initial=0) / ep.dt
    squared = max(velocity[2], 0) ** 2 + max(velocity[:2] @ velocity[:2] - run_up**2, 0)
    pushing = {
        joint for part in np.flatnonzero(ep.contact[push].any(0)).tolist() for joint in chain(robot, part)
    }
    strokes = np.ptp(ep.joint_pos[push], axis=0)
    work = sum(robot.strengths.get(robot.joints[joint].name, 0) * strokes[joint] for joint in pushing)
    rise = com[first, 2] - com[push, 2].min()
    possible = np.sqrt(2 * max(PUSH_EFFICIENCY * work / robot.mass - robot.gravity * rise, 0))
    if robot.strengths and np.sqrt(squared) > possible + 0.5:
        yield (
            f"a flight of {seconds:.2f} s needs a take-off at {np.sqrt(squared):.1f} m/s, but the "
            f"push before it gives about {possible:.1f} m/s. Crouch deeper first and straighten into the "
            "take-off, or land sooner."
        )


def _amount(joint: Joint, value: float) -> str:
    return f"{round(np.degrees(value))}°" if joint.kind == "hinge" else f"{value:.3f} m"


def _place(place: Sequence[float | None]) -> str:
    return f"({', '.join('None' if value is None else f'{round(value, 2) + 0.0:g}' for value in place)})"
