"""Ground that is not one level plane: how high it is under a point, and how far geoms are above it."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from p2p.envs.arrays import Array, beside, moved, namespace
from p2p.envs.mujoco.shapes import GEOM, Shapes

UP = np.array([0.0, 0.0, 1.0])
SKY = 100.0
"""How far above a point its ray starts, in m. From much further, single precision would lose millimetres."""
PAST_A_FACE = 1e-5
STEEPEST = 0.5
"""The least z of a normal whose face counts as a slope. A steeper one is the side of a step."""
MESH_DIRECTIONS = np.array([(0, 0, -1), *product((-1, 1), (-1, 1), (-2,))], float)
"""A mesh is measured at its outermost vertex in each of these world directions."""
GENERATED_GROUND = "p2p_terrain"
"""The name of the body that carries generated terrain."""


class Lanes(NamedTuple):
    """Places along y in generated terrain, in robot sizes from where the robot starts."""

    extent: tuple[float, float] = (-34, 14)
    easiest: float = -30
    """It is level from here to the right."""
    full: float = -14
    """And at its full height from here to the left."""
    spread: float = 3
    """Each episode moves it by up to this much."""


LANES = Lanes()


class Terrain:
    """Casts rays in a model that holds only the ground, so that none is stopped by the robot."""

    def __init__(
        self, model: mujoco.MjModel, shapes: Shapes, ground: Sequence[int], count: int, engine: Any = Batch
    ) -> None:
        """`ground` are geoms of `model`, of which there are `count` simulations."""
        bodies = [int(body) for body in np.unique(model.geom_bodyid[list(ground)]) if body]
        self._shapes, self._batch = shapes, engine(_ground_alone(model, ground, bodies), count, 1)
        self._like = like = self._batch.bind("time")
        self._xp, self._bodies, self._up = (
            namespace(like),
            beside(like, np.array(bodies, int)),
            beside(like, UP),
        )
        lone = len(ground) == 1 and _Heightfield.suits(model, ground[0])
        self._field = moved(_Heightfield(model, ground[0]), like) if lone else None
        self._points: dict[tuple[int, ...], _Points] = {}

    def place(self, xpos: Array, xquat: Array) -> None:
        """Moves the ground's bodies to where each simulation has them."""
        if len(self._bodies):
            self._batch.bind("mocap_pos")[:] = xpos[:, self._bodies]
            self._batch.bind("mocap_quat")[:] = xquat[:, self._bodies]

    def surface(self, points: Array) -> tuple[Array, Array]:
        """The z and the normal of the ground under (count, n, 3) points. Where there is none, z is 0."""
        xp, up = self._xp, self._up
        points = xp.nan_to_num(points)
        if self._field:
            shift = self._batch.bind("mocap_pos") if len(self._bodies) else 0 * up[None, None]
            z, normal = self._field.surface(points, shift)
            return z, xp.where(normal[..., 2:] > STEEPEST, normal, up)
        hit, z, normal = self._cast(points + SKY * up, -up)
        covered = hit & (z > points[..., 2])
        if xp is not np or covered.any():
            # The point is sunk in the ground, or has a roof over it. The next face above it tells which.
            roofed, roof, facing = self._cast(points, up)
            origins = points + SKY * up
            past = roof + PAST_A_FACE * xp.sign(facing[..., 2])
            origins[..., 2] = xp.where(covered & roofed, past, origins[..., 2])
            hit, z, normal = self._cast(origins, -up)
        return z * hit, xp.where(normal[..., 2:] > STEEPEST, normal, up)

    def clearance(self, geoms: Sequence[int], geom_xpos: Array, geom_xmat: Array) -> Array:
        """(count, len(geoms)): how far each could drop before it met the ground."""
        if (key := tuple(geoms)) not in self._points:
            self._points[key] = moved(_Points(self._shapes, key), self._like)
        xp, at = self._xp, self._points[key]
        turns = geom_xmat.reshape(len(geom_xmat), -1, 3, 3)[:, at.owners]
        points = geom_xpos[:, at.owners] + xp.einsum("npij,npj->npi", turns, at.offsets(turns))
        z, normal = self.surface(points)
        along = xp.einsum("npi,npij->npj", normal, turns)
        swept = xp.linalg.norm(along * at.radii, axis=2) / normal[..., 2]
        return xp.amin((points[..., 2] - z - swept).T[at.of_geoms], 0).T

    def _cast(self, origins: Array, direction: Array) -> tuple[Array, Array, Array]:
        distance, geom, normal = self._batch.ray(origins, direction, normal=True)
        return geom >= 0, origins[..., 2] + distance * direction[2], normal


