"""Reads a scene's bodies, joints, standing pose and feet, and reduces collision shapes to a few balls."""

import itertools
import re
from typing import Any

import newton
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from p2p.envs.robot import Joint, Part, capsule


def body_ids(env: Any, assets: list[str]) -> np.ndarray:
    """(envs, bodies): the index in Newton's model of each body of these assets, in Isaac Lab's order."""
    model, columns = env.sim.physics_manager.get_model(), []
    labelled = list(zip(model.body_label, model.body_world.numpy().clip(0).tolist(), strict=True))
    for asset in (env.scene[name] for name in assets):
        within, names = re.compile(f"(?:{asset.cfg.prim_path})(/.*)?"), asset.body_names
        found = {
            (world, label.rpartition("/")[2] if len(names) > 1 else names[0]): id
            for id, (label, world) in enumerate(labelled)
            if within.fullmatch(label)
        }
        columns += [[found[world, name] for world in range(env.num_envs)] for name in names]
    return np.array(columns).T


def variants(env: Any) -> np.ndarray:
    """For each env, which it has of the task's sets of assets, such as objects of several shapes."""
    plan = env.scene.clone_plan
    return np.array(plan.topology.world_prototype_layout) if plan else np.zeros(env.num_envs, int)


def variant_count(env: Any) -> int:
    plan = env.scene.clone_plan
    return len(plan.topology.world_prototype_starts) - 2 if plan else 1


def is_free(asset: Any) -> bool:
    return not getattr(asset, "is_fixed_base", False)


def joint_count(asset: Any) -> int:
    return int(getattr(asset, "num_joints", 0))


class SceneAnatomy:
    """Arrays have a row for each body: the robot's, then the objects'. `env` has one env."""

    def __init__(self, env: Any, robot: str) -> None:
        scene, model = env.scene, env.sim.physics_manager.get_model()
        self._model = model
        self.assets = [
            robot,
            *(name for name in (*scene.articulations, *scene.rigid_objects) if name != robot),
        ]
        self.env, self.robot = env, scene[robot]
        self.own, self.floats = range(self.robot.num_bodies), not self.robot.is_fixed_base
        self.names: list[str] = list(self.robot.body_names)
        for name in self.assets[1:]:
            bodies = scene[name].body_names
            self.names += [f"{name}_{body}" for body in bodies] if len(bodies) > 1 else [name]
        self._ids: list[int] = body_ids(env, self.assets)[0].tolist()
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

    def pose_at_home(self, shift: float = 0.0) -> None:
        """The objects too. `shift` is added to each of the robot's joints."""
        for asset in (self.env.scene[name] for name in self.assets):
            if is_free(asset):
                pose = asset.data.default_root_pose.torch.clone()
                pose[:, :3] += self.env.scene.env_origins
                asset.write_root_link_pose_to_sim_index(root_pose=pose)
                asset.write_root_link_velocity_to_sim_index(root_velocity=torch.zeros(1, 6))
            if joint_count(asset):
                home = asset.data.default_joint_pos.torch
                asset.write_joint_position_to_sim_index(position=home + shift * (asset is self.robot))
                asset.write_joint_velocity_to_sim_index(velocity=torch.zeros_like(home))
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
                quat=tuple(self.turn[body].as_quat(scalar_first=True).round(5).tolist()),
                sides=triple((hull[:, :3] + hull[:, 3:]).max(0) - (hull[:, :3] - hull[:, 3:]).min(0))
                if len(hull)
                else (),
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

    def joints(self, name: str) -> list[Joint]:
        """Of one of `assets`. Those of an object begin with its name, as its parts do."""
        model, asset = self._model, self.env.scene[name]
        if not joint_count(asset):
            return []
        data, prefix = asset.data, "" if asset is self.robot else f"{name}_"
        children, starts = model.joint_child.numpy(), model.joint_qd_start.numpy()
        own = body_ids(self.env, [name])[0]
        by_name = {
            label.rpartition("/")[2]: id for id, label in enumerate(model.joint_label) if children[id] in own
        }
        inertias, joints = data.mass_matrix.torch[0].diagonal()[-asset.num_joints :], []
        for index, name in enumerate(asset.joint_names):
            whole, _, number = name.partition(":")  # a joint of several freedoms is numbered
            id, freedom = by_name[whole], int(number or 0)
            body, place = self._ids.index(children[id]), model.joint_X_c.numpy()[id]
            axis = Rotation.from_quat(place[3:]).apply(model.joint_axis.numpy()[starts[id] + freedom])
            low, high = data.joint_pos_limits.torch[0, index].tolist()
            joints.append(
                Joint(
                    name=prefix + name,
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
    """Of a Newton model."""

    def __init__(self, model: Any) -> None:
        self._sources, self._body = model.shape_source, model.shape_body.numpy()
        self._type, self._scale = model.shape_type.numpy(), model.shape_scale.numpy()
        self._place = model.shape_transform.numpy()
        self._solid = (model.shape_flags.numpy() & int(newton.ShapeFlags.COLLIDE_SHAPES)) > 0

    @property
    def floor(self) -> float:
        planes = self._place[self._type == newton.GeoType.PLANE]
        return float(planes[0, 2]) if len(planes) else 0.0

    def hulls(self, ids: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """(envs, bodies, balls, 4) for these `body_ids`, with one row for all envs if they are alike.

        A hull is padded by repeating its balls, which changes no extent.
        """
        sizes = np.zeros((max(self._body.max(), ids.max()) + 2, 3))  # an event may scale each env's own
        np.add.at(sizes, self._body, self._scale)
        traits = np.column_stack([variants, sizes[ids].reshape(len(ids), -1)])
        _, examples, kinds = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        hulls = [[self.hull(body) for body in row] for row in ids[examples]]
        widest = max(1, *(len(hull) for row in hulls for hull in row))
        padded = np.array([[np.resize(h if len(h) else 0.0, (widest, 4)) for h in row] for row in hulls])
        return padded[kinds] if len(examples) > 1 else padded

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
