"""How far geoms reach below their centres."""

import mujoco
import numpy as np

GEOM = mujoco.mjtGeom


class Shapes:
    """Each geom as a box with an ellipsoid swept around it: exact for primitives; a mesh is its box."""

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

    def reach(self, geom_xmat: np.ndarray, axis: int = 2) -> np.ndarray:
        """(..., geoms): each geom's half extent along a world axis."""
        row = geom_xmat[..., 3 * axis : 3 * axis + 3]
        swept = np.sqrt(np.einsum("...gi,gi->...g", row * row, self.round**2))
        return np.einsum("...gi,gi->...g", np.abs(row), self.box) + swept
