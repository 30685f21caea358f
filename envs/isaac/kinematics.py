"""The `State` fields that come from poses and velocities, on the simulator's device.

They are given in each episode's own frame: from its env's origin, with +x where the robot first faced.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from p2p.envs.isaac import frames
from p2p.envs.isaac.task_info import Layout


class Bodies:
    """What does not change from step to step, and each episode's frame."""

    def __init__(self, env: Any, layout: Layout) -> None:
        self.env, self.layout = env, layout
        self.assets = [env.scene[name] for name in layout.assets]
        self.robot, self.floats = self.assets[0], not self.assets[0].is_fixed_base
        mass = self.robot.data.body_mass.torch
        self.shares = (mass / mass.sum(1, keepdim=True))[:, None]
        self.centres = self.gather("body_com_pos_b").clone()
        home = torch.tensor(layout.home, device=env.device)
        self.unlean, self.up = frames.inverse(home[layout.root]), frames.matrix(home)[:, 2]
        hulls = torch.tensor(layout.hulls, device=env.device)
        self.balls, self.radii = hulls[..., :3].transpose(1, 2), hulls[..., 3:].transpose(1, 2)
        self.face(torch.zeros(env.num_envs, device=env.device))

    def gather(self, field: str) -> Tensor:
        rows = [getattr(asset.data, field).torch for asset in self.assets]
        return torch.cat(rows, dim=1) if len(rows) > 1 else rows[0]

    def face(self, heading: Tensor) -> None:
        """Row vectors times `turn`, and Isaac Lab's quaternions times `turn_quat`, are in the frame."""
        self.heading, quat = heading, frames.about_z(heading)
        self.turn = frames.matrix(quat)
        basis = torch.eye(4, device=heading.device)[frames.XYZW]
        self.turn_quat = frames.multiply(frames.inverse(quat)[:, None], basis)

    def face_as_they_stand(self, ids: Tensor) -> None:
        """Many tasks start a robot facing any way."""
        if self.floats:
            quat = self.robot.data.root_link_pose_w.torch[ids, 3:][:, frames.WXYZ]
            self.heading[ids] = frames.euler(frames.matrix(frames.multiply(quat, self.unlean)))[:, 2]
            self.face(self.heading)


class Kinematics:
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
        return frames.matrix(self.link_quat)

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
            (base + frames.rotate(facing, pose[:, :3]), frames.multiply(facing, pose[:, 3:][:, frames.WXYZ]))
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
        return frames.multiply(self.link_quat[:, self._root], self._bodies.unlean)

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

    @property
    def part_clearance(self) -> Tensor:
        bodies = self._bodies
        reach = (self._matrix[:, :, 2].transpose(0, 1) @ bodies.balls - bodies.radii).amin(2).T
        lowest = self._with_targets(self.link_pos[..., 2] + reach, [pos[:, 2] for pos, _ in self._targets])
        return lowest - bodies.layout.floor
