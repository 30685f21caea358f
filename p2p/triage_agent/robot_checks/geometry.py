"""Whether the robot's shape allows the task: an arm's reach, and what meets the floor."""

import itertools
from dataclasses import replace

import mujoco
import numpy as np
from scipy.optimize import least_squares

from p2p.envs.mjcf.setup import Keyframe, restore
from p2p.triage_agent.robot_checks.registry import Finding, RobotCopy, check, listed

REACH_TRIES, WITHIN, INSIDE = 4, 0.08, 0.25
"""The last two are in robot sizes: a target so near is reached, and one is moved so far into reach."""


def _gap_to_target(copy: RobotCopy, model: mujoco.MjModel) -> np.ndarray | None:
    """For an arm: the way from the nearest place that its tip can reach to where its target starts."""
    anatomy, roles = copy.anatomy, copy.robot.roles
    pieces = [p for role in ("tip", "target") for p in anatomy.pieces if p.name in roles.get(role, ())[:1]]
    if anatomy.freedoms or "load" in roles or len(pieces) != 2:
        return None
    data, joints = mujoco.MjData(model), sorted(set(copy.drives.values()))
    restore(data, copy.setup.home)
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.pi, np.pi]).T

    def gap(pose: np.ndarray) -> np.ndarray:
        data.qpos[model.jnt_qposadr[joints]] = pose
        mujoco.mj_kinematics(model, data)
        centres = {"body": data.xipos, "geom": data.geom_xpos, "site": data.site_xpos}
        tip, target = (centres[piece.kind][piece.id] for piece in pieces)
        return target - tip

    starts = np.random.default_rng(0).uniform(low, high, (REACH_TRIES, len(joints)))
    return min((least_squares(gap, start, bounds=(low, high)).fun for start in starts), key=np.linalg.norm)


def _shortfall(copy: RobotCopy, model: mujoco.MjModel) -> float:
    """That gap, as a share of what counts as reaching. 0 if the joints' ranges are to blame."""
    if any(np.ptp(model.jnt_range[j]) < copy.stride(j) for j in copy.drives.values() if model.jnt_limited[j]):
        return 0.0
    if len(set(copy.drives.values())) < len(copy.anatomy.joints):  # or a joint without a motor
        return 0.0
    gap = _gap_to_target(copy, model)
    return 0.0 if gap is None else float(np.linalg.norm(gap)) / (WITHIN * copy.robot.size)


@check
def turn_joint_axis(copy: RobotCopy) -> Finding | None:
    if (severity := _shortfall(copy, copy.model)) < 1:
        return None
    for joint, axis in itertools.product(sorted(set(copy.drives.values())), np.eye(3)[::-1]):
        (model := mujoco.MjModel.__copy__(copy.model)).jnt_axis[joint] = axis
        if _shortfall(copy, model) < 0.2:
            copy.joint(joint).axis, name = axis, model.joint(joint).name
            text = f"No pose brings the tip to the target, but one would if {name} had another axis."
            return Finding(4 * severity, text, f"Give {name} the axis {' '.join(f'{x:g}' for x in axis)}.")
    return None


@check
def move_the_target(copy: RobotCopy) -> Finding | None:
    if (severity := _shortfall(copy, copy.model)) < 1:
        return None
    gap, target = _gap_to_target(copy, copy.model), copy.robot.roles["target"][0]
    assert gap is not None
    if target not in (body.name for body in copy.spec.bodies):
        return None
    distance, body = float(np.linalg.norm(gap)), copy.model.body(target)
    shift = -gap * (1 + INSIDE * copy.robot.size / distance)
    copy.spec.body(target).pos += shift

    def moved(state: Keyframe) -> Keyframe:
        if body.mocapid[0] < 0 or "mocap_pos" not in state:
            return state
        (places := np.reshape(state["mocap_pos"], (-1, 3)))[body.mocapid[0]] += shift
        return state | {"mocap_pos": places.ravel().tolist()}

    def drawn(ranges: dict[str, list[float]]) -> dict[str, list[float]]:
        by_axis = dict(zip("xyz", shift.tolist(), strict=True))
        return {key: [end + by_axis.get(key, 0) for end in span] for key, span in ranges.items()}

    setup = copy.setup
    copy.change(
        home=moved(setup.home),
        starts=[replace(start, state=moved(start.state)) for start in setup.starts],
        placements=[replace(p, ranges=drawn(p.ranges)) if p.body == target else p for p in setup.placements],
    )
    text = f"No pose brings the tip nearer to {target} than {distance:.2g} m."
    return Finding(severity, text, f"Move {target} by {' '.join(f'{x:.2f}' for x in shift)} m, into reach.")


@check
def clear_the_body(copy: RobotCopy) -> Finding | None:
    model, anatomy = copy.model, copy.anatomy
    if "z" not in anatomy.freedoms:
        return None
    bottoms = copy.home.geom_xpos[:, 2] - anatomy.shapes.reach(copy.home.geom_xmat)
    own = [geom for geom in anatomy.geoms_of(*anatomy.bodies) if anatomy.collides(geom)]
    limbs = [geom for geom in own if model.body_weldid[model.geom_bodyid[geom]] != anatomy.root]
    reach = min(bottoms[limbs], default=-np.inf)
    if not (low := [geom for geom in own if geom not in limbs and bottoms[geom] < reach - 1e-3]):
        return None
    names = [model.geom(geom).name for geom in low]
    for name in names:
        copy.spec.geom(name).contype = copy.spec.geom(name).conaffinity = 0
    gap = reach - bottoms[low].min()
    text = f"In the home pose, {listed(names)} is {gap:.2g} m lower than any limb or wheel."
    return Finding(
        3.0, text, f"Let {listed(names)} pass through the floor, as a smaller shape would clear it."
    )
