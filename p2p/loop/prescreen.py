"""Replays a reward on stored episodes before it is trained, to catch one that prefers a worse policy.

Worse is by the code judge's score, or by the person's verdicts on saved episodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from p2p.loop.criteria import NULL_POLICIES
from p2p.runner.run import Run
from p2p.store.episodes import SavedEpisode
from p2p.store.history import Evaluation
from p2p.training.results import TRAJECTORY
from p2p.workers.replay import step_rewards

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
    if not (best and best.decided and best.decided.evaluation) or best.rejected or history.new_criteria:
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


MOST_OF_EACH = 4


@dataclass(frozen=True)
class Example:
    trajectory: Path
    steps: int
    title: str


def misranked_example(run: Run, source: str) -> str | None:
    """What to tell the author, if the reward contradicts the person's verdicts."""
    horizon = round(run.history.criteria.seconds / run.robot.dt)
    pairs = list(_pairs(run, horizon))
    if not pairs:
        return None
    paths = list(dict.fromkeys(example.trajectory for pair in pairs for example in pair))
    paid = dict(zip(paths, step_rewards(run.jobs, source, paths), strict=True))
    for good, bad in pairs:
        steps = min(good.steps, bad.steps)
        fair, overpaid = (paid[example.trajectory].returns(steps) for example in (good, bad))
        if sum(overpaid.values()) > sum(fair.values()):
            return (
                f"replayed on the first {steps * run.robot.dt:.3g} s of stored episodes, it goes against the "
                f"person's verdicts.\n  Worse: {_example_account(bad, overpaid)}\n"
                f"  Better: {_example_account(good, fair)}"
            )
    return None


def _pairs(run: Run, horizon: int) -> Iterator[tuple[Example, Example]]:
    """Each is something good, and something that must not earn more."""
    history, examples = run.history, run.history.examples
    passes = [_saved(run, episode) for episode in examples if episode.passed][-MOST_OF_EACH:]
    fails = [episode for episode in examples if not episode.passed][-MOST_OF_EACH:]
    for good in passes:
        for bad in (_saved(run, episode) for episode in fails):
            if good.steps >= min(bad.steps, horizon):  # or what went wrong might be cut off
                yield good, bad
        for policy, does in NULL_POLICIES.items():
            if not (history.criteria.idle_passes and policy == "do-nothing"):
                yield good, _evaluated(run, history.null(policy), f"a robot that {does}")
    best = history.best_iteration
    if best and best.decided and best.decided.evaluation and not (best.rejected or history.new_criteria):
        good = _evaluated(run, history.evaluations[best.decided.evaluation], "the best policy so far")
        for episode in fails:
            saved = episode.saved
            # The best policy's own episodes earn more than its mean half the time, whatever the reward.
            if saved.iteration != best.number or saved.server or saved.segments:
                yield good, _saved(run, episode)


def _saved(run: Run, episode: SavedEpisode) -> Example:
    title = (
        f"saved episode {episode.number}, which the person marked a {'pass' if episode.passed else 'fail'}"
    )
    return Example(run.session.episode_folder(episode.number) / TRAJECTORY, episode.saved.steps, title)


def _evaluated(run: Run, evaluation: Evaluation, title: str) -> Example:
    seconds = evaluation.made.seconds or run.history.versions[0].criteria.seconds
    return Example(run.session.trajectory(evaluation.id), round(seconds / run.robot.dt), title)


def _example_account(example: Example, returns: dict[str, float]) -> str:
    terms = ", ".join(f"{name} {value:.3g}" for name, value in returns.items())
    return f"{example.title}, earns {sum(returns.values()):.3g} ({terms})"
