"""Runs a person's environment, to check that p2p can train it and to learn what its actions do."""

from dataclasses import replace
from typing import Any

import gymnasium
import mujoco
import numpy as np

from p2p.envs.errors import EnvError
from p2p.envs.gym.model import Description, GymTask, compile_with
from p2p.envs.mjcf.anatomy import MjcfAnatomy, name_unnamed
from p2p.envs.mjcf.controls import kind_of
from p2p.envs.mjcf.keyframes import captured, home_pose
from p2p.envs.mjcf.overrides import HomeTable
from p2p.envs.mjcf.roles import driven_names, task_roles, with_roles
from p2p.envs.mjcf.scene import GroundPlacer, carrying_joints, driven_joints, find_root, floors
from p2p.envs.mjcf.setup import FORMAT_VERSION
from p2p.envs.mujoco.anatomy import within_limits
from p2p.envs.mujoco.model import describe_body
from p2p.envs.robot import Actuator, Robot

STEPS, USUAL_EPISODE, LONGEST_EPISODE = 60, 1000, 2000
EDITABLE = ("body_", "jnt_", "dof_", "geom_", "site_", "actuator_", "qpos")


def check(env_id: str, env: Any) -> None:
    inner = env.unwrapped
    model, data = getattr(inner, "model", None), getattr(inner, "data", None)
    if not (isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData)):
        raise EnvError(
            f"{env_id} is not a MuJoCo environment: {type(inner).__name__} has no MjModel as `model` and "
            "MjData as `data`. Derive it from gymnasium.envs.mujoco.MujocoEnv."
        )
    for what, space, fix in (
        ("observation", env.observation_space, "gymnasium.wrappers.FlattenObservation"),
        ("action", env.action_space, "an ActionWrapper that takes one"),
    ):
        if not (isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1):
            raise EnvError(
                f"The {what} space of {env_id} is {type(space).__name__}{space.shape or ''}, and p2p needs "
                f"a Box with one axis. Register it with {fix}."
            )
    if not (env.action_space.is_bounded() and env.action_space.dtype.kind == "f"):
        raise EnvError(
            f"The action space of {env_id} is {env.action_space}. Give it finite bounds and a float dtype."
        )


def exercise(env_id: str, env: Any) -> tuple[np.ndarray, np.ndarray, float, list[str]]:
    """Random actions, the controls that they became, a step's seconds, and `Description.terms`."""
    space, rng, ended = env.action_space, np.random.default_rng(0), True
    actions, controls, seconds = [], [], []
    paid: list[tuple[float, dict[str, Any]]] = []
    for step in range(STEPS):
        if ended or step % 20 == 0:
            env.reset(seed=step)
        # Half the range, so that no clipping hides a linear map.
        action = (rng.uniform(space.low, space.high) / 2 + (space.low + space.high) / 4).astype(space.dtype)
        before = env.unwrapped.data.time
        observation, reward, terminated, truncated, info = env.step(action.copy())
        if np.size(reward) != 1:
            raise EnvError(f"The reward of {env_id} has {np.size(reward)} numbers. Add them up in a wrapper.")
        if np.shape(observation) != env.observation_space.shape:
            raise EnvError(
                f"{env_id} gives an observation of shape {np.shape(observation)}, but its observation_space "
                f"has {env.observation_space.shape}. Make them agree."
            )
        ended = terminated or truncated
        actions.append(action)
        controls.append(env.unwrapped.data.ctrl.copy())
        seconds.append(env.unwrapped.data.time - before)
        paid.append((reward, {k: v for k, v in info.items() if k.startswith("reward_") and np.isscalar(v)}))
    if not (dt := float(np.median(seconds))) > 0:
        raise EnvError(f"A step of {env_id} does not advance data.time. It must step the physics.")
    add_up = all(np.isclose(reward, sum(terms.values()), atol=1e-6) for reward, terms in paid)
    names = list(dict.fromkeys(name for _, terms in paid for name in terms)) if add_up else []
    return np.array(actions, float), np.array(controls), dt, names


