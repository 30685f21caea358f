"""A chained trial: each stage's network trains as a job of its own, and then they are joined into one."""

import os
import threading
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from p2p.scheduler.files import METRICS, open_append
from p2p.store.history import Evaluation, Trial
from p2p.store.session import Session
from p2p.training.checkpoint import Checkpoint, stored_steps
from p2p.training.joined import parts_of
from p2p.training.results import CHECKPOINT, JobResult, Reached, Update
from p2p.workers.client import JobClient, StageTraining, Training
from p2p.workers.errors import JobCancelled, JobFailed

EVEN_SHARE = 0.25
"""Of a rung's steps. The rest go to the stages in which judged episodes fail."""


class Survey(JobResult):
    """For each stage."""

    failures: list[float]
    entries: list[list[tuple[int, int]]]


def stage_folder(trial_folder: Path, index: int) -> Path:
    return trial_folder / "stages" / str(index)


@dataclass
class Chain:
    session: Session
    jobs: JobClient
    trial: Trial
    folder: Path

    def train(
        self,
        training: Training,
        judged: Evaluation | None,
        on_update: Callable[[Update], None] | None,
        stopping: Callable[[], bool],
    ) -> Reached:
        """The rung after `judged`. Its split follows from that alone, so a resume makes the same one."""
        names = self.trial.candidate.stages
        files = [stage_folder(self.folder, index) / CHECKPOINT for index in range(len(names))]
        before = self._restore(files, judged)
        if parent := self.trial.plan.warm_from:
            training = replace(training, parent=self.session.policy(parent))
            judged = judged or self.session.history.evaluations[parent]
        survey, trajectory = self._survey(training, judged)
        total = sum(survey.failures)
        shares = [EVEN_SHARE / len(names) + (1 - EVEN_SHARE) * n / (total or 1) for n in survey.failures]
        progress = _Progress(self.folder, files, on_update)

        def train_stage(index: int) -> Reached | None:
            stage = StageTraining(index, before, shares, survey.entries[index])
            threads, entered = max(training.threads // len(names), 1), trajectory if stage.entries else None
            job = replace(training, stage=stage, judged=entered, threads=threads)
            with suppress(JobCancelled):  # it was still waiting for a slot
                if not stopping():
                    return self.jobs.train(
                        files[index].parent, job, on_update and (lambda u: progress.add(index, u))
                    )
            return None

        with ThreadPoolExecutor(training.threads) as pool:
            trained = list(pool.map(train_stage, sorted(range(len(names)), key=lambda index: -shares[index])))
        if not all(file.exists() for file in files):
            raise JobCancelled
        parts = [
            (name, file.relative_to(self.folder).as_posix()) for name, file in zip(names, files, strict=True)
        ]
        spec = {"parts": parts, "reward": ""}  # a reward, for the workers that have torch loaded
        totals = self.jobs.run(Reached, "p2p.workers.chain:join_stages", spec, self.folder, cores=0)
        return next(filter(None, trained), totals).model_copy(
            update=totals.model_dump(include={"steps", "seconds"})
        )

    def _restore(self, files: list[Path], judged: Evaluation | None) -> list[int]:
        """Each stage's steps when it was judged. A checkpoint that is lost, or older, is put back."""
        for file in files:
            if stored_steps(file) is None:
                file.unlink(missing_ok=True)
        if not judged:
            return [0] * len(files)
        copies = self.session.intact_policies(self.trial.plan.id)
        parts = parts_of(Checkpoint.load(copies.get(judged.made.trained_steps, self.folder / CHECKPOINT)))
        for file, part in zip(files, parts.values(), strict=True):
            if (stored_steps(file) or 0) < part.header.steps:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.with_suffix(".draft").unlink(missing_ok=True)  # reward code may have left a link there
                part.save(file)
        return [part.header.steps for part in parts.values()]

    def _survey(self, training: Training, judged: Evaluation | None) -> tuple[Survey, Path | None]:
        count = len(self.trial.candidate.stages)
        if not (judged and judged.reports and zipfile.is_zipfile(path := self.session.trajectory(judged.id))):
            return Survey(failures=[0] * count, entries=[[]] * count), None
        # A verdict may come from later criteria. The race went by the first.
        report = (
            judged.report if judged.made.trial != self.trial.plan.id else judged.reports[min(judged.reports)]
        )
        outcomes = {"passes": report.passes, "failed_at": report.failure_times()}
        spec = {"reward": training.reward, "trajectory": path, **outcomes}
        survey = self.jobs.run(Survey, "p2p.workers.chain:survey", spec, read=[path], cores=0)
        if len(survey.failures) != count or len(survey.entries) != count or min(survey.failures) < 0:
            raise JobFailed("code", "The reward's STAGES must be the same each time that it is loaded.")
        return survey, path


class _Progress:
    """Reports each stage's updates as the trial's, with the steps and seconds of them all."""

    def __init__(self, folder: Path, files: list[Path], on_update: Callable[[Update], None] | None) -> None:
        self._metrics, self._on_update, self._lock = folder / METRICS, on_update, threading.Lock()
        headers = [Checkpoint.load(file).header if file.exists() else None for file in files]
        self._reached = [(header.steps, header.seconds) if header else (0, 0.0) for header in headers]

    def add(self, index: int, update: Update) -> None:
        with self._lock:
            self._reached[index] = update.steps, update.seconds
            steps, seconds = map(sum, zip(*self._reached, strict=True))
            update = update.model_copy(update={"steps": steps, "seconds": seconds})
            with os.fdopen(open_append(self._metrics), "a") as metrics:
                metrics.write(update.model_dump_json() + "\n")
            if self._on_update:
                self._on_update(update)
