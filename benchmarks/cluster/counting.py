"""A cheap stand-in for a trial. Its checkpoint lists every step taken, so a lost or doubled one shows."""

import json
import os
import time
from pathlib import Path
from typing import Any

from p2p.scheduler.job import Job, Profile
from p2p.scheduler.sandbox.context import JobContext

CHECKPOINT = "checkpoint"


def make_job(folder: Path, steps: int, pause: float = 0.05, ballast_kb: int = 0, cores: int = 1) -> Job:
    """`ballast_kb` brings the checkpoint to a real one's size."""
    spec = {"steps": steps, "pause": pause, "ballast_kb": ballast_kb}
    return Job(folder, f"{__name__}:main", spec, Profile(), cores, portable=True, checkpoints=(CHECKPOINT,))


def taken(folder: Path) -> list[int]:
    path = folder / CHECKPOINT
    return json.loads(path.read_bytes().partition(b"\n")[0]) if path.exists() else []


def main(job: JobContext) -> dict[str, Any]:
    steps, ballast = taken(job.folder), os.urandom(job.spec["ballast_kb"] << 10)
    resumed_at, began, host = len(steps), time.time(), Path(os.environ["PYTHONUSERBASE"]).parent.name
    if os.fork() == 0:  # a child that nobody waits for, as careless code leaves
        time.sleep(3600)
    while len(steps) < job.spec["steps"] and not job.stopping:
        time.sleep(job.spec["pause"])
        steps.append(len(steps))
        job.emit({"step": steps[-1], "host": host, "pid": os.getpid()})
        (job.folder / "draft").write_bytes(json.dumps(steps).encode() + b"\n" + ballast)
        (job.folder / "draft").replace(job.folder / CHECKPOINT)
    return {"resumed_at": resumed_at, "host": host, "began": began, "ended": time.time(), "cores": job.cores}
