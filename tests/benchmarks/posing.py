"""Motions posed joint by joint, with no physics. A value is a number or a function of time."""

from dataclasses import replace
from functools import cache

import mujoco
import numpy as np

from p2p.benchmarks.suite.paths import GO1, PANDA, QUADRUPED
from p2p.benchmarks.suite.trajectory import BUILDS, Scene, from_qpos, gymnasium_scene
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions

GRIPPER = """<mujoco><worldbody><geom type="plane" size="1 1 1"/>
<body name="hand" pos="0 0 .03">
  <joint name="hand_x" type="slide" axis="1 0 0"/><joint name="hand_z" type="slide"/>
  <geom size=".02" pos="0 0 .08"/>
  <body><joint name="left" type="slide" axis="0 1 0"/>
    <geom name="left_finger_pad" type="box" size=".008 .008 .008" pos="0 .008 0"/></body>
  <body><joint name="right" type="slide" axis="0 -1 0"/>
    <geom name="right_finger_pad" type="box" size=".008 .008 .008" pos="0 -.008 0"/></body>
</body>
<body name="box" pos="0 0 .03">
  <joint name="box_x" type="slide" axis="1 0 0"/><joint name="box_z" type="slide"/>
  <geom name="box" type="box" size=".02 .02 .03"/>
</body>
<body name="mocap_target" mocap="true" pos=".2 0 .03">
  <geom type="box" size=".02 .02 .03" contype="0" conaffinity="0"/></body>
</worldbody></mujoco>"""


@cache
def scene_of(env_id, terrain=""):
    """Menagerie needs the network, so a bare gripper stands in for the Panda and our quadruped for Go1."""
    if env_id == PANDA:
        return Scene(mujoco.MjModel.from_xml_string(GRIPPER), BUILDS[PANDA], 0.02)
    if env_id == GO1:
        return scene_of(QUADRUPED)
    if env_id == QUADRUPED or terrain:
        env = Env.named(env_id).under(Conditions(terrain=terrain)).load_model().env
        return Scene(env.model, BUILDS[env_id], env.dt)
    return gymnasium_scene(env_id)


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


def posed(
    env_id, seconds, x=0, y=0, pitch=0, yaw=0, roll=0, lift=0, terrain="", commands=None, pushes=0, **joints
):
    """In m and degrees. A robot with legs is set down with its lowest point `lift` m above the floor."""
    scene = scene_of(env_id, terrain)
    model, t = scene.model, np.arange(round(seconds / scene.dt) + 1) * scene.dt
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
        qpos[:, height] += over_time(lift) - from_qpos(scene, qpos).gap()
    motion = replace(from_qpos(scene, qpos), pushes=over_time(pushes))
    return replace(motion, commands=commands(t)) if commands else motion