class _Heightfield:
    """Looks heights up, which is many times quicker than casting rays."""

    @staticmethod
    def suits(model: mujoco.MjModel, geom: int) -> bool:
        """It is a heightfield that is never turned."""
        still = model.body(model.geom_bodyid[geom]).name in ("world", GENERATED_GROUND)
        return bool(still and model.geom_type[geom] == GEOM.mjGEOM_HFIELD and model.geom_quat[geom, 0] == 1)

    def __init__(self, model: mujoco.MjModel, geom: int) -> None:
        asset = model.geom_dataid[geom]
        self.rows, self.columns = int(model.hfield_nrow[asset]), int(model.hfield_ncol[asset])
        (*half, top, _), place = model.hfield_size[asset], model.geom_pos[geom]
        data = model.hfield_data[model.hfield_adr[asset] :][: self.rows * self.columns]
        self.heights, self.corner = place[2] + top * data.astype(float), place[:2] - half
        self.cell = 2 * np.array(half) / [self.columns - 1, self.rows - 1]

    def surface(self, points: Array, shift: Array) -> tuple[Array, Array]:
        """Each cell is two triangles, as MuJoCo's rays have them."""
        xp = namespace(points)
        x, y = ((points[..., i] - shift[..., i] - self.corner[i]) / self.cell[i] for i in (0, 1))
        inside = (x >= 0) & (x <= self.columns - 1) & (y >= 0) & (y <= self.rows - 1)
        column, row = xp.floor(x).clip(0, self.columns - 2), xp.floor(y).clip(0, self.rows - 2)
        first, x, y = xp.asarray(row * self.columns + column, dtype=xp.int64), x - column, y - row
        lower = x > y
        near, far = self.heights[first], self.heights[first + self.columns + 1]
        side = self.heights[xp.where(lower, first + 1, first + self.columns)]
        along_x, along_y = xp.where(lower, side - near, far - side), xp.where(lower, far - side, side - near)
        a, b = -along_x * inside / self.cell[0], -along_y * inside / self.cell[1]
        up = (a * a + b * b + 1) ** -0.5
        return (near + along_x * x + along_y * y + shift[..., 2]) * inside, xp.stack([a * up, b * up, up], -1)


class _Points:
    """Where geoms are measured: at their boxes' corners, and then the meshes at some of their vertices."""

    def __init__(self, shapes: Shapes, geoms: Sequence[int]) -> None:
        # Each box has 1, 2 or 8 corners. Its centre is added, as a bump can lie between them.
        signs = np.array([(0, 0, 0), *product((-1, 1), repeat=3)])
        boxes = [
            (g, at)
            for g in geoms
            if g not in shapes.meshes
            for at in np.unique(signs * shapes.box[g], axis=0)
        ]
        meshes = np.repeat([geom for geom in geoms if geom in shapes.meshes], len(MESH_DIRECTIONS)).astype(
            int
        )
        self.corners = np.array([at for _, at in boxes]).reshape(-1, 3)
        self.vertices = shapes.extremes[np.searchsorted(shapes.meshes, meshes)]
        self.directions, self.rows = np.resize(MESH_DIRECTIONS, (len(meshes), 3)), np.arange(len(meshes))
        self.owners = np.array([*(geom for geom, _ in boxes), *meshes])
        self.radii = shapes.round[self.owners]
        # Padded by repeating a point, which leaves the minimum alone.
        self.of_geoms = np.array([np.resize(np.flatnonzero(self.owners == g), len(signs)) for g in geoms]).T

    def offsets(self, turns: Array) -> Array:
        """(count, points, 3), each in its geom's frame."""
        xp, boxes = namespace(turns), len(self.corners)
        down = xp.einsum("pi,npij->pnj", self.directions, turns[:, boxes:])
        outermost = self.vertices[self.rows, (down @ self.vertices.mT).argmax(2).T]
        return xp.concatenate([xp.broadcast_to(self.corners, (len(turns), boxes, 3)), outermost], axis=1)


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
