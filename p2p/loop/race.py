"""Trains an iteration's trials in rungs. The judge's score, never the reward, says who goes on."""

import itertools
import math
import threading
from collections.abc import Callable
from functools import partial
from statistics import mean

from p2p.judges.verdict import RELIABLE
from p2p.loop.attempts import begin_attempt, new_episodes
from p2p.loop.starts import write_failure_starts
from p2p.runner.run import RETURN_EPISODES, Run
from p2p.store.events import Evaluated, Raced, Trained, TrialFailed
from p2p.store.history import Evaluation, Iteration, Trial, evaluation_id
from p2p.training.results import CHECKPOINT, Update
from p2p.workers.errors import JobCancelled, JobFailed

RUNG_EPISODES = 8
WORTH_CONFIRMING = 0.75
LEAST_HEATS, MOST_HEATS, PATIENCE = 4, 20, 2
"""A heat is the preset's `rung_steps`, after which trials are dropped. Most are a single rung."""
FIRST_HEATS = (3, 2)
"""These have so many rungs each. An easy skill passes in them, and should not wait for a whole heat."""
LONG_EPISODE, FEW_ACTUATORS = 1000, 8
"""In steps, of which a robot with more actuators gets fewer. To judge a longer episode takes as long as a
short rung trains, so then no heat is divided."""
IMPROVEMENT, PASSING_BONUS, LONGER_LIFE = 0.02, 0.5, 1.03
# When the objection is not to anything measured, the first policy to pass has had no time to change.
HEATS_FOR_STYLE = 3
LEVEL_LEAD = 0.1
PREVIEW_HEATS = (2, 5, 8)


