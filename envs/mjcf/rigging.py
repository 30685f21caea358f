"""Gives a robot from a URDF file what that does not state: a base, a standing pose, servos and rotors."""

from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from scipy.optimize import least_squares

from p2p.envs.errors import EnvError
from p2p.envs.mjcf.controls import needed_effort
from p2p.envs.mjcf.overrides import Overrides
from p2p.envs.mjcf.scene import JOINT
from p2p.envs.mjcf.servos import by_joint, usual_damping, usual_stiffness
from p2p.envs.mjcf.setup import GIVEN, without_visuals
from p2p.envs.mjcf.urdf import listed
from p2p.envs.mujoco.anatomy import within_limits

TIMESTEP = {True: 0.004, False: 0.002}
NATURAL_HZ = {True: 10.0, False: 25.0}
"""Of a servo on its rotor alone. URDF has no rotors, and without one a light limb would blow up."""
STANCE = {True: 0.96, False: 0.78}
"""The share of a leg's length at which a biped stands, and a robot with more legs."""


def rig(spec: mujoco.MjSpec, robot: Element, asked: Overrides) -> list[str]:
    """Returns notes. The spec is as `read_urdf` gives it."""
    model = without_visuals(spec).compile()
    legs = _legs(model)
    stated = _stated_base(robot)
    floats = (asked.base or stated or ("floating" if legs else "fixed")) == "floating"
    source = (
        GIVEN if asked.base else "as the file states" if stated else f"inferred from {len(legs) or 'no'} legs"
    )
    notes = [f"Base: {'floating' if floats else 'fixed'} ({source})."]
    pose = _stance(model, legs) if floats and legs else _clear_of_limits(model)
    followers = _couple(spec, robot, model, pose)
    data = mujoco.MjData(model)
    data.qpos = pose
    mujoco.mj_forward(model, data)
    if overlapping := _exclude_overlaps(spec, model, data):
        notes.append(f"Links that overlap in the home pose never collide: {listed(overlapping)}.")
    notes += _add_servos(spec, robot, data, followers, floats, asked)
    spec.option.timestep, spec.option.integrator = TIMESTEP[floats], mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if not floats:
        spec.delete(spec.joints[0])
    spec.add_key(name="home", qpos=pose[0 if floats else 7 :])
    return notes


def _stated_base(robot: Element) -> str | None:
    if robot.find("joint[@type='floating']") is not None:
        return "floating"
    return "fixed" if robot.find("link[@name='world']") is not None else None


def _legs(model: mujoco.MjModel) -> dict[int, list[int]]:
    """The last body and the joints of each limb that hangs to the lowest level, if there are two or more."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    ends = [body for body in range(2, model.nbody) if body not in model.body_parentid]
    drops = {end: data.xpos[1, 2] - _sole(model, data, end)[2] for end in ends}
    width = max((np.linalg.norm(data.xpos[end] - data.xpos[1]) for end in ends), default=0)
    low = [end for end in ends if drops[end] > max(0.75 * max(drops.values()), 0.4 * width)]
    chains = {end: _joints_above(model, end) for end in low}
    shared = [joint for chain in chains.values() for joint in chain]
    legs = {end: [joint for joint in chain if shared.count(joint) == 1] for end, chain in chains.items()}
    legs = {end: joints for end, joints in legs.items() if len(joints) >= 2}
    return legs if len(legs) >= 2 else {}


def _joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    own = np.flatnonzero(model.jnt_bodyid == body).tolist()
    return [*_joints_above(model, model.body_parentid[body]), *own] if body > 1 else []


def _sole(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> np.ndarray:
    """The centre of the body's lowest shape, or else its origin."""
    places = np.vstack([data.geom_xpos[model.geom_bodyid == body], data.xpos[body]])
    return places[places[:, 2].argmin()]


def _clear_of_limits(model: mujoco.MjModel) -> np.ndarray:
    """As it is drawn, but a joint that is then at a limit is half way along its range."""
    pose, (low, high) = model.qpos0.copy(), model.jnt_range.T
    at_limit = model.jnt_limited.astype(bool) & (np.minimum(-low, high) <= 0.02 * (high - low))
    pose[model.jnt_qposadr[at_limit]] = (low + high)[at_limit] / 2
    return pose


def _stance(model: mujoco.MjModel, legs: dict[int, list[int]]) -> np.ndarray:
    """Legs are drawn straight, where they cannot push. This bends each."""
    drawn = mujoco.MjData(model)
    mujoco.mj_kinematics(model, drawn)
    pose = within_limits(model, model.qpos0, range(model.njnt))
    for end, joints in legs.items():
        pose[model.jnt_qposadr[joints]] = _bent(drawn, end, joints, biped=len(legs) == 2)
    return pose


