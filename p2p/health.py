"""`p2p doctor`: tries each thing that a session needs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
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
from p2p.training.presets import PRESETS, PPOSettings
from p2p.workers.client import PREPARE_WARP, TRAINING_GPU_MB, WITH_TORCH, JobClient, Training
from p2p.workers.errors import JobFailed, explain
from p2p.workers.render_client import INSTALL, find_back_end

ISAAC_TASK = "Isaac-Cartpole"
GPU_ROBOT = "HalfCheetah-v5"
GPU_REWARD = """
from p2p.reward_templates import terms

def reward(s, p, mem):
    return {"speed": terms.toward(terms.speed(s), 2.0), "upright": terms.upright(s)}

def terminated(s, p, mem):
    return terms.fallen(s)
"""
GPU_SECONDS = 900
"""The first check compiles Warp's kernels."""
LEARNER_TOLERANCE, POSITION_TOLERANCE, CONTACT_TOLERANCE = 1e-3, 1e-3, 0.01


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
    return check_gpu(scheduler, TRAINING_GPU_MB) if find_gpus() else []


def check_gpu(scheduler: LocalScheduler, gpu_mb: int) -> list[Check]:
    """With no GPU memory to book, the same checks run on Warp's CPU device."""
    spec = {"env": asdict(Env(GPU_ROBOT)), "reward": GPU_REWARD, "ppo": PRESETS[GPU_ROBOT].ppo.model_dump()}
    spec |= {"sim": "auto" if gpu_mb else "warp", "fixed": []}
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        profile = Profile(seconds=GPU_SECONDS, gpu_mb=gpu_mb)
        job = Job(
            Path(folder), "p2p.workers.gpu_check:main", spec, profile, 1, WITH_TORCH, prepare=PREPARE_WARP
        )
        outcome = scheduler.submit(job).result()
    found = outcome.result or {"problem": str(explain(outcome, {}))}
    if gpu_mb and found.get("device") == "the CPU":
        found = {"problem": f"No GPU has {gpu_mb} MB to spare."}
    if problem := found.get("problem"):
        return [Check("gpu", "warning", f"Trials train on the CPU. {problem}{_confinement_to_blame()}")]
    error = found["learner_error"]
    learner = Check(
        "gpu",
        "ok" if error < LEARNER_TOLERANCE else "error",
        f"a confined worker ran PPO on {found['device']}, to within {error:.0e} of the CPU's weights",
    )
    if problem := found.get("warp_problem"):
        return [learner, Check("mujoco warp", "warning", f"Physics runs on the CPU. {problem}")]
    agrees = found["position_error"] < POSITION_TOLERANCE and found["contact_error"] < CONTACT_TOLERANCE
    detail = (
        f"{GPU_ROBOT} trains at {found['warp_rate']:,.0f} steps a second, and {found['cpu_rate']:,.0f} on "
        f"one core; after a step, parts are within {1000 * found['position_error']:.2g} mm of the CPU's, and "
        f"{found['contact_error']:.1%} of contacts differ"
    )
    fix = "" if agrees else ". That is too far apart: train with --sim mujoco"
    return [learner, Check("mujoco warp", "ok" if agrees else "error", detail + fix)]


def _confinement_to_blame() -> str:
    code = "import torch; torch.ones(2, device='cuda').sum().item()"
    with suppress(subprocess.SubprocessError):
        subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, timeout=60, check=True)
        return " CUDA works outside the confinement, so the fault may be p2p's. Please report it."
    return ""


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
