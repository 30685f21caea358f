"""`p2p doctor`: tries each thing that a session needs."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.envs.isaac.tasks import tasks
from p2p.errors import InputError, as_machine_errors
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import resolve_model
from p2p.loop.driver import versions
from p2p.nodes import status
from p2p.scheduler.job import Job, Profile
from p2p.scheduler.local.gpus import find_gpus
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.sandbox.confinement import protections
from p2p.store.database import Store
from p2p.store.request import BUILTIN
from p2p.training.presets import PPOSettings
from p2p.workers.client import WITH_TORCH, JobClient, Training
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import INSTALL, find_back_end

ISAAC_TASK = "Isaac-Cartpole"


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "error"]
    """With a warning, sessions run but lack something. With an error they cannot run."""
    detail: str


def doctor() -> list[Check]:
    with LocalScheduler() as scheduler:
        back_end = find_back_end(scheduler)
        return [
            Check("versions", "ok", ", ".join(f"{name} {number}" for name, number in versions().items())),
            _try("store", _store),
            _try("training", lambda: _training(scheduler)),
            Check("video", "ok", f"OpenGL through {back_end}")
            if back_end
            else Check("video", "warning", INSTALL),
            *_gpu(scheduler),
            *_isaac(scheduler),
            *_nodes(),
            _try("model", _model),
            *(
                Check(f"confinement: {p.name}", "ok" if p.enforced else "warning", p.detail)
                for p in protections()
            ),
        ]


def _try(name: str, attempt: Callable[[], str]) -> Check:
    try:
        with as_machine_errors():
            return Check(name, "ok", attempt())
    except (InputError, JobFailed, ModelSetupError) as error:
        return Check(name, "error", str(error))


def _store() -> str:
    with Store() as store:
        store.check()
        with tempfile.NamedTemporaryFile(dir=store.home / "sessions", buffering=0) as file:
            file.write(b"A store that is full or read-only still opens.")
        return str(store.home)


def _training(scheduler: LocalScheduler) -> str:
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        training = Training(None, PPOSettings(n_envs=8), seed=0, steps=1)
        JobClient(scheduler, Env("InvertedPendulum-v5")).train(Path(folder), training, lambda update: None)
    return f"a confined worker ran PPO; {scheduler.cores} cores"


def _gpu(scheduler: LocalScheduler) -> list[Check]:
    if not find_gpus():
        return []
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        profile = Profile(seconds=120, gpu_mb=512)
        outcome = scheduler.submit(
            Job(Path(folder), "p2p.workers.cuda:probe", {}, profile, 0, WITH_TORCH)
        ).result()
    if outcome.result:
        return [Check("gpu", "ok", f"a confined worker computed on {outcome.result['name']}")]
    fix = "Trials train on the CPU. To use the GPU, install a build of torch for its driver."
    return [Check("gpu", "warning", f"A confined worker could not use CUDA ({outcome.message}). {fix}")]


def _isaac(scheduler: LocalScheduler) -> list[Check]:
    """A fault here leaves MuJoCo sessions alone, so it is a warning."""
    if not install.configured():
        return []
    try:
        found, listed = f"{install.version()} in {install.interpreter()}", tasks()
        with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
            env = Env(ISAAC_TASK)
            agent, training = env.describe().agent, Training(None, PPOSettings(n_envs=8), seed=0, steps=1)
            JobClient(scheduler, env).train(Path(folder), training, lambda update: None)
    except (EnvError, InputError, JobFailed) as error:
        return [Check("isaac lab", "warning", str(error))]
    drivable = f"{sum(not task.problem for task in listed)} of its {len(listed)} tasks can be driven"
    device = "a GPU" if agent and agent.device == "cuda" else "the CPU"
    return [Check("isaac lab", "ok", f"{found}; {drivable}; a confined worker trained {env.id} on {device}")]


def _nodes() -> list[Check]:
    try:
        found = status()
    except InputError as error:
        return [Check("nodes", "error", str(error))]
    return [
        Check(
            f"node: {node.name}", "warning" if node.problem else "ok", node.problem or f"{node.slots} slots"
        )
        for node in found
    ]


def _model() -> str:
    model = resolve_model(None)
    return (
        "builtin, since no key is set" if model == BUILTIN else f"{model}; its key is set, and was not tried"
    )
