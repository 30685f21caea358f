"""Brings a trial to triage, with its policy put through the fixed evaluation."""

from p2p.judges.criteria import Criteria
from p2p.judges.pass_rule import BATCH_EPISODES
from p2p.runner.run import RETURN_EPISODES, Run
from p2p.store.events import Evaluated
from p2p.store.history import Evaluation, Trial, evaluation_id
from p2p.training.files import CHECKPOINT
from p2p.triage_agent.evaluation import by_criteria, by_return
from p2p.triage_agent.events import triage_of
from p2p.triage_agent.facts import Crash, Subject
from p2p.triage_agent.probing import Prober
from p2p.workers.errors import JobFailed

NULL_EPISODES = 4


def examine(run: Run, trial: Trial, criteria: Criteria | None = None, crash: Crash | None = None) -> Subject:
    """`criteria` are for a session that has none of its own."""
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


def _by_own_criteria(run: Run, trial: Trial, finalist: str | None) -> Subject:
    history, criteria = run.history, run.history.criteria
    evaluation = (
        run.covering(history.evaluations[finalist])
        if finalist
        else _evaluate(run, trial, criteria.seconds, BATCH_EPISODES)
    )
    idle = history.null("do-nothing")
    standing = by_criteria(evaluation.id, criteria, run.score(evaluation), run.score(idle))
    paid = _step_reward(run, trial, evaluation)
    return Subject(trial, None, standing.model_copy(update={"step_reward": paid}), evaluation, idle)


def _by_criteria(run: Run, trial: Trial, criteria: Criteria) -> Subject:
    evaluation = _evaluate(run, trial, criteria.seconds, BATCH_EPISODES)
    idle = _null(run, trial, "do-nothing", criteria.seconds)
    reports = [run.jobs.judge(criteria, run.session.trajectory(e.id)) for e in (evaluation, idle)]
    standing = by_criteria(evaluation.id, criteria, *reports)
    paid = _step_reward(run, trial, evaluation)
    return Subject(trial, None, standing.model_copy(update={"step_reward": paid}), evaluation, idle)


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
    own, *others = Prober(run, trial).earnings([evaluation, *rivals.values()])
    returns = {"policy": own["episode"]} | {
        name: paid["episode"] for name, paid in zip(rivals, others, strict=True)
    }
    standing = by_return(evaluation.id, seconds, returns).model_copy(update={"step_reward": own["step"]})
    return Subject(trial, None, standing, evaluation, idle)


def _step_reward(run: Run, trial: Trial, evaluation: Evaluation) -> float | None:
    try:
        return Prober(run, trial).earnings([evaluation])[0]["step"]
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
