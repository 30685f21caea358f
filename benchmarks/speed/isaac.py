"""Our step's CPU time against the bare Isaac Lab task's: `python -m p2p.benchmarks.speed.isaac`.

Ours runs the built-in author's reward, termination and `observe`, and reads contacts. The bare task runs
its own. Both get the same random actions and reset as they go. They take turns step by step, in two
processes, so that a busy machine slows both alike.
"""

import argparse
import math
import multiprocessing
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.presets import preset_for
from p2p.training.results import JobResult
from p2p.training.vec_env import BatchVecEnv

INTENTS = {
    "Isaac-Cartpole": "keep the pole upright",
    "Isaac-Cartpole-Direct": "keep the pole upright",
    "Isaac-Ant": "walk forward",
    "Isaac-Ant-Direct": "walk forward",
}
WARM_UP, STEPS, LIMIT = 30, 150, 1.15

Stepper = Callable[[np.ndarray], object]


class Costs(JobResult):
    envs: int
    bare_ms: float
    our_ms: float


def _bare(env: Env, reward: str, count: int) -> Stepper:
    from p2p.envs.isaac import assets, loader
    from p2p.envs.isaac.tasks import ASSETS, task_folder

    assets.use(task_folder(env.id, env.kwargs) / ASSETS)
    cfg, _ = loader.configure(env.id, env.kwargs)
    cfg.sim.device, cfg.scene.num_envs, cfg.seed = "cpu", count, 0
    task = loader.build(env.id, cfg)
    task.reset()
    task.episode_length_buf.random_(task.max_episode_length)  # staggered, as rsl_rl has them
    return lambda action: task.step(torch.from_numpy(action))


def _ours(env: Env, reward: str, count: int) -> Stepper:
    ours = BatchVecEnv(env.open(count, training=True), Reward(reward))
    return lambda action: ours.step(torch.from_numpy(action))


def _serve(make: Callable[..., Stepper], pipe: Connection, *arguments: Any) -> None:
    step = make(*arguments)
    while True:
        action, started = pipe.recv(), time.process_time()
        step(action)
        pipe.send(time.process_time() - started)


def measure(job: JobContext) -> dict[str, Any]:
    env, pipes, rng = Env(**job.spec["env"]), [], np.random.default_rng(0)
    robot = env.describe()
    settings = preset_for(robot).ppo
    for make in (_bare, _ours):
        ours, theirs = multiprocessing.Pipe()
        arguments = (make, theirs, env, job.spec["reward"], settings.n_envs)
        multiprocessing.get_context("fork").Process(target=_serve, args=arguments, daemon=True).start()
        theirs.close()
        pipes.append(ours)
    seconds = np.zeros((WARM_UP + STEPS, 2))
    for row in seconds:
        noise = rng.normal(0, math.exp(settings.log_std_init), (settings.n_envs, len(robot.actuators)))
        for side, pipe in enumerate(pipes):
            pipe.send(noise.clip(-1, 1).astype(np.float32))
            row[side] = pipe.recv()
        job.beat()
    bare, our = 1000 * seconds[WARM_UP:].mean(0)
    return {"envs": settings.n_envs, "bare_ms": bare, "our_ms": our}


def main(tasks: list[str]) -> int:
    from p2p.reward_templates.reader import read
    from p2p.reward_templates.reward_file import write_reward
    from p2p.scheduler.local.scheduler import LocalScheduler
    from p2p.workers.client import JobClient

    ratios = []
    print("| Task | Envs | Bare step | Our step | Ratio |\n|---|---|---|---|---|")
    with LocalScheduler() as scheduler:
        for env in map(Env.named, tasks):
            reading = read(INTENTS.get(env.id, "walk forward"), env.describe())
            spec = {"reward": write_reward(reading.composition)}
            cost = JobClient(scheduler, env).run(Costs, "p2p.benchmarks.speed.isaac:measure", spec)
            ratios.append(cost.our_ms / cost.bare_ms)
            times = f"{cost.bare_ms:.1f} ms | {cost.our_ms:.1f} ms"
            print(f"| {env.id} | {cost.envs} | {times} | {ratios[-1]:.2f} |", flush=True)
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(INTENTS))
    sys.exit(main(parser.parse_args().tasks))
