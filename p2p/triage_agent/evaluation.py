"""The fixed evaluation, which alone decides whether a policy has recovered.

A policy is held to the session's criteria, or to those given to `p2p triage`, or else to its return.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.verdict import BATCH_EPISODES
from p2p.runner.run import RETURN_EPISODES, Run
from p2p.store.events import Evaluated
from p2p.store.history import Evaluation, Trial, evaluation_id
from p2p.training.results import CHECKPOINT
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.records import EvalResult
from p2p.workers.errors import JobFailed

MARGIN = 0.1
"""With no criteria, a policy must beat its rivals' returns by this share of the largest."""
FURTHEST, ANY_MISS = 5.0, 0.1
CLEAR_GAIN, CLEARLY_WORSE = 0.1, -0.2
NULL_EPISODES = 4


@dataclass(frozen=True)
class Crash:
    kind: str
    message: str


@dataclass(frozen=True)
class Subject:
    """A trial as it comes to triage."""

    trial: Trial
    crash: Crash | None = None
    result: EvalResult | None = None
    evaluation: Evaluation | None = None
    idle: Evaluation | None = None
    """Doing nothing, over the same horizon."""


def examine(run: Run, trial: Trial, criteria: Criteria | None = None, crash: Crash | None = None) -> Subject:
    """Puts a trial's policy through the evaluation. `criteria` are for a session that has none of its own."""
    raced = run.history.iterations[trial.iteration - 1].raced
    finalist = raced.finalist if raced and raced.finalist else None
    if finalist and run.history.trial_of(finalist) is not trial:
        finalist = None
    if trial.failure and not finalist:
        crash = Crash(trial.failure.fault, trial.failure.message)
    if crash or not (finalist or (run.session.trial_folder(trial.plan.id) / CHECKPOINT).exists()):
        return Subject(trial, crash)
    try:
        if run.history.version:
            return _by_own_criteria(run, trial, finalist)
        return _by_criteria(run, trial, criteria) if criteria else _by_return(run, trial)
    except JobFailed as error:
        return Subject(trial, Crash(error.kind, str(error)))


def by_criteria(evaluation: str, criteria: Criteria, report: CodeReport, idle: CodeReport) -> EvalResult:
    """The bar is the session's own: every required measure, in 80% of the episodes."""
    text = (
        f"{sum(report.passes)} of {len(report.passes)} episodes meet the criteria, for a score of "
        f"{report.score:.2f}. Doing nothing scores {idle.score:.2f}."
    )
    return EvalResult(
        evaluation=evaluation,
        seconds=criteria.seconds,
        criteria=criteria,
        report=report,
        idle_report=idle,
        passed=report.passed,
        text=text,
    )


def by_return(evaluation: str, seconds: float, returns: Mapping[str, float]) -> EvalResult:
    rivals = {name: value for name, value in returns.items() if name != "policy"}
    bar = max(rivals.values()) + MARGIN * max(map(abs, returns.values()))
    against = ", ".join(f"{value:.4g} for {name}" for name, value in rivals.items())
    text = f"The policy returns {returns['policy']:.4g}, against {against}. The bar is {bar:.4g}."
    passed = returns["policy"] > bar
    return EvalResult(evaluation=evaluation, seconds=seconds, returns=dict(returns), passed=passed, text=text)


def misses(criteria: Criteria, report: CodeReport) -> np.ndarray:
    """(episodes, criteria): how far each is from being met, in its scale. Unlike a score, it goes on."""
    columns = zip(criteria.measured, report.measured, strict=True)
    return np.array(
        [[_miss(c, *pair) for pair in zip(m.values, m.scores, strict=True)] for c, m in columns]
    ).T


def _miss(criterion: Criterion, value: float | None, score: float) -> float:
    if value is None or (bound := criterion.missed_bound(value)) is None:
        return 1 - score
    scales = abs(bound - value) / (criterion.scale or abs(bound) or 1.0)
    return ANY_MISS + min(scales, 1 + math.log(max(scales, 1)), FURTHEST)


def shortfalls(criteria: Criteria, report: CodeReport) -> np.ndarray:
    """For each episode, the weighted mean of its `misses`."""
    return np.average(misses(criteria, report), axis=1, weights=[c.weight for c in criteria.measured])


def shortfall(result: EvalResult, idle: bool = False) -> float:
    """Of the policy, or of doing nothing. With no criteria it is 0 for a pass, and otherwise 1."""
    report = result.idle_report if idle else result.report
    if not (result.criteria and report):
        return float(idle or not result.passed)
    return float(shortfalls(result.criteria, report).mean())


