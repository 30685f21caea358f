"""Loads a person's robot as an environment: start states, observation, actions and randomisation."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from p2p.envs.arrays import Array, beside, moved
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.controls import force_limit, holding, servo_gains, steady_activations
from p2p.envs.mjcf.end_effector import EndEffectors
from p2p.envs.mjcf.placement import ObjectPlacer
from p2p.envs.mjcf.roles import with_roles
from p2p.envs.mjcf.scene import GroundPlacer, driven_joints, lowest_point
from p2p.envs.mjcf.setup import ActionMap, Setup, StartState, restore, without_visuals
from p2p.envs.mujoco.anatomy import JOINT
from p2p.envs.mujoco.model import LoadedModel, describe_body, quiet
from p2p.envs.mujoco.stock import MujocoTask, Outcome
from p2p.envs.mujoco.terrain import GENERATED_GROUND, LANES
from p2p.envs.robot import Actuator, Robot
from p2p.envs.sensors import IMU

NOISE_SHARES = (1.0, 0.5, 0.25, 0.0)
"""Noise that would put a limb into a wall or a ceiling is tried smaller."""
GAP = 2e-4
"""The most that an episode starts above the ground, in m."""


class MjcfEnv:
    """What the simulator needs of a Gymnasium environment."""

    def __init__(self, anatomy: MjcfAnatomy, setup: Setup) -> None:
        self.anatomy, self.setup, model = anatomy, setup, anatomy.model
        self.model, self.data, self.np_random = model, mujoco.MjData(model), np.random.default_rng(0)
        self.frame_skip, self.dt = setup.substeps, setup.substeps * model.opt.timestep
        joints = np.array(anatomy.joints, int)
        self._qpos, self._qvel = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._units = np.where(model.jnt_type[joints] == JOINT.mjJNT_HINGE.value, 1.0, 0.1)
        self._limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T
        restore(self.data, setup.home)
        self._placer = GroundPlacer(model, self.data, anatomy.root, anatomy.carrying)
        self._settles = self._placer.falls and setup.format_version > 1
        self._spread = LANES.spread * anatomy.size()
        self._overlaps = [self._overlap(start) for start in setup.starts]
        self.objects = ObjectPlacer(anatomy, setup.placements, setup.roles) if setup.placements else None
        self.body = with_roles(
            describe_body("", anatomy, self.dt, setup.episode_seconds, MjcfTask.sees), setup.roles
        )
        """The robot's description, but for its id and its actions."""
        tips = setup.end_effectors
        self.arms = EndEffectors(anatomy, self.body, tips, setup.controls) if tips else None

    def reset(self, seed: int | None = None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        rng, setup, data = self.np_random, self.setup, self.data
        start = setup.starts[drawn := rng.integers(len(setup.starts))]
        angles, speeds = rng.uniform(-1, 1, (2, len(self._qpos))) * self._units
        for share in NOISE_SHARES:
            restore(data, start.state)
            noisy = data.qpos[self._qpos] + share * setup.joint_noise * angles
            data.qpos[self._qpos] = np.clip(noisy, *self._limits)
            if not self._settles or self._settle(start, self._overlaps[drawn]):
                break
        data.qvel[self._qvel] += setup.velocity_noise * speeds
        if self.objects:
            self.objects.draw(data, rng)
        if setup.terrain_kind:
            data.mocap_pos[self.model.body(GENERATED_GROUND).mocapid, 1] = self._spread * rng.uniform(-1, 1)

    def _overlap(self, start: StartState) -> float:
        """How far the start itself is in a wall. Noise may add nothing to that."""
        restore(self.data, start.state)
        return self._placer.depth() if self._settles else 0.0

    def _settle(self, start: StartState, overlap: float) -> bool:
        placer = self._placer
        if (start.grounded or placer.supported()) and not placer.settle(self.model.stat.extent, GAP):
            return False
        return placer.depth() <= overlap + 1e-4


class MjcfTask(MujocoTask):
    sees = (
        "the positions and velocities of its root, its joints and any loose objects, but not where it is on "
        "the floor; its actuators' activations, and its last action. A free root's orientation is a "
        "quaternion, and a joint without limits is a sine and a cosine, so neither can count turns"
    )

    def __init__(self, env: MjcfEnv, batch: Any) -> None:
        super().__init__(env, batch)
        anatomy, model = env.anatomy, env.model
        self._actions = moved(ActionMap(env.setup.controls), self.qpos)
        hinges = [joint for joint in anatomy.joints if model.jnt_type[joint] == JOINT.mjJNT_HINGE]
        turning = np.array([model.jnt_qposadr[j] for j in hinges if not model.jnt_limited[j]], int)
        shown = np.setdiff1d(range(model.nq), [*(at for at, _ in anatomy.level_freedoms()), *turning])
        self._turning, self._shown, self._act = (
            beside(self.qpos, turning),
            beside(self.qpos, shown),
            batch.bind("act"),
        )
        self._arms = env.arms and env.arms.on(self.qpos)
        mocaps = [(int(model.body(p.body).mocapid[0]), p.ranges) for p in env.setup.placements]
        self._markers = [
            (batch.bind(field), mocap)
            for mocap, ranges in mocaps
            for field in ["mocap_pos", *["mocap_quat"] * ("yaw" in ranges)]
            if mocap >= 0
        ]

    @staticmethod
    def quick_substeps(env: Any) -> int:
        return env.setup.quick_substeps

    @staticmethod
    def explicit_substeps(env: Any) -> int:
        return env.frame_skip

    def kinematic(self) -> Array:
        xp, angles, action = self.xp, self.qpos[:, self._turning], self.action()
        columns = [self.qpos[:, self._shown], xp.sin(angles), xp.cos(angles), self.qvel, self._act, action]
        return xp.concatenate(columns + [values[:, mocap] for values, mocap in self._markers], axis=1)

    def outcome(self, velocity: Array, action: Array) -> Outcome:
        return {}, self._never

    def rest(self, qpos: np.ndarray) -> dict[str, np.ndarray]:
        """As at home, but a servo whose target adds up its actions holds the pose given."""
        model, home, data = self.batch.model, self.env.anatomy.home, self.env.data
        fields = {name: getattr(home, name) for name in self.env.setup.home if name not in ("qpos", "qvel")}
        if self.env.arms:  # whose actions move its targets on from where they are
            rows = []
            for pose in (home.qpos, *np.atleast_2d(qpos)):
                data.qpos = pose
                rows.append(holding(model, data))
            fields["ctrl"] = home.ctrl + np.array(rows[1:]) - rows[0]
        if "act" in fields:
            data.ctrl, rows = home.ctrl, []
            for pose in (home.qpos, *np.atleast_2d(qpos)):
                data.qpos = pose
                rows.append(steady_activations(model, data))
            fields["act"] = home.act + np.array(rows[1:]) - rows[0]
        return fields

    def action(self) -> Array:
        return self._actions.action(self._ctrl)

    def controls(self, action: Array) -> Array:
        return self._arms(action, self._ctrl, self.qpos) if self._arms else self._actions.ctrl(action)


@dataclass(frozen=True)
class LoadedMjcf(LoadedModel):
    source: mujoco.MjSpec

    def spec(self) -> mujoco.MjSpec:
        return without_visuals(self.source)

    def appearance(self) -> mujoco.MjSpec:
        return self.source.copy()


def load_mjcf(env_id: str, file: Path, conditions: Conditions) -> LoadedMjcf:
    with quiet():
        spec = _read(file, conditions)
        model, setup = without_visuals(spec).compile(), Setup.stored_in(spec)
    assert setup
    env = MjcfEnv(
        MjcfAnatomy(model, setup.root, setup.home, setup.feet, setup.terrain, setup.format_version), setup
    )
    return LoadedMjcf(
        env, MjcfTask, env.anatomy, _describe(env_id, env), spec, randomisation=setup.randomisation
    )


def _read(file: Path, conditions: Conditions) -> mujoco.MjSpec:
    """A packed robot needs none of the inference, nor the libraries that it uses."""
    if file.suffix == ".mjz":
        try:
            spec = mujoco.MjSpec.from_file(str(file))
        except ValueError as error:
            raise EnvError(f"MuJoCo cannot load {file}: {error}") from error
        if setup := Setup.stored_in(spec):
            setup.require_made_for(conditions)
            return spec
    from p2p.envs.mjcf.pack import read

    return read(file, conditions)


def _describe(env_id: str, env: MjcfEnv) -> Robot:
    anatomy, setup = env.anatomy, env.setup
    robot = replace(env.body, id=env_id)
    names = dict(zip(anatomy.joints, (joint.name for joint in robot.joints), strict=True))
    actuators = []
    for index, control in enumerate(setup.controls):
        joints = driven_joints(env.model, index)
        name = names.get(joints[0], control.name) if len(joints) == 1 else control.name
        mapping = control.offset, control.scale, control.negative_scale
        gains = servo_gains(env.model, index) if setup.sensors else ()
        actuators.append(
            Actuator(name, control.low, control.high, control.strength, control.kind, *mapping, *gains)
        )
    if env.arms:
        actuators = env.arms.actuators() + [actuators[index] for index in env.arms.others]
    placed = tuple(placement.body for placement in setup.placements)
    if markers := [name for name in placed if env.model.body(name).mocapid[0] >= 0]:
        robot = replace(
            robot, observation=f"{robot.observation}. It also sees where {' and '.join(markers)} is"
        )
    return replace(
        _with_hardware(robot, env) if setup.sensors else robot,
        terrain=setup.terrain_kind,
        starts_upright=not robot.feet or all(_stands(env, robot, start) for start in setup.starts),
        actuators=tuple(actuators),
        placed=placed,
        end_effectors=tuple(setup.end_effectors),
        notes=tuple(setup.notes),
    )


def _with_hardware(robot: Robot, env: MjcfEnv) -> Robot:
    setup, model = env.setup, env.model
    torques = {joint: force_limit(model, a) for a in range(model.nu) for joint in driven_joints(model, a)}
    joints = (
        replace(
            joint,
            max_torque=float(np.nan_to_num(torques.get(index, 0.0), posinf=0.0)),
            max_speed=setup.max_speeds.get(joint.name, 0.0),
        )
        for index, joint in zip(env.anatomy.joints, robot.joints, strict=True)
    )
    return replace(
        robot,
        joints=tuple(joints),
        observation=f"only its last {setup.history} noisy readings of {', '.join(setup.sensors)}",
        fields=(*robot.fields, *(name for name in IMU if name in setup.sensors)),
        sensors=tuple(setup.sensors),
        history=setup.history,
        push=setup.randomisation.push,
    )


def _stands(env: MjcfEnv, robot: Robot, start: StartState) -> bool:
    data, home, root = env.data, env.anatomy.home, env.anatomy.root
    restore(data, start.state)
    mujoco.mj_kinematics(env.model, data)
    level = np.dot(data.xmat[root, 6:], home.xmat[root, 6:]) > 0.7
    floor = lowest_point(env.model, data, root) if robot.on_terrain else 0.0
    return bool(level and data.xpos[root, 2] - floor > 0.7 * robot.standing_height)
