"""A model's home pose and start states, from its keyframes."""

import mujoco
import numpy as np

from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf.controls import control_range, holding, servo_mask, steady_activations
from p2p.envs.mjcf.overrides import HomeTable
from p2p.envs.mjcf.scene import GroundPlacer, carrying_joints, words
from p2p.envs.mjcf.setup import Keyframe, StartState
from p2p.envs.mujoco.anatomy import JOINT, within_limits
from p2p.envs.mujoco.stock import START_FIELDS

HOME_WORDS = ("home", "stand", "standing", "default", "init", "initial", "ready", "nominal")
NEARLY_DOWN = 0.02
"""A start keyframe that is more than this many m clear of the ground is meant as a drop."""


def keyframe(model: mujoco.MjModel, name: str) -> int:
    names = [model.key(key).name for key in range(model.nkey)]
    if name not in names:
        raise UnknownName("keyframe", name, "The model", names or ["none"])
    return names.index(name)


def home_keyframe(model: mujoco.MjModel, asked: HomeTable) -> str | None:
    if asked.keyframe is not None:
        return asked.keyframe
    names = [model.key(key).name for key in range(model.nkey)]
    likely = [name for word in HOME_WORDS for name in names if word in words(name)]
    return next(filter(None, likely or names), None)


def home_pose(model: mujoco.MjModel, asked: HomeTable) -> tuple[mujoco.MjData, str]:
    """The state, with controls that hold it, and where it came from."""
    data = mujoco.MjData(model)
    if (chosen := home_keyframe(model, asked)) is not None:
        mujoco.mj_resetDataKeyframe(model, data, keyframe(model, chosen))
    else:
        data.qpos = within_limits(model, model.qpos0, range(model.njnt))
    source = "as the model is drawn" if chosen is None else f"keyframe {chosen!r}"
    # A keyframe's targets may be off its pose, to bear a load. They move with the joints given.
    servos = servo_mask(model)
    if not data.ctrl.any():
        data.ctrl = servos * holding(model, data)
    lead = data.ctrl - servos * holding(model, data)
    lead_act = (data.act - steady_activations(model, data)) * data.act.any()
    simple = {
        model.joint(j).name: j for j in range(model.njnt) if model.jnt_type[j] >= JOINT.mjJNT_SLIDE.value
    }
    for name, value in asked.joints.items():
        if name not in simple:
            raise UnknownName("joint", name, "The model", simple)
        low, high = model.jnt_range[simple[name]]
        if model.jnt_limited[simple[name]] and not low <= value <= high:
            raise EnvError(
                f"home.joints puts {name} at {value:g}, outside {low:.3g} to {high:.3g} (rad or m)."
            )
        data.qpos[model.jnt_qposadr[simple[name]]] = value
    limits = np.array([control_range(model, actuator) for actuator in range(model.nu)])
    data.ctrl = np.clip(lead + servos * holding(model, data), *limits.T)
    data.act = lead_act + steady_activations(model, data)
    return data, source + ", with the joints given" * bool(asked.joints)


def captured(data: mujoco.MjData) -> Keyframe:
    return {name: values.ravel().tolist() for name in START_FIELDS if (values := getattr(data, name)).size}


def start_state(
    model: mujoco.MjModel, name: str, home: mujoco.MjData, root: int, is_home: bool
) -> StartState:
    """A keyframe, out of the ground. If it gives no controls, it has those of the home pose."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, keyframe(model, name))
    if not data.ctrl.any():
        data.ctrl = home.ctrl
    if not data.act.any():
        data.act = steady_activations(model, data)
    drawn, placer = data.qpos.copy(), GroundPlacer(model, data, root, carrying_joints(model, root))
    meant_down = is_home or placer.supported(-NEARLY_DOWN) or placer.supported() or placer.depth() > 0
    height, grounded = data.xpos[root, 2], placer.set_down()
    mujoco.mj_kinematics(model, data)
    if not meant_down and data.xpos[root, 2] < height:
        data.qpos, grounded = drawn, False
    return StartState(captured(data), grounded)
