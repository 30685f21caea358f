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
from p2p.judges.video_report import VideoReport
from p2p.loop.attempts import reports_of, settle
from p2p.loop.examples import check_agreement
from p2p.loop.freezing import check_criteria
from p2p.loop.run import Run
from p2p.models.errors import BudgetSpent, ModelError
from p2p.store.events import CriteriaFrozen, Decided, Raced, Replayed, Watched
from p2p.store.history import Evaluation, Iteration

if TYPE_CHECKING:
    from p2p.models.client import Client

NOT_SEEN = "It has not seen this policy since the criteria changed."


class Bench:
    """The judges of a session. Without `vision` there is only the code judge."""

    def __init__(self, run: Run, vision: "Client | None", reasoner: "Client | None") -> None:
        self._run, self._session, self._history = run, run.session, run.history
        self._watcher = vision and Watcher(vision, run.session, run.studio)
        self._reasoner = reasoner or vision
        self._heard: set[str] = set()

    def decide(self, iteration: Iteration) -> None:
        history, raced = self._history, iteration.raced
        self.rescore()
        if raced is None:
            return
        if raced.finalist is None:
            if not iteration.decided:
                self._session.emit(Decided(iteration=iteration.number, version=history.version))
            return
        chosen, version = history.original(history.evaluations[raced.finalist]), 0
        if self._holder(iteration) is chosen:
            return
        while version != history.version:  # a repair of the criteria starts the judging over
            self.rescore()
            version = history.version
            self._session.stage(f"Iteration {iteration.number}: judging")
            finalist = settle(self._run, chosen)
            self._hear(finalist)
        holder, held = self._holder(iteration), iteration.decided and iteration.decided.verdict
        if holder and held and held.rank >= self._verdict(finalist).rank:
            # Overtime's challenger measured better, but lost on video.
            self._session.emit(Raced(iteration=iteration.number, finalist=holder.id))
        else:
            self._record(iteration, finalist)

    def _holder(self, iteration: Iteration) -> Evaluation | None:
        """The finalist that its verdict is about, if it has one yet."""
        judged = iteration.decided and iteration.decided.evaluation
        return self._history.original(self._history.evaluations[judged]) if judged else None

    def _hear(self, finalist: Evaluation) -> None:
        session, version = self._session, self._history.version
        self._heard.add(finalist.id)
        if not (self._watcher and self._reasoner):
            return
        try:
            # The time and steps that are allowed do not stand between a policy and its pass. Cost does.
            if not self._verdict(finalist).awaits_video:
                self._run.control.check_budget()
            first = self._synthesis(finalist, self._watcher.watch(finalist).report)
            if first.disagreements and not any(d.version == version for d in finalist.diagnoses):
                self._run.control.check_budget()
                session.stage("The judges disagree: gathering evidence")
                inquiry = Inquiry(session, self._run.lab, self._watcher, finalist, self.check_repair)
                session.emit(inquiry.conduct(self._reasoner, self._run.robot, first))
        except BudgetSpent as error:
            if not any(watched.report for watched in self._watched(finalist)):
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
        """Bring everything stored up to the current criteria, and ask again for any missing video report."""
        history = self._history
        score_episodes(self._session, self._run.lab)
        stale = [e for e in history.evaluations.values() if e.reports and history.version not in e.reports]
        if stale := list(filter(history.long_enough, stale)):
            self._session.stage(f"Scoring {len(stale)} stored rollouts by criteria version {history.version}")
            self._run.in_parallel(self._run.score, stale)
        while iteration := next(filter(self._is_outdated, history.iterations), None):
            version, holder = history.version, self._holder(iteration)
            assert holder is not None
            if self._verdict(finalist := settle(self._run, holder)).awaits_video:
                self._hear(finalist)
            if version == history.version:
                self._record(iteration, finalist)

    def _is_outdated(self, iteration: Iteration) -> bool:
        decided, verdict = iteration.decided, iteration.verdict
        if not (decided and verdict):
            return False
        unheard = verdict.awaits_video and decided.evaluation not in self._heard
        return decided.version != self._history.version or bool(unheard)

    def _watched(self, evaluation: Evaluation) -> list[Watched]:
        return [watched for watched in evaluation.watched if watched.version == self._history.version]

    def _synthesis(self, first: Evaluation, video: VideoReport | None, video_error: str = "") -> Verdict:
        history = self._history
        return synthesise(
            history.criteria, reports_of(history, first), video, history.attempt_of(first), video_error
        )

    def _verdict(self, first: Evaluation) -> Verdict:
        """By the video judge's last word. An objection outlives a change of criteria; approval does not."""
        history, looks = self._history, self._watched(first)
        reports = [watched.report for e in history.repeats(first) for watched in e.watched if watched.report]
        verdict = self._synthesis(first, reports[-1] if reports else None)
        objects = reports and not verdict.passed
        if objects or any(look.report for look in looks) or not history.request.vision_model:
            return verdict
        return self._synthesis(first, None, looks[-1].error if looks else NOT_SEEN)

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
                [(earned, score) for earned, score in rungs if earned is not None], finalist.report.pass_share
            )
        return flags
