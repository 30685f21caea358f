"""Reference-state initialisation from the states where a person took over."""

from pathlib import Path

from p2p.envs.trajectory import Episode
from p2p.runner.episodes import Recording
from p2p.runner.run import Run
from p2p.store.events import Candidate
from p2p.training.results import TRAJECTORY
from p2p.training.starts import Moment, Starts
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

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
