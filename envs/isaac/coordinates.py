"""The scene's state as `qpos` and `qvel`, laid out as MuJoCo would.

The robot comes first, then each object. One that floats starts with its position and wxyz orientation, and
with its velocity and its spin about its own axes. Its joints follow.
"""

from typing import Any

import torch
from torch import Tensor

from p2p.envs.isaac import frames
from p2p.envs.isaac.kinematics import Bodies, Kinematics


def read(bodies: Bodies, now: Kinematics) -> tuple[Tensor, Tensor]:
    qpos, qvel, first = [], [], 0
    for asset in bodies.assets:
        if _floats(asset):
            (velocity, spin), quat = now.link_twist(first), now.link_quat[:, first]
            qpos += [now.link_pos[:, first], quat]
            qvel += [velocity, frames.rotate(frames.inverse(quat), spin)]
        if _joints(asset):
            qpos.append(asset.data.joint_pos.torch)
            qvel.append(asset.data.joint_vel.torch)
        first += asset.num_bodies
    return torch.cat(qpos, dim=1), torch.cat(qvel, dim=1)


def write(bodies: Bodies, ids: Tensor, qpos: Tensor, qvel: Tensor) -> None:
    facing, origin, where = frames.about_z(bodies.heading[ids]), bodies.env.scene.env_origins[ids], ids.int()
    for asset in bodies.assets:
        if _floats(asset):
            quat = frames.multiply(facing, qpos[:, 3:7])
            pose = torch.cat([origin + frames.rotate(facing, qpos[:, :3]), quat[:, frames.XYZW]], dim=1)
            twist = torch.cat([frames.rotate(facing, qvel[:, :3]), frames.rotate(quat, qvel[:, 3:6])], dim=1)
            asset.write_root_link_pose_to_sim_index(root_pose=pose, env_ids=where)
            asset.write_root_link_velocity_to_sim_index(root_velocity=twist, env_ids=where)
            qpos, qvel = qpos[:, 7:], qvel[:, 6:]
        if count := _joints(asset):
            asset.write_joint_position_to_sim_index(position=qpos[:, :count].contiguous(), env_ids=where)
            asset.write_joint_velocity_to_sim_index(velocity=qvel[:, :count].contiguous(), env_ids=where)
            qpos, qvel = qpos[:, count:], qvel[:, count:]
    bodies.env.sim.forward()


def _floats(asset: Any) -> bool:
    return not getattr(asset, "is_fixed_base", False)


def _joints(asset: Any) -> int:
    return int(getattr(asset, "num_joints", 0))
