"""The benchmark's faults, and the cause that each should be found as.

Each is a worker plug-in that breaks a new `Trainer`. Triage was developed on those of `TRUTH`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from p2p.envs.simulator import Law, StepResult
from p2p.training.checkpoint import Checkpoint
from p2p.training.trainer import Trainer
from p2p.triage_agent.probes.registry import after


def _scale_term(trainer: Trainer, name: str, factor: float, offset: float = 0.0) -> None:
    reward = trainer.env.reward
    assert reward is not None

    def scale(rows: torch.Tensor) -> torch.Tensor:
        index = reward.term_names.index(name)
        rows[index] = factor * rows[index] + offset
        return rows

    after(reward, "terms", scale)


def _scale_model(trainer: Trainer, field: str, factor: float) -> None:
    batch = trainer.env.sim.batch  # type: ignore[attr-defined]
    batch.expand(field)[:] *= factor
    batch.set_const()


def _alter_actions(trainer: Trainer, alter: Callable[[np.ndarray], np.ndarray]) -> None:
    """MuJoCo's `step` goes through `follow`, as a controller does."""
    sim: Any = trainer.env.sim
    follow = sim.follow
    sim.follow = lambda law, steps: follow(lambda *joints: alter(law(*joints)), steps)


def _scale_actions(trainer: Trainer, factor: float) -> None:
    _alter_actions(trainer, lambda action: np.clip(factor * action, -1, 1))


def skipped_steps(trainer: Trainer) -> None:
    optimizer, calls = trainer.model.policy.optimizer, itertools.count()
    step = optimizer.step
    optimizer.step = lambda: step() if next(calls) % 50 == 0 else None  # type: ignore[method-assign, assignment]


def actor_left_out(trainer: Trainer) -> None:
    policy = trainer.model.policy
    kept = [weights for name, weights in policy.named_parameters() if "value_net" in name]
    policy.optimizer = torch.optim.Adam(kept, **policy.optimizer_kwargs)


def tiny_rate(trainer: Trainer) -> None:
    trainer.model.lr_schedule = lambda _: 1e-6


def huge_rate(trainer: Trainer) -> None:
    trainer.model.lr_schedule = lambda _: 0.2


def stale_log_probs(trainer: Trainer) -> None:
    def shuffle(result: bool) -> bool:
        stored = trainer.model.rollout_buffer.log_probs
        stored[:] = np.roll(stored, 1, axis=0) - 3.0
        return result

    after(trainer.model, "collect_rollouts", shuffle)


def muted_sampler(trainer: Trainer) -> None:
    collect, log_std = trainer.model.collect_rollouts, trainer.model.policy.log_std

    def muted(*arguments: Any) -> bool:
        log_std.data += math.log(0.02)
        result = collect(*arguments)
        log_std.data -= math.log(0.02)
        return result

    trainer.model.collect_rollouts = muted  # type: ignore[method-assign, assignment]


def huge_std(trainer: Trainer) -> None:
    trainer.model.policy.log_std.data.fill_(3.0)


def no_discount(trainer: Trainer) -> None:
    trainer.model.gamma = trainer.model.rollout_buffer.gamma = 0.0


def normaliser_not_saved(trainer: Trainer) -> None:
    def forget(saved: Checkpoint) -> Checkpoint:
        saved.arrays["obs_rms/mean"][:], saved.arrays["obs_rms/var"][:] = 0, 1
        return saved

    after(trainer, "checkpoint", forget)


def nan_observation(trainer: Trainer) -> None:
    def spoil(step: Any) -> Any:
        if trainer.steps > 20_000:
            step[0][0, 3] = np.nan
        return step

    after(trainer.env, "step_wait", spoil)


def weak_actions(trainer: Trainer) -> None:
    _scale_actions(trainer, 0.05)


def long_time_step(trainer: Trainer) -> None:
    _scale_model(trainer, "opt.timestep", 4.0)


def ice(trainer: Trainer) -> None:
    _scale_model(trainer, "geom_friction", 0.01)


def short_episodes(trainer: Trainer) -> None:
    trainer.env._seconds = 4 * trainer.env.sim.robot.dt


def flipped_term(trainer: Trainer) -> None:
    _scale_term(trainer, "speed", -1.0)


def drowning_term(trainer: Trainer) -> None:
    _scale_term(trainer, "effort", 1000.0)


def living_costs(trainer: Trainer) -> None:
    _scale_term(trainer, "upright", 1.0, offset=-2.5)


def dead_reward(trainer: Trainer) -> None:
    after(trainer.env.reward, "terms", torch.zeros_like)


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


def misaligned_advantages(trainer: Trainer) -> None:
    """Advantages are flattened time-major and all else env-major, so each action gets another's credit."""
    model, train = trainer.model, trainer.model.train

    def misaligned_train() -> None:
        buffer = model.rollout_buffer
        buffer.advantages = buffer.advantages.reshape(buffer.n_envs, buffer.buffer_size).T.copy()
        train()

    model.train = misaligned_train  # type: ignore[method-assign]


def swapped_legs(trainer: Trainer) -> None:
    """The training simulator takes its motors in another order: front leg first, not back leg first."""
    _alter_actions(trainer, lambda action: np.roll(action, action.shape[1] // 2, axis=1))


def integer_rewards(trainer: Trainer) -> None:
    """The summed reward passes through an integer array on its way to the learner, losing its fraction."""
    env, step_wait = trainer.env, trainer.env.step_wait

    def truncated_step_wait() -> VecEnvStepReturn:
        obs, rewards, dones, infos = step_wait()
        return obs, rewards.astype(np.int64).astype(rewards.dtype), dones, infos

    env.step_wait = truncated_step_wait  # type: ignore[method-assign]


def stale_observations(trainer: Trainer) -> None:
    """The observation is refreshed on reset but not on step, so the policy sees only the start state."""
    sim, follow = trainer.env.sim, trainer.env.sim.follow

    def stale_follow(law: Law, steps: int) -> StepResult:
        cached = sim.observation.copy()
        result = follow(law, steps)
        sim.observation[:] = cached
        return result

    sim.follow = stale_follow  # type: ignore[method-assign]


# Their author never saw triage. Each was given the nearest registered cause before it was first run.
HELD_OUT: dict[Callable[[Any], None], str] = {
    misaligned_advantages: "wrong_advantages",
    swapped_legs: "actions_garbled",
    integer_rewards: "reward_lost",
    stale_observations: "observations_garbled",
}
