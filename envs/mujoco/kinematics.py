"""The `State` fields that come from a batch's positions and velocities: a method for each."""

from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from p2p.envs import rotation
from p2p.envs.arrays import Array, cross, moved, namespace
from p2p.envs.mujoco.anatomy import Anatomy
from p2p.envs.mujoco.terrain import Terrain
from p2p.envs.readings import SCAN_AHEAD, SCAN_LEFT

BOUND = ("xpos", "xquat", "xmat", "xipos", "geom_xpos", "geom_xmat", "site_xpos", "cvel", "subtree_com")


class Kinematics:
    """Joints are read from `batch`. All else is from `poses`, once that has computed its velocity stage."""

    def __init__(self, anatomy: Anatomy, batch: Any, poses: Any) -> None:
        self._data = {field: poses.bind(field) for field in BOUND}
        like, model, pieces = batch.bind("qpos"), anatomy.model, anatomy.pieces
        self._xp, self._engine = namespace(like), type(poses)
        self._anatomy, self._root, self._shapes = anatomy, anatomy.root, moved(anatomy.shapes, like)
        self._bodies = np.array([piece.body for piece in pieces])
        self._trees = model.body_rootid[self._bodies].astype(int)
        first = {"body": 0, "geom": model.nbody, "site": model.nbody + model.ngeom}
        self._centres = np.array([first[piece.kind] + piece.id for piece in pieces])
        self._angles, self._speeds = (
            a[anatomy.joints].astype(int) for a in (model.jnt_qposadr, model.jnt_dofadr)
        )
        self._object_angles, self._object_speeds = (
            a[anatomy.object_joints].astype(int) for a in (model.jnt_qposadr, model.jnt_dofadr)
        )
        self._mass = (model.body_rootid == anatomy.root) * model.body_mass
        self._mass /= self._mass.sum()
        self._up = anatomy.home.xmat[self._bodies, 6:]
        unlean = anatomy.upright * [1, -1, -1, -1]
        self._unlean, self._unlean_matrix = rotation.multiply(np.eye(4), unlean), np.zeros((3, 3))
        mujoco.mju_quat2Mat(self._unlean_matrix.reshape(9), unlean)
        # Rows are padded to one length by repeating a geom, which leaves their minimum alone.
        most = max(len(piece.geoms) for piece in pieces)
        self._solid = np.array([bool(piece.geoms) for piece in pieces])
        self._geoms = np.array([np.resize(piece.geoms or (0,), most) for piece in pieces]).T
        self._all_solid = bool(self._solid.all())
        self._clearing = tuple(np.setdiff1d(self._geoms[:, self._solid], anatomy.terrain).tolist())
        self._gaps = np.array(
            [self._clearing.index(g) if g in self._clearing else -1 for g in range(model.ngeom)]
        )
        self._massless = np.flatnonzero((anatomy.centres != model.body_ipos).any(1))
        self._offsets = anatomy.centres[self._massless]
        self._scan = anatomy.size() * np.array([(x, y) for x in SCAN_AHEAD for y in SCAN_LEFT]).T
        vars(self).update(vars(moved(self, like)))
        self._qpos, self._qvel = like, batch.bind("qvel")

    @cached_property
    def _terrain(self) -> Terrain:
        anatomy = self._anatomy
        return Terrain(anatomy.model, anatomy.shapes, anatomy.terrain, len(self._qpos), self._engine)

    def root_matrix(self) -> Array:
        rows = self._data["xmat"][:, self._root].reshape(-1, 3)
        return (rows @ self._unlean_matrix).reshape(-1, 3, 3)

    def root_pos(self) -> Array:
        return self._data["xpos"][:, self._root]

    def root_quat(self) -> Array:
        return self._data["xquat"][:, self._root] @ self._unlean

    def root_lin_vel(self) -> Array:
        return _velocity(self._data["cvel"][:, self._root], self.root_pos() - self.com_pos())

    def root_ang_vel(self) -> Array:
        return self._data["cvel"][:, self._root, :3]

    def base_ang_vel(self) -> Array:
        return (self.root_ang_vel()[:, :, None] * self.root_matrix()).sum(1)

    def projected_gravity(self) -> Array:
        return -self.root_matrix()[:, 2]

    def com_pos(self) -> Array:
        return self._data["subtree_com"][:, self._root]

    def com_vel(self) -> Array:
        places, centre, cvel = self._data["xipos"], self.com_pos(), self._data["cvel"]
        x, y, z = (places[..., axis] - centre[:, axis, None] for axis in range(3))
        a, b, c, u, v, w = (cvel[..., column] for column in range(6))
        return (self._xp.stack([u + b * z - c * y, v + c * x - a * z, w + a * y - b * x]) @ self._mass).T

    def joint_pos(self) -> Array:
        return self._qpos[:, self._angles]

    def joint_vel(self) -> Array:
        return self._qvel[:, self._speeds]

    def object_joint_pos(self) -> Array:
        return self._qpos[:, self._object_angles]

    def object_joint_vel(self) -> Array:
        return self._qvel[:, self._object_speeds]

    def part_pos(self) -> Array:
        data, bodies = self._data, self._massless
        centres = self._xp.concatenate([data["xipos"], data["geom_xpos"], data["site_xpos"]], axis=1)
        if len(bodies):
            turns = data["xmat"][:, bodies].reshape(-1, len(bodies), 3, 3)
            centres[:, bodies] = data["xpos"][:, bodies] + self._xp.einsum(
                "nbij,bj->nbi", turns, self._offsets
            )
        return centres[:, self._centres]

    def part_quat(self) -> Array:
        return self._data["xquat"][:, self._bodies]

    def part_vel(self) -> Array:
        arms = self.part_pos() - self._data["subtree_com"][:, self._trees]
        return _velocity(self._data["cvel"][:, self._bodies], arms)

    def part_tilt(self) -> Array:
        xmat, (x, y, z) = self._data["xmat"], self._up.T
        xs, ys, zs = (xmat[..., column][:, self._bodies] for column in (6, 7, 8))
        return self._xp.arccos((xs * x + ys * y + zs * z).clip(-1, 1))

    def ground(self) -> Array:
        self._terrain.place(self._data["xpos"], self._data["xquat"])
        return self._terrain.surface(self.part_pos())[0]

    def height_scan(self) -> Array:
        xp, (ahead, left), (x, y, z) = self._xp, self._scan, self.root_pos().T[..., None]
        yaw = rotation.euler(self.root_matrix())[:, 2:]
        cos, sin = xp.cos(yaw), xp.sin(yaw)
        points = xp.stack([x + cos * ahead - sin * left, y + sin * ahead + cos * left, z + 0 * ahead], -1)
        self._terrain.place(self._data["xpos"], self._data["xquat"])
        return z - self._terrain.surface(points)[0]

    def part_clearance(self) -> Array:
        xp, data, terrain = self._xp, self._data, self._anatomy.terrain
        if terrain:
            self._terrain.place(data["xpos"], data["xquat"])
            gaps = self._terrain.clearance(self._clearing, data["geom_xpos"], data["geom_xmat"])
            gaps = xp.where(self._gaps >= 0, gaps[:, self._gaps], 0)
        else:
            gaps = data["geom_xpos"][:, :, 2] - self._shapes.reach(data["geom_xmat"]) - self._anatomy.floor
        lowest = xp.amin(gaps.T[self._geoms], 0).T
        if self._all_solid:
            return lowest
        below = self.ground() if terrain else self._anatomy.floor
        return xp.where(self._solid, lowest, self.part_pos()[:, :, 2] - below)


def _velocity(cvel: Array, arm: Array) -> Array:
    """The velocity of a point at `arm` from its tree's centre of mass, where MuJoCo expresses cvel."""
    return cvel[..., 3:] + cross(cvel[..., :3], arm)
