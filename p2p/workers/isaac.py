"""Moves the jobs that need an Isaac Lab task into Isaac Lab's interpreter."""

from dataclasses import replace

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac.install import task_modules
from p2p.envs.isaac.tasks import FOLDER_VARIABLE, GPU_MB_PER_ENV, task_folder
from p2p.scheduler.job import Job
from p2p.workers.errors import JobFailed

RUNTIME = "p2p.envs.isaac.install:runtime"
PRELOAD = (
    "p2p.envs.isaac.worker",
    "p2p.workers.train",
    "p2p.workers.evaluate",
    "p2p.workers.reward",
    "p2p.workers.render",
)
# These read only stored episodes.
WITHOUT_SIMULATOR = ("p2p.workers.judge:main", "p2p.workers.reward:step_rewards")
STALL_FACTOR, MEMORY_FACTOR = 6, 2
"""Times the usual limits. Building a scene shows no progress, and CUDA's libraries are large."""


def in_isaac_lab(job: Job, env: Env) -> Job:
    if job.entry in WITHOUT_SIMULATOR:
        return job
    try:
        folder = task_folder(env.id, env.kwargs)
    except EnvError as error:
        raise JobFailed("setup", str(error)) from error
    usual, variables = (
        job.profile,
        {FOLDER_VARIABLE: str(folder), "P2P_ISAAC_TASKS": ",".join(task_modules())},
    )
    profile = replace(
        usual,
        read=(*usual.read, folder),
        env={**usual.env, **variables, "CUDA_VISIBLE_DEVICES": ""},  # until a GPU is booked
        gl=False,
        memory_mb=MEMORY_FACTOR * usual.memory_mb,
        stall_seconds=usual.stall_seconds and STALL_FACTOR * usual.stall_seconds,
        gpu_mb=usual.gpu_mb and usual.gpu_mb + GPU_MB_PER_ENV * job.spec["ppo"]["n_envs"],
        waits_for_gpu=bool(usual.gpu_mb),
    )
    return replace(
        job, profile=profile, preload=PRELOAD, runtime=RUNTIME, prepare="p2p.envs.isaac.worker:prepare"
    )
