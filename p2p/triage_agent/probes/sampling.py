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
    correction,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trial import Trainer
    from p2p.triage_agent.context import ProbeContext


@correction("the stored log-probabilities", restarts=True)
def recompute_log_probs(patient: FixContext) -> Change:
    """Take each rollout's log-probabilities from the policy itself."""
    return Change("Recompute the log-probabilities from the policy after each rollout.", mend=1)


@recompute_log_probs.mender
def _recompute(trial: "Trainer", _: float) -> None:
    import torch

    @torch.no_grad()
    def recompute(result: bool) -> bool:
        buffer, policy = trial.model.rollout_buffer, trial.model.policy
        observations, actions = (
            torch.as_tensor(a).flatten(0, 1) for a in (buffer.observations, buffer.actions)
        )
        log_probs = policy.get_distribution(observations).log_prob(actions)
        buffer.log_probs[:] = log_probs.numpy().reshape(buffer.log_probs.shape)
        return result

    after(trial.model, "collect_rollouts", recompute)


@correction("the sampler's noise", restarts=True)
def calibrate_noise(patient: FixContext) -> Change | None:
    """Scale the sampler by the inverse of what was measured, so that it draws the policy's own noise."""
    size = patient.reading.values.get("size", 0)
    return Change(f"Divide the sampled noise by {size:.3g}.", mend=size) if size > 1e-4 else None


@calibrate_noise.mender
def _calibrate(trial: "Trainer", size: float) -> None:
    collect, log_std = trial.model.collect_rollouts, trial.model.policy.log_std

    def calibrated(*arguments: Any) -> bool:
        log_std.data -= math.log(size)
        result = collect(*arguments)
        log_std.data += math.log(size)
        return result

    trial.model.collect_rollouts = calibrated  # type: ignore[method-assign, assignment]
    _recompute(trial, 1)


@correction("the policy's noise", restarts=True)
def reset_exploration(patient: FixContext) -> Change:
    """Start from the preset's log std, with an entropy bonus that lets it settle."""
    usual = patient.preset.log_std_init
    ppo = patient.outside(log_std_init=(usual - 2, usual + 1), ent_coef=(0, 0.05))
    return Change("Start the policy at the log std of its settings.", ppo, mend=1)


@reset_exploration.mender
def _reset(trial: "Trainer", _: float) -> None:
    trial.model.policy.log_std.data.fill_(trial.settings.log_std_init)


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
LOUD = Cause(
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
QUIET = Cause(
    "too_little_noise",
    "learner",
    "The policy hardly explores.",
    [Sign("ppo.first_std", 7, below=0.08, relative=True), Sign("setting.ent_coef", 6, below=-0.05)],
    reset_exploration,
)


def _noise_is_off(rig: "ProbeContext") -> tuple[bool, float]:
    noise = rig.update.noise
    size = float(np.sqrt(np.mean(np.square(noise))))
    # Below this, the rounding of a float32 action is as large as the noise.
    resolved = rig.update.std.min() > 1e-5
    return resolved and abs(size - 1) > 0.2 + 4 / math.sqrt(noise.size), size


@probe(STALE)
def first_ratio(rig: "ProbeContext") -> ProbeResult:
    """The probability ratio that the first minibatch sees. No step has been taken, so it must be 1."""
    if _noise_is_off(rig)[0] or rig.update.std.min() < 1e-3:
        return not_measured("The sampled noise is off or too fine, which upsets the ratio by itself.")
    error = float(np.abs(rig.update.log_ratio).mean())
    text = f"Before any step, the log of the probability ratio is {error:.2g} from 0 on average."
    return STALE.found(text, error=error) if error > 0.05 else normal(text, error=error)


@probe(MISMATCH)
def sampled_noise(rig: "ProbeContext") -> ProbeResult:
    """The spread of the sampled actions about the policy's mean, against the policy's std."""
    off, size = _noise_is_off(rig)
    text = f"Sampled actions lie {size:.3g} of the policy's standard deviations from its mean; 1 is right."
    return MISMATCH.found(text, size=size) if off else normal(text, size=size)


@probe(LOUD, QUIET)
def exploration(rig: "ProbeContext") -> ProbeResult:
    """The policy's std at the start and now, against the action range and the preset."""
    trial, usual = rig.small(), math.exp(rig.preset.log_std_init)
    low, high = action_bounds(trial.env.sim.robot)
    reach, first = float(np.mean(high - low)) / 2, float(trial.model.policy.log_std.detach().exp().mean())
    now = float(np.exp(rig.checkpoint.arrays["policy/log_std"]).mean()) if rig.checkpoint else first
    text = (
        f"The policy's std began at {first:.3g} and is {now:.3g}, for actions within ±{reach:.3g}; "
        f"the preset begins at {usual:.3g}."
    )
    # A healthy policy's std drifts far, so the present one counts only if the entropy bonus drives it.
    bonus = rig.settings.ent_coef
    if (max(first, now) if bonus > 0.05 else first) > max(2 * reach, 5 * usual):
        return LOUD.found(text, first=first, now=now)
    if (min(first, now) if bonus < -0.05 else first) < usual / 15:
        return QUIET.found(text, first=first, now=now)
    return normal(text, first=first, now=now)
