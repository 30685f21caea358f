"""The shapes of geoms: how far they reach from their centres, and coarser meshes for drawing."""

import mujoco
import numpy as np

from p2p.envs.arrays import Array, namespace

GEOM = mujoco.mjtGeom
DIRECTIONS = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T
DIRECTIONS = DIRECTIONS[np.abs(DIRECTIONS).max(1) == 2]
"""A mesh is known by its outermost vertex in each of these 98."""


class Shapes:
    """Each geom as a box with an ellipsoid swept around it, which is exact, or as a mesh's extremes."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.box, self.round = np.zeros((model.ngeom, 3)), np.zeros((model.ngeom, 3))
        for geom, (kind, size) in enumerate(zip(model.geom_type, model.geom_size, strict=True)):
            if kind == GEOM.mjGEOM_SPHERE:
                self.round[geom] = size[0]
            elif kind == GEOM.mjGEOM_CAPSULE:
                self.round[geom], self.box[geom, 2] = size[0], size[1]
            elif kind == GEOM.mjGEOM_CYLINDER:
                self.round[geom, :2], self.box[geom, 2] = size[0], size[1]
            elif kind == GEOM.mjGEOM_ELLIPSOID:
                self.round[geom] = size
            else:
                self.box[geom] = size
        self.meshes = np.flatnonzero(model.geom_type == GEOM.mjGEOM_MESH.value)
        extremes = [_extremes(model, mesh) for mesh in model.geom_dataid[self.meshes]]
        self.extremes = np.array(extremes, float).reshape(-1, len(DIRECTIONS), 3)
        """Of each of those geoms, in its own frame."""

    def vertices(self, geom: int) -> np.ndarray | None:
        """A mesh's extremes, in its geom's frame."""
        return self.extremes[self.meshes == geom][0] if geom in self.meshes else None

    def reach(self, geom_xmat: Array, axis: int = 2) -> Array:
        """(..., geoms): how far each geom goes from its centre, down a world axis."""
        xp, row = namespace(geom_xmat), geom_xmat[..., 3 * axis : 3 * axis + 3]
        columns = [(row[..., i], self.box[:, i], self.round[:, i]) for i in range(3)]
        swept = xp.sqrt(sum(xp.square(share * radius) for share, _, radius in columns))
        reach = sum(abs(share) * half for share, half, _ in columns) + swept
        if len(self.meshes):
            reach[..., self.meshes] = -xp.amin(self.extremes @ row[..., self.meshes, :, None], (-2, -1))
        return reach


def _extremes(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices[(vertices @ DIRECTIONS.T.astype(np.float32)).argmax(0)]


LEAST_FACES = 2000


def thin_meshes(model: mujoco.MjModel, grain: float) -> None:
    """Merges each mesh's vertices within cubes `grain` m wide, and drops the faces that collapse.

    A robot exported from CAD has far more triangles than a video has pixels.
    """
    for mesh in np.flatnonzero(model.mesh_facenum > LEAST_FACES):
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        rows = model.mesh_faceadr[mesh] + np.arange(model.mesh_facenum[mesh])
        _, first, cube = np.unique(np.floor(vertices / grain), axis=0, return_index=True, return_inverse=True)
        model.mesh_face[rows] = faces = first[cube][model.mesh_face[rows]]
        whole = (faces != np.roll(faces, 1, axis=1)).all(1)
        kept = rows[whole][np.unique(faces[whole], axis=0, return_index=True)[1]]
        for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
            table[rows[: len(kept)]] = table[kept]
        model.mesh_facenum[mesh] = len(kept)
