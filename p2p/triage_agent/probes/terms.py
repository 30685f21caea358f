"""What the reward's terms pay in the training environment: their sizes, and their signs."""

import re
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
    from p2p.triage_agent.job import ProbeContext

# The lower bar is for a penalty that doing nothing avoids, which soon teaches a policy to keep still.
PENALTY_RATIO, ANY_RATIO = 10.0, 100.0
CLEAR_CORRELATION = 0.7
STOCK_ADVICE = "For the stock reward, its weight is one of the environment's arguments: see --env-kwargs."
COSTS = {"effort", "energy", "ctrl", "control", "torque", "cost", "penalty"}
NEGATIONS = {"no", "not", "anti", "avoid", "stop", "still", "limit", "error", "drift", "slip"}


@fix_for("one reward term", restarts=True)
def reweight_term(context: FixContext) -> Change | None:
    """Multiply the term at fault by the factor that the probe found, and leave the others."""
    term, factor = context.reading.term, float(f"{context.reading.values['factor']:.2g}")
    why = "This term had the wrong sign." if factor < 0 else "This term drowned the others."
    reward = with_terms(context.reward, why, f"{term!r}: {factor} * terms[{term!r}]")
    return Change(f"Multiply the term {term!r} by {factor:g}.", reward=reward) if reward else None


FLAT = Cause(
    "reward_is_flat",
    "reward",
    "The reward is the same whatever the robot does.",
    [Sign("train.reward_spread", 8, below=1e-9), Sign("episodes.terminated_share", -5, above=0)],
    advice="Add a term that varies with what the robot should do, and is above zero from the start.",
)
DROWNING = Cause(
    "term_drowns_others",
    "reward",
    "One term is so large that the others cannot be learned from.",
    [Sign("terms.dominance", 3, above=PENALTY_RATIO), Sign("terms.dominance", 1.5, above=ANY_RATIO / 2)],
    reweight_term,
    STOCK_ADVICE,
)
FLIPPED = Cause(
    "term_sign_flipped",
    "reward",
    "A term pays for the opposite of what is wanted.",
    [Sign("eval.paid_for_worse", 4.5, above=0)],
    reweight_term,
    STOCK_ADVICE,
)


def _size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


@probe(FLAT, DROWNING)
def term_scales(ctx: "ProbeContext") -> ProbeResult:
    """Each term's size per step under noise and under the policy, and whether any of them varies."""
    idle, noise, policy = ctx.play["idle"], ctx.play["noise"], ctx.play["policy"]
    plays = (idle, noise, policy)
    sizes = {name: max(_size(noise.terms[name]), _size(policy.terms[name])) for name in noise.terms}
    top = max(noise.own_terms, key=sizes.__getitem__)
    text = (
        "Per step, root mean square: " + ", ".join(f"{name} {size:.3g}" for name, size in sizes.items()) + "."
    )
    rewards, ends = np.array([play.reward for play in plays]), any(play.ended.any() for play in plays)
    # With a termination, a constant is a signal: it pays for lasting.
    if np.ptp(rewards) <= 1e-9 * sizes[top] and not (ends and sizes[top]):
        return FLAT.found(
            f"Every step pays {rewards.mean():.3g}, for doing nothing, noise or the policy.", top
        )
    rest = sum(size for name, size in sizes.items() if name != top)
    goals = [name for name in sizes if name != top and any(p.terms[name].max() > 0 for p in plays)]
    if not rest:
        return normal(text)
    ratio = sizes[top] / rest
    escaped = noise.terms[top].max() <= 0 and _size(idle.terms[top]) < 0.2 * _size(noise.terms[top])
    if escaped and ratio > PENALTY_RATIO and not ctx.brief.idle_passes:
        text += f" {top!r}, which doing nothing escapes, is {ratio:.0f} times the rest."
        return DROWNING.found(text, top, ratio=ratio, factor=0.05 / ratio)
    if goals and ratio > ANY_RATIO and (ctx.brief.merit or 0) < 0.1:
        return DROWNING.found(
            f"{text} {top!r} is {ratio:.0f} times the rest.", top, ratio=ratio, factor=0.5 / ratio
        )
    return normal(text, ratio=ratio)


@probe(FLIPPED)
def term_names(ctx: "ProbeContext") -> ProbeResult:
    """Whether a term named for a direction pays for that one, and a term named as a cost does cost."""
    noise, checked = ctx.play["noise"], []
    travels, going = "x" in ctx.twin().robot.freedoms, ~noise.done
    for name, values in noise.terms.items():
        words = set(re.findall(r"[a-z]+", name.lower()))
        if words & NEGATIONS or going.sum() < 20 or not values[going].std():
            continue
        if words & COSTS and values.min() >= 0:
            what, against = "effort", noise.effort
        elif travels and not words & COSTS and words & {"forward", "forwards", "fwd"}:
            what, against = "backward speed", -noise.speed
        elif travels and not words & COSTS and words & {"backward", "backwards"}:
            what, against = "forward speed", noise.speed
        else:
            continue
        checked.append(name)
        # A policy that the judge finds better than doing nothing outweighs a name.
        agreement = float(np.corrcoef(values[going], against[going])[0, 1])
        if agreement > CLEAR_CORRELATION and (what == "effort" or (ctx.brief.merit or 0) < 0.1):
            text = f"{name!r} pays for {what}: the two correlate {agreement:.2f}."
            return FLIPPED.found(text, name, agreement=agreement, factor=-1)
    return normal(
        f"These agree with their names: {', '.join(checked)}." if checked else "No name says a sign."
    )
