"""Finds a model's robot and which way it faces, and brings the world to our convention."""

import re
from collections import Counter

import mujoco
import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.mujoco.anatomy import body_centres, in_world

JOINT, TRANSMISSION, GEOM = mujoco.mjtJoint, mujoco.mjtTrn, mujoco.mjtGeom
HEADINGS = {"+x": 0.0, "+y": np.pi / 2, "-x": np.pi, "-y": -np.pi / 2}
# How words in a part's name place it: ahead, and to the left.
PLACES = {
    **dict.fromkeys(("front", "fore", "nose", "head", "toe", "toes"), (1, 0)),
    **dict.fromkeys(("back", "rear", "hind", "tail", "heel"), (-1, 0)),
    **dict.fromkeys(("left", "l"), (0, 1)),
    **dict.fromkeys(("right", "r"), (0, -1)),
    **dict.fromkeys(("fl", "lf"), (1, 1)),
    **dict.fromkeys(("fr", "rf"), (1, -1)),
    **dict.fromkeys(("rl", "hl", "bl", "lh"), (-1, 1)),
    **dict.fromkeys(("rr", "hr", "br", "rh"), (-1, -1)),
}


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def driven_joints(model: mujoco.MjModel, actuator: int) -> list[int]:
    kind, target = TRANSMISSION(model.actuator_trntype[actuator]), int(model.actuator_trnid[actuator, 0])
    if kind in (TRANSMISSION.mjTRN_JOINT, TRANSMISSION.mjTRN_JOINTINPARENT):
        return [target]
    if kind != TRANSMISSION.mjTRN_TENDON:
        return []
    wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    return [int(model.wrap_objid[w]) for w in wraps if model.wrap_type[w] == mujoco.mjtWrap.mjWRAP_JOINT]


def find_root(model: mujoco.MjModel, named: str | None) -> int:
    """The top of the tree that the most actuators move."""
    tops = {model.body(body).name: body for body in range(1, model.nbody) if not model.body_parentid[body]}
    if named is not None:
        if named not in tops:
            raise UnknownName("top-level body", named, "The model", tops)
        return tops[named]
    joints = [joint for actuator in range(model.nu) for joint in driven_joints(model, actuator)]
    moved = model.jnt_bodyid[joints] if joints else model.dof_bodyid  # thrusters and muscles drive no joint
    return int(Counter(model.body_rootid[moved]).most_common(1)[0][0])


def carrying_joints(model: mujoco.MjModel, root: int) -> list[int]:
    """Those on which the root floats. A root that only swings or slides on a rail has a fixed base."""
    driven = {joint for actuator in range(model.nu) for joint in driven_joints(model, actuator)}
    loose = [int(j) for j in np.flatnonzero(model.jnt_bodyid == root) if j not in driven]
    kinds = Counter(JOINT(kind) for kind in model.jnt_type[loose])
    return loose if kinds[JOINT.mjJNT_FREE] or kinds[JOINT.mjJNT_SLIDE] >= 2 else []


def find_forward(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> tuple[str, str]:
    """The world axis that the robot in `data` faces, and what shows it."""
    if not (carrying := carrying_joints(model, root)):
        return "+x", "assumed"
    pull = np.zeros(2)
    for count, element, places, owners in (
        (model.nbody, model.body, in_world(body_centres(model), data.xpos, data.xmat), range(model.nbody)),
        (model.ngeom, model.geom, data.geom_xpos, model.geom_bodyid),
        (model.nsite, model.site, data.site_xpos, model.site_bodyid),
    ):
        for index in (i for i in range(count) if model.body_rootid[owners[i]] == root):
            x, y = places[index, :2] - data.subtree_com[root, :2]
            for ahead, left in (PLACES[word] for word in words(element(index).name) if word in PLACES):
                pull += ahead * np.array([x, y]) + left * np.array([y, -x])
    slides = [data.xaxis[j, :2] for j in carrying if model.jnt_type[j] == JOINT.mjJNT_SLIDE]
    free = np.abs(slides).max(0) > 0.5 if slides else np.ones(2, bool)
    pull *= free
    axis = int(np.abs(pull).argmax())
    if abs(pull[axis]) > max(0.1 * model.stat.meansize, 2 * abs(pull[1 - axis])):
        return "+-"[int(pull[axis] < 0)] + "xy"[axis], "from the names of its parts"
    return "+x" if free[0] else "+y", "assumed" if free.all() else "from its plane"


def floors(model: mujoco.MjModel, data: mujoco.MjData, least_level: float = 0.99) -> np.ndarray:
    """Per geom: a plane or a heightfield that is fixed to the world, with at least this z in its normal."""
    ground = np.isin(model.geom_type, (GEOM.mjGEOM_PLANE.value, GEOM.mjGEOM_HFIELD.value))
    return ground & (model.body_weldid[model.geom_bodyid] == 0) & (data.geom_xmat[:, 8] > least_level)


def floor_height(model: mujoco.MjModel, data: mujoco.MjData, among: np.ndarray | bool = True) -> float | None:
    """Of the highest level one."""
    ground = floors(model, data) & among
    return float(data.geom_xpos[ground, 2].max()) if ground.any() else None


def add_floor(spec: mujoco.MjSpec, height: float) -> None:
    """It collides with whatever collides at all."""
    every = 2**31 - 1
    spec.worldbody.add_geom(
        name="p2p_floor",
        type=GEOM.mjGEOM_PLANE,
        size=(0, 0, 1),
        pos=(0, 0, height),
        contype=every,
        conaffinity=every,
    )


def move_world(spec: mujoco.MjSpec, model: mujoco.MjModel, turn: float, rise: float) -> None:
    """Turns the whole scene about z and lifts it, with its keyframes, its gravity and its wind."""
    quat = np.array([np.cos(turn / 2), 0, 0, np.sin(turn / 2)])
    world = spec.worldbody
    elements = [*world.frames, *world.bodies, *world.geoms, *world.sites]
    frame = world.add_frame(pos=(0, 0, rise), quat=quat)
    for element in elements:
        if element.frame is None:
            element.set_frame(frame)

    def rotate(vector: np.ndarray) -> None:
        mujoco.mju_rotVecQuat(vector, vector.copy(), quat)

    rotate(spec.option.gravity)
    rotate(spec.option.wind)
    free = model.jnt_type == JOINT.mjJNT_FREE.value
    for index, key in enumerate(spec.keys):
        arrays = model.key_qpos, model.key_qvel, model.key_mpos, model.key_mquat
        qpos, qvel, mpos, mquat = (array[index].copy() for array in arrays)
        poses = [(qpos[at : at + 3], qpos[at + 3 : at + 7]) for at in model.jnt_qposadr[free]]
        for place, orientation in (*poses, *zip(mpos.reshape(-1, 3), mquat.reshape(-1, 4), strict=True)):
            rotate(place)
            place[2] += rise
            mujoco.mju_mulQuat(orientation, quat, orientation.copy())
        for at in model.jnt_dofadr[free]:
            rotate(qvel[at : at + 3])
        key.qpos, key.qvel, key.mpos, key.mquat = qpos, qvel, mpos, mquat
