"""Takes a recording of the robot's own joints, and refuses one that it could only be misreading."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from p2p.clips.recording import BadClip, Recording, plain_name
from p2p.envs.robot import Robot
from p2p.envs.rotation import continuous
from p2p.envs.skeleton import chain
from p2p.envs.trajectory import Episode
from p2p.training.poser import Poser

FIELDS = ("root_quat", "joint_pos", "com_pos", "part_pos", "part_quat", "part_clearance")
PAST_LIMIT, PAST_SHARE = 0.35, 0.1
"""A joint that is so many rad past its limit, for this share of the time, is not this robot's."""
OFF_FLOOR = 0.12
"""In robot sizes. A clip that never comes this near the floor, or sinks this far, is wrongly scaled."""
UNLIKELY, FAR_LIKELIER = 0.06, 0.4
"""Past the first misfit, a clip is refused if its other quaternion order has this share of that."""
SAME_BODIES = np.radians(8)
MOST_COMPARED = 40


def robot_motion(recording: Recording, poser: Poser) -> tuple[float, np.ndarray, np.ndarray]:
    """The frame rate, and for each frame a pose and the root's shift."""
    robot = poser.robot
    if recording.body_quats is not None:
        recording = _as_its_bodies_show(recording, poser)
    ep = _read(qpos := _qpos(recording, poser), poser)
    _require_within_limits(ep, poser)
    if _floats(robot):
        if np.abs(np.linalg.norm(qpos[:, 3:7], axis=1) - 1).max() > 0.05:
            raise BadClip("has no unit quaternion after the root's position. Save the root's turn as one.")
        _require_order(recording, qpos, ep, poser)
    floor = _floor(ep, poser)
    turns = Rotation.from_quat(ep.root_quat, scalar_first=True).as_matrix()
    poses = np.hstack([continuous(turns), ep.joint_pos])
    return recording.fps, poses, ep.com_pos - poser.read(poses).com_pos - [0, 0, floor]


def _floats(robot: Robot) -> bool:
    return len(robot.freedoms) == 6


def _read(qpos: np.ndarray, poser: Poser) -> Episode:
    still, zeros = np.zeros((len(qpos), poser.sim.read("qvel").shape[1])), np.zeros((len(qpos), 3))
    return Episode(poser.robot, poser.read_states(FIELDS, qpos, still, zeros, zeros[:, 0]))


def _qpos(recording: Recording, poser: Poser) -> np.ndarray:
    robot, names = poser.robot, [plain_name(joint.name) for joint in poser.robot.joints]
    given = [plain_name(name) for name in recording.joint_names]
    another = f"It is for another robot than {robot.id}: give --env that one, or give a BVH file."
    if recording.qpos is not None:
        if recording.qpos.shape[1] != (wanted := poser.sim.read("qpos").shape[1]):
            raise BadClip(f"has {recording.qpos.shape[1]} numbers of qpos a step, not {wanted}. {another}")
        if given and given != names:
            raise BadClip(f"has the joints {', '.join(recording.joint_names)[:200]}. {another}")
        return recording.qpos
    assert recording.joints is not None and recording.root is not None
    joints, root = recording.joints, recording.root
    if joints.shape[1] != len(names):
        raise BadClip(f"has {joints.shape[1]} joints after its root, not {len(names)}. {another}")
    if not _floats(robot):
        raise BadClip(f"has a free root, which {robot.id} has not. Give an npz of its qpos.")
    if {*given} & {*names}:  # other headers only number the columns
        if missing := [j.name for j in robot.joints if plain_name(j.name) not in given[: len(names)]]:
            raise BadClip(f"has no joint {missing[0]}. {another}")
        joints = joints[:, [given.index(name) for name in names]]
    qpos = poser.sim.qpos_of(0 * root[:, :3], 0 * root[:, :3], joints)
    qpos[:, :7] = root if recording.order == "wxyz" else root[:, [0, 1, 2, 6, 3, 4, 5]]
    return qpos


