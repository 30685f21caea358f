"""Trains an iteration's trials in rungs. The judge's score, never the reward, says who goes on."""

import math
import threading

from p2p.jobs.faults import JobCancelled, JobFailed
from p2p.jobs.names import CHECKPOINT
from p2p.judges.synthesis import CONFIRMING_EPISODES
from p2p.loop.run import Run
from p2p.store.events import Evaluated, Raced, Trained, TrialFailed
from p2p.store.history import Evaluation, Iteration, Trial, evaluation_id
from p2p.training.presets import PRESETS

RUNG_EPISODES = 8
WORTH_CONFIRMING = 0.75
LEAST_RUNGS, MOST_RUNGS, PATIENCE = 4, 12, 2
IMPROVEMENT = 0.02
# When only the video judge objects, the first policy that passes by measurement has had no time to change.
RUNGS_FOR_STYLE = 3


class Race:
    def __init__(self, run: Run, iteration: Iteration) -> None:
        self._run, self._iteration, self._history = run, iteration, run.history
        self._won = threading.Event()
        best = self._history.best
        by_style = best and best.evaluation and self._history.evaluations[best.evaluation].report.passed
        self._earliest_win = RUNGS_FOR_STYLE if by_style else 1

    def hold(self) -> None:
        run, live = self._run, self._iteration.trials
        for rung in range(1, MOST_RUNGS + 1):
            run.session.stage(f"Iteration {self._iteration.number}: training, round {rung}")
            run.in_parallel(lambda trial, rung=rung: self._advance(trial, rung), live)  # type: ignore[misc]
            run.control.check()
            live = self._survivors(live, rung)
            if self._won.is_set() or run.control.out_of_time or not live:
                break
        run.session.emit(Raced(iteration=self._iteration.number, finalist=self._finalist()))

    def _advance(self, trial: Trial, rung: int) -> None:
        """Train one more rung, judge it, and confirm it on fresh episodes if it looks like a pass."""
        run, id = self._run, trial.plan.id
        try:
            if rung not in trial.rungs:
                if trial.failure or self._won.is_set() or run.control.out_of_time:
                    return
                reached = run.train(trial, rung * self._rung_steps(trial))
                if run.control.halted:
                    return
                run.session.emit(Trained(trial=id, rung=rung, reached=reached))
            if self._won.is_set() or trial.failure:
                return
            seeds, steps = (
                run.seeds(f"rungs/{self._iteration.number}/{rung}", RUNG_EPISODES),
                trial.rungs[rung].steps,
            )
            made = Evaluated(
                id=evaluation_id(id, rung), trial=id, rung=rung, trained_steps=steps, seeds=seeds, steps=0
            )
            evaluation = run.evaluate(
                made, run.session.trial_folder(id) / CHECKPOINT, self._history.criteria.seconds
            )
            promising = run.score(evaluation).pass_share >= WORTH_CONFIRMING and rung >= self._earliest_win
            if promising and not self._won.is_set() and self._confirm(evaluation).report.passed:
                self._won.set()
                run.lab.stop_training()
        except JobFailed as error:
            if error.kind == "setup":
                raise
            run.session.emit(TrialFailed(trial=id, fault=error.kind, message=str(error)))
        except JobCancelled:
            if not (self._won.is_set() or run.control.out_of_time or run.control.halted):
                raise

    def _rung_steps(self, trial: Trial) -> int:
        per_update = trial.plan.ppo.steps_per_update
        return math.ceil(PRESETS[self._run.robot.id].rung_steps / per_update) * per_update

    def _confirm(self, evaluation: Evaluation, threads: int = 1) -> Evaluation:
        id = _confirmation_id(evaluation)
        made = evaluation.made.model_copy(
            update={"id": id, "seeds": self._run.seeds(id, CONFIRMING_EPISODES)}
        )
        confirmed = self._run.evaluate(
            made, self._run.session.policy(evaluation.id), self._history.criteria.seconds, threads
        )
        self._run.score(confirmed)
        return confirmed

    def _survivors(self, live: list[Trial], rung: int) -> list[Trial]:
        """The better half, but enough to fill the slots. None, once nobody has improved for a while."""
        scores = {
            t.plan.id: [e.report.score for e in self._history.rungs_of(t)[:rung]]
            for t in live
            if not t.failure
        }
        scores = {id: series for id, series in scores.items() if len(series) == rung}
        ranked = sorted(scores, key=lambda id: -scores[id][-1])[: max(self._run.slots, len(scores) // 2)]
        if rung >= LEAST_RUNGS and not any(_improving(scores[id]) for id in ranked):
            return []
        return [self._history.trials[id] for id in ranked]

    def _finalist(self) -> str | None:
        """The best checkpoint of any rung, judged on 32 episodes that played no part in choosing it."""
        evaluations, run = self._history.evaluations, self._run
        rungs = [e for trial in self._iteration.trials for e in self._history.rungs_of(trial)]
        rungs = [e for e in rungs if e.made.rung >= self._earliest_win] or rungs

        def merit(evaluation: Evaluation) -> tuple[bool, float]:
            confirmed = evaluations.get(_confirmation_id(evaluation))
            report = run.score(confirmed or evaluation)
            return bool(confirmed and report.passed), report.score

        for evaluation in sorted(rungs, key=merit, reverse=True):
            try:
                return self._confirm(evaluation, run.slots).id
            except JobFailed as error:
                if error.kind == "setup":
                    raise
                trial = self._history.trial_of(evaluation.id).plan.id
                run.session.emit(TrialFailed(trial=trial, fault=error.kind, message=str(error)))
        return None


def _confirmation_id(evaluation: Evaluation) -> str:
    return f"{evaluation.id}-confirm"


def _improving(scores: list[float]) -> bool:
    return max(scores[-PATIENCE:]) >= max(scores[:-PATIENCE]) + IMPROVEMENT
