"""Maps actions from -1 to 1 onto a model's actuators, so that an action of 0 holds the home pose."""

import mujoco
import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.mujoco.own.frame import driven_joints
from p2p.envs.mujoco.own.setup import Control

STRIDE = 0.5
"""rad either side of the home pose, for the servos of a robot that must keep its balance."""
UNLIMITED_SPEED = 10.0


def infer_controls(
    model: mujoco.MjModel, home: mujoco.MjData, root: int, mobile: bool, scales: float | dict[str, float]
) -> list[Control]:
    """`home` must have been through `mj_forward`."""
    names = [model.actuator(actuator).name for actuator in range(model.nu)]
    given = scales if isinstance(scales, dict) else dict.fromkeys(names, scales)
    if unknown := given.keys() - set(names):
        raise UnknownName("actuator", min(unknown), "The model", names)
    controls = []
    for actuator, name in enumerate(names):
        kind, offset, scale = _mapping(model, home, actuator, root, mobile)
        scale = given.get(name, scale)
        force = abs(model.actuator_gainprm[actuator, 0]) * scale
        strength = min(force, _force_limit(model, actuator)) * _gear(model, actuator)
        controls.append(Control(name, kind, float(offset) + 0.0, float(scale), float(strength)))
    return controls


def _gear(model: mujoco.MjModel, actuator: int) -> float:
    return float(np.abs(model.actuator_gear[actuator]).max()) or 1.0


def _force_limit(model: mujoco.MjModel, actuator: int) -> float:
    """The actuator's own, or its joint's, before the gear."""
    spans = [model.actuator_forcerange[actuator]] if model.actuator_forcelimited[actuator] else []
    joints = (joint for joint in driven_joints(model, actuator) if model.jnt_actfrclimited[joint])
    spans += [model.jnt_actfrcrange[joint] / _gear(model, actuator) for joint in joints]
    return min((float(np.abs(span).max()) for span in spans), default=np.inf)


def _mapping(
    model: mujoco.MjModel, home: mujoco.MjData, actuator: int, root: int, mobile: bool
) -> tuple[str, float, float]:
    """The kind, the offset and the scale."""
    limited = model.actuator_ctrllimited[actuator]
    low, high = model.actuator_ctrlrange[actuator] if limited else (-np.inf, np.inf)
    gain = model.actuator_gainprm[actuator, 0] or 1.0
    affine = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    constant, stiffness, damping = model.actuator_biasprm[actuator, :3] * affine
    integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
    if stiffness < 0 and not integrates:
        offset = np.clip(-(constant + stiffness * home.actuator_length[actuator]) / gain, low, high)
        per_radian = abs(stiffness * _gear(model, actuator) / gain)
        reach = max(high - offset, offset - low) if limited else np.pi * per_radian
        return "position", offset, min(reach, STRIDE * per_radian) if mobile else reach
    kind = "velocity" if integrates or (damping < 0 and np.isclose(-damping, gain)) else "torque"
    if limited:
        return (kind, 0.0, max(-low, high)) if low < 0 < high else (kind, (low + high) / 2, (high - low) / 2)
    if kind == "velocity":
        return kind, 0.0, UNLIMITED_SPEED
    # With no limit stated, a joint can hold half the robot's weight at the length of a typical link.
    ample = model.body_subtreemass[root] * 9.81 / 2 * 2 * model.stat.meansize / _gear(model, actuator)
    limit = _force_limit(model, actuator)
    return kind, 0.0, (limit if np.isfinite(limit) else ample) / abs(gain)
