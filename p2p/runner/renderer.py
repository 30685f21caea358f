"""Makes, in the background, what a person looks at: videos, previews, and the reward's terms over time."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from p2p.runner.episodes import write_terms
from p2p.runner.run import Run
from p2p.store.history import Evaluation
from p2p.workers.errors import JobCancelled, JobFailed

PREVIEW_SECONDS = 4.0


class BackgroundRenderer:
    """Whatever was asked for has been made by the time that the block ends."""

    def __init__(self, run: Run) -> None:
        self._run, self._background = run, ThreadPoolExecutor(1)
        self._latest: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._background, self._run.abandoning_on(KeyboardInterrupt):
            if kind is None and self._latest:
                self._latest.result()
            elif kind and issubclass(kind, KeyboardInterrupt):
                self._run.jobs.abandon()

    def finalists(self) -> None:
        self._latest = self._background.submit(self._show_finalists)

    def preview(self, evaluation: Evaluation) -> None:
        """Skipped if the renderer is behind."""
        if self._latest is None or self._latest.done():
            self._latest = self._background.submit(self._run.render, evaluation, PREVIEW_SECONDS)

    def _show_finalists(self) -> None:
        history = self._run.history
        for iteration in reversed(history.iterations):
            raced, decided = iteration.raced, iteration.decided
            for id in dict.fromkeys([decided and decided.evaluation, raced and raced.finalist]):
                if isinstance(id, str):
                    render_with_terms(self._run, history.evaluations[id])


def render_with_terms(run: Run, evaluation: Evaluation) -> None:
    """Render its typical episode, and replay the reward on that one."""
    before = evaluation.rendered
    run.render(evaluation)
    reward = run.history.trial_of(evaluation.id).candidate.source
    if evaluation.rendered is None or evaluation.rendered is before or reward is None:
        return
    trajectory, episode = run.session.trajectory(evaluation.id), evaluation.rendered.episode
    # Training never met the states past its own episode length, so the reward may fail on them.
    with suppress(JobFailed, JobCancelled):
        [paid] = run.replay(reward, [evaluation])
        steps = paid.length[episode]
        terms = {name: values[episode, :steps] for name, values in paid.terms.items()}
        write_terms(trajectory.parent, run.robot.dt, terms, episode)
