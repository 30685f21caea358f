"""Reduces a body's collision shapes to a few balls that reach as far as they do."""

import itertools
from typing import Any

import newton
import numpy as np
from scipy.spatial.transform import Rotation

MOST_BALLS = 64
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIM = np.array([(np.cos(a), np.sin(a), z) for a in np.arange(12) * np.pi / 6 for z in (-1, 1)])


def _spread(count: int) -> np.ndarray:
    """Directions all round: the axes, then a spiral."""
    z, turn = np.linspace(-1, 1, count - 4)[1:-1], np.arange(count - 6) * np.pi * (3 - 5**0.5)
    spiral = np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], axis=1)
    return np.concatenate([np.eye(3), -np.eye(3), spiral])


_DIRECTIONS = _spread(MOST_BALLS)


class Shapes:
    """Of a Newton model, which Isaac Lab builds for its renderer whichever physics runs."""

    def __init__(self, model: Any) -> None:
        self._sources, self._body = model.shape_source, model.shape_body.numpy()
        self._type, self._scale = model.shape_type.numpy(), model.shape_scale.numpy()
        self._place = model.shape_transform.numpy()
        self._solid = (model.shape_flags.numpy() & int(newton.ShapeFlags.COLLIDE_SHAPES)) > 0

    @property
    def floor(self) -> float:
        planes = self._place[self._type == newton.GeoType.PLANE]
        return float(planes[0, 2]) if len(planes) else 0.0

    def hull(self, body: int) -> np.ndarray:
        """(balls, 4): x, y, z and radius in the body's frame. Empty if it has no collision shape."""
        own = np.flatnonzero((self._body == body) & self._solid).tolist()
        balls = np.concatenate([np.zeros((0, 4)), *map(self._balls, own)])
        if len(balls) <= MOST_BALLS:
            return balls
        return balls[np.unique((balls[:, :3] @ _DIRECTIONS.T + balls[:, 3:]).argmax(0))]

    def _balls(self, shape: int) -> np.ndarray:
        kind, scale, radius = newton.GeoType(self._type[shape]).name, self._scale[shape], 0.0
        if kind == "SPHERE":
            points, radius = np.zeros((1, 3)), scale[0]
        elif kind == "CAPSULE":
            points, radius = np.array([[0, 0, -scale[1]], [0, 0, scale[1]]]), scale[0]
        elif kind in ("CYLINDER", "CONE"):
            points = _RIM * scale[[0, 0, 1]]
        elif kind in ("MESH", "CONVEX_MESH"):
            points = np.asarray(self._sources[shape].vertices) * scale
        else:
            points = (_DIRECTIONS if kind == "ELLIPSOID" else _CORNERS) * scale
        points = Rotation.from_quat(self._place[shape, 3:]).apply(points) + self._place[shape, :3]
        return np.column_stack([points, np.full(len(points), radius)])
