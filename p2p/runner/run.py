"""What every step of a session works with, and the steps that more than one part needs."""

import hashlib
import math
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.judges.code_judge import CodeReport
from p2p.runner.chain import Chain, stage_folder
from p2p.runner.control import Control
from p2p.store.events import Evaluated, Progressed, Rendered, Scored, Trained, TrialFailed
from p2p.store.history import REPEATED, Evaluation, History, Trial
from p2p.store.session import Session
from p2p.training.checkpoint import stored_steps
from p2p.training.results import CHECKPOINT, GUIDE, SKETCH_GUIDE, Reached, Rollout, Update
from p2p.workers.client import JobClient, Training
from p2p.workers.errors import JobFailed
from p2p.workers.render_client import NoRenderer, RenderClient, Take
from p2p.workers.replay import StepRewards, step_rewards

Item = TypeVar("Item")
PROGRESS_SECONDS = 1.0
MOST_THREADS = 8
"""Only the physics and the update run side by side, so further cores do more for a second seed."""
RETURN_EPISODES = 10
"""A policy with no criteria is measured by its mean return over so many."""


@dataclass(frozen=True)
class Run:
    session: Session
    jobs: JobClient
    renders: RenderClient
    control: Control
    robot: Robot
    _replayed: dict[tuple[str, str], StepRewards] = field(default_factory=dict, init=False)
    _replaying: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def history(self) -> History:
        return self.session.history

    @property
    def slots(self) -> int:
        return min(self.history.request.cores or self.jobs.scheduler.cores, self.jobs.scheduler.cores)

    @property
    def most_threads(self) -> int:
        """That one of a race's trials gets."""
        return min(self.slots, self.jobs.scheduler.widest, MOST_THREADS)

    def seeds(self, purpose: str, count: int) -> list[int]:
        """They follow from the session's seed, and differ for every purpose."""
        digest = hashlib.shake_128(f"{self.history.request.seed}/{purpose}".encode()).digest(4 * count)
        return [int.from_bytes(digest[4 * i : 4 * i + 4]) >> 1 for i in range(count)]

    def in_parallel(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        """A slot each. A crash or Ctrl-C kills the rest, rather than waiting for it."""
        with ThreadPoolExecutor(self.slots) as pool, self.abandoning_on(BaseException):
            for future in as_completed([pool.submit(work, item) for item in items]):
                future.result()

    @contextmanager
    def abandoning_on(self, kind: type[BaseException]) -> Iterator[None]:
        """Put it inside a thread pool's block, or leaving that would wait for every job."""
        try:
            yield
        except kind:
            self.jobs.abandon()
            raise

    def train(
        self,
        trial: Trial,
        steps: int | None,
        seconds: float | None = None,
        threads: int = 1,
        until: threading.Event | None = None,
        failures: Path | None = None,
        rung_from: int | None = None,
    ) -> Reached:
        plan, last = trial.plan, -PROGRESS_SECONDS

        def report(update: Update) -> None:
            nonlocal last
            if until and until.is_set():
                self.jobs.stop_training()
            if time.monotonic() - last >= PROGRESS_SECONDS:
                last = time.monotonic()
                self.session.emit(Progressed(trial=plan.id, goal_steps=steps, update=update))

        def stopping() -> bool:
            return self.control.stopping or bool(until and until.is_set())

        training = replace(
            self.training(trial, steps, seconds, threads), failures=failures, rung_from=rung_from
        )
        folder = self.session.trial_folder(plan.id)
        if plan.chained:
            chain = Chain(self.session, self.jobs, trial, folder)
            reached = chain.train(training, self.judged(trial), report, stopping)
        else:
            reached = self.jobs.train(folder, training, report)
        if reached.gpu_unused:
            self.session.notice(f"A trial had a GPU, but trained on the CPU. {reached.gpu_unused}")
        return reached

    def judged(self, trial: Trial, before: float = math.inf) -> Evaluation | None:
        """The episodes that its training goes on from: its latest rung's, or those that confirmed them."""
        rungs = [e for e in self.history.rungs_of(trial) if e.made.trained_steps < before]
        confirmed = self.history.evaluations.get(f"{rungs[-1].id}-confirm") if rungs else None
        return confirmed if confirmed and confirmed.reports else rungs[-1] if rungs else None

    def learner(self, trial: Trial) -> Path:
        """A checkpoint that its `training` can restore. If chained, that of its most trained stage."""
        folder = self.session.trial_folder(trial.plan.id)
        if not trial.plan.chained:
            return folder / CHECKPOINT
        files = [stage_folder(folder, index) / CHECKPOINT for index in range(len(trial.candidate.stages))]
        return max(files, key=lambda file: stored_steps(file) or 0)

    def train_rung(self, trial: Trial, rung: int, steps: int | None, seconds: float | None) -> None:
        """Of a trial that has every core to itself. A crash is recorded as its `failure`."""
        if rung not in trial.rungs:
            try:
                reached = self.train(trial, steps, seconds, self.slots)
            except JobFailed as error:
                self.session.emit(TrialFailed(trial=trial.plan.id, fault=error.kind, message=str(error)))
            else:
                self.control.check()
                self.session.emit(Trained(trial=trial.plan.id, rung=rung, reached=reached))

    def training(
        self, trial: Trial, steps: int | None, seconds: float | None = None, threads: int = 1
    ) -> Training:
        plan = trial.plan
        # One network cannot take over several. `Chain` gives each stage its own.
        single = plan.warm_from and not self.history.trial_of(plan.warm_from).plan.chained
        parent = self.session.policy(plan.warm_from) if plan.warm_from and single else None
        if (starts := self.session.starts(plan)) and not zipfile.is_zipfile(starts):
            self.session.notice(f"{starts} is missing or damaged, so no episode starts from a takeover.")
            starts = None
        return Training(
            trial.candidate.source,
            plan.ppo,
            plan.seed,
            steps,
            seconds,
            parent,
            threads,
            not plan.mends,
            starts,
            self._guide(trial),
            self.history.request.search.starts,
            sim=self.history.request.sim,
            fixed=[
                *self.history.request.ppo,
                *(trial.candidate.dry_run.ppo if trial.candidate.dry_run else ()),
            ],
        )

    def _guide(self, trial: Trial) -> Path | None:
        if trial.plan.route == "reward" or not trial.candidate.plan:
            return None
        file = GUIDE if trial.plan.route == "plan" else SKETCH_GUIDE
        return self.session.plan_folder(trial.candidate.plan) / file

    def evaluate(self, made: Evaluated, policy: Path | str, seconds: float, threads: int = 1) -> Evaluation:
        """Record the episodes that `made` describes."""
        if made.id not in self.history.evaluations:
            rollout = self.roll_out(self.session.evaluation_folder(made.id), made, policy, seconds, threads)
            recorded = {"seconds": seconds, "steps": rollout.steps, "stock_returns": rollout.returns}
            self.session.emit(made.model_copy(update=recorded))
        return self.history.evaluations[made.id]

    def roll_out(
        self, folder: Path, made: Evaluated, policy: Path | str, seconds: float, threads: int = 1
    ) -> Rollout:
        reward = self.history.trials[made.trial].candidate.source if made.trial else None
        stock = reward is None if made.trial else bool(made.stock_returns)
        return self.jobs.evaluate(folder, policy, made.seeds, seconds, reward, stock, threads)

    def at_full_length(self, evaluation: Evaluation, seconds: float | None = None) -> Evaluation:
        """It, or the same policy from the same start states again if its episodes are too short."""
        if self.history.long_enough(evaluation, seconds):
            return evaluation
        seconds = seconds or self.history.criteria.seconds
        made = evaluation.made.model_copy(
            update={"id": f"{self.history.original(evaluation).id}{REPEATED}{seconds:g}s", "attempt": 0}
        )
        return self.evaluate(made, self.session.policy(evaluation.id), seconds)

    def returns(self, reward: str, evaluations: Sequence[Evaluation]) -> list[dict[str, float]]:
        """What each term of the reward would have paid per episode of each."""
        return [paid.returns() for paid in self.replay(reward, evaluations)]

    def replay(self, reward: str, evaluations: Sequence[Evaluation]) -> list[StepRewards]:
        """The last one is kept, because a verdict and its video both need the finalist's."""
        keys = [(reward, evaluation.id) for evaluation in evaluations]
        with self._replaying:
            if not self._replayed.keys() >= set(keys):
                paid = step_rewards(self.jobs, reward, [self.session.trajectory(e.id) for e in evaluations])
                self._replayed.clear()
                self._replayed.update(zip(keys, paid, strict=True))
            return [self._replayed[key] for key in keys]

    def score(self, evaluation: Evaluation) -> CodeReport:
        """Under the current criteria."""
        frozen = self.history.versions[-1]
        version = frozen.version
        if version not in evaluation.reports:
            report = self.jobs.judge(frozen.criteria, self.session.trajectory(evaluation.id))
            self.session.emit(Scored(evaluation=evaluation.id, version=version, report=report))
        return evaluation.reports[version]

    def render(self, evaluation: Evaluation, seconds: float | None = None) -> None:
        """A session goes on without video if it must."""
        episode = evaluation.report.typical_episode if evaluation.reports else 0
        if evaluation.rendered and evaluation.rendered.episode == episode:
            return
        take = Take(self.session.trajectory(evaluation.id), episode)
        end = seconds if seconds and self.history.long_enough(evaluation, seconds) else None
        trial = self.history.trials.get(evaluation.made.trial or "")
        follows = trial and trial.candidate.dry_run and trial.candidate.dry_run.follows_commands
        shot = Shot(overlays=("start", "commands")) if follows else Shot()
        try:
            video = self.renders.video(take.trajectory.parent / f"episode-{episode}", [take], shot, end=end)
        except NoRenderer as error:
            self.session.notice(str(error))
        except JobFailed as error:
            self.session.notice(f"The video of {evaluation.id} could not be rendered. {error}")
        else:
            self.session.emit(
                Rendered(evaluation=evaluation.id, episode=episode, file=self.session.relative(video))
            )
