"""Reads a model's scene: the robot's root, its heading and the ground, and sets the robot down on that."""

import re
from collections import Counter

import mujoco
import numpy as np

from p2p.envs.errors import UnknownName
from p2p.envs.mujoco.anatomy import body_centres, in_world, rise
from p2p.envs.mujoco.shapes import Shapes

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


STEP = 0.01
"""The search for the first touch moves by this many m, then halves the last move."""
SUPPORTING = 0.3
"""The least z of a contact's normal for it to hold the robot up. Walls and ceilings do not."""
FURTHEST = 100.0


def is_fixed(model: mujoco.MjModel) -> np.ndarray:
    """Per geom: no force moves it."""
    welds = model.body_weldid[model.geom_bodyid]
    return (welds == 0) | (model.body_mocapid[welds] >= 0)


def obstacles(model: mujoco.MjModel, root: int) -> np.ndarray:
    """Per geom: it is not the robot's, and the robot collides with it."""
    own = model.body_rootid[model.geom_bodyid] == root
    types, affinities = (np.bitwise_or.reduce(m[own]) for m in (model.geom_contype, model.geom_conaffinity))
    solid = (model.geom_contype & affinities | model.geom_conaffinity & types) != 0
    solid[model.pair_geom1[own[model.pair_geom2]]] = solid[model.pair_geom2[own[model.pair_geom1]]] = True
    return solid & ~own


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


class GroundPlacer:
    """Moves the robot in `data` straight up and down. All else about its state stays."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, root: int, carrying: list[int]) -> None:
        self._model, self._data, self._root = model, data, root
        mujoco.mj_kinematics(model, data)
        self._rise, self._obstacles = rise(model, data, carrying), obstacles(model, root)
        off = mujoco.mjtDisableBit.mjDSBL_GRAVITY | mujoco.mjtDisableBit.mjDSBL_CONTACT
        self.rises = bool(self._rise.any())
        self.falls = bool(self.rises and model.opt.gravity[2] < 0 and not model.opt.disableflags & off)
        # A flex has the geom id -1, which is the entry added at the end.
        self._own = np.append(model.body_rootid[model.geom_bodyid] == root, False)
        self._fixed = np.append(is_fixed(model), False)
        self._heightfields = np.append(model.geom_type == GEOM.mjGEOM_HFIELD.value, False)

    def move(self, height: float) -> None:
        self._data.qpos += height * self._rise

    def contacts(self, height: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """If it were this much higher: the geoms that it overlaps, how deeply, and which would hold it up."""
        model, data, before = self._model, self._data, self._data.qpos.copy()
        self.move(height)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_flex(model, data)
        mujoco.mj_collision(model, data)
        data.qpos = before
        contact = data.contact
        own = self._own[contact.geom]
        kept = (own[:, 0] != own[:, 1]) & (contact.dist < 0)
        others = contact.geom[~own & kept[:, None]]
        upward = np.where(own[kept, 1], 1, -1) * contact.frame[kept, 2]
        # A heightfield collides as prisms, whose sides give level normals.
        return others, -contact.dist[kept], (upward > SUPPORTING) | self._heightfields[others]

    def depth(self, height: float = 0.0) -> float:
        """How far it is in anything fixed, walls and ceilings too, in m."""
        others, depths, _ = self.contacts(height)
        return float(depths[self._fixed[others]].max(initial=0.0))

    def supported(self, height: float = 0.0) -> bool:
        return bool(self.contacts(height)[2].any())

    def settle(self, most: float, tolerance: float = 1e-8) -> bool:
        """Lifts it out of the ground, or lowers it by up to `most` m onto it. False if it met none."""
        sunk, near = self.supported(), 0.0
        step = STEP if sunk else -STEP
        while self.supported(near + step) == sunk:
            near += step
            if not -most <= near <= FURTHEST:
                return False
        low, high = sorted((near, near + step))
        while high - low > tolerance:
            middle = (low + high) / 2
            low, high = (middle, high) if self.supported(middle) else (low, middle)
        self.move(high)
        return True

    def set_down(self) -> bool:
        """Rests it on what is under it, however it was drawn. False, and unmoved, if there is nothing."""
        if not self.falls or not self._obstacles.any():
            return False
        data, drawn, (below, above, size) = self._data, self._data.qpos.copy(), self._room()
        if self.settle(below + size) and self.depth() < STEP:
            return True
        nearest = data.qpos.copy()
        # It is drawn through a slab or a ceiling, or is buried: start from the nearest height that is clear.
        heights = np.arange(-below - size, above + size, STEP)
        data.qpos = drawn
        if self.depth():
            for height in sorted(heights, key=abs):
                data.qpos = drawn + height * self._rise
                if not self.depth() and self.settle(below + height + size) and self.depth() < STEP:
                    return True
        elif (self._obstacles & self._heightfields[:-1]).any():
            self.move(above + size)
            if self.settle(above + size):
                return True
        data.qpos = nearest
        return not np.array_equal(nearest, drawn)

    def _room(self) -> tuple[float, float, float]:
        """How far the obstacles reach below and above the root, and the robot's own reach from it."""
        model, data = self._model, self._data
        mujoco.mj_kinematics(model, data)
        offsets, normals = data.geom_xpos - data.xpos[self._root], data.geom_xmat[:, 2::3]
        size = (np.linalg.norm(offsets, axis=1) + model.geom_rbound)[self._own[:-1]].max(initial=0.0)
        heights, floors = offsets[:, 2].copy(), (model.geom_type == GEOM.mjGEOM_PLANE.value)
        floors &= normals[:, 2] > SUPPORTING
        heights[floors] = (offsets * normals).sum(1)[floors] / normals[floors, 2]
        below, above = ((model.geom_rbound + sign * heights)[self._obstacles].max() for sign in (-1, 1))
        return min(below, FURTHEST), min(above, FURTHEST), 4 * float(size)

    def ground(self) -> list[int]:
        """All that is fixed and could be stood on, and anything loose that it rests on, such as a pallet."""
        model, (others, _, holding) = self._model, self.contacts(-STEP / 4)
        trees, planes = model.body_rootid[model.geom_bodyid], model.geom_type == GEOM.mjGEOM_PLANE.value
        walls = planes & (self._data.geom_xmat[:, 8] <= SUPPORTING)
        underfoot = np.isin(trees, trees[others[holding & (others >= 0)]])
        return np.flatnonzero(self._obstacles & ~walls & (self._fixed[:-1] | underfoot)).tolist()