def describe(env_id: str, env: Any, spec: mujoco.MjSpec, notes: list[str]) -> Description:
    """`spec` is of the environment's model file. Its unnamed elements get names."""
    actions, controls, dt, terms = exercise(env_id, env)
    steps = env.spec.max_episode_steps or _steps_to_truncation(env)
    env.reset(seed=0)
    live, start = env.unwrapped.model, env.unwrapped.data
    name_unnamed(spec)
    spec.option.gravity, spec.option.density = live.opt.gravity, live.opt.density
    model = compile_with(spec, edits := _edits(env_id, compile_with(spec, {}), live))
    root = find_root(model, None)
    home, terrain = _stand(model, root, getattr(env.unwrapped, "init_qpos", model.qpos0))
    anatomy = MjcfAnatomy(model, model.body(root).name, captured(home), None, terrain)
    robot = describe_body(env_id, anatomy, dt, steps * dt, GymTask.sees)
    robot = with_roles(robot, task_roles(robot, driven_names(anatomy), {}))
    mujoco.mj_kinematics(live, start)
    level = np.dot(start.xmat[root, 6:], anatomy.home.xmat[root, 6:]) > 0.7
    high = bool(terrain) or start.xpos[root, 2] - anatomy.floor > 0.7 * robot.standing_height
    robot = replace(
        robot,
        starts_upright=not robot.feet or bool(level and high),
        actuators=_actuators(anatomy, robot, env.action_space, actions, controls),
        notes=tuple(notes),
    )
    size = env.observation_space.shape[0]
    return Description(
        robot.to_json(), model.body(root).name, captured(home), terrain, edits, size, terms, FORMAT_VERSION
    )


def _steps_to_truncation(env: Any) -> int:
    """Without a TimeLimit, an environment may count its own steps."""
    env.reset(seed=0)
    for step in range(LONGEST_EPISODE):
        *_, terminated, truncated, _ = env.step((env.action_space.low + env.action_space.high) / 2)
        if terminated or truncated:
            return step + 1 if truncated else USUAL_EPISODE
    return USUAL_EPISODE


def _edits(env_id: str, drawn: mujoco.MjModel, live: mujoco.MjModel) -> dict[str, list[float]]:
    edits = {}
    for name in (name for name in dir(live) if name.startswith(EDITABLE)):
        ours, theirs = getattr(drawn, name), getattr(live, name)
        if ours.shape != theirs.shape:
            raise EnvError(
                f"The model of {env_id} is not the one in its file: they differ in the size of {name}. "
                "Save the model as it is simulated to an XML file, and load that."
            )
        if not np.array_equal(ours, theirs):
            edits[name] = theirs.ravel().tolist()
    return edits


def _stand(model: mujoco.MjModel, root: int, init_qpos: np.ndarray) -> tuple[mujoco.MjData, list[str]]:
    """The home pose on the ground, and the ground's geoms unless it is a level floor at z = 0."""
    home = home_pose(model, HomeTable())[0]
    if np.shape(init_qpos) == (model.nq,) and not np.array_equal(init_qpos, model.qpos0):
        home.qpos = within_limits(model, np.array(init_qpos, float), range(model.njnt))
    placer = GroundPlacer(model, home, root, carrying_joints(model, root))
    if not (placer.falls and placer.set_down()):
        return home, []
    mujoco.mj_kinematics(model, home)
    ground = placer.ground()
    planes = floors(model, home, 1 - 1e-9) & (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value)
    flat = planes[ground].all() and abs(home.geom_xpos[ground, 2].max(initial=0)) < 1e-9
    return home, [] if flat else [model.geom(geom).name for geom in ground]


def _actuators(
    anatomy: MjcfAnatomy, robot: Robot, space: Any, actions: np.ndarray, controls: np.ndarray
) -> tuple[Actuator, ...]:
    """An action that is not a linear map onto one actuator's control is a `command`."""
    model, found = anatomy.model, []
    names = dict(zip(anatomy.joints, (joint.name for joint in robot.joints), strict=True))
    one_each = actions.shape == controls.shape == (STEPS, model.nu)
    for index, (low, high) in enumerate(zip(space.low.tolist(), space.high.tolist(), strict=True)):
        joints = driven_joints(model, index) if one_each else []
        name = names.get(joints[0]) if len(joints) == 1 else None
        actuator = Actuator(name or f"action_{index}", low, high, 0.0, "command")
        if one_each and low < high:
            scale, offset = (
                round(float(v), 6) + 0.0 for v in np.polyfit(actions[:, index], controls[:, index], 1)
            )
            if scale and np.allclose(offset + scale * actions[:, index], controls[:, index], atol=1e-4):
                gear = float(model.actuator_gear[index, 0] * model.actuator_gainprm[index, 0] * scale)
                actuator = replace(
                    actuator, gear=gear, kind=kind_of(model, index), offset=offset, scale=scale
                )
        found.append(actuator)
    return tuple(found)
