"""Whether actions are sampled as the policy says, and with a useful amount of noise."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.envs.rollout import action_bounds
from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    after,
    fix_for,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext


@fix_for("the stored log-probabilities", restarts=True)
def recompute_log_probs(context: FixContext) -> Change:
    """Take each rollout's log-probabilities from the policy itself."""
    return Change("Recompute the log-probabilities from the policy after each rollout.", value=1)


@recompute_log_probs.patch
def _recompute(trainer: "Trainer", _: float) -> None:
    def recompute(buffer: Any) -> Any:
        network = trainer.ppo.network
        mean = network.actor(buffer.observations.flatten(0, 1)).view_as(buffer.actions)
        buffer.log_probs = network.log_prob((buffer.actions - mean) / network.log_std.exp())
        return buffer

    after(trainer.ppo, "collect", recompute)


@fix_for("the sampler's noise", restarts=True)
def calibrate_noise(context: FixContext) -> Change | None:
    """Scale the sampler by the inverse of what was measured, so that it draws the policy's own noise."""
    size = context.reading.values.get("size", 0)
    return Change(f"Divide the sampled noise by {size:.3g}.", value=size) if size > 1e-4 else None


@calibrate_noise.patch
def _calibrate(trainer: "Trainer", size: float) -> None:
    collect, network = trainer.ppo.collect, trainer.ppo.network

    def calibrated(*arguments: Any) -> Any:
        network.log_std.sub_(math.log(size))
        buffer = collect(*arguments)
        network.log_std.add_(math.log(size))
        return buffer

    trainer.ppo.collect = calibrated  # type: ignore[method-assign, assignment]
    _recompute(trainer, 1)


@fix_for("the policy's noise", restarts=True)
def reset_exploration(context: FixContext) -> Change:
    """Start from the preset's log std, with an entropy bonus that lets it settle."""
    usual = context.preset.log_std_init
    ppo = context.outside(log_std_init=(usual - 2, usual + 1), ent_coef=(0, 0.05))
    return Change("Start the policy at the log std of its settings.", ppo, value=1)


@reset_exploration.patch
def _reset(trainer: "Trainer", _: float) -> None:
    trainer.ppo.network.log_std.fill_(trainer.settings.log_std_init)


# However large the steps, an update's first minibatch should not be clipped.
ALL_CLIPPED = Sign("ppo.clip_fraction", 1.5, above=0.95)
STALE = Cause(
    "stale_log_probs",
    "learner",
    "The stored log-probabilities are not those of the policy that acted.",
    [Sign("ppo.clip_fraction", 2.5, above=0.45), Sign("ppo.first_kl", 1, above=0.15), ALL_CLIPPED],
    recompute_log_probs,
)
MISMATCH = Cause(
    "noise_mismatch",
    "learner",
    "Actions are sampled with other noise than the policy's own.",
    [
        Sign("start.reward_spread", 2, below=0.5, relative=True),
        Sign("ppo.clip_fraction", 2, above=0.45),
        ALL_CLIPPED,
    ],
    calibrate_noise,
)
TOO_MUCH_NOISE = Cause(
    "too_much_noise",
    "learner",
    "Exploration noise swamps the policy's actions.",
    [
        Sign("ppo.first_std", 7, above=4, relative=True),
        Sign("ppo.last_std", 3, above=6, relative=True),
        Sign("setting.ent_coef", 3, above=0.05),
    ],
    reset_exploration,
)
TOO_LITTLE_NOISE = Cause(
    "too_little_noise",
    "learner",
    "The policy hardly explores.",
    [Sign("ppo.first_std", 7, below=0.08, relative=True), Sign("setting.ent_coef", 6, below=-0.05)],
    reset_exploration,
)


def _noise_is_off(ctx: "ProbeContext") -> tuple[bool, float]:
    noise = ctx.update.noise
    size = float(np.sqrt(np.mean(np.square(noise))))
    # Below this, the rounding of a float32 action is as large as the noise.
    resolved = ctx.update.std.min() > 1e-5
    return resolved and abs(size - 1) > 0.2 + 4 / math.sqrt(noise.size), size


@probe(STALE)
def first_ratio(ctx: "ProbeContext") -> ProbeResult:
    """The probability ratio that the first minibatch sees. No step has been taken, so it must be 1."""
    if _noise_is_off(ctx)[0] or ctx.update.std.min() < 1e-3:
        return not_measured("The sampled noise is off or too fine, which upsets the ratio by itself.")
    error = float(np.abs(ctx.update.log_ratio).mean())
    text = f"Before any step, the log of the probability ratio is {error:.2g} from 0 on average."
    return STALE.found(text, error=error) if error > 0.05 else normal(text, error=error)


@probe(MISMATCH)
def sampled_noise(ctx: "ProbeContext") -> ProbeResult:
    """The spread of the sampled actions about the policy's mean, against the policy's std."""
    off, size = _noise_is_off(ctx)
    text = f"Sampled actions lie {size:.3g} of the policy's standard deviations from its mean; 1 is right."
    return MISMATCH.found(text, size=size) if off else normal(text, size=size)


@probe(TOO_MUCH_NOISE, TOO_LITTLE_NOISE)
def exploration(ctx: "ProbeContext") -> ProbeResult:
    """The policy's std at the start and now, against the action range and the preset."""
    trainer, usual = ctx.small(), math.exp(ctx.preset.log_std_init)
    low, high = action_bounds(trainer.env.sim.robot)
    reach = float(np.mean((high - low) / (trainer.env.controller.scale if trainer.env.controller else 1))) / 2
    first = float(trainer.ppo.network.log_std.exp().mean())
    now = float(np.exp(ctx.checkpoint.arrays["policy/log_std"]).mean()) if ctx.checkpoint else first
    text = (
        f"The policy's std began at {first:.3g} and is {now:.3g}, for actions within ±{reach:.3g}; "
        f"the preset begins at {usual:.3g}."
    )
    # A healthy policy's std drifts far, so the present one counts only if the entropy bonus drives it.
    bonus = ctx.settings.ent_coef
    if (max(first, now) if bonus > 0.05 else first) > max(2 * reach, 5 * usual):
        return TOO_MUCH_NOISE.found(text, first=first, now=now)
    if (min(first, now) if bonus < -0.05 else first) < usual / 15:
        return TOO_LITTLE_NOISE.found(text, first=first, now=now)
    return normal(text, first=first, now=now)
