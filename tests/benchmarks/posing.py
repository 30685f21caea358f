"""Motions posed joint by joint, with no physics. A value is a number or a function of time."""

from functools import cache

import mujoco
import numpy as np

from p2p.benchmarks.suite.trajectory import from_qpos
from p2p.envs.mujoco.model import load

gymnasium_env = cache(lambda env_id: load(env_id, {}).env)


def ramp(*points):
    """Straight lines through (time, value) pairs."""
    return lambda t: np.interp(t, *zip(*points, strict=True))


def wave(size, period=1.0, middle=0.0):
    return lambda t: middle + size * np.sin(2 * np.pi * t / period)


def steady(rate):
    return lambda t: rate * t


def arcs(height, *starts, seconds=0.4):
    """A flight at each of these times."""
    return lambda t: sum(height * (1 - (2 * (t - start) / seconds - 1) ** 2).clip(0) for start in starts)


def posed(env_id, seconds, x=0, y=0, pitch=0, yaw=0, roll=0, lift=0, **joints):
    """In m and degrees. A robot with legs is set down with its lowest point `lift` m above the floor."""
    env = gymnasium_env(env_id)
    model, t = env.model, np.arange(round(seconds / env.dt) + 1) * env.dt
    qpos = np.tile(model.qpos0, (len(t), 1))

    def over_time(value):
        return value(t) if callable(value) else np.full(len(t), float(value))

    height = None
    if model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
        qpos[:, 0], qpos[:, 1], height = over_time(x), over_time(y), 2
        angles = np.radians(np.column_stack([over_time(yaw), over_time(pitch), over_time(roll)]))
        for quat, euler in zip(qpos[:, 3:7], angles, strict=True):
            mujoco.mju_euler2Quat(quat, euler, "zyx")
    elif model.joint(0).name == "rootx":
        joints, height = joints | {"rootx": x, "rooty": pitch}, 1
    for name, value in joints.items():
        joint = model.joint(name)
        values = over_time(value) * (np.pi / 180 if joint.type == mujoco.mjtJoint.mjJNT_HINGE else 1)
        qpos[:, joint.qposadr[0]] = values
    if height:
        qpos[:, height] += over_time(lift) - from_qpos(env_id, qpos).gap()
    return from_qpos(env_id, qpos)
