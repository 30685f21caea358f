"""The `State` fields that come from poses and velocities, and `qpos` and `qvel`, on the simulator's device.

All are in each episode's own frame: from its env's origin, with +x where the robot first faced.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from p2p.envs import quaternions
from p2p.envs.isaac.anatomy import CollisionShapes, body_ids, is_free, joint_count, variants
from p2p.envs.isaac.tasks import Layout
from p2p.envs.isaac.terrain import TerrainMesh, terrain_shapes
from p2p.envs.rotation import euler


class Bodies:
    """What does not change from step to step, and each episode's frame."""

    def __init__(self, env: Any, layout: Layout) -> None:
        self.env, self.layout = env, layout
        self.assets = [env.scene[name] for name in layout.assets]
        self.robot, self.floats = self.assets[0], not self.assets[0].is_fixed_base
        self.jointed_objects = list(filter(joint_count, self.assets[1:]))
        mass = self.robot.data.body_mass.torch
        self.shares = (mass / mass.sum(1, keepdim=True))[:, None]
        self.centres = self.gather("body_com_pos_b").clone()
        home = torch.tensor(layout.home, device=env.device)
        self.unlean, self.up = quaternions.inverse(home[layout.root]), quaternions.matrix(home)[:, 2]
        self.set_heading(torch.zeros(env.num_envs, device=env.device))

    @cached_property
    def hulls(self) -> Tensor:
        """(envs or 1, bodies, balls, 4): x, y, z and radius of balls that reach as far as each body does."""
        env = self.env
        shapes = CollisionShapes(env.sim.physics_manager.get_model())
        hulls = shapes.hulls(body_ids(env, self.layout.assets), variants(env))
        return torch.tensor(hulls, dtype=torch.float32, device=env.device)

    @cached_property
    def terrain(self) -> TerrainMesh | None:
        """None if the ground is one level floor."""
        shapes = terrain_shapes(self.env)
        return TerrainMesh(shapes, self.env.device) if shapes else None

    @cached_property
    def probe_balls(self) -> tuple[Tensor, Tensor]:
        """Where bodies are measured against terrain: (envs or 1, n, 4) balls, and the body of each.

        They are a hull's own, without its padding, and their mean, since a bump can lie between them.
        """
        hulls = [hull.unique(dim=1) for hull in self.hulls.unbind(1)]
        balls = [torch.cat([hull, hull.mean(1, keepdim=True)], dim=1).unique(dim=1) for hull in hulls]
        counts = torch.tensor([own.shape[1] for own in balls], device=self.env.device)
        return torch.cat(balls, dim=1), torch.repeat_interleave(counts)

    def ground_under(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The z of the terrain and of its normal under (N, n, 3) points, all in each episode's frame.

        Over a hole or past the terrain's edge, the ground counts as level with the env's origin.
        """
        assert self.terrain
        origins = self.env.scene.env_origins[:, None]
        z, normal = self.terrain.surface(points @ self.turn.mT + origins)
        return torch.where(z.isfinite(), z - origins[..., 2], 0.0), normal

    def gather(self, field: str) -> Tensor:
        rows = [getattr(asset.data, field).torch for asset in self.assets]
        return torch.cat(rows, dim=1) if len(rows) > 1 else rows[0]

    def set_heading(self, heading: Tensor) -> None:
        """Row vectors times `turn`, and Isaac Lab's quaternions times `turn_quat`, are in the frame."""
        self.heading, quat = heading, quaternions.about_z(heading)
        self.turn = quaternions.matrix(quat)
        basis = torch.eye(4, device=heading.device)[quaternions.XYZW]
        self.turn_quat = quaternions.multiply(quaternions.inverse(quat)[:, None], basis)

    def align_with_robot(self, ids: Tensor) -> None:
        """Many tasks start a robot facing any way."""
        if self.floats:
            quat = self.robot.data.root_link_pose_w.torch[ids, 3:][:, quaternions.WXYZ]
            self.heading[ids] = euler(quaternions.matrix(quaternions.multiply(quat, self.unlean)))[:, 2]
            self.set_heading(self.heading)


class IsaacKinematics:
    """One moment. A property for each field."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies, self._root = bodies, bodies.layout.root

    @cached_property
    def _pose(self) -> Tensor:
        return self._bodies.gather("body_link_pose_w")

    @cached_property
    def link_pos(self) -> Tensor:
        return (self._pose[..., :3] - self._bodies.env.scene.env_origins[:, None]) @ self._bodies.turn

    @cached_property
    def link_quat(self) -> Tensor:
        return self._pose[..., 3:] @ self._bodies.turn_quat

    @cached_property
    def _matrix(self) -> Tensor:
        return quaternions.matrix(self.link_quat)

    @cached_property
    def _arms(self) -> Tensor:
        return torch.einsum("nbij,nbj->nbi", self._matrix, self._bodies.centres)

    @cached_property
    def _twist(self) -> Tensor:
        """(N, bodies, 2, 3): the velocity of each centre of mass, and the spin."""
        twist = self._bodies.gather("body_com_vel_w")
        return (twist.reshape(len(twist), -1, 3) @ self._bodies.turn).unflatten(1, (-1, 2))

    @cached_property
    def _targets(self) -> list[tuple[Tensor, Tensor]]:
        """Pose commands are given in the frame of the robot's base."""
        env, base, facing = self._bodies.env, self.link_pos[:, 0], self.link_quat[:, 0]
        poses = [env.command_manager.get_command(name) for name in self._bodies.layout.targets]
        return [
            (
                base + quaternions.rotate(facing, pose[:, :3]),
                quaternions.multiply(facing, pose[:, 3:][:, quaternions.WXYZ]),
            )
            for pose in poses
        ]

    def _with_targets(self, values: Tensor, targets: list[Tensor] | None = None) -> Tensor:
        if not (count := len(self._bodies.layout.targets)):
            return values
        targets = targets or [torch.zeros_like(values[:, 0])] * count
        return torch.cat([values, torch.stack(targets, dim=1)], dim=1)

    def link_twist(self, body: int) -> tuple[Tensor, Tensor]:
        """The velocity of a body's origin, and its spin."""
        velocity, spin = self._twist[:, body].unbind(1)
        return velocity - torch.linalg.cross(spin, self._arms[:, body]), spin

    @property
    def root_pos(self) -> Tensor:
        return self.link_pos[:, self._root]

    @property
    def root_quat(self) -> Tensor:
        return quaternions.multiply(self.link_quat[:, self._root], self._bodies.unlean)

    @property
    def root_lin_vel(self) -> Tensor:
        return self.link_twist(self._root)[0]

    @property
    def root_ang_vel(self) -> Tensor:
        return self._twist[:, self._root, 1]

    @property
    def com_pos(self) -> Tensor:
        shares = self._bodies.shares
        return (shares @ self.part_pos[:, : shares.shape[2]])[:, 0]

    @property
    def com_vel(self) -> Tensor:
        shares = self._bodies.shares
        return (shares @ self._twist[:, : shares.shape[2], 0])[:, 0]

    @property
    def joint_pos(self) -> Tensor:
        return self._bodies.robot.data.joint_pos.torch

    @property
    def joint_vel(self) -> Tensor:
        return self._bodies.robot.data.joint_vel.torch

    @property
    def object_joint_pos(self) -> Tensor:
        return torch.cat([asset.data.joint_pos.torch for asset in self._bodies.jointed_objects], dim=1)

    @property
    def object_joint_vel(self) -> Tensor:
        return torch.cat([asset.data.joint_vel.torch for asset in self._bodies.jointed_objects], dim=1)

    @cached_property
    def part_pos(self) -> Tensor:
        targets = [pos for pos, _ in self._targets] if self._bodies.layout.targets else None
        return self._with_targets(self.link_pos + self._arms, targets)

    @property
    def part_quat(self) -> Tensor:
        return self._with_targets(self.link_quat, [quat for _, quat in self._targets])

    @property
    def part_vel(self) -> Tensor:
        return self._with_targets(self._twist[:, :, 0])

    @property
    def part_tilt(self) -> Tensor:
        return self._with_targets((self._matrix[:, :, 2] * self._bodies.up).sum(2).clamp(-1, 1).acos())

    @cached_property
    def ground(self) -> Tensor:
        return self._bodies.ground_under(self.part_pos)[0]

    @property
    def part_clearance(self) -> Tensor:
        bodies = self._bodies
        if bodies.terrain:
            return self._clearance_of_terrain()
        heights = torch.einsum("nbi,nbki->nbk", self._matrix[:, :, 2], bodies.hulls[..., :3])
        reach = (heights - bodies.hulls[..., 3]).amin(2)
        lowest = self._with_targets(self.link_pos[..., 2] + reach, [pos[:, 2] for pos, _ in self._targets])
        return lowest - bodies.layout.floor

    def _clearance_of_terrain(self) -> Tensor:
        balls, owners = self._bodies.probe_balls
        centres = self.link_pos[:, owners] + (self._matrix[:, owners] * balls[..., None, :3]).sum(-1)
        z, normal = self._bodies.ground_under(centres)
        gaps = (
            centres[..., 2] - z - balls[..., 3] / normal
        )  # on a slope, a ball touches beside its lowest point
        of_points = self.part_pos[..., 2] - self.ground  # kept for targets, which have no balls
        return of_points.scatter_reduce(1, owners.expand_as(gaps), gaps, "amin", include_self=False)


def read_state(bodies: Bodies, now: IsaacKinematics) -> tuple[Tensor, Tensor]:
    """`qpos` and `qvel`, laid out as MuJoCo would: the robot first, then each object.

    One that floats starts with its position and wxyz orientation, and with its velocity and its spin about
    its own axes. Its joints follow.
    """
    qpos, qvel, first = [], [], 0
    for asset in bodies.assets:
        if is_free(asset):
            (velocity, spin), quat = now.link_twist(first), now.link_quat[:, first]
            qpos += [now.link_pos[:, first], quat]
            qvel += [velocity, quaternions.rotate(quaternions.inverse(quat), spin)]
        if joint_count(asset):
            qpos.append(asset.data.joint_pos.torch)
            qvel.append(asset.data.joint_vel.torch)
        first += asset.num_bodies
    return torch.cat(qpos, dim=1), torch.cat(qvel, dim=1)


def write_state(bodies: Bodies, ids: Tensor, qpos: Tensor, qvel: Tensor) -> None:
    facing, origin, where = (
        quaternions.about_z(bodies.heading[ids]),
        bodies.env.scene.env_origins[ids],
        ids.int(),
    )
    for asset in bodies.assets:
        if is_free(asset):
            quat = quaternions.multiply(facing, qpos[:, 3:7])
            pose = torch.cat(
                [origin + quaternions.rotate(facing, qpos[:, :3]), quat[:, quaternions.XYZW]], dim=1
            )
            twist = torch.cat(
                [quaternions.rotate(facing, qvel[:, :3]), quaternions.rotate(quat, qvel[:, 3:6])], dim=1
            )
            asset.write_root_link_pose_to_sim_index(root_pose=pose, env_ids=where)
            asset.write_root_link_velocity_to_sim_index(root_velocity=twist, env_ids=where)
            qpos, qvel = qpos[:, 7:], qvel[:, 6:]
        if count := joint_count(asset):
            asset.write_joint_position_to_sim_index(position=qpos[:, :count].contiguous(), env_ids=where)
            asset.write_joint_velocity_to_sim_index(velocity=qvel[:, :count].contiguous(), env_ids=where)
            qpos, qvel = qpos[:, count:], qvel[:, count:]
    bodies.env.sim.forward()


def velocity_between(bodies: Bodies, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
    """The `qvel` that takes one `qpos` to the other."""
    changes, at = [], 0
    for asset in bodies.assets:
        if is_free(asset):
            first, second = (
                Rotation.from_quat(q[:, at + 3 : at + 7], scalar_first=True) for q in (before, after)
            )
            changes += [(after - before)[:, at : at + 3], (first.inv() * second).as_rotvec()]
            at += 7
        changes.append((after - before)[:, at : at + joint_count(asset)])
        at += joint_count(asset)
    return np.concatenate(changes, axis=1) / seconds
