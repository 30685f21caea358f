"""The jobs before and after a rung of a chained trial."""

from pathlib import Path
from typing import Any

import numpy as np

from p2p.envs.trajectory import Trajectory
from p2p.reward_templates.contract import Reward
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.chain import RUN_ON, entries, stages_along
from p2p.training.checkpoint import Checkpoint
from p2p.training.joined import join
from p2p.training.results import CHECKPOINT


def survey(job: JobContext) -> dict[str, Any]:
    """Where each stage begins in judged episodes, and how many of their failures are put down to it."""
    reward, trajectory = Reward(job.spec["reward"]), Trajectory.load(Path(job.spec["trajectory"]))
    assert reward.stages
    stages, dt = stages_along(reward, trajectory, job.beat), trajectory.robot.dt
    failures = np.zeros(len(reward.stages.names))
    for row, passed, times in zip(stages, job.spec["passes"], job.spec["failed_at"], strict=True):
        # The judge dates an unfinished stage from its start, which the reward may count to the one before.
        stuck = row.max() < len(failures) - 1
        frames = [len(row) - 1] if stuck or not times else [min(round(t / dt), len(row) - 1) for t in times]
        # A failure just after a stage begins is as likely to come from the state that it was handed.
        blamed = np.unique(row[[*frames, *(max(frame - round(RUN_ON / dt), 0) for frame in frames)]])
        failures[blamed] += (not passed) / len(blamed)
    return {"failures": failures, "entries": [entries(stages, index) for index in range(len(failures))]}


def join_stages(job: JobContext) -> dict[str, Any]:
    """It runs no reward code, but reads what that could have written."""
    joined = join({name: Checkpoint.load(job.folder / file) for name, file in job.spec["parts"]})
    joined.save(job.folder / CHECKPOINT)
    return {"steps": joined.header.steps, "seconds": joined.header.seconds}
