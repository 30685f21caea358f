"""Turns an iteration's finalist into a verdict: both judges, their disagreements, and signs of a hack."""

from contextlib import suppress
from typing import TYPE_CHECKING

from p2p.agents.synthesizer import Inquiry
from p2p.agents.watcher import Watcher
from p2p.console.reviewing import score_episodes
from p2p.jobs.faults import JobFailed
from p2p.judges import hacks
from p2p.judges.criteria import Criteria
from p2p.judges.synthesis import Verdict, synthesise
from p2p.loop.examples import check_agreement
from p2p.loop.freezing import check_criteria
from p2p.loop.run import Run
from p2p.models.errors import BudgetSpent, ModelError
from p2p.store.events import CriteriaFrozen, Decided, Raced, Replayed, Watched
from p2p.store.history import Evaluation, Iteration

if TYPE_CHECKING:
    from p2p.models.client import Client


class Bench:
    """The judges of a session. Without `vision` there is only the code judge."""

    def __init__(self, run: Run, vision: "Client | None", reasoner: "Client | None") -> None:
        self._run, self._session, self._history = run, run.session, run.history
        self._watcher = vision and Watcher(vision, run.session, run.studio)
        self._reasoner = reasoner or vision

    def decide(self, iteration: Iteration) -> None:
        history, raced = self._history, iteration.raced
        self.rescore()
        if raced is None:
            return
        if raced.finalist is None:
            if not iteration.decided:
                self._session.emit(Decided(iteration=iteration.number, version=history.version))
            return
        finalist, version = self._run.covering(history.evaluations[raced.finalist]), 0
        if iteration.decided and iteration.decided.evaluation == finalist.id:
            return
        while version != history.version:  # a repair of the criteria starts the judging over
            version = history.version
            self.rescore()
            self._session.stage(f"Iteration {iteration.number}: judging")
            self._run.score(finalist)
            self._hear(finalist)
        holder = iteration.decided
        if holder and holder.verdict and holder.verdict.rank >= self._verdict(finalist).rank:
            # Overtime's challenger measured better, but lost on video.
            self._session.emit(Raced(iteration=iteration.number, finalist=holder.evaluation))
        else:
            self._record(iteration, finalist)

    def _hear(self, finalist: Evaluation) -> None:
        session, version = self._session, self._history.version
        if not (self._watcher and self._reasoner):
            return
        try:
            self._watcher.watch(finalist)
            first = synthesise(self._history.criteria, finalist.report, self._watched(finalist)[0].report)
            if first.disagreements and not any(d.version == version for d in finalist.diagnoses):
                session.stage("The judges disagree: gathering evidence")
                inquiry = Inquiry(session, self._run.lab, self._watcher, finalist, self.check_repair)
                session.emit(inquiry.conduct(self._reasoner, self._run.robot, first))
        except BudgetSpent as error:
            if not self._watched(finalist):
                episode = finalist.report.typical_episode
                session.emit(
                    Watched(evaluation=finalist.id, version=version, episode=episode, error=str(error))
                )
            session.notice(f"The judging of {finalist.id} was cut short. {error}")
        except ModelError as error:
            session.notice(f"The synthesizer did not finish on {finalist.id}, so both reports stand: {error}")
        for diagnosed in finalist.diagnoses:
            if diagnosed.version == version and diagnosed.repaired:
                session.emit(
                    CriteriaFrozen(
                        version=version + 1, criteria=diagnosed.repaired, reason=diagnosed.diagnosis
                    )
                )

    def check_repair(self, repaired: Criteria) -> None:
        check_criteria(self._run, repaired)
        check_agreement(self._run, repaired)

    def rescore(self) -> None:
        """Bring everything stored up to the current criteria."""
        history = self._history
        score_episodes(self._session, self._run.lab)
        stale = [e for e in history.evaluations.values() if e.reports and history.version not in e.reports]
        if stale := list(filter(history.long_enough, stale)):
            self._session.stage(f"Scoring {len(stale)} stored rollouts by criteria version {history.version}")
            self._run.in_parallel(self._run.score, stale)
        for iteration in history.iterations:
            if (decided := iteration.decided) and decided.evaluation and decided.version != history.version:
                finalist = self._run.covering(history.evaluations[decided.evaluation])
                self._run.score(finalist)
                self._record(iteration, finalist)

    def _watched(self, evaluation: Evaluation) -> list[Watched]:
        return [watched for watched in evaluation.watched if watched.version == self._history.version]

    def _verdict(self, evaluation: Evaluation) -> Verdict:
        """By the video judge's last word. A veto outlives a repair until that judge looks again."""
        looks = evaluation.watched or self._history.original(evaluation).watched
        reports = [watched.report for watched in looks if watched.report]
        return synthesise(self._history.criteria, evaluation.report, reports[-1] if reports else None)

    def _record(self, iteration: Iteration, finalist: Evaluation) -> None:
        verdict, version = self._verdict(finalist), self._history.version
        flags = self._flags(finalist)
        self._session.emit(
            Decided(
                iteration=iteration.number,
                version=version,
                evaluation=finalist.id,
                verdict=verdict,
                flags=flags,
            )
        )

    def _flags(self, finalist: Evaluation) -> list[hacks.Flag]:
        history, trial = self._history, self._history.trial_of(finalist.id)
        flags = hacks.physics_exploits(finalist.report, self._run.robot.size)
        if not finalist.replayed and trial.candidate.source:
            trajectories = [self._session.trajectory(e.id) for e in (finalist, history.null("do-nothing"))]
            # Training never met these states past its own episode length, so the reward may fail on them.
            with suppress(JobFailed):
                returns, idle = self._run.lab.returns(trial.candidate.source, trajectories)
                self._session.emit(Replayed(evaluation=finalist.id, returns=returns, idle_returns=idle))
        if finalist.replayed and not history.criteria.idle_passes:
            flags += hacks.idle_pays(finalist.replayed.idle_returns, finalist.replayed.returns)
        if not finalist.report.passed:
            rungs = [(trial.return_at(e.made.trained_steps), e.report.score) for e in history.rungs_of(trial)]
            flags += hacks.reward_outruns_judge(
                [(earned, score) for earned, score in rungs if earned is not None]
            )
        return flags
