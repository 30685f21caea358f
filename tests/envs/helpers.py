"""Real robots, posed and recorded, for any test that needs one."""

from functools import cache

import mujoco
import numpy as np

from p2p.envs.mujoco.model import load
from p2p.envs.mujoco.simulator import MujocoSimulator
from p2p.envs.rollout import do_nothing, random_actions, roll_out
from p2p.envs.simulator import SimOptions
from p2p.envs.state import State

loaded = cache(lambda env_id: load(env_id, {}))


def robot(env_id):
    return loaded(env_id).robot


def simulator(env_id, num_envs=1, stock=False, threads=1):
    return MujocoSimulator(loaded(env_id), SimOptions(num_envs, 0, threads, stock, True, False, False))


def state_of(sim):
    return State(sim.robot, sim.num_envs, sim.read)


def standing(env_id):
    """The standing pose's qpos, and a qvel of zeros."""
    home = loaded(env_id).anatomy.home
    return home.qpos.copy(), np.zeros_like(home.qvel)


def posed(env_id, qpos, qvel=None):
    """A simulator with an environment for each row of `qpos`."""
    qpos = np.atleast_2d(qpos)
    sim = simulator(env_id, len(qpos))
    sim.start_from(np.arange(len(qpos)), qpos, standing(env_id)[1] if qvel is None else qvel)
    return sim


def turned(env_id, axis, angle):
    """The standing qpos of a free-floating robot, turned about a world axis."""
    qpos, turn = standing(env_id)[0], np.zeros(4)
    mujoco.mju_axisAngle2Quat(turn, np.array(axis, float), angle)
    mujoco.mju_mulQuat(qpos[3:7], turn, qpos[3:7].copy())
    return qpos


def idle(sim, steps=1):
    for _ in range(steps):
        step = sim.step(np.zeros((sim.num_envs, len(sim.robot.actuators))))
    return step


def thrown(env_id, qpos, qvel, seconds):
    """The trajectory of a limp robot, from each row of `qpos` and `qvel`."""
    sim = posed(env_id, qpos, qvel)
    sim.reset = lambda ids, seeds: None
    return roll_out(sim, do_nothing(sim.robot), range(sim.num_envs), seconds)


@cache
def flailing(env_id, seconds=1.0, episodes=2):
    """A trajectory of random actions. It is shared, so leave it unchanged."""
    sim = simulator(env_id, episodes)
    return roll_out(sim, random_actions(sim.robot, 0), range(episodes), seconds)


def step_env(env, actions=0.0):
    """Steps a `BatchVecEnv` by anything that broadcasts to its actions, and gives arrays."""
    import torch

    actions = np.broadcast_to(actions, (env.num_envs, len(env.bounds[0])))
    step = env.step(torch.tensor(actions, dtype=torch.float32))
    return type(step)(*(column.numpy() for column in step))
