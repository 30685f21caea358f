"""Turns an iteration's finalist into a verdict: both judges, their disagreements, and signs of a hack."""

from contextlib import suppress
from typing import TYPE_CHECKING

from p2p.judges import hacks
from p2p.judges.criteria import Criteria
from p2p.judges.verdict import Verdict, decide_verdict
from p2p.judges.video_judge import VideoReport
from p2p.llm.agents.synthesizer import Synthesizer
from p2p.llm.agents.video_judge import VideoJudgeRunner
from p2p.llm.errors import BudgetSpent, ModelError
from p2p.loop.attempts import reports_of, settle
from p2p.loop.criteria import check_agreement, check_criteria, with_hardware_limits
from p2p.runner.episodes import score_episodes
from p2p.runner.run import Run
from p2p.store.events import CriteriaFrozen, Decided, Replayed, Watched
from p2p.store.history import Evaluation, Iteration
from p2p.workers.errors import JobFailed

if TYPE_CHECKING:
    from p2p.llm.client import ModelClient

NOT_SEEN = "It has not seen this policy since the criteria changed."


def rescore(run: Run) -> None:
    """Brings what is stored up to the present criteria."""
    if len(unscored := run.history.unscored) > 1:
        run.session.stage(
            f"Scoring {len(unscored)} stored rollouts by criteria version {run.history.version}"
        )
    score_episodes(run.session, run.jobs)
    run.in_parallel(run.score, unscored)


def record_return(run: Run, iteration: Iteration) -> None:
    """In place of a verdict, in a session of `p2p train`."""
    assert iteration.raced and iteration.raced.finalist
    finalist = run.history.evaluations[iteration.raced.finalist]
    if (reward := run.history.trial_of(finalist.id).candidate.source) and not finalist.replayed:
        run.session.emit(Replayed(evaluation=finalist.id, returns=run.returns(reward, [finalist])[0]))
    run.session.emit(Decided(iteration=iteration.number, version=0, evaluation=finalist.id))


class Judges:
    """The judges of a session. Without `vision` there is only the code judge."""

    def __init__(self, run: Run, vision: "ModelClient | None", reasoner: "ModelClient | None") -> None:
        self._run, self._session, self._history = run, run.session, run.history
        self._video_judge = vision and VideoJudgeRunner(vision, run.session, run.renders)
        self._reasoner = reasoner or vision

    def decide(self, iteration: Iteration) -> None:
        """Records its verdict, unless the criteria are repaired meanwhile: then it is to be judged again."""
        history, version = self._history, self._history.version
        chosen = (iteration.decided and iteration.decided.evaluation) or (
            iteration.raced and iteration.raced.finalist
        )
        if not chosen:
            self._session.emit(Decided(iteration=iteration.number, version=version))
            return
        self._session.stage(f"Iteration {iteration.number}: judging")
        score_episodes(self._session, self._run.jobs)
        finalist = settle(self._run, history.original(history.evaluations[chosen]))
        # After a change of criteria, the video judge looks again only at what would pass.
        if not iteration.decided or self._verdict(finalist).awaits_video:
            self._ask_video_judge(finalist)
        if version == history.version:
            self._record(iteration, finalist)

    def _ask_video_judge(self, finalist: Evaluation) -> None:
        session, version = self._session, self._history.version
        if not (self._video_judge and self._reasoner):
            return
        try:
            # The time and steps that are allowed do not stand between a policy and its pass. Cost does.
            if not self._verdict(finalist).awaits_video:
                self._run.control.check_budget()
            first = self._by_rubric(finalist, self._video_judge.watch(finalist).report)
            if first.disagreements and not any(d.version == version for d in finalist.diagnoses):
                self._run.control.check_budget()
                session.stage("The judges disagree: gathering evidence")
                synthesizer = Synthesizer(
                    session, self._run.jobs, self._video_judge, finalist, self.check_repair
                )
                session.emit(synthesizer.investigate(self._reasoner, self._run.robot, first))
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
                        version=version + 1,
                        criteria=with_hardware_limits(self._run.robot, diagnosed.repaired),
                        reason=diagnosed.diagnosis,
                    )
                )

    def check_repair(self, repaired: Criteria) -> None:
        check_criteria(self._run, repaired)
        check_agreement(self._run, repaired)

    def _watched(self, evaluation: Evaluation) -> list[Watched]:
        return [watched for watched in evaluation.watched if watched.version == self._history.version]

    def _by_rubric(self, first: Evaluation, video: VideoReport | None, video_error: str = "") -> Verdict:
        history = self._history
        return decide_verdict(
            history.criteria, reports_of(history, first), video, history.attempt_of(first), video_error
        )

    def _verdict(self, first: Evaluation) -> Verdict:
        """By the video judge's last word. An objection outlives a change of criteria; approval does not."""
        history, watched = self._history, self._watched(first)
        reports = [w.report for e in history.repeats(first) for w in e.watched if w.report]
        verdict = self._by_rubric(first, reports[-1] if reports else None)
        if any(w.report for w in watched) or not history.request.vision_model:
            return verdict
        faulted = any(f.required and f.status in ("partly_met", "not_met") for f in verdict.findings)
        unseen = self._by_rubric(first, None, watched[-1].error if watched else NOT_SEEN)
        return unseen if unseen.awaits_video and not (faulted or verdict.veto) else verdict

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
            # Training never met these states past its own episode length, so the reward may fail on them.
            with suppress(JobFailed):
                returns, idle = self._run.returns(
                    trial.candidate.source, [finalist, history.null("do-nothing")]
                )
                self._session.emit(Replayed(evaluation=finalist.id, returns=returns, idle_returns=idle))
        # A clip's policy is paid for tracking it, which a replay of the file's own terms leaves out.
        if finalist.replayed and not (history.criteria.idle_passes or self._run.robot.clip):
            flags += hacks.idle_pays(finalist.replayed.idle_returns, finalist.replayed.returns)
        if not finalist.report.passed:
            rungs = [(trial.return_at(e.made.trained_steps), e.report.score) for e in history.rungs_of(trial)]
            flags += hacks.reward_outruns_judge(
                [(earned, score) for earned, score in rungs if earned is not None], finalist.report.pass_share
            )
        return flags
