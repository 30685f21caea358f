"""The probes' worker: it runs them on copies of a trial, and only reads the trial's own files.

`ProbeContext` is what a probe is given. Its experiments watch a `Trainer` without changing what it does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from p2p.envs.arrays import on_host
from p2p.envs.catalog import Env
from p2p.envs.simulator import Simulator
from p2p.envs.trajectory import Trajectory
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.replay import replay
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.checkpoint import Checkpoint
from p2p.training.guide import Guide
from p2p.training.ppo import RolloutBuffer
from p2p.training.presets import PPOSettings
from p2p.training.tensors import section
from p2p.training.trainer import LearnerDiverged, Trainer
from p2p.triage_agent.probes import PROBES
from p2p.triage_agent.probes.registry import after, not_measured
from p2p.triage_agent.records import ProbeInput
from p2p.workers.train import assemble

MOST_STEPS, SMALL_ENVS, PLAY_ENVS = 16384, 8, 18
PLAY_STEPS = 160


def main(job: JobContext) -> dict[str, Any]:
    """Runs the named probes in order, until one is abnormal."""
    ctx, readings = ProbeContext(job), []
    for name in job.spec["probes"]:
        try:
            reading = PROBES[name].measure(ctx)
        except (CodeError, LearnerDiverged) as error:
            reading = not_measured(f"Training fails before it can be taken. {error}")
        readings.append(reading.model_dump() | {"probe": name})
        if reading.cause:
            break
    return {"readings": readings}


def returns(job: JobContext) -> dict[str, Any]:
    """What the reward, as it runs in training, pays for stored episodes: per episode and per step."""
    trainer, paid = _small(job), []
    reward, repeat = _judged_reward(trainer), trainer.env.repeat
    assert reward is not None
    for path in job.spec["trajectories"]:
        stored = Trajectory.load(Path(path))
        played = replay(reward, stored, job.beat)
        total = sum(played.returns().values())
        if repeat > 1 and stored.length.min() >= repeat:  # a term may pay more for training's longer step
            frames = {name: values[:, ::repeat] for name, values in stored.arrays.items()}
            coarse = Trajectory(trainer.env.robot, frames, stored.length // repeat, stored.seeds)
            played = replay(reward, coarse, job.beat)
        step = sum(played.returns().values()) / max(played.counted.sum(1).mean(), 1)
        paid.append({"episode": total, "step": step})
    return {"returns": paid}


def _judged_reward(trainer: Trainer) -> Reward | None:
    """At the end of any curriculum, where a new trainer's is at its start."""
    if reward := trainer.env.reward:
        reward.set_level(1.0)
    return reward


@dataclass(frozen=True)
class NetworkChange:
    gradient: float | None
    """Its mean norm as the optimizer got it. None if the optimizer never stepped."""
    moved: float
    """The largest change of any weight."""


@dataclass(frozen=True)
class RecordedUpdate:
    """One update. Arrays are (steps, envs, ...), and the policy is the one that acted."""

    trainer: Trainer
    buffer: RolloutBuffer
    optimizer_steps: int
    actor: NetworkChange
    critic: NetworkChange
    kl: float
    """Between the policy before and after."""
    std: np.ndarray
    noise: np.ndarray
    """The sampled actions' distance from the policy's mean, in its standard deviations."""
    log_ratio: np.ndarray
    """The policy's log-probability of each action, less the stored one. Before any step it should be 0."""
    paid: np.ndarray
    """The reward, as the environment gave it."""
    done: np.ndarray
    diverged: np.ndarray


@dataclass(frozen=True)
class Play:
    """Arrays are (steps, envs)."""

    terms: dict[str, np.ndarray]
    own_terms: list[str]
    """The names of the reward's, without the tracking terms that training adds."""
    done: np.ndarray
    ended: np.ndarray
    """By a termination, not by the time limit."""
    age: np.ndarray
    """Steps since the episode began."""
    clock: np.ndarray
    """The episode's time after the step, in seconds. One from a stored state began later than 0."""
    speed: np.ndarray
    """Forward, for a robot that travels. Otherwise the rate of its first joint."""
    effort: np.ndarray

    @property
    def reward(self) -> np.ndarray:
        return np.sum(list(self.terms.values()), axis=0)


