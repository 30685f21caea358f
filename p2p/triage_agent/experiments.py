"""Watches a trial at work. Nothing here changes what it does."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from p2p.envs.rollout import action_bounds
from p2p.training.checkpoint import Checkpoint
from p2p.training.trial import Trainer

PLAY_STEPS = 160


@dataclass(frozen=True)
class Network:
    gradient: float | None
    """Its mean norm as the optimizer got it. None if the optimizer never stepped."""
    moved: float
    """The largest change of any weight."""


@dataclass(frozen=True)
class Recording:
    """One update. Arrays are (steps, envs, ...), and the policy is the one that acted."""

    trial: Trainer
    optimizer_steps: int
    actor: Network
    critic: Network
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
    done: np.ndarray
    ended: np.ndarray
    """By a termination, not by the time limit."""
    age: np.ndarray
    """Steps since the episode began."""
    speed: np.ndarray
    """Forward, for a robot that travels. Otherwise the rate of its first joint."""
    effort: np.ndarray

    @property
    def reward(self) -> np.ndarray:
        return np.sum(list(self.terms.values()), axis=0)


def _tap(trial: Trainer) -> list[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]]:
    """Gains each step's terms, and who was done, was terminated and blew up."""
    steps, add = [], trial.env.tally.add

    def keep(names: list[str], terms: np.ndarray, done: Any, ended: Any, diverged: Any) -> None:
        steps.append((dict(zip(names, terms.astype(float), strict=True)), done, ended, diverged))
        add(names, terms, done, ended, diverged)

    trial.env.tally.add = keep  # type: ignore[method-assign]
    return steps


def record(trial: Trainer) -> Recording:
    policy, buffer, steps = trial.model.policy, trial.model.rollout_buffer, _tap(trial)
    named = dict(policy.named_parameters())
    critic = [name for name in named if "value_net" in name]
    actor = [name for name in named if name not in critic and name != "log_std"]
    norms: list[list[float]] = []

    def norm(names: list[str]) -> float:
        return math.hypot(*(float(g.norm()) for name in names if (g := named[name].grad) is not None))

    policy.optimizer.register_step_pre_hook(lambda *_: norms.append([norm(actor), norm(critic)]))
    before = {name: value.clone() for name, value in policy.state_dict().items()}
    trial.update()
    moved = {name: float((value.detach() - before[name]).abs().max()) for name, value in named.items()}
    observations, actions = (torch.as_tensor(a).flatten(0, 1) for a in (buffer.observations, buffer.actions))

    def normal() -> torch.distributions.Normal:
        mean = policy.action_net(policy.mlp_extractor.policy_net(observations))
        return torch.distributions.Normal(mean, policy.log_std.exp(), validate_args=False)

    with torch.no_grad():
        new = normal()
        policy.load_state_dict(before)
        old = normal()
    gradients = np.mean(norms, axis=0).tolist() if norms else [None, None]
    terms, done, _, diverged = zip(*steps, strict=True)
    return Recording(
        trial,
        len(norms),
        Network(gradients[0], max(moved[name] for name in actor)),
        Network(gradients[1], max(moved[name] for name in critic)),
        float(torch.distributions.kl_divergence(old, new).sum(1).mean().nan_to_num(1e9, 1e9)),
        old.scale[0].numpy(),
        ((actions - old.loc) / old.scale).numpy().reshape(buffer.actions.shape),
        old.log_prob(actions).sum(1).numpy().reshape(buffer.log_probs.shape) - buffer.log_probs,
        np.array([sum(step.values()) for step in terms]),
        np.array(done),
        np.array(diverged),
    )


def play(
    trial: Trainer, checkpoint: Checkpoint | None, log_std: float, beat: Callable[[], None]
) -> dict[str, Play]:
    """A third of the environments each. With no checkpoint, the policy is the noise."""
    env, steps, rng = trial.env, _tap(trial), np.random.default_rng(0)
    third, (low, high) = env.num_envs // 3, action_bounds(env.sim.robot)
    groups = {name: slice(i * third, (i + 1) * third) for i, name in enumerate(("idle", "noise", "policy"))}
    actor = checkpoint.actor() if checkpoint else None
    observation, age, rows = env.reset(), np.zeros(env.num_envs, int), []
    # A stock reward's simulator has no State, but Gymnasium's robots all have x as their first coordinate.
    speeds = "root_lin_vel" if env.reward and env.sim.robot.freedoms else "qvel"
    for _ in range(PLAY_STEPS):
        action = rng.normal(0, math.exp(log_std), (env.num_envs, len(low)))
        action[groups["idle"]] = 0
        if actor:
            action[groups["policy"]] = np.nan_to_num(actor(observation[groups["policy"]]))
        action = np.clip(action, low, high).astype(np.float32)
        observation, _, done, _ = env.step(action)  # type: ignore[assignment]
        rows.append((age + 1, env.sim.read(speeds)[:, 0], np.square(action).sum(1)))
        age = (age + 1) * ~done
        beat()
    terms, done, ended, _ = zip(*steps, strict=True)
    columns = [np.array(column) for column in (done, ended, *zip(*rows, strict=True))]
    return {
        name: Play(
            {term: np.array([step[term][envs] for step in terms]) for term in terms[0]},
            *(column[:, envs] for column in columns),
        )
        for name, envs in groups.items()
    }
