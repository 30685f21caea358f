"""Maps actions from -1 to 1 onto a model's actuators, so that 0 holds the home pose and none is wasted."""

from dataclasses import replace

import mujoco
import numpy as np

from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf.scene import JOINT, TRANSMISSION, driven_joints
from p2p.envs.mjcf.setup import ActionScale

DYNAMICS, GAIN, BIAS = mujoco.mjtDyn, mujoco.mjtGain, mujoco.mjtBias
FILTERS = (DYNAMICS.mjDYN_FILTER, DYNAMICS.mjDYN_FILTEREXACT)
Span = tuple[float, float]
UNLIMITED: Span = (-np.inf, np.inf)

STRIDE = 0.5
"""rad either side of the home pose, for the servos of a robot that must keep its balance."""
WIDEST_STRIDE = 1.0
AT_LIMIT = 0.05
"""With less room on one side of home than this share of the other side's, home is at the limit."""
CROSSING_SECONDS = 0.5
"""An actuator with no stated limit can take its joint through its range in about this time."""
RESERVE = 2.0
"""And it has this many times the force that its heaviest load needs."""


def infer_controls(
    model: mujoco.MjModel, home: mujoco.MjData, root: int, legged: bool, scales: float | dict[str, float]
) -> tuple[list[ActionScale], list[str]]:
    """And the names of those whose range had to be estimated. `home` must have been through `mj_forward`."""
    names = [model.actuator(actuator).name for actuator in range(model.nu)]
    given = scales if isinstance(scales, dict) else dict.fromkeys(names, scales)
    if unknown := given.keys() - set(names):
        raise UnknownName("actuator", min(unknown), "The model", names)
    controls, estimated = [], []
    for actuator, name in enumerate(names):
        kind, (low, high) = kind_of(model, actuator), useful_range(model, actuator)
        # Only a thruster or a muscle rests at the keyframe's control. Torques and speeds rest at 0.
        rest = float(home.ctrl[actuator]) if kind == "position" or not low < 0 < high else 0.0
        if kind == "position":
            low, high = min(low, rest), max(high, rest)  # a gripper may aim past its stop, to squeeze
        if kind == "position" and legged:
            reach = STRIDE * _per_unit(model, actuator) * _gear(model, actuator)
            low, high = max(low, rest - reach), min(high, rest + reach)
        elif not np.isfinite(high - low):
            reach = given.get(name) or _estimated_reach(model, home, actuator, kind, root, legged)
            low, high = rest - reach, rest + reach
            estimated += [name] * (name not in given)
        below, above = round(rest - low, 12), round(high - rest, 12)
        if name in given:
            rest = rest if kind == "position" or min(below, above) > 0 else (low + high) / 2
            below = above = given[name]
        elif min(below, above) <= AT_LIMIT * max(below, above):
            # Were 0 to hold it there, half of all actions would do the same.
            rest, below, above = (low + high) / 2, (high - low) / 2, (high - low) / 2
        force = abs(_gain(model, actuator)) * max(below, above)
        strength = min(force, np.abs(_force_range(model, actuator)).max()) * _gear(model, actuator)
        negative = None if np.isclose(below, above) else float(below)
        controls.append(
            ActionScale(name, kind, float(rest) + 0.0, float(above) or 1.0, float(strength), negative)
        )
    return controls, estimated


def linear_controls(
    model: mujoco.MjModel, controls: list[ActionScale], legged: bool, scales: float | dict[str, float]
) -> list[ActionScale]:
    """With one scale each, as deployment stacks have it, and bounds that keep a target inside its stops."""
    linear = []
    for actuator, control in enumerate(controls):
        scale, limit = max(control.scale, control.negative_scale or 0), force_limit(model, actuator)
        room, stiffness = (
            np.array(useful_range(model, actuator)) - control.offset,
            servo_gains(model, actuator)[0],
        )
        if legged and control.kind == "position" and isinstance(scales, dict) and control.name not in scales:
            # A soft servo has to aim far past its joint to bear a load.
            scale = round(max(scale, min(limit / stiffness, WIDEST_STRIDE, float(abs(room).max()))), 3)
        low, high = (room / scale).clip(-1, 1).tolist()
        changes = {"low": min(low, 0), "high": max(high, 0)}
        strength = min(stiffness * scale, limit) or control.strength
        linear.append(replace(control, scale=scale, negative_scale=None, strength=strength, **changes))
    return linear


