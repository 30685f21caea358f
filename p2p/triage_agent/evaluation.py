"""The fixed evaluation, which alone decides whether a policy has recovered.

A policy is held to the session's criteria, or to those given to `p2p triage`, or else to its return.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.verdict import BATCH_EPISODES
from p2p.runner.run import RETURN_EPISODES, Run
from p2p.store.events import Evaluated
from p2p.store.history import Evaluation, Trial, evaluation_id
from p2p.training.results import CHECKPOINT, Replays
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.records import EvalResult
from p2p.workers.errors import JobFailed

MARGIN = 0.1
"""With no criteria, a policy must beat its rivals' returns by this share of the largest."""
FURTHEST, CLEAR_GAIN = 5.0, 0.05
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


def merit(result: EvalResult) -> float | None:
    """How much nearer to the criteria than doing nothing. Unlike a score, it has no floor at a miss."""
    if not (result.criteria and result.report and result.idle_report):
        return None
    rows = list(
        zip(result.criteria.measured, result.report.measured, result.idle_report.measured, strict=True)
    )
    gained = sum(c.weight * (_miss(c, idle.typical) - _miss(c, own.typical)) for c, own, idle in rows)
    return gained / sum(c.weight for c, *_ in rows)


def _miss(criterion: Criterion, value: float | None) -> float:
    if value is None:
        return 1.0
    for bound, sign in ((criterion.at_least, 1), (criterion.at_most, -1)):
        if bound is not None and sign * (bound - value) > 0:
            return min(abs(bound - value) / (criterion.scale or abs(bound) or 1.0), FURTHEST)
    return 0.0


def gained(before: EvalResult | None, now: EvalResult) -> bool:
    """Whether a policy that does not pass yet is clearly ahead of an earlier one."""
    if before is None:
        return True
    if now.criteria:
        return (merit(now) or 0) > max(merit(before) or 0, 0) + CLEAR_GAIN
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
    paid = _step_reward(run, trial, evaluation)
    return Subject(trial, None, result.model_copy(update={"step_reward": paid}), evaluation, idle)


def _by_criteria(run: Run, trial: Trial, criteria: Criteria) -> Subject:
    evaluation = _evaluate(run, trial, criteria.seconds, BATCH_EPISODES)
    idle = _null(run, trial, "do-nothing", criteria.seconds)
    reports = [run.jobs.judge(criteria, run.session.trajectory(e.id)) for e in (evaluation, idle)]
    result = by_criteria(evaluation.id, criteria, *reports)
    paid = _step_reward(run, trial, evaluation)
    return Subject(trial, None, result.model_copy(update={"step_reward": paid}), evaluation, idle)


def _by_return(run: Run, trial: Trial) -> Subject:
    history, seconds = run.history, trial.candidate.episode_seconds(run.robot)
    evaluation, idle = (
        _evaluate(run, trial, seconds, RETURN_EPISODES),
        _null(run, trial, "do-nothing", seconds),
    )
    rivals = {"doing nothing": idle, "acting at random": _null(run, trial, "random", seconds)}
    case = triage_of(history).last
    before = case.rounds[0].examined.standing if case and case.applied else None
    if before and before.seconds == seconds:
        rivals["the policy before"] = history.evaluations[before.evaluation]
    own, *others = _returns(run, trial, [evaluation, *rivals.values()])
    returns = {"policy": own["episode"]} | {
        name: paid["episode"] for name, paid in zip(rivals, others, strict=True)
    }
    result = by_return(evaluation.id, seconds, returns).model_copy(update={"step_reward": own["step"]})
    return Subject(trial, None, result, evaluation, idle)


def _returns(run: Run, trial: Trial, evaluations: Sequence[Evaluation]) -> list[dict[str, float]]:
    """What each one's episodes earn under the trial's reward, per `episode` and per `step`.

    Not `Run.returns`, which replays the reward's file. These are compared with training's own figures, so
    they need the reward as training runs it, under any worker plug-ins.
    """
    training = run.training(trial, None)
    if training.reward is None:
        totals = [(sum(e.made.stock_returns.values()), e.made) for e in evaluations]
        return [{"episode": t, "step": t * len(made.seeds) / max(made.steps, 1)} for t, made in totals]
    paths = [run.session.trajectory(evaluation.id) for evaluation in evaluations]
    spec, read = training.spec() | {"trajectories": paths}, [*paths, *training.files]
    return run.jobs.run(
        Replays, "p2p.triage_agent.job:returns", spec, read=read, cores=0, learns=True
    ).returns


def _step_reward(run: Run, trial: Trial, evaluation: Evaluation) -> float | None:
    try:
        return _returns(run, trial, [evaluation])[0]["step"]
    except JobFailed as error:
        if error.kind != "code":
            raise
        return None  # training never met the states past its own episode length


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
