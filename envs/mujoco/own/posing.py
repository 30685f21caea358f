"""The pose that a robot stands in, and the states that its episodes start from."""

import mujoco
import numpy as np

from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mujoco.anatomy import JOINT, within_limits
from p2p.envs.mujoco.own.frame import carrying_joints, words
from p2p.envs.mujoco.own.overrides import Home
from p2p.envs.mujoco.shapes import Shapes

HOME_WORDS = ("home", "stand", "standing", "default", "init", "initial", "ready", "nominal")


def keyframe(model: mujoco.MjModel, name: str) -> int:
    names = [model.key(key).name for key in range(model.nkey)]
    if name not in names:
        raise UnknownName("keyframe", name, "The model", names or ["none"])
    return names.index(name)


def home_pose(model: mujoco.MjModel, asked: Home) -> tuple[np.ndarray, str]:
    """A qpos, and where it came from."""
    names = [model.key(key).name for key in range(model.nkey)]
    likely = [name for word in HOME_WORDS for name in names if word in words(name)]
    chosen = [asked.keyframe] if asked.keyframe is not None else likely or [*filter(None, names)]
    if chosen:
        qpos, source = model.key_qpos[keyframe(model, chosen[0])].copy(), f"keyframe {chosen[0]!r}"
    else:
        qpos, source = within_limits(model, model.qpos0, range(model.njnt)), "as the model is drawn"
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
        qpos[model.jnt_qposadr[simple[name]]] = value
    return qpos, source + ", with the joints given" * bool(asked.joints)


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> float:
    geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == root)
    bottoms = data.geom_xpos[:, 2] - Shapes(model).reach(data.geom_xmat)
    solid = geoms[(model.geom_contype | model.geom_conaffinity)[geoms] != 0]
    return float(bottoms[solid if len(solid) else geoms].min(initial=data.xpos[root, 2]))


def room_below(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> float:
    """Where a floor can go under a fixed base: at its foot, or out of reach if the base itself swings."""
    if not model.body_jntnum[root]:
        return min(lowest_point(model, data, root), 0.0)
    geoms = model.body_rootid[model.geom_bodyid] == root
    reach = np.linalg.norm(data.geom_xpos[geoms] - data.xpos[root], axis=1) + model.geom_rbound[geoms]
    return min(data.xpos[root, 2] - 1.1 * reach.max(initial=0.0), 0.0)


def set_down(model: mujoco.MjModel, qpos: np.ndarray, root: int) -> None:
    """Lowers a robot that can fall until it touches the floor at z = 0. One that swims stays."""
    data = posed(model, qpos)
    if model.opt.disableflags & (mujoco.mjtDisableBit.mjDSBL_GRAVITY | mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return
    for joint in carrying_joints(model, root):
        at, gap = model.jnt_qposadr[joint], lowest_point(model, data, root)
        if model.jnt_type[joint] == JOINT.mjJNT_FREE:
            qpos[at + 2] -= gap
        elif model.jnt_type[joint] == JOINT.mjJNT_SLIDE and abs(data.xaxis[joint, 2]) > 0.9:
            qpos[at] -= gap / data.xaxis[joint, 2]
