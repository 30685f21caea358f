"""Runs a policy for a fixed horizon and records everything."""

from collections.abc import Callable, Sequence

import numpy as np

from p2p.envs.readings import fields_of
from p2p.envs.robot import Robot
from p2p.envs.simulator import Simulator, StepResult
from p2p.envs.trajectory import SIMULATOR_FIELDS, Trajectory

Policy = Callable[[np.ndarray, dict[str, np.ndarray]], np.ndarray]
"""Maps the observation and the `State` fields, each (episodes, ...), to actions."""


def action_bounds(robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.array([(a.low, a.high) for a in robot.actuators], np.float32).T
    return low.copy(), high.copy()


def do_nothing(robot: Robot) -> Policy:
    return lambda observation, fields: np.zeros((len(observation), len(robot.actuators)))


def random_actions(robot: Robot, seed: int) -> Policy:
    rng, (low, high) = np.random.default_rng(seed), action_bounds(robot)
    return lambda observation, fields: rng.uniform(low, high, (len(observation), len(low)))


def roll_out(
    sim: Simulator,
    policy: Policy,
    seeds: Sequence[int],
    seconds: float,
    on_step: Callable[[StepResult], None] | None = None,
) -> Trajectory:
    """One episode per seed. Nothing ends one early but a diverged simulation or the stock termination."""
    steps, (low, high) = max(round(seconds / sim.robot.dt), 1), action_bounds(sim.robot)
    sim.reset(np.arange(sim.num_envs), seeds)
    frame = {name: sim.read(name) for name in (*fields_of(sim.robot), *SIMULATOR_FIELDS)}
    arrays = {name: np.zeros((len(seeds), steps + 1, *a.shape[1:]), a.dtype) for name, a in frame.items()}
    length, running = np.zeros(len(seeds), int), np.ones(len(seeds), bool)
    for index in range(steps + 1):
        for name, values in frame.items():
            arrays[name][:, index] = values
        if index == steps or not running.any():
            break
        step = sim.step(np.clip(policy(sim.observation, frame), low, high).astype(np.float32))
        if on_step:
            on_step(step)
        running &= ~step.diverged
        length += running
        running &= ~step.terminated
        frame = {name: sim.read(name) for name in frame}
    for array in arrays.values():
        array[np.arange(steps + 1) > length[:, None]] = 0
    return Trajectory(sim.robot, arrays, length, np.array(seeds))