def _record_steps(trainer: Trainer) -> list[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]]:
    """A list that gains each step's terms, and which environments were done, terminated and blown up."""
    steps, add = [], trainer.env.tally.add

    def keep(names: list[str], *columns: torch.Tensor) -> None:
        terms, done, ended, diverged = map(on_host, columns)
        steps.append((dict(zip(names, terms.astype(float), strict=True)), done, ended, diverged))
        add(names, *columns)

    trainer.env.tally.add = keep  # type: ignore[method-assign, assignment]
    return steps


def record_update(trainer: Trainer) -> RecordedUpdate:
    network, optimizer, steps = trainer.ppo.network, trainer.ppo.optimizer, _record_steps(trainer)
    critic = [name for name in network.weights if "value_net" in name]
    actor = [name for name in network.weights if name not in critic and name != "log_std"]
    norms: list[list[float]] = []
    buffers: list[RolloutBuffer] = []

    def note_norms(_: None) -> None:
        norms.append(
            [math.hypot(*(float(network.grads[n].norm()) for n in names)) for names in (actor, critic)]
        )

    def note_buffer(buffer: RolloutBuffer) -> RolloutBuffer:
        buffers.append(buffer)
        return buffer

    after(optimizer, "apply", note_norms)
    after(trainer.ppo, "collect", note_buffer)
    before = network.flat.clone()
    trainer.update()
    moved = {
        name: float(change.max()) for name, change in network.named((network.flat - before).abs()).items()
    }
    [buffer] = buffers

    def normal() -> torch.distributions.Normal:
        mean = network.actor(buffer.observations.flatten(0, 1)).view_as(buffer.actions)
        return torch.distributions.Normal(mean, network.log_std.exp(), validate_args=False)

    new = normal()
    network.flat.copy_(before)
    old = normal()
    gradients = np.mean(norms, axis=0).tolist() if norms else [None, None]
    terms, done, _, diverged = zip(*steps, strict=True)
    return RecordedUpdate(
        trainer,
        buffer,
        len(norms),
        NetworkChange(gradients[0], max(moved[name] for name in actor)),
        NetworkChange(gradients[1], max(moved[name] for name in critic)),
        float(torch.distributions.kl_divergence(old, new).sum(2).mean().nan_to_num(1e9, 1e9)),
        old.scale[0, 0].numpy(),
        ((buffer.actions - old.loc) / old.scale).numpy(),
        (old.log_prob(buffer.actions).sum(2) - buffer.log_probs).numpy(),
        np.array([sum(step.values()) for step in terms]),
        np.array(done),
        np.array(diverged),
    )


def play(
    trainer: Trainer, checkpoint: Checkpoint | None, log_std: float, beat: Callable[[], None]
) -> dict[str, Play]:
    """A third of the environments each. With no checkpoint, the policy is the noise."""
    env, steps, rng = trainer.env, _record_steps(trainer), np.random.default_rng(0)
    third, (low, high) = env.num_envs // 3, map(on_host, env.bounds)
    groups = {name: slice(i * third, (i + 1) * third) for i, name in enumerate(("idle", "noise", "policy"))}
    actor = checkpoint.actor() if checkpoint else None
    if checkpoint and env.curriculum:
        env.curriculum.restore(section(checkpoint.arrays, "env/curriculum"))
    if actor and actor.residual and env.controller:  # training takes the network's own output
        (weight, bias), scale = actor.layers[-1], env.controller.scale
        actor = replace(
            actor, layers=[*actor.layers[:-1], (weight / scale[:, None], bias / scale)], residual=False
        )
    observation, age, rows = env.reset(), np.zeros(env.num_envs, int), []
    # A stock reward's simulator has no State, but Gymnasium's robots all have x as their first coordinate.
    speeds = "root_lin_vel" if env.reward and env.sim.robot.freedoms else "qvel"
    for _ in range(PLAY_STEPS):
        action = rng.normal(0, math.exp(log_std), (env.num_envs, len(low)))
        action[groups["idle"]] = 0
        if actor:
            action[groups["policy"]] = np.nan_to_num(actor(observation[groups["policy"]].numpy()))
        action = np.clip(action, low, high).astype(np.float32)
        clock = (env.sim.read("time") if env.reward else age * env.robot.dt) + env.robot.dt
        observation, _, done, _ = env.step(torch.from_numpy(action))
        effort = np.square(env.sim.read("action") if env.controller else action).sum(1)
        rows.append((age + 1, clock, env.sim.read(speeds)[:, 0], effort))
        age = (age + 1) * ~done.numpy()
        beat()
    terms, done, ended, _ = zip(*steps, strict=True)
    columns = [np.array(column) for column in (done, ended, *zip(*rows, strict=True))]
    return {
        name: Play(
            {term: np.array([step[term][envs] for step in terms]) for term in terms[0]},
            env.reward.term_names if env.reward else list(terms[0]),
            *(column[:, envs] for column in columns),
        )
        for name, envs in groups.items()
    }


