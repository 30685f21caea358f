"""Reads a scene's bodies, joints, standing pose and feet, and reduces collision shapes to a few balls."""

import itertools
import re
from typing import Any

import newton
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from p2p.envs.robot import Joint, Part, capsule


class SceneAnatomy:
    """Arrays have a row for each body: the robot's, then the objects'. `env` has one env."""

    def __init__(self, env: Any, model: Any, robot: str) -> None:
        scene, self._model = env.scene, model
        self.assets = [
            robot,
            *(name for name in (*scene.articulations, *scene.rigid_objects) if name != robot),
        ]
        self.env, self.robot = env, scene[robot]
        self.own, self.floats = range(self.robot.num_bodies), not self.robot.is_fixed_base
        self.names: list[str] = []
        self.contact_paths: list[str] = []
        self._ids: list[int] = []
        for name in self.assets:
            self._add(name, scene[name])
        parents = dict(
            zip(model.joint_child.numpy().tolist()[::-1], model.joint_parent.numpy()[::-1], strict=True)
        )
        self.parents = [self._ids.index(p) if (p := parents.get(id)) in self._ids else -1 for id in self._ids]
        shapes = CollisionShapes(model)
        self.hulls, self.floor = [shapes.hull(id) for id in self._ids], shapes.floor
        self.pose_at_home()
        self.pos, self.turn = self._poses("body_link_pose_w")
        self.centres = self._poses("body_com_pose_w")[0]
        if self.floats:
            drop = min(self.box(body)[0, 2] for body in self.own) - self.floor
            self.pos[self.own, 2] -= drop
            self.centres[self.own, 2] -= drop

    def _add(self, name: str, asset: Any) -> None:
        found = {
            label.rpartition("/")[2]: (id, match[1] or "")
            for id, label in enumerate(self._model.body_label)
            if (match := re.fullmatch(f"(?:{asset.cfg.prim_path})(/.*)?", label))
        }
        ids, places = zip(*(found[body] for body in asset.body_names), strict=True)
        self._ids += ids
        holder = min(places, key=lambda place: place.count("/")).rpartition("/")[0]
        self.contact_paths.append(asset.cfg.prim_path + (f"{holder}/.*" if len(ids) > 1 else places[0]))
        if asset is self.robot:
            self.names += asset.body_names
        else:
            self.names += [f"{name}_{body}" for body in asset.body_names] if len(ids) > 1 else [name]

    def pose_at_home(self) -> None:
        robot, data = self.robot, self.robot.data
        if self.floats:
            pose = data.default_root_pose.torch.clone()
            pose[:, :3] += self.env.scene.env_origins
            robot.write_root_link_pose_to_sim_index(root_pose=pose)
            robot.write_root_link_velocity_to_sim_index(root_velocity=torch.zeros(1, 6))
        robot.write_joint_position_to_sim_index(position=data.default_joint_pos.torch.clone())
        robot.write_joint_velocity_to_sim_index(velocity=torch.zeros(1, robot.num_joints))
        self.env.sim.forward()

    def _poses(self, field: str) -> tuple[np.ndarray, Rotation]:
        scene = self.env.scene
        poses = torch.cat([getattr(scene[name].data, field).torch[0] for name in self.assets]).numpy()
        return poses[:, :3] - scene.env_origins.numpy(), Rotation.from_quat(poses[:, 3:])

    def box(self, body: int) -> np.ndarray:
        """The least and the greatest corner."""
        hull = self.hulls[body] if len(self.hulls[body]) else np.zeros((1, 4))
        points = self.turn[body].apply(hull[:, :3]) + self.pos[body]
        return np.array([(points - hull[:, 3:]).min(0), (points + hull[:, 3:]).max(0)])

    def parts(self) -> list[Part]:
        names = [*self.names, ""]
        return [
            Part(
                names[body],
                "body",
                names[parent],
                triple(self.centres[body]),
                bool(len(hull)),
                *self._shape(body),
            )
            for body, (parent, hull) in enumerate(zip(self.parents, self.hulls, strict=True))
        ]

    def _shape(self, body: int) -> tuple[tuple[float, ...], float]:
        """Measured along its principal axes."""
        if not len(hull := self.hulls[body]):
            return (), 0.0
        points = self.turn[body].apply(hull[:, :3]) + self.pos[body]
        axes = np.linalg.svd(points - points.mean(0))[2]
        along = points @ axes.T
        return capsule(axes, (along - hull[:, 3:]).min(0), (along + hull[:, 3:]).max(0))

    def joints(self) -> list[Joint]:
        model, data = self._model, self.robot.data
        children, starts = model.joint_child.numpy(), model.joint_qd_start.numpy()
        by_name = {
            label.rpartition("/")[2]: id
            for id, label in enumerate(model.joint_label)
            if children[id] in self._ids[: len(self.own)]
        }
        inertias, joints = data.mass_matrix.torch[0].diagonal()[-self.robot.num_joints :], []
        for index, name in enumerate(self.robot.joint_names):
            whole, _, number = name.partition(":")  # a joint of several freedoms is numbered
            id, freedom = by_name[whole], int(number or 0)
            body, place = self._ids.index(children[id]), model.joint_X_c.numpy()[id]
            axis = Rotation.from_quat(place[3:]).apply(model.joint_axis.numpy()[starts[id] + freedom])
            low, high = data.joint_pos_limits.torch[0, index].tolist()
            joints.append(
                Joint(
                    name=name,
                    kind="slide" if freedom < model.joint_dof_dim.numpy()[id, 0] else "hinge",
                    moves=self.names[body],
                    axis=triple(self.turn[body].apply(axis)),
                    limits=(low, high) if high - low < newton.MAXVAL / 1e4 else None,
                    home=float(data.default_joint_pos.torch[0, index]),
                    anchor=triple(self.pos[body] + self.turn[body].apply(place[:3])),
                    inertia=float(inertias[index]),
                )
            )
        return joints

    def lineage(self, body: int) -> list[int]:
        """The body, then all that it hangs from."""
        return [body, *self.lineage(self.parents[body])] if body >= 0 else []

    def feet(self) -> list[int]:
        """The solid ends of the limbs that reach, or nearly reach, the floor."""
        solid = [body for body in self.own if len(self.hulls[body]) and self.floats]
        ends = set(solid).difference(*(self.lineage(body)[1:] for body in solid))
        near = self.floor + 0.25 * (self.pos[0, 2] - self.floor)
        return [body for body in sorted(ends) if body and self.box(body)[0, 2] < near]


def triple(values: np.ndarray) -> tuple[float, float, float]:
    x, y, z = np.round(values.astype(float), 4).tolist()
    return x, y, z


MOST_BALLS = 64
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_RIM = np.array([(np.cos(a), np.sin(a), z) for a in np.arange(12) * np.pi / 6 for z in (-1, 1)])


def _spread(count: int) -> np.ndarray:
    """Directions all round: the axes, then a spiral."""
    z, turn = np.linspace(-1, 1, count - 4)[1:-1], np.arange(count - 6) * np.pi * (3 - 5**0.5)
    spiral = np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], axis=1)
    return np.concatenate([np.eye(3), -np.eye(3), spiral])


_DIRECTIONS = _spread(MOST_BALLS)


class CollisionShapes:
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
