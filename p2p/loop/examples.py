"""What the loop takes from the console: verdicts that rewards and criteria must meet, and start states."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from p2p.envs.trajectory import Episode
from p2p.judges.criteria import Criteria
from p2p.llm.errors import Rejected
from p2p.loop.criteria import NULL_POLICIES
from p2p.runner.episodes import judge_episode
from p2p.runner.recording import Recording
from p2p.runner.run import Run
from p2p.store.episodes import SavedEpisode
from p2p.store.events import Candidate
from p2p.store.history import Evaluation
from p2p.training.files import TRAJECTORY
from p2p.training.starts import Moment, Starts
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

MOST_OF_EACH = 4
TOO_LATE = (
    "Training does not start from the takeovers of saved episode {} after {:g} s: a reward's episodes end "
    "there, and it fails on that episode."
)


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
            then = judge_episode(run.session, run.jobs, repaired, episode)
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
    dt, horizon = run.robot.dt, run.history.criteria.seconds
    seconds = candidate.dry_run.episode_seconds if candidate.dry_run else run.robot.episode_seconds
    stored: list[Episode] = []
    moments: list[Moment] = []
    for episode in episodes.taken_over:
        folder = run.session.episode_folder(episode.number)
        recording = Recording.load(folder)
        taken = list(zip((segment.start for segment in recording.segments), recording.snapshots, strict=True))
        timely = [(frame, snapshot) for frame, snapshot in taken if frame < round(seconds / dt)]
        if len(timely) < len(taken) and not _replays(run, candidate.source, folder / TRAJECTORY):
            run.session.notice(TOO_LATE.format(episode.number, seconds))
            taken = timely
        if taken:
            moments += [Moment(len(stored), frame, snapshot) for frame, snapshot in taken]
            stored.append(recording.episode())
    if not moments:
        return None
    (file := run.session.folder / "starts" / f"{name}.npz").parent.mkdir(exist_ok=True)
    Starts.along(stored, moments, horizon).save(file)
    return run.session.relative(file)


def _replays(run: Run, source: str | None, trajectory: Path) -> bool:
    """A reward need not be defined past the end of its own episodes, which saved ones may outlast."""
    try:
        if source is not None:
            step_rewards(run.jobs, source, [trajectory])
    except JobFailed as error:
        if error.kind != "code":
            raise
        return False
    return True
