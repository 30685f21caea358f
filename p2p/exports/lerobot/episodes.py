"""Chooses a dataset's episodes, saved in the console or from an evaluation, and gathers their contents."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from p2p.console import saved_episodes
from p2p.console.clients import CAMERAS, FOR_POLICY, film, film_name
from p2p.console.context import ConsoleContext, task_of
from p2p.console.task_queue import OnDrawn
from p2p.envs.catalog import Env
from p2p.envs.trajectory import Episode, Trajectory
from p2p.errors import InputError
from p2p.runner.episodes import BY_POLICY, Recording, read_terms, score_episodes, segment_indexes
from p2p.store.history import History
from p2p.store.session import Session
from p2p.training.results import TRAJECTORY
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards

CHOICES = ("saved", "evaluation", "all")
MOST_RENDERERS = 4


@dataclass(frozen=True)
class Verdicts:
    passed: bool | None = None
    note: str = ""
    judge_passed: bool | None = None

    @classmethod
    def of_saved(cls, history: History, number: int) -> "Verdicts":
        episode = history.episodes.by_number[number]
        judged = episode.judged(history.version)
        return cls(episode.passed, episode.note, judged.passed if judged else None)


@dataclass(frozen=True)
class DatasetEpisode:
    """Row t of each array is a state, the action taken in it, and what that earned."""

    origin: str
    seed: int
    episode: Episode
    state: np.ndarray
    policy_action: np.ndarray
    reward: np.ndarray
    """NaN where it is not known."""
    segment: np.ndarray
    videos: dict[str, Path]
    verdicts: Verdicts


@dataclass(frozen=True)
class Selection:
    """All that a dataset takes from the session's log, so equal selections give the same dataset."""

    choice: str
    task: str
    saved: dict[int, Verdicts]
    evaluation: str | None
    passes: list[bool] | None
    """Of the evaluation's episodes, if the criteria in force have judged them."""
    pictures: int = field(compare=False)
    """How many are still to be drawn."""

    @classmethod
    def of(cls, session: Session, episodes: str | None) -> "Selection":
        """By default the saved episodes, or if there are none, those behind the best score."""
        history = session.history
        saved, best = history.episodes.listed, history.best.evaluation if history.best else None
        choice = episodes.strip().lower() if episodes else "saved" if saved else "evaluation"
        if choice not in CHOICES:
            raise InputError(f"Unknown episodes {episodes!r}. Known: {', '.join(CHOICES)}")
        if choice == "saved" and not saved:
            raise InputError("No episode is saved. Save one on the Rollout page, or export the evaluation's.")
        if not best and (choice == "evaluation" or not saved):
            raise InputError("The session has no evaluated policy yet. `p2p resume` goes on with it.")
        evaluation = history.evaluations[best] if best and choice != "saved" else None
        report = evaluation.reports.get(history.version) if evaluation else None
        saved = saved if choice != "evaluation" else []
        steps = sum(episode.saved.steps for episode in saved if not _film_of(session, episode.number))
        return cls(
            choice,
            task_of(history),
            {episode.number: Verdicts.of_saved(history, episode.number) for episode in saved},
            evaluation.id if evaluation else None,
            list(report.passes) if report else None,
            len(CAMERAS) * (steps + (evaluation.made.steps if evaluation else 0)),
        )


def _film_of(session: Session, number: int) -> Path | None:
    """The folder of a saved episode's videos, if a dataset can take them as they are."""
    folder = session.episode_folder(number) / saved_episodes.FILM
    return folder if (folder / FOR_POLICY).exists() else None


def counting_from(start: int, report: OnDrawn) -> OnDrawn:
    return lambda drawn: report(start + drawn)


def finish_saved(ctx: ConsoleContext, selection: Selection, report: OnDrawn) -> Selection:
    """The selection once its saved episodes are filmed, measured and judged."""
    history, drawn = ctx.session.history, 0
    for episode in (history.episodes.by_number[number] for number in selection.saved):
        if not episode.finished:
            pictures = 0 if episode.filmed else len(CAMERAS) * episode.saved.steps
            saved_episodes.finish(ctx, episode.number, counting_from(drawn, report))
            drawn += pictures
    if selection.saved:
        score_episodes(ctx.session, ctx.jobs)
    saved = {number: Verdicts.of_saved(history, number) for number in selection.saved}
    return replace(selection, saved=saved, pictures=selection.pictures - drawn)


