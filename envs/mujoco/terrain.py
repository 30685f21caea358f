"""Ground that is not one level plane: how high it is under a point, and how far geoms are above it."""

from collections.abc import Sequence
from itertools import product

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs.mujoco.shapes import GEOM, Shapes

UP = np.array([0.0, 0.0, 1.0])
SKY = 1000.0
"""How far above a point its ray starts, in m."""
STEEPEST = 0.5
"""The least z of a normal whose face counts as a slope. A steeper one is the side of a step."""
MESH_DIRECTIONS = np.array([(0, 0, -1), *product((-1, 1), (-1, 1), (-2,))], float)
"""A mesh is measured at its outermost vertex in each of these world directions."""


class Terrain:
    """Casts rays in a model that holds only the ground, so that none is stopped by the robot."""

    def __init__(self, model: mujoco.MjModel, shapes: Shapes, ground: Sequence[int], count: int) -> None:
        """`ground` are geoms of `model`, of which there are `count` simulations."""
        self._shapes = shapes
        self._bodies = [int(body) for body in np.unique(model.geom_bodyid[list(ground)]) if body]
        self._batch = Batch(_ground_alone(model, ground, self._bodies), count, 1)
        # Each geom's box has 1, 2 or 8 corners. Its centre is added, as a bump can lie between them.
        signs = np.array([(0, 0, 0), *product((-1, 1), repeat=3)])
        self._corners = [np.unique(signs * box, axis=0) for box in shapes.box]

    def place(self, xpos: np.ndarray, xquat: np.ndarray) -> None:
        """Moves the ground's bodies to where each simulation has them."""
        if self._bodies:
            self._batch.mocap_pos, self._batch.mocap_quat = xpos[:, self._bodies], xquat[:, self._bodies]

    def surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The z and the normal of the ground under (count, n, 3) points. Where there is none, z is 0."""
        points = np.nan_to_num(points)
        hit, z, normal = self._cast(points + SKY * UP, -UP)
        if (covered := hit & (z > points[..., 2])).any():
            # The point is sunk in the ground, or has a roof over it. The next face above it tells which.
            roofed, roof, facing = self._cast(points, UP)
            origins = points + SKY * UP
            origins[..., 2] = np.where(
                covered & roofed, roof + 1e-6 * np.sign(facing[..., 2]), origins[..., 2]
            )
            hit, z, normal = self._cast(origins, -UP)
        return z * hit, np.where(normal[..., 2:] > STEEPEST, normal, UP)

    def clearance(self, geoms: Sequence[int], geom_xpos: np.ndarray, geom_xmat: np.ndarray) -> np.ndarray:
        """(count, len(geoms)): how far each could drop before it met the ground."""
        turns = geom_xmat.reshape(len(geom_xmat), -1, 3, 3)
        offsets = [self._offsets(geom, turns[:, geom]) for geom in geoms]
        sizes = [offset.shape[1] for offset in offsets]
        owners = np.repeat(geoms, sizes)
        points = geom_xpos[:, owners] + np.concatenate(offsets, axis=1)
        z, normal = self.surface(points)
        along = np.einsum("npi,npij->npj", normal, turns[:, owners])
        swept = np.linalg.norm(along * self._shapes.round[owners], axis=2) / normal[..., 2]
        return np.minimum.reduceat(points[..., 2] - z - swept, np.cumsum([0, *sizes[:-1]]), axis=1)

    def _offsets(self, geom: int, turn: np.ndarray) -> np.ndarray:
        """(count, n, 3): the points at which a geom is measured, from its centre."""
        if (vertices := self._shapes.vertices(geom)) is None:
            return self._corners[geom] @ turn.mT
        turned = vertices @ turn.mT
        return np.take_along_axis(turned, (turned @ MESH_DIRECTIONS.T).argmax(1)[..., None], axis=1)

    def _cast(self, origins: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distance, geom, normal = self._batch.ray(origins, direction, normal=True)
        return geom >= 0, origins[..., 2] + distance * direction[2], normal


def _ground_alone(model: mujoco.MjModel, ground: Sequence[int], bodies: list[int]) -> mujoco.MjModel:
    """Each geom as it collides and not as it is drawn: a plane has no edge, and a mesh is its convex hull."""
    spec = mujoco.MjSpec()
    holders = {0: spec.worldbody} | {body: spec.worldbody.add_body(mocap=True) for body in bodies}
    for geom in ground:
        kind, asset, name = GEOM(model.geom_type[geom]), model.geom_dataid[geom], str(geom)
        added = holders[model.geom_bodyid[geom]].add_geom(
            type=kind, size=model.geom_size[geom], pos=model.geom_pos[geom], quat=model.geom_quat[geom]
        )
        if kind == GEOM.mjGEOM_PLANE:
            added.size = (0, 0, 1)
        elif kind == GEOM.mjGEOM_HFIELD:
            rows, columns = model.hfield_nrow[asset], model.hfield_ncol[asset]
            heights = model.hfield_data[model.hfield_adr[asset] :][: rows * columns]
            size = model.hfield_size[asset]
            spec.add_hfield(name=name, nrow=rows, ncol=columns, size=size, userdata=heights)
            added.hfieldname = name
        elif kind in (GEOM.mjGEOM_MESH, GEOM.mjGEOM_SDF):
            vertices = model.mesh_vert[model.mesh_vertadr[asset] :][: model.mesh_vertnum[asset]]
            spec.add_mesh(name=name, uservert=vertices.ravel())
            added.type, added.meshname = GEOM.mjGEOM_MESH, name
    return spec.compile()
