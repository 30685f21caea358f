"""Runs the code judge on a stored trajectory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from p2p.envs.catalog import Env
from p2p.envs.trajectory import Trajectory
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.scheduler.sandbox.context import JobContext


def main(job: JobContext) -> dict[str, Any]:
    trajectory = Trajectory.load(Path(job.spec["trajectory"]))
    # A stored episode names the clip's file where it was when the episode ran.
    clip = Env(**job.spec["env"]).conditions.clip
    trajectory = replace(trajectory, robot=replace(trajectory.robot, clip=clip))
    return CodeJudge(Criteria(**job.spec["criteria"])).judge(trajectory, job.beat).model_dump()