def gather(
    ctx: ConsoleContext, selection: Selection, scratch: Path, report: OnDrawn
) -> Iterator[DatasetEpisode]:
    drawn: dict[object, int] = {}

    def counter(key: object) -> OnDrawn:
        def count(pictures: int) -> None:
            drawn[key] = pictures
            report(sum(drawn.copy().values()))

        return count

    for number, verdicts in selection.saved.items():
        if not (videos := _film_of(ctx.session, number)):
            path, videos = ctx.session.episode_folder(number) / TRAJECTORY, scratch / f"saved-{number}"
            film(ctx.jobs, ctx.renders, ctx.robot, path, [0], videos, counter(number))
        yield _saved(ctx, number, videos, verdicts)
    if evaluation := selection.evaluation:
        path = ctx.session.trajectory(evaluation)
        trajectory = Trajectory.load(path)
        indexes = np.flatnonzero(trajectory.length).tolist()
        renderers = min(ctx.jobs.scheduler.cores, MOST_RENDERERS, len(indexes))
        folders = {index: scratch / f"film-{place % renderers}" for place, index in enumerate(indexes)}

        def draw(folder: Path) -> None:
            own = [index for index in indexes if folders[index] == folder]
            film(ctx.jobs, ctx.renders, trajectory.robot, path, own, folder, counter(folder))

        with ThreadPoolExecutor(max(renderers, 1)) as pool:
            try:
                list(pool.map(draw, set(folders.values())))
            except KeyboardInterrupt:
                ctx.jobs.abandon()  # or leaving the pool would wait for every video
                raise
        yield from _evaluated(ctx, evaluation, selection.passes, trajectory, folders)


def _saved(ctx: ConsoleContext, number: int, videos: Path, verdicts: Verdicts) -> DatasetEpisode:
    folder = ctx.session.episode_folder(number)
    recording, terms = Recording.load(folder), read_terms(folder)
    on_robot = ctx.session.history.episodes.by_number[number].saved.robot
    return DatasetEpisode(
        origin=f"saved episode {number}" + ", on a robot" * bool(on_robot),
        seed=recording.seed,
        episode=_joints_only(ctx.jobs.env, recording.episode()) if on_robot else recording.episode(),
        state=recording.column("observation")[:-1],
        policy_action=np.array(recording.proposed),
        reward=np.sum(list(terms.values()), 0) if terms else np.full(recording.steps, np.nan),
        segment=segment_indexes(recording.steps, recording.segments),
        videos={camera: videos / film_name(0, camera) for camera in CAMERAS},
        verdicts=verdicts,
    )


def _joints_only(env: Env, ep: Episode) -> Episode:
    """The rest of a robot's `qpos` was made up for the pictures, so it becomes NaN."""
    anatomy = env.load_model().anatomy
    qpos, qvel = (np.full_like(ep.arrays[name], np.nan) for name in ("qpos", "qvel"))
    qpos[:, anatomy.model.jnt_qposadr[anatomy.joints]] = ep.joint_pos
    qvel[:, anatomy.model.jnt_dofadr[anatomy.joints]] = ep.joint_vel
    return Episode(ep.robot, ep.arrays | {"qpos": qpos, "qvel": qvel})


def _evaluated(
    ctx: ConsoleContext,
    evaluation: str,
    passes: list[bool] | None,
    stored: Trajectory,
    folders: dict[int, Path],
) -> Iterator[DatasetEpisode]:
    states, rewards = _observed(ctx.jobs.env, stored)
    if source := ctx.reward_of(evaluation):
        try:
            [paid] = step_rewards(ctx.jobs, source, [ctx.session.trajectory(evaluation)])
            rewards = np.sum(list(paid.terms.values()), 0)
        except JobFailed as error:
            if error.kind != "code":
                raise
            # Training never met the states past its own episode length, so the reward may fail on them.
            rewards = np.full_like(rewards, np.nan)
    for index, folder in folders.items():
        episode, steps = stored.episode(index), stored.length[index]
        yield DatasetEpisode(
            origin=f"evaluation {evaluation}, episode {index}",
            seed=int(stored.seeds[index]),
            episode=episode,
            state=states[index, :steps],
            policy_action=episode.action[1:],
            reward=rewards[index, :steps],
            segment=np.full(steps, BY_POLICY),
            videos={camera: folder / film_name(index, camera) for camera in CAMERAS},
            verdicts=Verdicts(judge_passed=passes[index] if passes else None),
        )


def _observed(env: Env, stored: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """The environment's own observation and reward, which a trajectory lacks, as (episodes, steps, ...).

    Each step is simulated again from its stored state, so no error adds up.
    """
    qpos, qvel, action = (stored.arrays[name] for name in ("qpos", "qvel", "action"))
    rewards = np.full((len(stored), int(stored.length.max())), np.nan)
    if not env.backend.exact:
        return np.concatenate([qpos, qvel], axis=2), rewards
    sim, rows = env.open(len(stored), stock=True, state=stored.robot.deployable), np.arange(len(stored))
    sim.reset(rows, stored.seeds.tolist())
    states = [sim.observation.copy()]
    for step in range(rewards.shape[1]):
        at = np.minimum(step, stored.length)
        if step:
            sim.restore(sim.snapshot() | {"sim_state": stored.arrays["sim_state"][rows, at]})
        if terms := sim.step(action[:, step + 1]).terms:
            rewards[:, step] = np.sum(list(terms.values()), 0)
        states.append(sim.observation.copy())
    return np.stack(states, axis=1), rewards
