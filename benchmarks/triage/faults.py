"""The benchmark's faults, and the cause that each should be found as.

Each is a worker plug-in that breaks a new `Trainer`. Triage was developed on those of `TRUTH`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from p2p.envs.simulator import Law, StepResult
from p2p.training.checkpoint import Checkpoint
from p2p.training.ppo import RolloutBuffer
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
    sim: Any = trainer.env.sim
    sim.batch.expand(field)[:] *= factor
    if sim.randomiser and field in sim.randomiser.nominal:
        sim.randomiser.nominal[field] *= factor
    sim.batch.set_const()


def _alter_actions(trainer: Trainer, alter: Callable[[np.ndarray], np.ndarray]) -> None:
    """MuJoCo's `step` goes through `follow`, as a controller does."""
    sim: Any = trainer.env.sim
    follow = sim.follow
    sim.follow = lambda law, steps: follow(lambda read: alter(law(read)), steps)


def _scale_actions(trainer: Trainer, factor: float) -> None:
    _alter_actions(trainer, lambda action: np.clip(factor * action, -1, 1))


def skipped_steps(trainer: Trainer) -> None:
    optimizer: Any = trainer.ppo.optimizer
    step, calls = optimizer.step, itertools.count()
    optimizer.step = lambda *arguments: step(*arguments) if next(calls) % 50 == 0 else None


def actor_left_out(trainer: Trainer) -> None:
    optimizer: Any = trainer.ppo.optimizer
    apply, weights = optimizer.apply, trainer.ppo.network.weights
    frozen = {name: values.clone() for name, values in weights.items() if "value_net" not in name}

    def critic_alone(rate: float) -> None:
        for name, values in frozen.items():
            values.copy_(weights[name])
        apply(rate)
        for name, values in frozen.items():
            weights[name].copy_(values)

    optimizer.apply = critic_alone


def tiny_rate(trainer: Trainer) -> None:
    trainer.learning_rate = lambda: 1e-6  # type: ignore[method-assign]


def huge_rate(trainer: Trainer) -> None:
    trainer.learning_rate = lambda: 0.2  # type: ignore[method-assign]


def stale_log_probs(trainer: Trainer) -> None:
    def shuffle(buffer: RolloutBuffer) -> RolloutBuffer:
        buffer.log_probs = buffer.log_probs.roll(1, 0) - 3.0
        return buffer

    after(trainer.ppo, "collect", shuffle)


def muted_sampler(trainer: Trainer) -> None:
    collect, network = trainer.ppo.collect, trainer.ppo.network

    def muted(*arguments: Any) -> RolloutBuffer:
        network.log_std.add_(math.log(0.02))
        buffer = collect(*arguments)
        network.log_std.sub_(math.log(0.02))
        return buffer

    trainer.ppo.collect = muted  # type: ignore[method-assign, assignment]


def huge_std(trainer: Trainer) -> None:
    trainer.ppo.network.log_std.fill_(3.0)


def no_discount(trainer: Trainer) -> None:
    trainer.ppo.gamma = 0.0


def normaliser_not_saved(trainer: Trainer) -> None:
    def forget(saved: Checkpoint) -> Checkpoint:
        saved.arrays["obs_rms/mean"][:], saved.arrays["obs_rms/var"][:] = 0, 1
        return saved

    after(trainer, "checkpoint", forget)


def nan_observation(trainer: Trainer) -> None:
    def spoil(step: Any) -> Any:
        if trainer.steps > 20_000:
            step.observation[0, 3] = np.nan
        return step

    after(trainer.env, "step", spoil)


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
    """Advantages are flattened env-major and all else time-major, so each action gets another's credit."""
    learn = trainer.ppo.learn

    def misaligned(buffer: RolloutBuffer, rate: float) -> dict[str, float]:
        buffer.advantages = buffer.advantages.T.reshape(buffer.advantages.shape)
        return learn(buffer, rate)

    trainer.ppo.learn = misaligned  # type: ignore[method-assign]


def swapped_legs(trainer: Trainer) -> None:
    """The training simulator takes its motors in another order: front leg first, not back leg first."""
    _alter_actions(trainer, lambda action: np.roll(action, action.shape[1] // 2, axis=1))


def integer_rewards(trainer: Trainer) -> None:
    """The summed reward passes through an integer array on its way to the learner, losing its fraction."""
    after(trainer.env, "step", lambda step: step._replace(reward=step.reward.long().float()))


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
