"""Runs triage's probes on a copy of a trial. The trial's own files are only read."""

from pathlib import Path
from typing import Any

from p2p.envs.trajectory import Trajectory
from p2p.envs.user_code import CodeError
from p2p.reward_templates.replay import replay
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.trial import LearnerDiverged
from p2p.triage_agent.context import ProbeContext
from p2p.triage_agent.probes import PROBES
from p2p.triage_agent.probes.registry import not_measured


def main(job: JobContext) -> dict[str, Any]:
    """In order, until one is abnormal."""
    rig, readings = ProbeContext(job), []
    for name in job.spec["probes"]:
        try:
            reading = PROBES[name].measure(rig)
        except (CodeError, LearnerDiverged) as error:
            reading = not_measured(f"Training fails before it can be taken. {error}")
        readings.append(reading.model_dump() | {"probe": name})
        if reading.cause:
            break
    return {"readings": readings}


def earnings(job: JobContext) -> dict[str, Any]:
    """What the reward, as it runs in training, pays for stored episodes: per episode and per step."""
    reward, paid = ProbeContext(job).small().env.reward, []
    assert reward is not None
    for path in job.spec["trajectories"]:
        played = replay(reward, Trajectory.load(Path(path)), job.beat)
        total = sum(played.returns().values())
        paid.append({"episode": total, "step": total / max(played.counted.sum(1).mean(), 1)})
    return {"returns": paid}