def _small(job: JobContext, envs: int = SMALL_ENVS) -> Trainer:
    return assemble(job, PPOSettings(**job.spec["ppo"]).changed({"n_envs": envs, "n_steps": 16}))


class ProbeContext:
    """What a probe works with: fresh copies of the trial, and experiments that several probes share."""

    def __init__(self, job: JobContext) -> None:
        self.job, self.folder = job, job.folder
        self.settings = PPOSettings(**job.spec["ppo"])
        self.brief = ProbeInput(**job.spec["brief"])
        self.preset = self.brief.preset
        self.on_mujoco = Env(**job.spec["env"]).backend.name == "mujoco"
        self.checkpoint = Checkpoint.load(self.brief.checkpoint) if self.brief.checkpoint else None

    def resumed(self) -> Trainer:
        """The trial as it would train on."""
        trainer = assemble(self.job, self.settings)
        if self.checkpoint and self.brief.chained:  # its saved episodes are those of one stage alone
            trainer.start_from(self.checkpoint)
        elif self.checkpoint:
            trainer.restore(self.checkpoint)
        elif parent := self.job.spec["parent"]:
            trainer.start_from(Checkpoint.load(Path(parent)))
        return trainer

    def small(self, envs: int = SMALL_ENVS) -> Trainer:
        """Untrained, with few environments and short rollouts."""
        return _small(self.job, envs)

    def twin(self) -> Simulator:
        """The simulator of `small`, straight from the robot's model file. Its seed draws the same masses."""
        stock = self.job.spec["reward"] is None
        quick = self.settings.quick_physics and not stock
        env = Env(**self.job.spec["env"])
        guide, seed = self.job.spec["guide"], self.job.spec["seed"]
        tumbling = bool(guide and Guide.load(Path(guide), env.describe()).tumbles)
        return env.open(SMALL_ENVS, seed, 1, stock, not stock, quick, training=True, tumbling=tumbling)

    @cached_property
    def update(self) -> RecordedUpdate:
        """The trial's next update. One too large to be quick is cut down to fewer environments."""
        if self.settings.steps_per_update <= MOST_STEPS:
            return record_update(self.resumed())
        trainer = assemble(self.job, self.settings.changed({"n_envs": MOST_STEPS // self.settings.n_steps}))
        if self.checkpoint:
            trainer.start_from(self.checkpoint)
        return record_update(trainer)

    @cached_property
    def first_update(self) -> RecordedUpdate:
        """A small one of the untrained trial, before its learning rate has adapted."""
        return record_update(self.small())

    @cached_property
    def play(self) -> dict[str, Play]:
        """The training environment under `idle` (an output of 0), `noise` (the preset's) and the `policy`."""
        return play(self.small(PLAY_ENVS), self.checkpoint, self.preset.log_std_init, self.job.beat)

    @cached_property
    def term_returns(self) -> dict[str, dict[str, float]]:
        """Each term's sum over a judged episode, for the `policy` and for doing nothing (`idle`)."""
        if not (reward := _judged_reward(self.small())):
            return self.brief.stock_returns
        torch.manual_seed(0)
        return {
            name: replay(reward, Trajectory.load(path), self.job.beat).returns()
            for name, path in self.brief.trajectories.items()
        }