def servo_gains(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    """Its stiffness and damping, at its joint."""
    _, stiffness, damping = -_bias(model, actuator) * _gear(model, actuator) ** 2
    return max(float(stiffness), 0.0), max(float(damping), 0.0)


def is_joint_servo(model: mujoco.MjModel, actuator: int) -> bool:
    """Its control is its joint's target, in rad or m."""
    direct = (
        model.actuator_trntype[actuator] == TRANSMISSION.mjTRN_JOINT and _signed_gear(model, actuator) == 1
    )
    return bool(
        direct and kind_of(model, actuator) == "position" and np.isclose(_target(model, actuator, 1), 1)
    )


def force_limit(model: mujoco.MjModel, actuator: int) -> float:
    """The most that it exerts on its joint. Infinite if the model does not say."""
    most = np.abs(_force_range(model, actuator)).max()
    if kind_of(model, actuator) == "torque":
        most = min(most, abs(_gain(model, actuator)) * np.abs(control_range(model, actuator)).max())
    return float(most) * _gear(model, actuator)


def holding(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Per actuator: the target at which a servo exerts no force in this pose, and 0 for any other."""
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)
    return np.array([_target(model, a, length) for a, length in enumerate(data.actuator_length)])


def steady_activations(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The `act` that keeps this pose: an integrator's target is the pose, and a filter has caught up."""
    act, targets = np.zeros(model.na), holding(model, data)
    for actuator in np.flatnonzero(model.actuator_actnum).tolist():
        last = model.actuator_actadr[actuator] + model.actuator_actnum[actuator] - 1
        if _integrates(model, actuator):
            act[last] = targets[actuator]
        elif DYNAMICS(model.actuator_dyntype[actuator]) in FILTERS:
            act[last] = data.ctrl[actuator]
    return act


def servo_mask(model: mujoco.MjModel) -> np.ndarray:
    """Per actuator: its control is a position."""
    return np.array([kind_of(model, actuator) == "position" for actuator in range(model.nu)])


def control_range(model: mujoco.MjModel, actuator: int) -> Span:
    """Outside it, MuJoCo clips the control."""
    spans = [model.actuator_ctrlrange[actuator]] if model.actuator_ctrllimited[actuator] else []
    dynamics = DYNAMICS(model.actuator_dyntype[actuator])
    if dynamics == DYNAMICS.mjDYN_MUSCLE:
        spans.append((0.0, 1.0))
    if dynamics in FILTERS and model.actuator_actlimited[actuator]:
        spans.append(model.actuator_actrange[actuator])
    return _overlap(spans)


def useful_range(model: mujoco.MjModel, actuator: int) -> Span:
    """The controls that differ in effect: none aims past a joint's stop or beyond the force limit."""
    spans, kind = [control_range(model, actuator)], kind_of(model, actuator)
    gain = model.actuator_gainprm[actuator, 0]
    plain = model.actuator_gaintype[actuator] == GAIN.mjGAIN_FIXED and gain
    if kind == "position":
        spans.append(_ordered(*(_target(model, actuator, end) for end in _length_range(model, actuator))))
    elif kind == "torque" and plain and model.actuator_biastype[actuator] == BIAS.mjBIAS_NONE:
        spans.append(_ordered(*(np.array(_force_range(model, actuator)) / gain)))
    low, high = _overlap(spans)
    return (low, high) if low < high else spans[0]


def _ordered(a: float, b: float) -> Span:
    return min(a, b), max(a, b)


def _overlap(spans: list[Span]) -> Span:
    lows, highs = zip(UNLIMITED, *spans, strict=True)
    return float(max(lows)), float(min(highs))


def _bias(model: mujoco.MjModel, actuator: int) -> np.ndarray:
    """Its constant force, and its force per unit of length and of speed."""
    return model.actuator_biasprm[actuator, :3] * (model.actuator_biastype[actuator] == BIAS.mjBIAS_AFFINE)


def _gain(model: mujoco.MjModel, actuator: int) -> float:
    if model.actuator_gaintype[actuator] == GAIN.mjGAIN_PID:  # its control is the target itself
        return float(-_bias(model, actuator)[1]) or 1.0
    return float(model.actuator_gainprm[actuator, 0]) or 1.0


def _gear(model: mujoco.MjModel, actuator: int) -> float:
    return float(np.abs(model.actuator_gear[actuator]).max()) or 1.0


def _integrates(model: mujoco.MjModel, actuator: int) -> bool:
    return bool(model.actuator_dyntype[actuator] == DYNAMICS.mjDYN_INTEGRATOR)


def kind_of(model: mujoco.MjModel, actuator: int) -> str:
    _, stiffness, damping = _bias(model, actuator)
    if _integrates(model, actuator):
        return "velocity"
    if stiffness < 0:
        return "position"
    return "velocity" if damping < 0 and np.isclose(-damping, _gain(model, actuator)) else "torque"


def _target(model: mujoco.MjModel, actuator: int, length: float) -> float:
    constant, stiffness, _ = _bias(model, actuator)
    return float(-(constant + stiffness * length) / _gain(model, actuator)) if stiffness < 0 else 0.0


def _per_unit(model: mujoco.MjModel, actuator: int) -> float:
    """The control that stands for one unit of the actuator's length, or of its speed."""
    return abs(_bias(model, actuator)[1] / _gain(model, actuator)) or 1.0


def _length_range(model: mujoco.MjModel, actuator: int) -> Span:
    """As far as the stops of its joint or tendon let it go."""
    joints, target = driven_joints(model, actuator), model.actuator_trnid[actuator, 0]
    shares, spans = np.ones(len(joints)), []
    if model.actuator_trntype[actuator] == TRANSMISSION.mjTRN_TENDON:
        shares = model.wrap_prm[model.tendon_adr[target] :][: len(joints)]
        spans += [model.tendon_range[target]] if model.tendon_limited[target] else []
    if joints and model.jnt_limited[joints].all():
        ranges = model.jnt_range[joints]
        balls = model.jnt_type[joints] == JOINT.mjJNT_BALL.value
        ranges[balls, 0] = -ranges[balls, 1]
        spans.append(np.sort(ranges * shares[:, None]).sum(0))
    return _ordered(*np.array(_overlap(spans)) * _signed_gear(model, actuator))


def _signed_gear(model: mujoco.MjModel, actuator: int) -> float:
    return float(np.copysign(_gear(model, actuator), model.actuator_gear[actuator, 0]))


def _force_range(model: mujoco.MjModel, actuator: int) -> Span:
    """The actuator's own, and its joint's or tendon's, before the gear."""
    spans = [model.actuator_forcerange[actuator]] if model.actuator_forcelimited[actuator] else []
    target, joints = model.actuator_trnid[actuator, 0], driven_joints(model, actuator)
    if model.actuator_trntype[actuator] == TRANSMISSION.mjTRN_TENDON:
        spans += [model.tendon_actfrcrange[target]] if model.tendon_actfrclimited[target] else []
    elif joints and model.jnt_actfrclimited[target]:
        spans.append(_ordered(*model.jnt_actfrcrange[target] / _signed_gear(model, actuator)))
    return _overlap(spans)


def _estimated_reach(
    model: mujoco.MjModel, home: mujoco.MjData, actuator: int, kind: str, root: int, legged: bool
) -> float:
    """Either way from rest, for an actuator that states no limit: from what it has to move, and how far."""
    entries = home.moment_rowadr[actuator] + np.arange(home.moment_rownnz[actuator])
    dofs, arms = home.moment_colind[entries], np.abs(home.actuator_moment[entries])
    if not arms.any() or (kind == "torque" and model.actuator_gaintype[actuator] != GAIN.mjGAIN_FIXED):
        raise EnvError(
            f"Nothing in the model says how far the control of {model.actuator(actuator).name!r} "
            "may go. Give it a ctrlrange, or an action_scale in the TOML file."
        )
    if kind == "torque":
        needs = np.array([needed_effort(model, home, dof, root, legged) for dof in dofs])
        return float(arms @ needs / (arms @ arms)) / abs(_gain(model, actuator))
    travel = max(arm * _travel(model, dof) for dof, arm in zip(dofs, arms, strict=True))
    return travel * _per_unit(model, actuator) / (2 if kind == "position" else CROSSING_SECONDS)


def _slides(model: mujoco.MjModel, dof: int) -> bool:
    joint = model.dof_jntid[dof]
    if model.jnt_type[joint] == JOINT.mjJNT_FREE:
        return bool(dof - model.jnt_dofadr[joint] < 3)
    return bool(model.jnt_type[joint] == JOINT.mjJNT_SLIDE)


def _travel(model: mujoco.MjModel, dof: int) -> float:
    """Its range: without stops, a whole turn or the width of the scene."""
    if model.jnt_limited[joint := model.dof_jntid[dof]]:
        return float(np.ptp(model.jnt_range[joint]))
    return float(model.stat.extent) if _slides(model, dof) else 2 * np.pi


def needed_effort(model: mujoco.MjModel, home: mujoco.MjData, dof: int, root: int, legged: bool) -> float:
    """The force or torque to lift its limb stretched out, or the robot on it, and to move it briskly."""
    joint, top = model.dof_jntid[dof], int(model.dof_bodyid[dof])
    ends = {top: (home.xanchor[joint], 0.0)}  # for each body of the limb: where it hangs, and how far out
    moment = length = 0.0
    for body in range(top, model.nbody):
        if body != top and (parent := ends.get(model.body_parentid[body])):
            ends[body] = home.xpos[body], parent[1] + float(np.linalg.norm(home.xpos[body] - parent[0]))
        if body in ends:
            (place, out), geoms = ends[body], model.geom_bodyid == body
            moment += model.body_mass[body] * (out + np.linalg.norm(home.xipos[body] - place))
            tips = np.linalg.norm(home.geom_xpos[geoms] - place, axis=1) + model.geom_rbound[geoms]
            length = max(length, out + tips.max(initial=0.0))
    if _slides(model, dof):
        moment, length = model.body_subtreemass[top], 1.0
    # Two legs share the weight, and half bent they hold it at half their length.
    carried = legged * model.body_subtreemass[root] / 2 * length / (1 if _slides(model, dof) else 2)
    weight = max(moment, carried) * max(float(np.linalg.norm(model.opt.gravity)), 9.81)
    half = _travel(model, dof) / 2
    held = weight + model.dof_frictionloss[dof] + model.jnt_stiffness[joint] * half / RESERVE
    moving = (model.dof_M0[dof] / CROSSING_SECONDS + model.dof_damping[dof] / 4) * half / CROSSING_SECONDS
    return float(RESERVE * held + moving)
