"""Whether the reward prefers what the judge prefers: the policy's return against that of doing nothing."""

from typing import TYPE_CHECKING

from p2p.triage_agent.probes.registry import Cause, Sign, normal, not_measured, probe
from p2p.triage_agent.probes.terms import FLIPPED
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.triage_agent.job import ProbeContext

CLEARLY_WORSE, NO_BETTER = -0.25, 0.05
IDLE_SHARE = 0.95
AIDED = "With a guide, chained stages or an easier lesson, judged episodes do not show what training pays."

MISALIGNED = Cause(
    "reward_misses_the_goal",
    "reward",
    "The policy has learned to earn the reward without doing what the judge wants.",
    [Sign("train.gain", 1, above=0.5), Sign("eval.merit", 1, below=NO_BETTER)],
    advice="Rewrite the term that the finding names, so that it pays only for the goal.",
    by_elimination=True,
)
IDLE = Cause(
    "doing_nothing_pays",
    "reward",
    "Doing nothing earns as much as anything that the policy has found.",
    [Sign("terms.flat", 1, above=0), Sign("eval.merit", 1, above=-NO_BETTER, below=NO_BETTER)],
    advice="Pay for the first steps toward the goal, and less for result still.",
    by_elimination=True,
)


def _compare_returns(ctx: "ProbeContext") -> tuple[float, float, str]:
    policy, idle = ctx.term_returns["policy"], ctx.term_returns["idle"]
    terms = ", ".join(f"{name} {value:.3g} / {idle[name]:.3g}" for name, value in policy.items())
    earned, free = sum(policy.values()), sum(idle.values())
    return earned, free, f"An episode pays the policy {earned:.4g}, and doing nothing {free:.4g} ({terms})."


@probe(FLIPPED, MISALIGNED)
def reward_against_judge(ctx: "ProbeContext") -> ProbeResult:
    """Whether the reward prefers the policy to doing nothing while the judge does not, and by which term."""
    brief = ctx.brief
    if brief.merit is None:
        return not_measured("There is no judged policy to set the reward against.")
    if brief.aided:
        return not_measured(AIDED)
    earned, free, text = _compare_returns(ctx)
    text += (
        f" By the criteria the policy is {abs(brief.merit):.2f} {'worse' if brief.merit < 0 else 'better'}."
    )
    gains = {
        name: value - ctx.term_returns["idle"][name] for name, value in ctx.term_returns["policy"].items()
    }
    term = max(gains, key=gains.__getitem__)
    if earned - free > 0.2 * max(abs(earned), abs(free)) and brief.learned:
        text += f" Most of the gain is from {term!r}."
        # Only a term that changes sign with the behaviour can be fixed by flipping its sign.
        if brief.merit < CLEARLY_WORSE and ctx.play["noise"].terms[term].min() < 0:
            return FLIPPED.found(text, term, merit=brief.merit, factor=-1)
        if brief.merit < NO_BETTER and brief.settled:
            return MISALIGNED.found(text, term, merit=brief.merit)
    return normal(text, merit=brief.merit)


@probe(IDLE)
def do_nothing_return(ctx: "ProbeContext") -> ProbeResult:
    """What doing nothing earns over the judged episodes, against the trained policy."""
    brief = ctx.brief
    if not brief.trajectories:
        return not_measured("There is no evaluated policy to compare with.")
    if brief.aided:
        return not_measured(AIDED)
    earned, free, text = _compare_returns(ctx)
    near = abs(earned - free) <= (1 - IDLE_SHARE) * max(abs(free), abs(earned)) or earned <= free
    # A learner that has learned nothing says nothing about its reward.
    if near and brief.learned and brief.settled and not brief.idle_passes and (brief.merit or 0) < 0.25:
        idle = ctx.term_returns["idle"]
        return IDLE.found(text, max(idle, key=idle.__getitem__), policy=earned, idle=free)
    return normal(text, policy=earned, idle=free)
