"""Whether the optimizer steps, which networks it reaches, and how far it moves them."""

import math
from typing import TYPE_CHECKING

from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    fix_for,
    normal,
    not_measured,
    probe,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext, RecordedUpdate

NEGLIGIBLE = 1e-6
"""Of one network's gradient or movement, against the other's."""


@fix_for("the optimizer", restarts=False)
def rebuild_optimizer(context: FixContext) -> Change:
    """Give the policy a new optimizer over all of its weights."""
    return Change(
        "Rebuild the optimizer over all the weights.", context.outside(vf_coef=(1e-4, 100)), value=1
    )


@rebuild_optimizer.patch
def _rebuild(trainer: "Trainer", _: float) -> None:
    from p2p.training.network import Adam

    trainer.ppo.optimizer = Adam(trainer.ppo.network)


def _step_size(context: FixContext) -> Change:
    rate = context.preset.learning_rate
    ppo = context.outside(
        learning_rate=(rate / 10, rate * 4),
        max_grad_norm=(0.01, math.inf),
        clip_range=(0.02, 0.6),
        target_kl=(1e-3, math.inf),
        desired_kl=(1e-3, math.inf),
    )
    return Change("Hold the optimizer to the learning rate of its settings.", ppo, value=1)


@fix_for("the step size", restarts=False)
def raise_step_size(context: FixContext) -> Change:
    """Put the learning rate, and any limit that chokes the update, back to the preset's."""
    return _step_size(context)


@fix_for("the step size", restarts=True)
def lower_step_size(context: FixContext) -> Change:
    """Put the learning rate and the clip range back to the preset's."""
    return _step_size(context)


@raise_step_size.patch
@lower_step_size.patch
def _pin_rate(trainer: "Trainer", _: float) -> None:
    vars(trainer).pop("learning_rate", None)  # whatever a plug-in has put in its place


STILL = Sign("ppo.kl", 3, below=1e-5)
SKIPPED = Cause(
    "optimizer_skips",
    "learner",
    "The optimizer takes too few of its steps.",
    [
        Sign("ppo.kl", 3, below=1e-3),
        Sign("ppo.std_change", 1, below=1e-9),
        Sign("ppo.std_change", 1, above=1e-3, below=0.03),
    ],
    rebuild_optimizer,
)
STOPS_EARLY = Cause(
    "updates_stop_early",
    "learner",
    "The KL limit ends each update as it begins.",
    [Sign("setting.target_kl", 6, below=1e-3)],
    raise_step_size,
)
ACTOR = Cause(
    "actor_frozen",
    "learner",
    "The actor is not being trained, though the critic is.",
    [Sign("ppo.kl", 3, below=1e-3), Sign("ppo.explained_variance", 1.5, above=0.3)],
    rebuild_optimizer,
)
CRITIC = Cause(
    "critic_frozen",
    "learner",
    "The critic is not being trained, though the actor is.",
    [Sign("ppo.explained_variance", 2, below=0.2), Sign("setting.vf_coef", 6, below=1e-4)],
    rebuild_optimizer,
)
TOO_SMALL = Cause(
    "steps_too_small",
    "learner",
    "Updates hardly move the policy.",
    [
        STILL,
        Sign("ppo.std_change", 0.5, above=1e-9, below=1e-3),
        Sign("setting.learning_rate", 6, below=0.05, relative=True),
        Sign("setting.max_grad_norm", 6, below=1e-4),
    ],
    raise_step_size,
)
TOO_LARGE = Cause(
    "steps_too_large",
    "learner",
    "Each update throws the policy too far.",
    [
        Sign("ppo.first_kl", 3, above=0.15),
        Sign("ppo.first_kl", 1, above=3),
        Sign("ppo.std_change", 1.5, above=1.5),
        Sign("crash.learner", 2),
        Sign("setting.learning_rate", 6, above=5, relative=True),
    ],
    lower_step_size,
)


@probe(SKIPPED, STOPS_EARLY)
def optimizer_steps(ctx: "ProbeContext") -> ProbeResult:
    """Counts the optimizer's steps in one update, against its minibatches."""
    settings, taken = ctx.update.trainer.settings, ctx.update.optimizer_steps
    due = settings.n_epochs * math.ceil(settings.steps_per_update / settings.batch_size)
    text = f"The optimizer stepped {taken} times in an update of {due} minibatches."
    if settings.target_kl is None and taken < due / 2:
        return SKIPPED.found(text, taken=taken, due=due)
    if settings.target_kl is not None and settings.target_kl < 1e-3 and taken < due / 5:
        return STOPS_EARLY.found(text, taken=taken, due=due)
    return normal(text, taken=taken, due=due)


@probe(ACTOR, CRITIC)
def gradients(ctx: "ProbeContext") -> ProbeResult:
    """The gradients that reach the optimizer for the actor and for the critic, and whether each one moves."""
    actor, critic = ctx.update.actor, ctx.update.critic
    if actor.gradient is None or critic.gradient is None:
        return not_measured("The optimizer never stepped, so no gradient reached it.")
    text = (
        f"The actor's gradient has norm {actor.gradient:.3g} and its weights moved up to {actor.moved:.3g}; "
        f"the critic's has {critic.gradient:.3g} and they moved {critic.moved:.3g}."
    )
    values = {"actor": actor.gradient, "critic": critic.gradient}
    for cause, one, other in ((ACTOR, actor, critic), (CRITIC, critic, actor)):
        if (one.gradient == 0 and other.gradient) or one.moved < NEGLIGIBLE * other.moved:
            return cause.found(text, None, **values)
    return normal(text, **values)


def _step(update: "RecordedUpdate") -> float:
    """Adam moves a weight by up to about the learning rate a step, whatever the gradient's size."""
    return max(update.actor.moved, update.critic.moved) / max(update.optimizer_steps, 1)


@probe(TOO_SMALL, TOO_LARGE)
def update_size(ctx: "ProbeContext") -> ProbeResult:
    """How far one update moves the policy (KL), and the weights per optimizer step, now and at the start."""
    update = ctx.first_update if ctx.brief.fault == "learner" else ctx.update
    usual = ctx.preset.learning_rate
    if not update.optimizer_steps:
        return not_measured("The optimizer never stepped.")
    step, first = _step(update), _step(ctx.first_update)
    text = (
        f"An update moves the policy by a KL of {update.kl:.2g}, and a weight by up to {step:.2g} a step "
        f"({first:.2g} at the start). The preset's learning rate is {usual:g}."
    )
    values = {"kl": update.kl, "step": step, "first": first}
    if max(step, first) < usual / 50 and update.kl < 1e-4:
        return TOO_SMALL.found(text, None, **values)
    # An adaptive rate recovers from a start that is only somewhat too high.
    starts_too_high = first > (25 if ctx.brief.learned else 8) * usual
    if starts_too_high or (update.kl > 0.3 and (step > 4 * usual or ctx.settings.clip_range > 0.6)):
        return TOO_LARGE.found(text, None, **values)
    return normal(text, **values)
