"""Builds a trial in a worker, the same way for training and for probes."""

import os
from pathlib import Path
from pkgutil import resolve_name

from p2p.envs.catalog import Env
from p2p.jobs.probes import CORRECTIONS
from p2p.reward_templates.contract import Reward
from p2p.scheduler.context import JobContext
from p2p.training.presets import PPOSettings
from p2p.training.starts import Starts
from p2p.training.trial import Trial


def assemble(job: JobContext, settings: PPOSettings) -> Trial:
    """Untrained. The person's plug-ins act on it first, then triage's corrections."""
    spec = job.spec
    reward = Reward(spec["reward"]) if spec["reward"] is not None else None
    trial = Trial(
        Env(**spec["env"]), reward, settings, spec["seed"], min(spec["threads"], job.cores), job.beat
    )
    if spec.get("starts"):
        trial.env.starts = Starts.load(Path(spec["starts"]))
    for plugin in filter(None, os.environ.get("P2P_WORKER_PLUGINS", "").split(",")):
        resolve_name(plugin)(trial)
    for mend in spec["mends"]:
        CORRECTIONS[mend["correction"]].mend(trial, mend["value"])
    return trial