def merit(result: EvalResult) -> float:
    """How much nearer to the goal than doing nothing. Below `CLEARLY_WORSE`, it is further beyond doubt."""
    if result.criteria:
        return shortfall(result, idle=True) - shortfall(result)
    ahead = result.returns["policy"] - result.returns["doing nothing"]
    return ahead / (max(map(abs, result.returns.values())) or 1.0)


def gained(before: EvalResult | None, now: EvalResult) -> bool:
    """Whether a policy that does not pass yet is clearly ahead of an earlier one."""
    if before is None:
        return True
    if now.criteria:
        return shortfall(now) < (1 - CLEAR_GAIN) * min(shortfall(before), shortfall(now, idle=True) or np.inf)
    return now.returns["policy"] > now.returns.get("the policy before", before.returns.get("policy", 0))


def _by_own_criteria(run: Run, trial: Trial, finalist: str | None) -> Subject:
    history, criteria = run.history, run.history.criteria
    evaluation = (
        run.at_full_length(history.evaluations[finalist])
        if finalist
        else _evaluate(run, trial, criteria.seconds, BATCH_EPISODES)
    )
    idle = history.null("do-nothing")
    result = by_criteria(evaluation.id, criteria, run.score(evaluation), run.score(idle))
    return Subject(trial, None, result, evaluation, idle)


def _by_criteria(run: Run, trial: Trial, criteria: Criteria) -> Subject:
    evaluation = _evaluate(run, trial, criteria.seconds, BATCH_EPISODES)
    idle = _null(run, trial, "do-nothing", criteria.seconds)
    reports = [run.jobs.judge(criteria, run.session.trajectory(e.id)) for e in (evaluation, idle)]
    result = by_criteria(evaluation.id, criteria, *reports)
    return Subject(trial, None, result, evaluation, idle)


def _by_return(run: Run, trial: Trial) -> Subject:
    history, seconds = run.history, trial.candidate.episode_seconds(run.robot)
    evaluation, rivals = _evaluate(run, trial, seconds, RETURN_EPISODES), null_rivals(run, trial, seconds)
    case = triage_of(history).last
    before = case.rounds[0].examined.standing if case and case.applied else None
    if before and before.seconds == seconds:
        rivals["the policy before"] = history.evaluations[before.evaluation]
    returns = returns_of(run, trial.candidate.source, {"policy": evaluation} | rivals)
    return Subject(
        trial, None, by_return(evaluation.id, seconds, returns), evaluation, rivals["doing nothing"]
    )


def null_rivals(run: Run, trial: Trial, seconds: float) -> dict[str, Evaluation]:
    policies = {"doing nothing": "do-nothing", "acting at random": "random"}
    return {name: _null(run, trial, policy, seconds) for name, policy in policies.items()}


def returns_of(run: Run, reward: str | None, evaluations: Mapping[str, Evaluation]) -> dict[str, float]:
    """What an episode of each earns."""
    chosen = list(evaluations.values())
    terms = run.returns(reward, chosen) if reward else [each.made.stock_returns for each in chosen]
    return {name: sum(paid.values()) for name, paid in zip(evaluations, terms, strict=True)}


def _evaluate(run: Run, trial: Trial, seconds: float, episodes: int) -> Evaluation:
    """Every trial of a session meets the same start states."""
    id, steps, seeds = trial.plan.id, trial.reached.steps, run.seeds("evaluation", episodes)
    own = run.history.evaluations.get(evaluation_id(id, max(trial.rungs, default=0)))
    if own and (own.made.seeds, own.made.seconds or seconds) == (seeds, seconds):
        return own
    made = Evaluated(id=f"{id}-at{steps}-{episodes}x{seconds:g}s", trial=id, trained_steps=steps, seeds=seeds)
    return run.evaluate(made, run.session.trial_folder(id) / CHECKPOINT, seconds, run.slots)


def _null(run: Run, trial: Trial, policy: str, seconds: float) -> Evaluation:
    """Under the stock reward it earns that, and ends as that does."""
    id, seeds = f"{policy}-{NULL_EPISODES}x{seconds:g}s", run.seeds(policy, NULL_EPISODES)
    if id not in run.history.evaluations:
        folder, stock = run.session.evaluation_folder(id), trial.candidate.source is None
        rollout = run.jobs.evaluate(folder, policy, seeds, seconds, stock=stock)
        recorded = {"steps": rollout.steps, "stock_returns": rollout.returns, "seconds": seconds}
        run.session.emit(Evaluated(id=id, trial=None, seeds=seeds).model_copy(update=recorded))
    return run.history.evaluations[id]
