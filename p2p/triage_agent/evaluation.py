"""The fixed evaluation, which alone decides whether a policy has recovered."""

from collections.abc import Mapping

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.triage_agent.records import EvalResult

MARGIN = 0.1
"""Of the largest return in sight, by which a policy must beat the rest where there are no criteria."""
FURTHEST, CLEAR_GAIN = 5.0, 0.05


def by_criteria(evaluation: str, criteria: Criteria, report: CodeReport, idle: CodeReport) -> EvalResult:
    """The bar is the session's own: every required measure, in 80% of the episodes."""
    text = (
        f"{sum(report.passes)} of {len(report.passes)} episodes meet the criteria, for a score of "
        f"{report.score:.2f}. Doing nothing scores {idle.score:.2f}."
    )
    return EvalResult(
        evaluation=evaluation,
        seconds=criteria.seconds,
        criteria=criteria,
        report=report,
        idle_report=idle,
        passed=report.passed,
        text=text,
    )


def by_return(evaluation: str, seconds: float, returns: Mapping[str, float]) -> EvalResult:
    rivals = {name: value for name, value in returns.items() if name != "policy"}
    bar = max(rivals.values()) + MARGIN * max(map(abs, returns.values()))
    against = ", ".join(f"{value:.4g} for {name}" for name, value in rivals.items())
    text = f"The policy returns {returns['policy']:.4g}, against {against}. The bar is {bar:.4g}."
    passed = returns["policy"] > bar
    return EvalResult(evaluation=evaluation, seconds=seconds, returns=dict(returns), passed=passed, text=text)


def merit(standing: EvalResult) -> float | None:
    """How much nearer to the criteria than doing nothing. Unlike a score, it has no floor at a miss."""
    if not (standing.criteria and standing.report and standing.idle_report):
        return None
    rows = list(
        zip(standing.criteria.measured, standing.report.measured, standing.idle_report.measured, strict=True)
    )
    gained = sum(c.weight * (_miss(c, idle.typical) - _miss(c, own.typical)) for c, own, idle in rows)
    return gained / sum(c.weight for c, *_ in rows)


def _miss(criterion: Criterion, value: float | None) -> float:
    if value is None:
        return 1.0
    for bound, sign in ((criterion.at_least, 1), (criterion.at_most, -1)):
        if bound is not None and sign * (bound - value) > 0:
            return min(abs(bound - value) / (criterion.scale or abs(bound) or 1.0), FURTHEST)
    return 0.0


def gained(before: EvalResult | None, now: EvalResult) -> bool:
    """Whether a policy that does not pass yet is clearly ahead of an earlier one."""
    if before is None:
        return True
    if now.criteria:
        return (merit(now) or 0) > max(merit(before) or 0, 0) + CLEAR_GAIN
    return now.returns["policy"] > now.returns.get("the policy before", before.returns.get("policy", 0))
