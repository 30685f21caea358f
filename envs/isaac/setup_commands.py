"""Trusted commands that run unconfined in Isaac Lab's interpreter: list tasks, describe one, compile it."""

import json
import os
import socket
import sys
import traceback
from dataclasses import asdict
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from p2p.envs.errors import EnvError
from p2p.envs.isaac import assets, worker
from p2p.envs.isaac.install import task_modules
from p2p.envs.isaac.tasks import ASSETS, INFO_FILE, LISTING, TaskInfo
from p2p.envs.rollout import random_actions, roll_out

DOWNLOAD_SILENCE_SECONDS = 60
# Of the jobs that most often run: a race's evaluations.
WARM_ENVS = 8


def main(answer: str, command: str, *arguments: str) -> None:
    socket.setdefaulttimeout(DOWNLOAD_SILENCE_SECONDS)
    try:
        reply = {"answer": {"discover": discover, "describe": describe, "warm": warm}[command](*arguments)}  # type: ignore[operator]
    except EnvError as error:
        reply = {"problem": str(error)}
    Path(answer).write_text(json.dumps(reply))
    sys.stdout.flush()
    os._exit(0)  # an unclosed simulation can hang the interpreter's shutdown


def discover(folder: str) -> list[str]:
    """Returns the files that the answer depends on, as `describe` does."""
    from p2p.envs.isaac import loader

    Path(folder, LISTING).write_text(json.dumps([asdict(task) for task in loader.discover()]))
    # Any install or removal changes site-packages, and may change which tasks can be driven.
    return [*_code(), str(distribution("isaaclab").locate_file(""))]


def describe(folder: str, id: str, kwargs: str) -> list[str]:
    from p2p.envs.isaac import describe

    cache = assets.use(Path(folder, ASSETS), fetching=True)
    try:
        info = describe.describe(id, json.loads(kwargs))
        _warm_up(info, "cpu")
    except EnvError:
        raise
    except Exception as error:  # a task is anyone's code
        if cache.failure:
            raise cache.failure from error
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = str(error).strip().partition("\n")[0]
        raise EnvError(
            f"{id} cannot be built: {type(error).__name__}: {cause} (at {place.filename} line {place.lineno})"
        ) from error
    if cache.failure and not isinstance(cache.failure, assets.AssetMissing):
        raise cache.failure  # the task went on without it
    Path(folder, INFO_FILE).write_text(info.to_json())
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    _mark(info)
    return [*_code(), *cache.sources]


def warm(folder: str) -> None:
    import torch

    assets.use(Path(folder, ASSETS))
    info = TaskInfo.load(Path(folder))
    _warm_up(info, "cuda:0" if torch.cuda.is_available() else "cpu")
    _mark(info)


def _warm_up(info: TaskInfo, device: str) -> None:
    """Does all that a job will do, so that every asset is loaded and every kernel compiled."""
    from p2p.envs.isaac.scene_camera import CameraScene
    from p2p.envs.isaac.simulator import IsaacSimulator
    from p2p.envs.shot import Shot

    sim = IsaacSimulator(info, WARM_ENVS, seed=0, stock=True, device=device)
    roll_out(sim, random_actions(sim.robot, 0), range(WARM_ENVS), 3 * sim.robot.dt)
    sim.restore(sim.snapshot())
    if device == "cpu":
        CameraScene(info.id, info.kwargs, Shot()).capture(np.ones(3), np.zeros(3))


def _mark(info: TaskInfo) -> None:
    mark = worker.warm_mark(info)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def _code() -> list[str]:
    """The installation, and a person's own tasks."""
    own = tuple(name.partition(".")[0] for name in task_modules())
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in own]
    files = [file for module in modules if (file := getattr(module, "__file__", None))]
    libraries = filter(None, map(find_spec, ("isaaclab", "isaaclab_tasks", "newton", "warp", "torch")))
    return [*(str(library.origin) for library in libraries), *files]
