"""How training episodes end: by the time limit, and by termination."""

from typing import TYPE_CHECKING

import numpy as np

from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    fix_for,
    normal,
    probe,
    with_terms,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext

LEAST_STEPS, LEAST_SHARE, INSTANT_STEPS = 10, 0.08, 3


@fix_for("the episode's time limit", restarts=False)
def restore_horizon(context: FixContext) -> Change:
    """Let training episodes run for the whole horizon."""
    values = context.reading.values
    text = f"Let training episodes last {values['due']:g} s."
    if context.reward is not None and values["stated"] != values["due"]:
        return Change(text, reward=f"{context.reward.rstrip()}\n\n\nEPISODE_SECONDS = {values['due']!r}\n")
    return Change(text, value=values["due"])


@restore_horizon.patch
def _horizon(trainer: "Trainer", seconds: float) -> None:
    reward = trainer.env.reward
    trainer.env._seconds = (reward and reward.episode_seconds) or seconds


@fix_for("the pay for staying up", restarts=True)
def pay_for_surviving(context: FixContext) -> Change | None:
    """Add a constant term that makes each further step worth more than falling."""
    bonus = float(f"{context.reading.values['bonus']:.3g}")
    reward = with_terms(
        context.reward, "Falling early paid.", f'"surviving": terms.get("surviving", 0) + {bonus}'
    )
    return Change(f"Add a term `surviving` of {bonus:g} a step.", reward=reward) if reward else None


CUT_SHORT = Cause(
    "episodes_cut_short",
    "environment",
    "The time limit ends training episodes long before the horizon.",
    [Sign("episodes.time_limit_share", 5, below=0.15)],
    restore_horizon,
)
INSTANT = Cause(
    "episodes_end_at_once",
    "reward",
    "The termination fires at the start of every episode, whatever the robot does.",
    [Sign("start.episode_steps", 7, below=INSTANT_STEPS + 0.5)],
    advice="Loosen `terminated`, or the environment's healthy range, so that the start pose passes.",
)
FALLING = Cause(
    "falling_pays",
    "reward",
    "Each step costs more than it pays, so ending the episode early is the best policy.",
    [Sign("episodes.cost_of_living", 3.5, above=0), Sign("episodes.growth", 2, below=0.9)],
    pay_for_surviving,
    "Make the reward positive while the robot is up, with an alive bonus or smaller penalties.",
)


@probe(CUT_SHORT, INSTANT)
def episode_length(ctx: "ProbeContext") -> ProbeResult:
    """Runs episodes and times their ends, against the horizon."""
    env, plays = ctx.small().env, ctx.play.values()
    if all(play.ended.any() and play.age.max() <= INSTANT_STEPS for play in plays):
        return INSTANT.found(f"No episode outlives {INSTANT_STEPS} steps, with or without actions.")
    dt, reward = env.sim.robot.dt, env.reward
    stated = (reward and reward.episode_seconds) or env.sim.robot.episode_seconds
    # An environment's first episode is shortened on purpose, to stagger them.
    limits = np.concatenate([p.clock[p.done & ~p.ended & (p.done.cumsum(0) > 1)] for p in plays])
    if not len(limits):
        longest = max(play.age.max() for play in plays) * env.robot.dt
        return normal(f"No episode met its time limit, of {stated:g} s. The longest ran {longest:.3g} s.")
    limit, judged = float(limits.max()), ctx.brief.judged_seconds
    text = f"The time limit ends episodes after {limit:.3g} s; the trial states {stated:g} s."
    if limit < 0.8 * (stated - (reward.latest_start if reward else 0)) - env.robot.dt:
        return CUT_SHORT.found(text, limit=limit, stated=stated, due=stated)
    if stated < max(LEAST_STEPS * dt, LEAST_SHARE * (judged or 0)):
        due = judged or env.sim.robot.episode_seconds
        return CUT_SHORT.found(f"{text} The horizon is {due:g} s.", limit=limit, stated=stated, due=due)
    return normal(text, limit=limit, stated=stated)


@probe(FALLING)
def falling_early(ctx: "ProbeContext") -> ProbeResult:
    """Whether ending an episode is worth more than going on, for the policy and for doing nothing."""
    plays = ctx.play.values()
    if not any(play.ended.any() for play in plays):
        return normal("No episode was terminated, so there is no way out to take.")
    living = [play for play in plays if not play.ended.all()]
    if not living:
        return normal("Every episode ends at its first step, whatever the robot does.")
    best = max(living, key=lambda play: play.reward[~play.ended].mean())
    step = float(best.reward[~best.ended].mean())
    last = float(np.concatenate([play.reward[play.ended] for play in plays]).mean())
    going_on = step / max(1 - ctx.settings.gamma, 0.01)
    text = f"At best a step pays {step:.3g}, so going on is worth {going_on:.3g}; falling pays {last:.3g}."
    # A policy that has learned to outlast the noise is plainly not taking the way out.
    outlasts = ctx.play["policy"].ended.sum() < 0.5 * ctx.play["noise"].ended.sum() and ctx.brief.learned
    if step >= 0 or going_on >= last or outlasts:
        return normal(text, step=step, last=last)
    means = {name: float(values[~best.ended].mean()) for name, values in best.terms.items()}
    term, noise = min(means, key=means.__getitem__), ctx.play["noise"].reward
    bonus = max(-means[term], -float(noise.mean()) + float(noise.std()) / 2)
    return FALLING.found(f"{text} {term!r} costs {-means[term]:.3g} a step.", term, step=step, bonus=bonus)
