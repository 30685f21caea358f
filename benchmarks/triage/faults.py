"""The faults that triage was developed on. Each is a worker plug-in that breaks a new `Trainer`."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from p2p.training.checkpoint import Checkpoint
from p2p.training.trial import Trainer


def _wrap(owner: Any, method: str, change: Callable[[Any], Any]) -> None:
    inner = getattr(owner, method)
    setattr(owner, method, lambda *arguments: change(inner(*arguments)))


def _scale_term(trial: Trainer, name: str, factor: float, offset: float = 0.0) -> None:
    reward = trial.env.reward
    assert reward is not None

    def scale(rows: torch.Tensor) -> torch.Tensor:
        index = reward.term_names.index(name)
        rows[index] = factor * rows[index] + offset
        return rows

    _wrap(reward, "terms", scale)


def _scale_model(trial: Trainer, field: str, factor: float) -> None:
    batch = trial.env.sim.batch  # type: ignore[attr-defined]
    batch.expand(field)[:] *= factor
    batch.set_const()


def _scale_actions(trial: Trainer, factor: float) -> None:
    step = trial.env.sim.step
    trial.env.sim.step = lambda action: step(np.clip(factor * action, -1, 1))  # type: ignore[method-assign]


def skipped_steps(trial: Trainer) -> None:
    optimizer, calls = trial.model.policy.optimizer, itertools.count()
    step = optimizer.step
    optimizer.step = lambda: step() if next(calls) % 50 == 0 else None  # type: ignore[method-assign, assignment]


def actor_left_out(trial: Trainer) -> None:
    policy = trial.model.policy
    kept = [weights for name, weights in policy.named_parameters() if "value_net" in name]
    policy.optimizer = torch.optim.Adam(kept, **policy.optimizer_kwargs)


def tiny_rate(trial: Trainer) -> None:
    trial.model.lr_schedule = lambda _: 1e-6


def huge_rate(trial: Trainer) -> None:
    trial.model.lr_schedule = lambda _: 0.2


def stale_log_probs(trial: Trainer) -> None:
    def shuffle(result: bool) -> bool:
        stored = trial.model.rollout_buffer.log_probs
        stored[:] = np.roll(stored, 1, axis=0) - 3.0
        return result

    _wrap(trial.model, "collect_rollouts", shuffle)


def muted_sampler(trial: Trainer) -> None:
    collect, log_std = trial.model.collect_rollouts, trial.model.policy.log_std

    def muted(*arguments: Any) -> bool:
        log_std.data += math.log(0.02)
        result = collect(*arguments)
        log_std.data -= math.log(0.02)
        return result

    trial.model.collect_rollouts = muted  # type: ignore[method-assign, assignment]


def huge_std(trial: Trainer) -> None:
    trial.model.policy.log_std.data.fill_(3.0)


def no_discount(trial: Trainer) -> None:
    trial.model.gamma = trial.model.rollout_buffer.gamma = 0.0


def normaliser_not_saved(trial: Trainer) -> None:
    def forget(saved: Checkpoint) -> Checkpoint:
        saved.arrays["obs_rms/mean"][:], saved.arrays["obs_rms/var"][:] = 0, 1
        return saved

    _wrap(trial, "checkpoint", forget)


def nan_observation(trial: Trainer) -> None:
    def spoil(step: Any) -> Any:
        if trial.steps > 20_000:
            step[0][0, 3] = np.nan
        return step

    _wrap(trial.env, "step_wait", spoil)


def weak_actions(trial: Trainer) -> None:
    _scale_actions(trial, 0.05)


def long_time_step(trial: Trainer) -> None:
    _scale_model(trial, "opt.timestep", 4.0)


def ice(trial: Trainer) -> None:
    _scale_model(trial, "geom_friction", 0.01)


def short_episodes(trial: Trainer) -> None:
    trial.env._seconds = 4 * trial.env.sim.robot.dt


def flipped_term(trial: Trainer) -> None:
    _scale_term(trial, "speed", -1.0)


def drowning_term(trial: Trainer) -> None:
    _scale_term(trial, "effort", 1000.0)


def living_costs(trial: Trainer) -> None:
    _scale_term(trial, "upright", 1.0, offset=-2.5)


def dead_reward(trial: Trainer) -> None:
    _wrap(trial.env.reward, "terms", torch.zeros_like)


TRUTH: dict[Callable[[Any], None], str] = {
    skipped_steps: "optimizer_skips",
    actor_left_out: "actor_frozen",
    tiny_rate: "steps_too_small",
    huge_rate: "steps_too_large",
    stale_log_probs: "stale_log_probs",
    muted_sampler: "noise_mismatch",
    huge_std: "too_much_noise",
    no_discount: "wrong_discount",
    normaliser_not_saved: "normaliser_drift",
    nan_observation: "observation_not_finite",
    weak_actions: "wrong_action_scale",
    long_time_step: "wrong_time_step",
    ice: "wrong_friction",
    short_episodes: "episodes_cut_short",
    flipped_term: "term_sign_flipped",
    drowning_term: "term_drowns_others",
    living_costs: "falling_pays",
    dead_reward: "reward_is_flat",
}
