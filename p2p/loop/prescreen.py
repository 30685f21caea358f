"""Replays a reward on stored rollouts, to catch one that prefers a bad policy before it is trained."""

from p2p.loop.freezing import NULL_POLICIES
from p2p.loop.run import Run
from p2p.store.history import Evaluation

CLEAR_GAP = 0.2
"""By this much of the judge's score, one rollout is clearly worse than another."""
MOST_BAD = 4


def misranking(run: Run, source: str) -> str | None:
    """What to tell the author, if the reward pays more for a clearly worse rollout than for the best."""
    history = run.history
    if not (history.best and history.best.evaluation):
        return None
    good = history.evaluations[history.best.evaluation]
    stored = [history.null(policy) for policy in NULL_POLICIES]
    stored += [rungs[-1] for trial in reversed(history.trials.values()) if (rungs := history.rungs_of(trial))]
    bad = [e for e in stored if run.score(e).score <= run.score(good).score - CLEAR_GAP][:MOST_BAD]
    if not bad:
        return None
    paid, *others = run.lab.returns(source, [run.session.trajectory(e.id) for e in (good, *bad)])
    worst, overpaid = max(zip(bad, others, strict=True), key=lambda pair: sum(pair[1].values()))
    if sum(overpaid.values()) <= sum(paid.values()):
        return None
    return (
        "replayed on stored episodes, it pays more for a worse policy than for the best so far.\n"
        f"  Worse: {_account(worst, overpaid)}\n  Best: {_account(good, paid)}"
    )


def _account(evaluation: Evaluation, returns: dict[str, float]) -> str:
    measured = ", ".join(
        f"{m.name} {m.typical:.3g}" for m in evaluation.report.measured if m.typical is not None
    )
    terms = ", ".join(f"{name} {value:.3g}" for name, value in returns.items())
    score, total = evaluation.report.score, sum(returns.values())
    return f"{evaluation.id}, score {score:.2f} ({measured}), earns {total:.3g} ({terms})"
