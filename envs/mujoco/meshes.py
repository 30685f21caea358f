"""Thins meshes for drawing. A robot exported from CAD has far more triangles than a video has pixels."""

import mujoco
import numpy as np

LEAST_FACES = 2000


def thin_meshes(model: mujoco.MjModel, grain: float) -> None:
    """Merges each mesh's vertices within cubes `grain` m wide, and drops the faces that collapse."""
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
