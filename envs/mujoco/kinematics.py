"""The `State` fields that come from a batch's positions and velocities: a method for each."""

from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs import rotation
from p2p.envs.mujoco.anatomy import Anatomy, in_world
from p2p.envs.mujoco.terrain import Terrain

BOUND = ("xpos", "xquat", "xmat", "xipos", "geom_xpos", "geom_xmat", "site_xpos", "cvel", "subtree_com")


class Kinematics:
    """Valid once the batch has computed its velocity stage."""

    def __init__(self, anatomy: Anatomy, batch: Batch) -> None:
        for field in BOUND:
            batch.bind(field)
        model, pieces = anatomy.model, anatomy.pieces
        self._batch, self._anatomy, self._root = batch, anatomy, anatomy.root
        self._bodies = np.array([piece.body for piece in pieces])
        self._trees = model.body_rootid[self._bodies]
        first = {"body": 0, "geom": model.nbody, "site": model.nbody + model.ngeom}
        self._centres = np.array([first[piece.kind] + piece.id for piece in pieces])
        self._qpos, self._qvel = model.jnt_qposadr[anatomy.joints], model.jnt_dofadr[anatomy.joints]
        self._mass = model.body_mass[anatomy.bodies] / model.body_mass[anatomy.bodies].sum()
        self._up = anatomy.home.xmat[self._bodies, 6:]
        self._unlean = anatomy.upright * [1, -1, -1, -1]
        self._unlean_matrix = np.zeros((3, 3))
        mujoco.mju_quat2Mat(self._unlean_matrix.reshape(9), self._unlean)
        # Rows are padded to one length by repeating a geom, which leaves their minimum alone.
        most = max(len(piece.geoms) for piece in pieces)
        self._solid = np.array([bool(piece.geoms) for piece in pieces])
        self._geoms = np.array([np.resize(piece.geoms or (0,), most) for piece in pieces])
        self._massless = np.flatnonzero((anatomy.centres != model.body_ipos).any(1))

    @cached_property
    def _terrain(self) -> Terrain:
        anatomy = self._anatomy
        return Terrain(anatomy.model, anatomy.shapes, anatomy.terrain, self._batch.nsim)

    def root_matrix(self) -> np.ndarray:
        return self._batch.xmat[:, self._root].reshape(-1, 3, 3) @ self._unlean_matrix

    def root_pos(self) -> np.ndarray:
        return self._batch.xpos[:, self._root]

    def root_quat(self) -> np.ndarray:
        return rotation.multiply(self._batch.xquat[:, self._root], self._unlean)

    def root_lin_vel(self) -> np.ndarray:
        return _velocity(self._batch.cvel[:, self._root], self.root_pos() - self.com_pos())

    def root_ang_vel(self) -> np.ndarray:
        return self._batch.cvel[:, self._root, :3]

    def com_pos(self) -> np.ndarray:
        return self._batch.subtree_com[:, self._root]

    def com_vel(self) -> np.ndarray:
        bodies = self._anatomy.bodies
        arms = self._batch.xipos[:, bodies] - self.com_pos()[:, None]
        return self._mass @ _velocity(self._batch.cvel[:, bodies], arms)

    def joint_pos(self) -> np.ndarray:
        return self._batch.qpos[:, self._qpos]

    def joint_vel(self) -> np.ndarray:
        return self._batch.qvel[:, self._qvel]

    def part_pos(self) -> np.ndarray:
        batch, bodies = self._batch, self._massless
        centres = np.concatenate([batch.xipos, batch.geom_xpos, batch.site_xpos], axis=1)
        if len(bodies):
            offsets = self._anatomy.centres[bodies]
            centres[:, bodies] = in_world(offsets, batch.xpos[:, bodies], batch.xmat[:, bodies])
        return centres[:, self._centres]

    def part_quat(self) -> np.ndarray:
        return self._batch.xquat[:, self._bodies]

    def part_vel(self) -> np.ndarray:
        arms = self.part_pos() - self._batch.subtree_com[:, self._trees]
        return _velocity(self._batch.cvel[:, self._bodies], arms)

    def part_tilt(self) -> np.ndarray:
        cosine = np.einsum("npi,pi->np", self._batch.xmat[:, self._bodies, 6:], self._up)
        return np.arccos(np.clip(cosine, -1, 1))

    def ground(self) -> np.ndarray:
        self._terrain.place(self._batch.xpos, self._batch.xquat)
        return self._terrain.surface(self.part_pos())[0]

    def part_clearance(self) -> np.ndarray:
        if self._anatomy.terrain:
            return self._clearance_of_terrain()
        bottoms = self._batch.geom_xpos[:, :, 2] - self._anatomy.shapes.reach(self._batch.geom_xmat)
        lowest = bottoms[:, self._geoms].min(2)
        if not self._solid.all():
            lowest = np.where(self._solid, lowest, self.part_pos()[:, :, 2])
        return lowest - self._anatomy.floor

    def _clearance_of_terrain(self) -> np.ndarray:
        batch, ground = self._batch, self._anatomy.terrain
        gaps = np.zeros(batch.geom_xpos.shape[:2])
        geoms = np.setdiff1d(self._geoms[self._solid], ground).tolist()
        self._terrain.place(batch.xpos, batch.xquat)
        gaps[:, geoms] = self._terrain.clearance(geoms, batch.geom_xpos, batch.geom_xmat)
        lowest = gaps[:, self._geoms].min(2)
        if not self._solid.all():
            points = self.part_pos()[:, ~self._solid]
            lowest[:, ~self._solid] = points[..., 2] - self._terrain.surface(points)[0]
        return lowest


def _velocity(cvel: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """The velocity of a point at `arm` from its tree's centre of mass, where MuJoCo expresses cvel."""
    return cvel[..., 3:] + np.cross(cvel[..., :3], arm)
