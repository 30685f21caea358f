"""Reference-state initialisation: from where a person took over, and from just before a policy failed."""

from pathlib import Path

from p2p.envs.trajectory import Episode, Trajectory
from p2p.judges.verdict import NEAR_MISS
from p2p.runner.episodes import Recording
from p2p.runner.run import Run
from p2p.store.events import Candidate
from p2p.store.history import Evaluation
from p2p.training.results import TRAJECTORY
from p2p.training.starts import Moment, Starts
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

LEADS = (0.3, 0.6, 1.0)
"""In seconds before a failure. The episode's own start is used too, since some are harder than others."""
TOO_LATE = (
    "Training does not start from the takeovers of saved episode {} after {:g} s: a reward's episodes end "
    "there, and it fails on that episode."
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


def write_failure_starts(run: Run, evaluation: Evaluation) -> Path | None:
    """The states just before its episodes went wrong, if it nearly passes. Returns their file."""
    report, dt = evaluation.report, run.robot.dt
    if not (run.history.request.search.starts and run.session.env.backend.exact) or report.score < NEAR_MISS:
        return None
    # The reward need not be defined past the end of its own episodes.
    seconds = run.history.trial_of(evaluation.id).candidate.episode_seconds(run.robot)
    failed = [(index, at) for index, at in enumerate(report.failed_at()) if at and LEADS[0] < at < seconds]
    if not failed:
        return None
    trajectory = Trajectory.load(run.session.trajectory(evaluation.id))
    moments = [
        Moment(place, round((at - lead) / dt), {})
        for place, (_, at) in enumerate(failed)
        for lead in (*LEADS, at)
        if lead <= at
    ]
    file = run.session.evaluation_folder(evaluation.id) / "failures.npz"
    Starts.along([trajectory.episode(index) for index, _ in failed], moments, seconds).save(file)
    return file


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
