"""Uneven ground in an Isaac Lab task: its height under any point, by casting rays at its collision mesh."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

STEEPEST = 0.5
"""The least z of a normal whose face counts as a slope. A steeper one is the side of a step."""
LIFT = 1e-3
"""Downward rays start this many m above their points, or rounding could miss the face that one lies on."""


def terrain_shapes(env: Any) -> list[Any]:
    """The USD prims of the task's terrain that collide. Empty if its ground is a plane."""
    from isaaclab.sim import get_all_matching_child_prims
    from isaaclab.utils.mesh import PRIMITIVE_MESH_TYPES
    from pxr import UsdPhysics

    def collides(prim: Any) -> bool:
        return bool(prim) and (prim.HasAPI(UsdPhysics.CollisionAPI) or collides(prim.GetParent()))

    def is_solid_shape(prim: Any) -> bool:
        return prim.GetTypeName() in ("Mesh", *PRIMITIVE_MESH_TYPES) and collides(prim)

    terrain = env.scene.terrain
    if not terrain or terrain.cfg.terrain_type == "plane":
        return []
    return get_all_matching_child_prims(terrain.cfg.prim_path, is_solid_shape, stage=env.sim.stage)


class TerrainMesh:
    """All of `terrain_shapes` as one mesh on the simulator's device, in Isaac Lab's world frame."""

    def __init__(self, shapes: list[Any], device: str) -> None:
        from isaaclab.utils.warp import convert_to_warp_mesh

        vertices, faces = zip(*map(_triangles, shapes), strict=True)
        firsts = np.cumsum([0, *map(len, vertices[:-1])])
        joined = np.concatenate([own + first for own, first in zip(faces, firsts, strict=True)])
        self._mesh = convert_to_warp_mesh(np.concatenate(vertices), joined, device)

    def surface(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Under (..., 3) points: the ground's z, or inf where there is none, and the z of its normal."""
        points, up = points.nan_to_num(), points.new_tensor([0, 0, 1])
        above, above_normal = self._cast(points, up)
        below, below_normal = self._cast(points + LIFT * up, -up)
        # A face overhead is the ground if it faces up, as the point has then sunk into it. Else it is a roof.
        sunk = above.isfinite() & (above_normal > 0)
        z, normal = torch.where(sunk, above, below), torch.where(sunk, above_normal, below_normal)
        return z, torch.where(z.isfinite() & (normal > STEEPEST), normal, 1.0)

    def _cast(self, origins: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
        from isaaclab.utils.warp import raycast_mesh

        directions = direction.expand_as(origins).contiguous()
        hits, _, normals, _ = raycast_mesh(origins.contiguous(), directions, self._mesh, return_normal=True)
        return hits[..., 2], normals[..., 2]


def _triangles(prim: Any) -> tuple[np.ndarray, np.ndarray]:
    """A shape's vertices in the world, and its faces, wound so that their normals point out of it."""
    from isaaclab.utils.mesh import convert_faces_to_triangles, create_trimesh_from_geom_shape
    from pxr import Usd, UsdGeom

    if prim.GetTypeName() == "Mesh":
        mesh = UsdGeom.Mesh(prim)
        attributes = mesh.GetPointsAttr(), mesh.GetFaceVertexIndicesAttr(), mesh.GetFaceVertexCountsAttr()
        vertices, corners, counts = (np.asarray(attribute.Get()) for attribute in attributes)
        # Isaac Lab converts face by face in Python, and a generated terrain has millions of triangles.
        faces = corners.reshape(-1, 3) if (counts == 3).all() else convert_faces_to_triangles(corners, counts)
        left_handed = mesh.GetOrientationAttr().Get() == UsdGeom.Tokens.leftHanded
    else:
        shape = create_trimesh_from_geom_shape(prim)
        vertices, faces, left_handed = shape.vertices, shape.faces, False
    place = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(Usd.TimeCode.Default()))
    mirrored = np.linalg.det(place) < 0
    return vertices @ place[:3, :3] + place[3, :3], faces[:, ::-1] if left_handed != mirrored else faces
