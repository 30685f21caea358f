"""Finds what a robot stands on, and sets it down there with MuJoCo's own collisions."""

import mujoco
import numpy as np

from p2p.envs.mujoco.anatomy import rise
from p2p.envs.mujoco.shapes import GEOM, Shapes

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


class Lowering:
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