def _bent(drawn: mujoco.MjData, end: int, joints: list[int], biped: bool) -> np.ndarray:
    """The angles that draw a leg's foot straight up, and keep a biped's level."""
    model, data = drawn.model, mujoco.MjData(drawn.model)
    sole, hip_at, axes = _sole(model, drawn, end), drawn.xanchor[joints[0]], drawn.xaxis[joints]
    aim = sole + np.array([0, 0, (1 - STANCE[biped]) * (hip_at[2] - sole[2])])
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.pi, np.pi]).T

    def misfit(angles: np.ndarray) -> np.ndarray:
        data.qpos[model.jnt_qposadr[joints]] = angles
        mujoco.mj_kinematics(model, data)
        turn = data.xmat[end].reshape(3, 3) @ drawn.xmat[end].reshape(3, 3).T
        place = data.xpos[end] + turn @ (sole - drawn.xpos[end])
        return np.concatenate([place - aim, 0.3 * biped * (turn - np.eye(3)).ravel(), 0.003 * angles])

    # A straight leg could bend either way. Its limits say which, or else knees point to the body's middle.
    guess, pitching = np.zeros(len(joints)), np.flatnonzero(abs(axes[:, 1]) > 0.7)
    if len(pitching) >= 2:
        hip, knee = pitching[:2]
        inward = -np.sign(axes[knee, 1] * (hip_at[0] or -1))
        guess[knee] = 0.6 * (np.sign(round(low[knee] + high[knee], 1)) or inward)
        guess[hip] = -guess[knee] / 2 * np.sign(axes[hip, 1] * axes[knee, 1])
    return least_squares(misfit, guess.clip(low, high), bounds=(low, high + 1e-9)).x.round(3).clip(low, high)


def _couple(spec: mujoco.MjSpec, robot: Element, model: mujoco.MjModel, pose: np.ndarray) -> set[str]:
    """Makes each mimic joint follow its leader, in the pose too. Returns their names."""
    names, followers = [model.joint(joint).name for joint in range(1, model.njnt)], set()
    for equality in list(spec.equalities):
        spec.delete(equality)
    for joint in robot.findall("joint[mimic]"):
        [mimic, *_], name = joint.findall("mimic"), joint.get("name", "")
        if name in names:
            if (leader := mimic.get("joint", "")) not in names:
                raise EnvError(f"The joint {name!r} mimics {leader!r}, which is not a joint that moves.")
            offset, factor = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1))
            equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=leader)
            equality.data[:5], equality.solref[0] = (offset, factor, 0, 0, 0), 0.01
            pose[model.joint(name).qposadr] = offset + factor * pose[model.joint(leader).qposadr]
            followers.add(name)
    return followers


def _exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData) -> list[str]:
    """Such shapes were drawn for a simulator in which a robot does not collide with itself."""
    pairs = {tuple(sorted(pair)) for pair in model.geom_bodyid[data.contact.geom].tolist() if all(pair)}
    # MuJoCo spares a body's parent, unless that is fixed to the world.
    children = {(1, body) for body in np.flatnonzero(model.body_parentid == 1).tolist()}
    for first, second in sorted(pairs | children):
        spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
    return [" with ".join(model.body(body).name for body in pair) for pair in sorted(pairs)]


def _add_servos(
    spec: mujoco.MjSpec,
    robot: Element,
    data: mujoco.MjData,
    followers: set[str],
    floats: bool,
    asked: Overrides,
) -> list[str]:
    """A position servo for each joint, as strong as its limit. A wheel gets a velocity servo."""
    model, estimated = data.model, []
    limits = {joint.get("name"): joint.find("limit") for joint in robot.findall("joint")}
    driven = [
        j for j in spec.joints if j.type in (JOINT.mjJNT_HINGE, JOINT.mjJNT_SLIDE) and j.name not in followers
    ]
    stiffnesses, dampings = (
        by_joint(gains, [j.name for j in driven]) for gains in (asked.stiffness, asked.damping)
    )
    rate = 2 * np.pi * NATURAL_HZ[floats]
    for joint in driven:
        limit, dof = limits.get(joint.name), int(model.joint(joint.name).dofadr[0])
        effort, speed = (
            abs(float(limit.get(key, 0))) if limit is not None else 0.0 for key in ("effort", "velocity")
        )
        if not effort:
            effort = needed_effort(model, data, dof, 1, floats)
            estimated.append(joint.name)
        usual = usual_stiffness(effort, joint.type == JOINT.mjJNT_SLIDE, floats)
        stiffness = stiffnesses.get(joint.name, usual)
        joint.armature = max(usual, stiffness) / rate**2
        damping = dampings.get(
            joint.name, usual_damping(stiffness, model.dof_M0[dof] + joint.armature, floats)
        )
        joint.actfrcrange, joint.actfrclimited = (-effort, effort), mujoco.mjtLimited.mjLIMITED_TRUE
        servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if floats and not model.joint(joint.name).limited[0] and speed:  # a wheel
            servo.set_to_velocity(dampings.get(joint.name, 4 * effort / speed))
            servo.ctrlrange = -speed, speed
        else:
            servo.set_to_position(stiffness, kv=damping)
    for name in followers:
        spec.joint(name).armature = min(joint.armature for joint in driven)
    gains = GIVEN if asked.stiffness or asked.damping else "derived from their effort limits"
    notes = [f"The joints have servos, with gains {gains}, and rotors to suit."]
    notes += [f"These follow another joint: {', '.join(sorted(followers))}."] * bool(followers)
    return notes + [f"No effort limit is given for {', '.join(estimated)}, so it is estimated."] * bool(
        estimated
    )


def speed_limits(robot: Element) -> dict[str, float]:
    """By joint, of those that state one."""
    limits = ((joint.get("name", ""), joint.find("limit")) for joint in robot.findall("joint"))
    speeds = {name: abs(float(limit.get("velocity", 0))) for name, limit in limits if limit is not None}
    return {name: speed for name, speed in speeds.items() if speed}
