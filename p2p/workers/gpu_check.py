"""`p2p doctor`'s job on a GPU: it holds the learner and MuJoCo Warp to the CPU's numbers, and times them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from p2p.envs.arrays import beside, on_host
from p2p.envs.catalog import Env
from p2p.envs.readings import fields_of
from p2p.envs.rollout import random_actions
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.presets import PPOSettings, on_gpu
from p2p.training.trainer import Trainer
from p2p.workers import gpu

COMPARED_ENVS, COMPARED_STEPS = 16, 30
TIMED_SECONDS = 5.0


def main(job: JobContext) -> dict[str, Any]:
    if job.has_gpu and (problem := gpu.cuda_problem()):
        return {"problem": problem}
    device = "cuda" if job.has_gpu else "cpu"
    env, reward, settings = Env(**job.spec["env"]), job.spec["reward"], PPOSettings(**job.spec["ppo"])
    found = {
        "device": torch.cuda.get_device_name() if job.has_gpu else "the CPU",
        "learner_error": _learner_error(env, reward, settings, device),
    }
    if job.has_gpu and (problem := gpu.warp_problem()):
        return found | {"warp_problem": problem}
    errors = physics_errors(env, job.beat, quick=settings.quick_physics)
    on_warp = Trainer(env, Reward(reward), on_gpu(settings, ()) if job.has_gpu else settings, 0, warp=True)
    return found | {
        "position_error": float(np.quantile(errors["part_pos"], 0.95)),
        "contact_error": float(errors["contact"].mean()),
        "warp_rate": _steps_per_second(on_warp, job.beat),
        "cpu_rate": _steps_per_second(Trainer(env, Reward(reward), settings, 0), job.beat),
    }


def _learner_error(env: Env, reward: str, settings: PPOSettings, device: str) -> float:
    """The largest difference of a weight, after the same update on the CPU and on the device."""
    weights = []
    for where in ("cpu", device):
        trainer = Trainer(env, Reward(reward), settings.changed({"device": where, "n_epochs": 1}), 0)
        trainer.update()
        weights.append(trainer.ppo.network.flat)
    return float((weights[0] - weights[1]).abs().max())


def physics_errors(
    env: Env, beat: Callable[[], None] = lambda: None, **options: Any
) -> dict[str, np.ndarray]:
    """How far Warp is from the CPU in all that a step gives, as (steps, envs, ...). See `Env.open`.

    Actions are random. Each step starts from the CPU's state, since the motion is chaotic.
    """
    cpu = env.open(COMPARED_ENVS, **options)
    warp: Any = env.open(COMPARED_ENVS, warp=PPOSettings().warp_room, **options)
    ids, act, errors = np.arange(COMPARED_ENVS), random_actions(cpu.robot, 0), dict[str, list]()
    rows = beside(warp.observation, ids)
    cpu.reset(ids, ids.tolist())
    for _ in range(COMPARED_STEPS):
        warp.load(rows >= 0, warp.store(len(ids), 0, lambda spare, _: spare.restore(cpu.snapshot())), rows)
        action = act(cpu.observation, {})
        sent = beside(rows, action)
        ours, theirs = cpu.step(action), warp.follow(lambda _, sent=sent: sent, 1)
        pairs = {name: (cpu.read(name), warp.tensor(name)) for name in fields_of(cpu.robot)}
        pairs |= {name: (values, theirs.terms[name]) for name, values in ours.terms.items()}
        pairs |= {
            "observation": (cpu.observation, warp.observation),
            "terminated": (ours.terminated, theirs.terminated),
        }
        for name, (expected, found) in pairs.items():
            errors.setdefault(name, []).append(abs(expected.astype(float) - on_host(found)))
        beat()
    warp.check()
    return {name: np.array(values) for name, values in errors.items()}


def _steps_per_second(trainer: Trainer, beat: Callable[[], None]) -> float:
    trainer.update()
    steps, started = trainer.steps, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < TIMED_SECONDS:
        trainer.update()
        beat()
    return (trainer.steps - steps) / elapsed
