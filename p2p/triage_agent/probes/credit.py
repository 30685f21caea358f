"""Whether the rollout buffer gets the reward, and turns it into the right advantages."""

from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.training.checkpoint import CLIP_REWARD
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

LEAST_GAMMA, TOLERANCE = 0.85, 0.01


@fix_for("the discount", restarts=True)
def restore_discount(context: FixContext) -> Change:
    """Discount by the settings' gamma and lambda, or by the preset's gamma if the settings' is too low."""
    ppo = context.outside(gamma=(LEAST_GAMMA, 1))
    return Change("Discount by the gamma and lambda of the settings.", ppo, value=1)


@restore_discount.patch
def _discount(trainer: "Trainer", _: float) -> None:
    trainer.ppo.gamma, trainer.ppo.gae_lambda = trainer.settings.gamma, trainer.settings.gae_lambda


@fix_for("the advantages", restarts=True)
def recompute_advantages(context: FixContext) -> Change:
    """Compute each rollout's advantages again, just before the update."""
    return Change("Recompute the advantages after each rollout.", value=1)


@recompute_advantages.patch
def _advantages(trainer: "Trainer", _: float) -> None:
    def recompute(buffer: Any) -> Any:
        buffer.estimate_advantages(trainer.ppo.gamma, trainer.ppo.gae_lambda)
        return buffer

    after(trainer.ppo, "collect", recompute)


DISCOUNT = Cause(
    "wrong_discount",
    "learner",
    "The learner discounts too steeply, or not as its settings say.",
    [
        Sign("setting.gamma", 7, below=LEAST_GAMMA),
        Sign("ppo.first_value_loss", 2, below=0.2, relative=True),
    ],
    restore_discount,
)
ADVANTAGES = Cause(
    "wrong_advantages",
    "learner",
    "The advantages do not follow from the rewards, the values and the episodes' ends.",
    [Sign("train.gain", 2.5, below=-0.2)],
    recompute_advantages,
)
DELIVERY = Cause(
    "reward_lost",
    "environment",
    "The learner does not receive the reward that the environment pays.",
    [Sign("train.gain", 1, below=0.05)],
    advice="Look for whatever shifts, shuffles or clips rewards on their way to the rollout buffer.",
)


@probe(DISCOUNT, ADVANTAGES)
def discount(ctx: "ProbeContext") -> ProbeResult:
    """Fits the gamma and lambda in effect to a rollout's advantages, and checks that they explain them."""
    buffer, done = ctx.update.buffer, ctx.update.done[:-1]
    columns = (buffer.advantages, buffer.values, buffer.rewards, buffer.returns)
    advantages, values, rewards, returns = (column.double().numpy() for column in columns)
    # A + V - r = gamma V' + gamma lambda A' within an episode, and 0 at its end.
    ahead = ((advantages + values - rewards)[:-1]).ravel()
    parts = (np.stack([values[1:], advantages[1:]], axis=2) * ~done[..., None]).reshape(-1, 2)
    (gamma, decay), _, rank, _ = np.linalg.lstsq(parts, ahead, rcond=1e-4)
    if rank < 2 or len(ahead) < 8:
        return not_measured("The rollout's values and advantages vary too little to fit a discount.")
    slips = np.abs(parts @ (gamma, decay) - ahead).max(), np.abs(advantages + values - returns).max()
    error, settings = max(slips) / (np.abs(advantages).max() + np.abs(values).max()), ctx.settings
    if error > TOLERANCE:
        return ADVANTAGES.found(f"No discount explains the advantages: it errs by {error:.0%}.", error=error)
    text = (
        f"The discount in effect is {gamma + 0:.3f}, and advantages decay by {decay:.3f} a step; the "
        f"settings give {settings.gamma:g} and {settings.gamma * settings.gae_lambda:.3f}."
    ).replace("-0.000", "0.000")
    astray = max(abs(gamma - settings.gamma), abs(decay - settings.gamma * settings.gae_lambda)) > TOLERANCE
    if astray or gamma < LEAST_GAMMA - TOLERANCE:
        return DISCOUNT.found(f"{text} The preset's is {ctx.preset.gamma:g}.", gamma=gamma, decay=decay)
    return normal(text, gamma=gamma, decay=decay)


@probe(DELIVERY)
def reward_delivery(ctx: "ProbeContext") -> ProbeResult:
    """Correlates the rewards in the rollout buffer with those that the environment paid, step by step."""
    update, agreements = ctx.update, []
    for paid, got, done in zip(update.paid, update.buffer.rewards.numpy(), update.done, strict=True):
        kept = ~done & (np.abs(got) < CLIP_REWARD)
        paid, got = paid[kept], got[kept]
        if len(paid) > 3 and paid.std() > 1e-4 * np.abs(paid).max():
            agreements.append(np.corrcoef(paid, got)[0, 1] if got.std() else 0.0)
    if not agreements:
        return not_measured("The reward differs too little between environments to be traced.")
    agreement = float(np.mean(agreements))
    text = f"The rewards that the learner gets correlate {agreement:.3f} with those paid."
    return DELIVERY.found(text, agreement=agreement) if agreement < 0.9 else normal(text, agreement=agreement)
