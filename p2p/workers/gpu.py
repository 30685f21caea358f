"""Whether a training job uses MuJoCo Warp and a GPU, and what it needs for them before it is confined."""

import hashlib
import multiprocessing
import os
import socket
from collections.abc import Callable, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from p2p.envs.catalog import Env
from p2p.envs.warp import INSTALL_WARP, WARP
from p2p.envs.warp.kernels import copy_kernels
from p2p.scheduler.sandbox.grants import CACHE_VARIABLE
from p2p.training.presets import PPOSettings, on_gpu


def cuda_problem() -> str:
    """Why torch cannot compute on the job's GPU. Empty if it can."""
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA. Install a build for the GPU's driver."
    try:
        torch.ones(2, device="cuda").sum().item()
    except RuntimeError as error:
        return f"CUDA does not start in a confined job ({str(error).splitlines()[0]})."
    return ""


def warp_problem() -> str:
    if not find_spec("mujoco_warp"):
        return f"MuJoCo Warp is missing. {INSTALL_WARP}"
    return cuda_problem()


def prepare(scratch: Path, spec: Mapping[str, Any], beat: Callable[[], None]) -> list[Path]:
    """Trusted. The first job on a robot compiles its kernels for the machine, in a process with no reward."""
    has_gpu = bool(
        os.environ.get("CUDA_VISIBLE_DEVICES") and torch.version.cuda
    )  # as the scheduler booked it
    if not (find_spec("mujoco_warp") and (spec["sim"] == "warp" or has_gpu)):
        return []
    settings, stock = PPOSettings(**spec["ppo"]), spec["reward"] is None
    count = (on_gpu(settings, spec["fixed"]) if has_gpu else settings).n_envs
    options = {"stock": stock, "state": not stock, "quick": settings.quick_physics and not stock}
    env, cache = Env(**spec["env"]), Path(os.environ[CACHE_VARIABLE], "warp")
    versions = [version(name) for name in (WARP, "warp-lang")]
    place = (socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), versions)
    facts = repr((place, env.describe().to_json(), count, options, settings.warp_room))
    mark = cache / "warm" / hashlib.sha256(facts.encode()).hexdigest()[:16]

    def build() -> None:
        os.chdir(scratch)
        os.environ["WARP_CACHE_PATH"] = str(cache)
        env.open(count, training=True, warp=settings.warp_room, **options)
        mark.touch()

    def build_apart() -> None:
        """CUDA starts threads, and a process must have only one when it is confined."""
        (child := multiprocessing.get_context("fork").Process(target=build)).start()
        while child.exitcode is None:  # if it fails, the job meets the same fault and reports it
            beat()
            child.join(0.5)

    copy_kernels(cache, mark, build_apart, scratch, beat)
    return []
