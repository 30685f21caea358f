"""Replays a reward on stored rollouts, to catch one that prefers a bad policy before it is trained."""

from itertools import chain, islice

from p2p.loop.criteria import NULL_POLICIES
from p2p.loop.examples import misranked_example
from p2p.runner.run import Run
from p2p.store.history import Evaluation

CLEAR_GAP = 0.2
"""By this much of the judge's score, one rollout is clearly worse than another."""
MOST_BAD = 4


def misranking(run: Run, source: str) -> str | None:
    """What to tell the author, if the reward prefers what the person or the judge holds to be worse."""
    return misranked_example(run, source) or _misranked_rollout(run, source)


def _misranked_rollout(run: Run, source: str) -> str | None:
    history = run.history
    best = history.best_iteration
    # Just after a correction even the best does what was corrected, and a right reward pays little for that.
    if not (best and best.decided and best.decided.evaluation) or best.rejected or history.recriteria:
        return None
    good = history.evaluations[best.decided.evaluation]
    rejected = [it.decided.evaluation for it in reversed(history.iterations) if it.rejected and it.decided]
    stored = [history.null(policy) for policy in NULL_POLICIES]
    stored += [rungs[-1] for trial in reversed(history.trials.values()) if (rungs := history.rungs_of(trial))]
    worse = (
        e
        for e in filter(history.long_enough, stored)
        if run.score(e).score <= run.score(good).score - CLEAR_GAP
    )
    bad = list(islice(chain((history.evaluations[id] for id in rejected if id), worse), MOST_BAD))
    if not bad:
        return None
    paid, *others = run.returns(source, [good, *bad])
    worst, overpaid = max(zip(bad, others, strict=True), key=lambda pair: sum(pair[1].values()))
    if sum(overpaid.values()) <= sum(paid.values()):
        return None
    ruled = ", which the person ruled a fail" * (worst.id in rejected)
    return (
        "replayed on stored episodes, it pays more for a worse policy than for the best so far.\n"
        f"  Worse: {_account(worst, overpaid)}{ruled}\n  Best: {_account(good, paid)}"
    )


def _account(evaluation: Evaluation, returns: dict[str, float]) -> str:
    measured = ", ".join(f"{name} {value:.3g}" for name, value in evaluation.report.typical_values().items())
    terms = ", ".join(f"{name} {value:.3g}" for name, value in returns.items())
    score, total = evaluation.report.score, sum(returns.values())
    return f"{evaluation.id}, score {score:.2f} ({measured}), earns {total:.3g} ({terms})"
