"""What the loop takes from the console: verdicts that rewards and criteria must meet, and start states."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2p.console.earnings import earnings
from p2p.console.reviewing import judge_episode
from p2p.envs.trajectory import Trajectory
from p2p.jobs.names import TRAJECTORY
from p2p.judges.criteria import Criteria
from p2p.loop.freezing import NULL_POLICIES
from p2p.loop.run import Run
from p2p.models.errors import Rejected
from p2p.store.episodes import SavedEpisode
from p2p.store.events import Candidate
from p2p.store.history import Evaluation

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
    paid = dict(zip(paths, earnings(run.lab, source, paths), strict=True))
    for good, bad in pairs:
        steps = min(good.steps, bad.steps)
        fair, overpaid = (paid[example.trajectory].returns(steps) for example in (good, bad))
        if sum(overpaid.values()) > sum(fair.values()):
            return (
                f"replayed on the first {steps * run.robot.dt:.3g} s of stored episodes, it goes against the "
                f"person's verdicts.\n  Worse: {_account(bad, overpaid)}\n  Better: {_account(good, fair)}"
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
    if best and best.decided and best.decided.evaluation and not (best.rejected or history.recriteria):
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


def _account(example: Example, returns: dict[str, float]) -> str:
    terms = ", ".join(f"{name} {value:.3g}" for name, value in returns.items())
    return f"{example.title}, earns {sum(returns.values()):.3g} ({terms})"


def check_agreement(run: Run, repaired: Criteria) -> None:
    """Raises `Rejected` if they part from the person where the present criteria agree with them."""
    history = run.history
    for episode in history.examples:
        if (now := episode.judged(history.version)) and now.passed == episode.passed:
            then = judge_episode(run.session, run.lab, repaired, episode)
            if not then or then.passed != episode.passed:
                raise Rejected(
                    f"The person marked saved episode {episode.number} a "
                    f"{'pass' if episode.passed else 'fail'}. The present criteria agree; "
                    + ("yours do not." if then else "your code raises an error on it.")
                )


def write_starts(run: Run, name: str, candidate: Candidate) -> str | None:
    """The states where the person took over, if they want training to start there. Returns their file."""
    episodes = run.history.episodes
    if not (episodes.as_starts and episodes.taken_over):
        return None
    columns: dict[str, list[np.ndarray]] = {
        key: [] for key in ("qpos", "qvel", "time", "roll", "pitch", "yaw")
    }
    for episode in episodes.taken_over:
        stored = Trajectory.load(run.session.episode_folder(episode.number) / TRAJECTORY).arrays
        for key, rows in columns.items():
            rows.append(stored[key][0, [segment.start for segment in episode.saved.segments]])
    qpos, qvel, time, *angles = map(np.concatenate, columns.values())
    # Training episodes can be shorter than judged ones. A start past their end would last one step.
    seconds = candidate.dry_run.episode_seconds if candidate.dry_run else run.robot.episode_seconds
    (file := run.session.folder / "starts" / f"{name}.npz").parent.mkdir(exist_ok=True)
    time = np.where(time < seconds - run.robot.dt, time, seconds / 2)
    np.savez(file, qpos=qpos, qvel=qvel, time=time, angles=np.stack(angles, axis=1))
    return run.session.relative(file)
