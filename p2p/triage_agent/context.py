"""What a probe works with: fresh copies of the trial, and experiments that several probes share."""

from functools import cached_property
from pathlib import Path

import torch

from p2p.envs.catalog import Env
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Trajectory
from p2p.reward_templates.replay import replay
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.checkpoint import Checkpoint
from p2p.training.presets import PPOSettings
from p2p.training.trial import Trainer
from p2p.triage_agent.experiments import Play, Recording, play, record
from p2p.triage_agent.probe_input import ProbeInput
from p2p.workers.train import assemble

MOST_STEPS, SMALL_ENVS, PLAY_ENVS = 16384, 8, 18


class ProbeContext:
    def __init__(self, job: JobContext) -> None:
        self.job, self.folder = job, job.folder
        self.settings = PPOSettings(**job.spec["ppo"])
        self.brief = ProbeInput(**job.spec["brief"])
        self.preset = self.brief.preset
        self.in_isaac_lab = Env(**job.spec["env"]).simulator == "isaac"
        self.checkpoint = Checkpoint.load(self.brief.checkpoint) if self.brief.checkpoint else None

    def resumed(self) -> Trainer:
        """The trial as it would train on."""
        trial = assemble(self.job, self.settings)
        if self.checkpoint:
            trial.restore(self.checkpoint)
        elif parent := self.job.spec["parent"]:
            trial.start_from(Checkpoint.load(Path(parent)))
        return trial

    def small(self, envs: int = SMALL_ENVS) -> Trainer:
        """Untrained, with few environments and short rollouts."""
        return assemble(self.job, self.settings.changed({"n_envs": envs, "n_steps": 16}))

    def twin(self) -> Simulator:
        """The simulator of `small`, straight from the robot's model file. Its seed draws the same masses."""
        stock = self.job.spec["reward"] is None
        quick = self.settings.quick_physics and not stock
        env = Env(**self.job.spec["env"])
        return env.open(
            SMALL_ENVS, self.job.spec["seed"], stock=stock, state=not stock, quick=quick, training=True
        )

    @cached_property
    def update(self) -> Recording:
        """The trial's next update. One too large to be quick is cut down to fewer environments."""
        if self.settings.steps_per_update <= MOST_STEPS:
            return record(self.resumed())
        trial = assemble(self.job, self.settings.changed({"n_envs": MOST_STEPS // self.settings.n_steps}))
        if self.checkpoint:
            trial.start_from(self.checkpoint)
        return record(trial)

    @cached_property
    def first_update(self) -> Recording:
        """A small one of the untrained trial, before its learning rate has adapted."""
        return record(self.small())

    @cached_property
    def play(self) -> dict[str, Play]:
        """The training environment under `idle` (no action), `noise` (the preset's) and the `policy`."""
        return play(self.small(PLAY_ENVS), self.checkpoint, self.preset.log_std_init, self.job.beat)

    @cached_property
    def earnings(self) -> dict[str, dict[str, float]]:
        """Each term's sum over a judged episode, for the `policy` and for doing nothing (`idle`)."""
        if not (reward := self.small().env.reward):
            return self.brief.stock_returns
        torch.manual_seed(0)
        return {
            name: replay(reward, Trajectory.load(path), self.job.beat).returns()
            for name, path in self.brief.trajectories.items()
        }