def _as_its_bodies_show(recording: Recording, poser: Poser) -> Recording:
    """Isaac Lab lists joints breadth first and MuJoCo depth first, and such files seldom say which."""
    assert recording.joints is not None and recording.root is not None and recording.body_quats is not None
    robot, some = poser.robot, slice(None, None, len(recording.joints) // MOST_COMPARED + 1)
    moved = [robot.index(joint.moves)[0] for joint in robot.joints]
    breadth_first = sorted(range(len(moved)), key=lambda joint: len(chain(robot, moved[joint])))
    orders = [tuple(robot.joints[i].name for i in order) for order in (range(len(moved)), breadth_first)]
    few = replace(recording, joints=recording.joints[some], root=recording.root[some])

    def misfit(option: tuple[tuple[str, ...], str]) -> float:
        own = _read(_qpos(replace(few, joint_names=option[0], order=option[1]), poser), poser).part_quat[
            :, moved
        ]
        stated = np.roll(quats, option[1] == "xyzw", axis=2)
        angles = 2 * np.arccos(np.abs(np.einsum("tai,tbi->tab", own, stated)).clip(max=1))
        return float(angles.mean(0).min(1).mean())

    quats, named = recording.body_quats[some], [recording.joint_names] if recording.joint_names else orders
    best = min(((names, order) for order in ("wxyz", "xyzw") for names in named), key=misfit)
    if not misfit(best) < SAME_BODIES:
        _require_within_limits(_read(_qpos(few, poser), poser), poser, only_degrees=True)
        raise BadClip(
            f"has joints that do not put {robot.id}'s bodies where body_quat_w has them. If it is for this "
            "robot, save its joint_names too."
        )
    return replace(recording, joint_names=best[0], order=best[1])


def _require_within_limits(ep: Episode, poser: Poser, only_degrees: bool = False) -> None:
    def past(joints: np.ndarray) -> np.ndarray:
        return ((joints < poser.low[3:] - PAST_LIMIT) | (joints > poser.high[3:] + PAST_LIMIT)).mean(0)

    if (shares := past(ep.joint_pos)).max(initial=0) <= PAST_SHARE:
        return
    joint, values = poser.robot.joints[shares.argmax()], ep.joint_pos[:, shares.argmax()]
    where = f"takes {joint.name} to {values[np.abs(values).argmax()]:.3g}, far past its limits"
    if np.abs(ep.joint_pos).max() > 2 * np.pi:
        raise BadClip(f"{where}. Its angles seem to be in degrees: save them in radians.")
    if not only_degrees:
        raise BadClip(f"{where}. It is for another robot than {poser.robot.id}, or in another order.")


def _require_order(recording: Recording, qpos: np.ndarray, ep: Episode, poser: Poser) -> None:
    """A misread quaternion tips the robot off its feet, or turns it so that they slide."""
    other, stated = qpos.copy(), recording.order
    other[:, 3:7] = np.roll(qpos[:, 3:7], 1 if stated == "wxyz" else -1, axis=1)
    own, swapped = (_misfit(each, poser, recording.fps) for each in (ep, _read(other, poser)))
    if own > UNLIKELY and swapped < FAR_LIKELIER * own:
        raise BadClip(
            f"fits the floor only if its quaternions are {'xyzw' if stated == 'wxyz' else 'wxyz'}, but "
            f"such a file has them as {stated}. Reorder them, or give a csv a header that names their w."
        )


def _misfit(ep: Episode, poser: Poser, fps: float) -> float:
    gaps, size = ep.part_clearance[:, poser.solid], poser.robot.size
    moves = np.diff(ep.part_pos[:, poser.solid, :2], axis=0)[
        np.arange(len(ep.com_pos) - 1), gaps[1:].argmin(1)
    ]
    slip = np.median(np.linalg.norm(moves, axis=1)) * fps / np.sqrt(9.81 * size)
    return float(np.median(np.abs(gaps.min(1))) / size + slip)


def _floor(ep: Episode, poser: Poser) -> float:
    """The height of the clip's own. Another model of the same robot may have soles a little thicker."""
    if not poser.falls:
        return 0.0
    floor, size = float(np.percentile(ep.part_clearance[:, poser.solid].min(1), 10)), poser.robot.size
    if abs(floor) > OFF_FLOOR * size:
        cause = (
            "Its lengths seem not to be in metres"
            if floor > 5 * size
            else "It is for a robot of another size"
        )
        raise BadClip(
            f"holds {poser.robot.id} {abs(floor):.3g} m {'above' if floor > 0 else 'below'} the floor. "
            f"{cause}, or its up is not z. Save it in metres, with the floor at z = 0."
        )
    return floor
