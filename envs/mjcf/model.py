"""Loads a person's robot, packed or not, and describes it."""

from dataclasses import dataclass, replace
from pathlib import Path

import mujoco
import numpy as np

from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import OwnAnatomy
from p2p.envs.mjcf.frame import driven_joints
from p2p.envs.mjcf.ground import lowest_point
from p2p.envs.mjcf.physics import bare
from p2p.envs.mjcf.setup import Setup, Start, restore
from p2p.envs.mjcf.task import OwnEnv, OwnTask
from p2p.envs.mujoco.describe import describe_body
from p2p.envs.mujoco.model import Loaded, quiet
from p2p.envs.robot import Actuator, Robot


@dataclass(frozen=True)
class OwnLoaded(Loaded):
    source: mujoco.MjSpec

    def spec(self) -> mujoco.MjSpec:
        return bare(self.source)

    def appearance(self) -> mujoco.MjSpec:
        return self.source.copy()


def load_own(env_id: str, file: Path) -> OwnLoaded:
    with quiet():
        spec = _read(file)
        model, setup = bare(spec).compile(), Setup.stored_in(spec)
    assert setup
    env = OwnEnv(
        OwnAnatomy(model, setup.root, setup.home, setup.feet, setup.terrain, setup.format_version), setup
    )
    return OwnLoaded(env, OwnTask, env.anatomy, _describe(env_id, env), spec)


def _read(file: Path) -> mujoco.MjSpec:
    """A packed robot needs none of the inference, nor the libraries that it uses."""
    if file.suffix == ".mjz":
        try:
            spec = mujoco.MjSpec.from_file(str(file))
        except ValueError as error:
            raise EnvError(f"MuJoCo cannot load {file}: {error}") from error
        if Setup.stored_in(spec):
            return spec
    from p2p.envs.mjcf.packing import read

    return read(file)


def _describe(env_id: str, env: OwnEnv) -> Robot:
    anatomy, setup = env.anatomy, env.setup
    robot = describe_body(env_id, anatomy, env.dt, setup.episode_seconds, OwnTask.sees)
    names = dict(zip(anatomy.joints, (joint.name for joint in robot.joints), strict=True))
    actuators = []
    for index, control in enumerate(setup.controls):
        joints = driven_joints(env.model, index)
        name = names.get(joints[0], control.name) if len(joints) == 1 else control.name
        mapping = control.offset, control.scale, control.negative_scale
        actuators.append(Actuator(name, -1.0, 1.0, control.strength, control.kind, *mapping))
    roles = robot.roles | {role: tuple(parts) for role, parts in setup.roles.items()}
    return replace(
        robot,
        starts_upright=not robot.feet or all(_stands(env, robot, start) for start in setup.starts),
        actuators=tuple(actuators),
        roles={role: parts for role, parts in roles.items() if parts},
        notes=tuple(setup.notes),
    )


def _stands(env: OwnEnv, robot: Robot, start: Start) -> bool:
    data, home, root = env.data, env.anatomy.home, env.anatomy.root
    restore(data, start.state)
    mujoco.mj_kinematics(env.model, data)
    level = np.dot(data.xmat[root, 6:], home.xmat[root, 6:]) > 0.7
    floor = lowest_point(env.model, data, root) if robot.on_terrain else 0.0
    return bool(level and data.xpos[root, 2] - floor > 0.7 * robot.standing_height)