class Race:
    def __init__(
        self, run: Run, iteration: Iteration, preview: Callable[[Evaluation], None] | None = None
    ) -> None:
        self._preview, self._passed_before = preview, run.history.passed
        self._run, self._iteration, self._history = run, iteration, run.history
        self._over, self._first_attempt = threading.Event(), threading.Lock()
        ids = {trial.plan.id for trial in iteration.trials}
        if any(e.made.attempt and e.made.trial in ids for e in self._history.evaluations.values()):
            self._first_attempt.acquire()  # before a resume
        parent = iteration.proposed.parent and self._history.iterations[iteration.proposed.parent - 1].decided
        by_style = parent and parent.evaluation and self._history.evaluations[parent.evaluation].report.passed
        steps = round(self._history.criteria.seconds / run.robot.dt)
        short = steps * max(len(run.robot.actuators) / FEW_ACTUATORS, 1) <= LONG_EPISODE
        sizes, rungs = ([*FIRST_HEATS * short] + [1] * MOST_HEATS)[:MOST_HEATS], itertools.count(1)
        self._heats = [list(itertools.islice(rungs, size)) for size in sizes]
        self._least_rungs = self._heats[LEAST_HEATS - 1][-1]
        self._earliest_win = self._heats[HEATS_FOR_STYLE - 1][-1] if by_style else 1

    def train(self) -> None:
        """Successive halving, for as long as any trial that is left gains."""
        run, live = self._run, self._iteration.trials
        for number, heat in enumerate(self._heats, 1):
            rung, threads = heat[-1], min(max(run.slots // len(live), 1), run.most_threads)
            run.session.stage(f"Iteration {self._iteration.number}: training, up to round {rung}")
            run.in_parallel(partial(self._run_heat, heat=heat, threads=threads), live)
            run.control.check()
            judged = [trial for trial in live if not trial.failure and len(self._series(trial)) >= rung]
            live = self._survivors(judged, rung)
            if self._ending or not any(self._gains(trial, rung) for trial in live):
                break
            if self._preview and number in PREVIEW_HEATS:
                self._preview(self._history.rungs_of(live[0])[-1])
        self.conclude()

    def conclude(self) -> None:
        """Name the finalist, from what has been trained so far."""
        self._run.session.emit(Raced(iteration=self._iteration.number, finalist=self._finalist()))

    @property
    def _fewest(self) -> int:
        """An early lead says little, so two go on to the end; and enough to keep the cores busy."""
        return max(min(self._run.slots, 2), math.ceil(self._run.slots / self._run.most_threads))

    @property
    def _ending(self) -> bool:
        overruled = self._history.passed and not self._passed_before
        return self._over.is_set() or self._run.control.stopping or overruled

    def _end(self) -> None:
        self._over.set()
        self._run.jobs.stop_training()

    def _run_heat(self, trial: Trial, heat: list[int], threads: int) -> None:
        """A trial keeps its cores through a heat, so the likeliest to pass need not take turns."""
        for rung in heat:
            if rung == 1 or rung - 1 in trial.rungs:
                self._advance(trial, rung, threads)

    def _advance(self, trial: Trial, rung: int, threads: int = 1) -> None:
        """Train one more rung, judge it, and end the race if more episodes confirm that it is reliable."""
        run, id = self._run, trial.plan.id
        try:
            if rung not in trial.rungs:
                if trial.failure or self._ending:
                    return
                judged = self._history.rungs_of(trial)
                failures = write_failure_starts(run, self._fullest(judged[-1])) if judged else None
                before = trial.rungs[rung - 1].steps if rung > 1 else 0
                goal = before + self._rung_steps(trial, rung)
                reached = run.train(trial, goal, None, threads, self._over, failures, before)
                if run.control.halted:
                    return
                run.session.emit(Trained(trial=id, rung=rung, reached=reached))
            if self._over.is_set() or trial.failure:
                return
            evaluation = self._evaluate(trial, rung, threads)
            promising = run.score(evaluation).pass_share >= WORTH_CONFIRMING and rung >= self._earliest_win
            if (
                promising
                and not self._over.is_set()
                and self._confirm(evaluation, threads).report.pass_share >= RELIABLE
            ):
                self._end()
        except JobFailed as error:
            self._record_failure(trial, error)
        except JobCancelled:
            if not self._ending:
                raise

    def _record_failure(self, trial: Trial, error: JobFailed) -> None:
        """A fault of the machine would fail every trial alike, so it stops the session instead."""
        if error.kind == "setup":
            raise error
        self._run.session.emit(TrialFailed(trial=trial.plan.id, fault=error.kind, message=str(error)))

    def _evaluate(self, trial: Trial, rung: int, threads: int) -> Evaluation:
        """All the trials of a rung meet the same start states."""
        run, id, steps = self._run, trial.plan.id, trial.rungs[rung].steps
        seeds = run.seeds(f"rungs/{self._iteration.number}/{rung}", RUNG_EPISODES)
        made = Evaluated(id=evaluation_id(id, rung), trial=id, rung=rung, trained_steps=steps, seeds=seeds)
        return run.evaluate(
            made, run.session.trial_folder(id) / CHECKPOINT, self._history.criteria.seconds, threads
        )

    def _rung_steps(self, trial: Trial, rung: int) -> int:
        [heat] = (heat for heat in self._heats if rung in heat)
        return trial.candidate.preset(self._run.robot).rung_steps // len(heat)

    def _confirm(self, evaluation: Evaluation, threads: int) -> Evaluation:
        """For the race's first policy to pass every episode, these are also its attempt at a pass."""
        attempt = evaluation.report.pass_share == 1 and self._first_attempt.acquire(blocking=False)
        number = self._history.attempts + 1 if attempt else 0
        return new_episodes(self._run, evaluation, _confirmation_id(evaluation), number, threads)

    def _fullest(self, evaluation: Evaluation) -> Evaluation:
        """Its confirming episodes, if it has been scored on any."""
        confirmed = self._history.evaluations.get(_confirmation_id(evaluation))
        return confirmed if confirmed and confirmed.reports else evaluation

    def _series(self, trial: Trial) -> list[float]:
        """Near a pass the score hardly moves, so the share of passing episodes counts as progress too."""
        reports = [self._fullest(evaluation).report for evaluation in self._history.rungs_of(trial)]
        return [report.score + PASSING_BONUS * report.pass_share for report in reports]

    def _survivors(self, judged: list[Trial], rung: int) -> list[Trial]:
        """The better half, which gets the cores of the rest, and any whose progress the judge cannot see."""
        ranked = sorted(judged, key=lambda trial: -self._series(trial)[rung - 1])
        kept = ranked[: max(self._fewest, len(judged) // 2)]
        # A plan is learned piece by piece, and scores nothing until its take-off works.
        planned = next((trial for trial in ranked if trial.plan.route == "plan"), None)
        return [
            trial
            for trial in ranked
            if trial in kept
            or (trial is planned and rung < self._least_rungs)
            or (_curriculum_advances(trial, rung) and not _outclassed(trial, ranked[0], rung))
        ]

    def _gains(self, trial: Trial, rung: int) -> bool:
        if rung < self._least_rungs or _curriculum_advances(trial, rung):
            return True
        return _improving(self._series(trial)[:rung]) or _lives_longer(trial, rung)

    def _rank(self, evaluation: Evaluation) -> tuple[float, float]:
        """The share of its confirming episodes that pass, if enough do, and then its score."""
        confirmed = self._history.evaluations.get(_confirmation_id(evaluation))
        report = self._run.score(confirmed or evaluation)
        return report.pass_share if confirmed and report.passed else 0.0, report.score

    def _finalist(self) -> str | None:
        """The best checkpoint of any rung, on new episodes."""
        rungs = [e for trial in self._iteration.trials for e in self._history.rungs_of(trial)]
        rungs = [e for e in rungs if e.made.rung >= self._earliest_win] or rungs
        # A wrong reward scores best before it has been learned, and that policy would not show its fault.
        rungs = [e for e in rungs if e.made.rung >= self._heats[0][-1] or any(e.report.passes)] or rungs
        for evaluation in sorted(rungs, key=self._rank, reverse=True):
            if self._history.attempt_of(confirmed := self._fullest(evaluation)):
                return confirmed.id
            try:
                return begin_attempt(self._run, evaluation, f"{evaluation.id}-verdict").id
            except JobFailed as error:
                self._record_failure(self._history.trial_of(evaluation.id), error)
        return None


def train_alone(run: Run) -> None:
    """The one trial of `p2p train`, which has no rival and no judge."""
    request, [trial] = run.history.request, run.history.iterations[0].trials
    run.session.stage("Training")
    run.train_rung(trial, 1, request.steps, request.seconds)
    if trial.failure and not trial.rungs:
        raise JobFailed(trial.failure.fault, trial.failure.message)
    run.session.stage("Evaluating")
    id, seeds = trial.plan.id, run.seeds("evaluation", RETURN_EPISODES)
    made = Evaluated(
        id=evaluation_id(id, 1), trial=id, rung=1, trained_steps=trial.rungs[1].steps, seeds=seeds
    )
    run.evaluate(
        made, run.session.trial_folder(id) / CHECKPOINT, trial.candidate.episode_seconds(run.robot), run.slots
    )
    run.session.emit(Raced(iteration=1, finalist=made.id))


def _confirmation_id(evaluation: Evaluation) -> str:
    return f"{evaluation.id}-confirm"


def _improving(scores: list[float]) -> bool:
    return max(scores[-PATIENCE:]) >= max(scores[:-PATIENCE]) + IMPROVEMENT


def _updates(trial: Trial, rung: int) -> list[Update]:
    start, end = trial.rungs[rung - 1].steps if rung > 1 else 0, trial.rungs[rung].steps
    return [update for update in trial.updates if start < update.steps <= end]


def _lives_longer(trial: Trial, rung: int) -> bool:
    """A robot that is still finding its balance falls later and later, long before its score shows it."""
    before, now = (
        [update.episode_steps for update in _updates(trial, number) if update.episode_steps]
        for number in (rung - PATIENCE, rung)
    )
    return bool(before and now) and mean(now) >= LONGER_LIFE * mean(before)


def _curriculum_advances(trial: Trial, rung: int) -> bool:
    """Its curriculum reached a new level lately, which the judge cannot see."""
    return trial.level(rung) > trial.level(rung - PATIENCE)


def _outclassed(trial: Trial, leader: Trial, rung: int) -> bool:
    """The leader has come as far through the same curriculum, so their scores can be compared."""
    same = trial.plan.candidate == leader.plan.candidate
    return same and trial.level(rung) < leader.level(rung) + LEVEL_LEAD
