"""Isaac Lab inside a confined job. Launchers import this, and with it all that is slow but safe to fork."""

import hashlib
import os
import socket
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from p2p.envs.isaac import assets, install
from p2p.envs.isaac.tasks import ASSETS, FOLDER_VARIABLE, TaskInfo, task_folder
from p2p.envs.shot import Shot
from p2p.envs.simulator import Renderer, SimOptions, Simulator
from p2p.envs.trajectory import Episode
from p2p.envs.warp.kernels import copy_kernels

# None of these starts Warp. Starting it starts CUDA, which a forked process cannot use.
for _module in ("isaaclab_tasks", "pxr.Usd", "newton.solvers", "mujoco_warp", "scipy.spatial.transform"):
    import_module(_module)

PACKAGES = ("", "_assets", "_contrib", "_newton", "_ov", "_physx", "_rl", "_tasks", "_visualizers")


def prepare(scratch: Path, spec: Mapping[str, Any], beat: Callable[[], None]) -> list[Path]:
    """Trusted, just before the job is confined. Returns what else it must be able to read."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    warm = partial(install.run_setup, "warm", str(folder), python=Path(sys.executable), beat=beat)
    copy_kernels(install.kernels(), warm_mark(TaskInfo.load(folder)), warm, scratch, beat)
    return _packages()


def warm_mark(info: TaskInfo) -> Path:
    """It exists once the task's kernels are compiled for this machine and this job's GPU."""
    place = (socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", ""), sys.executable)
    digest = hashlib.sha256(repr((place, info.id, info.kwargs, info.robot.joints)).encode())
    return install.kernels() / "warm" / digest.hexdigest()[:16]


def _packages() -> list[Path]:
    """Those installed from source lie outside site-packages. Finding them runs none of their code."""
    names = [*(f"isaaclab{suffix}" for suffix in PACKAGES), *install.task_modules()]
    specs = filter(None, (find_spec(name.partition(".")[0]) for name in names))
    paths = [Path(path) for spec in specs for path in spec.submodule_search_locations or [spec.origin or ""]]
    return [*paths, *(path.parent / "config" / "extension.toml" for path in paths)]


def open_task(id: str, kwargs: Mapping[str, Any], options: SimOptions) -> Simulator:
    from p2p.envs.isaac.simulator import IsaacSimulator

    device = "cuda:0" if options.training and torch.cuda.is_available() else "cpu"
    return IsaacSimulator(
        _info(id, kwargs),
        options.num_envs,
        options.seed,
        options.stock,
        options.state,
        device,
        options.training,
        options.nominal,
    )


def renderer(id: str, kwargs: Mapping[str, Any], ep: Episode, shot: Shot) -> Renderer:
    from p2p.envs.isaac.render import IsaacRenderer

    return IsaacRenderer(_info(id, kwargs), ep, shot)


def _info(id: str, kwargs: Mapping[str, Any]) -> TaskInfo:
    folder = task_folder(id, kwargs)
    assets.use(folder / ASSETS)
    return TaskInfo.load(folder)
