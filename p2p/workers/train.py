"""Trains a trial up to a step count or a time, going on from the checkpoint in its folder."""

import math
import os
import time
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from p2p.envs.catalog import Env
from p2p.envs.trajectory import Trajectory
from p2p.envs.warp import Unsupported
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.chain import StageReward, begin_stage, confine_to_stage
from p2p.training.checkpoint import Checkpoint
from p2p.training.guide import Guide
from p2p.training.presets import GPU_RUNG_UPDATES, PPOSettings, on_gpu
from p2p.training.results import CHECKPOINT, TENSORBOARD
from p2p.training.starts import Starts
from p2p.training.trainer import Trainer
from p2p.workers import gpu
from p2p.workers.client import StageTraining

CHECKPOINT_SECONDS = 5.0


def main(job: JobContext) -> dict[str, Any]:
    spec, path = job.spec, job.folder / CHECKPOINT
    trial, gpu_unused = _on_its_simulator(job)
    if path.exists():
        trial.restore(Checkpoint.load(path))
    elif spec["stage"]:
        begin_stage(trial, Checkpoint.load(Path(spec["parent"])) if spec["parent"] else None)
    elif spec["parent"]:
        trial.start_from(Checkpoint.load(Path(spec["parent"])))
    if not (path.exists() or spec["parent"]) and trial.env.reward and trial.env.reward.grasp:
        trial.imitate()
    steps, per_update = spec["steps"], trial.settings.steps_per_update * trial.env.repeat
    if spec["rung_from"] is not None and trial.env.device.type == "cuda" and trial.warp:
        steps = spec["rung_from"] + GPU_RUNG_UPDATES * per_update
    if spec["stage"]:
        steps = StageTraining(**spec["stage"]).goal(steps, per_update)
    board, saved = Board(job.folder / TENSORBOARD, trial.steps), time.monotonic()
    while trial.steps < (steps or math.inf) and trial.seconds < (spec["seconds"] or math.inf):
        report = trial.update()
        board.write(report)
        job.emit(report)
        if job.stopping:
            break
        if time.monotonic() - saved > CHECKPOINT_SECONDS:
            trial.checkpoint().save(path)
            saved = time.monotonic()
    trial.checkpoint().save(path)
    board.close()
    device = trial.env.device
    title = "MuJoCo Warp" if trial.warp else Env(**spec["env"]).backend.title
    ran_on = f"{title} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else 'the CPU'}"
    return {"steps": trial.steps, "seconds": trial.seconds, "ran_on": ran_on, "gpu_unused": gpu_unused}


def _on_its_simulator(job: JobContext) -> tuple[Trainer, str]:
    """The trainer, and why it leaves a GPU that was booked for it idle."""
    settings, sim, has_gpu = PPOSettings(**job.spec["ppo"]), job.spec["sim"], job.has_gpu
    if sim == "mujoco" or not (has_gpu or sim == "warp"):
        return assemble(job, settings), ""
    if Env(**job.spec["env"]).backend.external:
        return assemble(job, settings), gpu.cuda_problem()
    problem = gpu.warp_problem() if has_gpu else ""
    if problem and sim == "auto":
        return assemble(job, settings), problem
    try:
        scaled = on_gpu(settings, job.spec["fixed"]) if has_gpu and not problem else settings
        return assemble(job, scaled, warp=True), problem
    except Unsupported as error:
        if sim == "warp":
            raise
        return assemble(job, settings), str(error)


class Board:
    """TensorBoard logs under Stable-Baselines3's names, if that optional package is installed."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._writer: Any = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(str(folder), purge_step=steps + 1)

    def write(self, report: dict[str, Any]) -> None:
        scalars = {f"train/{name}": value for name, value in report["ppo"].items()}
        scalars |= {f"reward/{name}": stats["mean"] for name, stats in report["terms"].items()}
        scalars |= {
            "rollout/ep_rew_mean": report.get("episode_return"),
            "rollout/ep_len_mean": report.get("episode_steps"),
            "rollout/diverged": report["diverged"],
        }
        for name, value in scalars.items():
            if self._writer and value is not None:
                self._writer.add_scalar(name, value, report["steps"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def assemble(job: JobContext, settings: PPOSettings, warp: bool = False) -> Trainer:
    """Untrained, and as the person's plug-ins leave it."""
    spec, stage = job.spec, job.spec["stage"]
    reward: Reward | None = None
    if spec["reward"] is not None:
        reward = StageReward(spec["reward"], stage["index"]) if stage else Reward(spec["reward"])
    env = Env(**spec["env"])
    guide = Guide.load(Path(spec["guide"]), env.describe()) if spec["guide"] else None
    trial = Trainer(
        env, reward, settings, spec["seed"], min(spec["threads"], job.cores), job.beat, guide, warp
    )
    alone = confine_to_stage(trial, spec["seed"]) if stage else None
    if alone and spec["judged"]:
        alone.enter_from(Trajectory.load(Path(spec["judged"])).episodes(), stage["entries"])
    if spec["failures"]:
        trial.env.add_starts("failures", Starts.load(Path(spec["failures"])))
    if guide and alone:
        alone.follow(guide.motions, spec["starts_along"], job.beat)
    elif guide and spec["starts_along"]:
        trial.env.start_along(guide.motions)
    if spec.get("starts"):
        trial.env.add_starts("takeovers", Starts.load(Path(spec["starts"])))
    for plugin in filter(None, os.environ.get("P2P_WORKER_PLUGINS", "").split(",") * spec["plugins"]):
        resolve_name(plugin)(trial)
    return trial
