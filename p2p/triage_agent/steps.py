"""Triage's steps of the loop: look into a trial, plan its retraining with the fix, and train that."""

import itertools

from p2p.runner.run import Run
from p2p.store.events import Candidate, Proposed, Raced, TrialPlan
from p2p.store.history import History, Trial
from p2p.store.request import BUILTIN
from p2p.store.session import Session
from p2p.triage_agent import schedule
from p2p.triage_agent.counterfactual import MOST_ROUNDS, probe_folder
from p2p.triage_agent.evaluation import CLEARLY_WORSE, Crash, examine, gained, merit
from p2p.triage_agent.events import TriageApplied, TriageConcluded, TriageOpened, triage_of
from p2p.triage_agent.facts import SHORT_STEPS
from p2p.triage_agent.records import TriageLimits, TriageRequest
from p2p.triage_agent.runner import TriageRunner
from p2p.triage_agent.successor import adopt_training, start_successor
from p2p.workers.errors import JobFailed

MOST_DOUBLINGS = 4


def open_case(session: Session, request: TriageRequest, limits: TriageLimits) -> None:
    """For `p2p triage`. A repair takes up the last case where that left a fix unfinished."""
    history = session.history
    unfinished = schedule.unfinished_round(history, request.criteria) if request.repair else None
    if unfinished and unfinished.examined.standing and not request.criteria:
        request = request.model_copy(update={"criteria": unfinished.examined.standing.criteria})
    number = len(triage_of(history).cases) + (not unfinished)
    session.emit(TriageOpened(case=number, oversight=limits, request=request))


def give_up(session: Session, error: JobFailed) -> None:
    session.emit(TriageConcluded(outcome="inconclusive", text=f"Triage could not go on. {error}"))


def investigate(run: Run) -> None:
    """Takes the case one round on: to an approved fix, or to its conclusion."""
    session, history = run.session, run.history
    request, before = schedule.requested(history), history.status_before
    if before and not history.iterations:
        outcome = "diagnosed" if before.status == "failed" else "inconclusive"
        text = f"The session stopped before any trial. {before.reason}"
        session.emit(TriageConcluded.model_validate({"outcome": outcome, "text": text}))
        return
    if request is None:
        _open_in_the_loop(session)
    session.stage("Triage" if request else f"Iteration {len(history.iterations)}: triage")
    trial, crash = _subject(history)
    _runner(run, request).advance(examine(run, trial, request.criteria if request else None, crash))


def _open_in_the_loop(session: Session) -> None:
    """After a retraining the case keeps its limits, which `p2p triage` may have set."""
    history, case = session.history, schedule.current_case(session.history)
    limits = TriageLimits(approval="ask" if history.request.triage == "ask" else "auto")
    if case and case.rounds[-1].retrained_in:
        limits = case.oversight.model_copy(update={"approval": limits.approval})
    session.emit(TriageOpened(case=len(triage_of(history).cases) + (not case), oversight=limits))


def _subject(history: History) -> tuple[Trial, Crash | None]:
    """The trial to examine, and the crash that stopped the session if no trial records it."""
    rounds, last, before = triage_of(history).cases[-1].rounds, history.iterations[-1], history.status_before
    if rounds and rounds[-1].retrained_in:
        return schedule.leading_trial(history, last), None
    iteration = (history.passed and history.best_iteration) or last
    if rounds:
        trial = history.trials[rounds[-1].examined.trial]
    else:
        trial = (not before and schedule.failing_trial(history)) or schedule.leading_trial(history, iteration)
    # A fault of the machine stops a race without being put down to any trial.
    if before and before.status == "failed" and history.request.kind == "run" and not iteration.raced:
        return trial, Crash("setup", before.reason)
    return trial, None


def _runner(run: Run, request: TriageRequest | None) -> TriageRunner:
    """The vision model is the agent, if there is one, since it can see the frames."""
    models, client = request or run.history.request, None
    if (name := models.vision_model or models.model) != BUILTIN:
        from p2p.llm.client import ModelClient  # the SDKs take seconds to import

        max_cost = request.max_cost if request else run.history.request.budget.max_cost
        client = ModelClient(name, run.session, max_cost, run.control.check_budget)
    return TriageRunner(run, client, sees=bool(models.vision_model), in_loop=request is None)


def propose_fix(run: Run, versions: dict[str, str]) -> None:
    """An iteration or a session of its own, in which nothing changes but the approved fix."""
    history = run.history
    round, number = triage_of(history).cases[-1].rounds[-1], len(history.iterations) + 1
    fix, result, trial = round.prescription, round.examined.standing, history.trials[round.examined.trial]
    assert fix is not None and round.confirmed is not None
    tried = probe_folder(run, len(triage_of(history).cases), round.number) / round.confirmed.probe
    if fix.changes_task:
        start_successor(run, trial, round.confirmed, tried, versions)
        return
    try:
        dry_run = run.jobs.dry_run(fix.reward) if fix.reward else trial.candidate.dry_run
    except JobFailed as error:
        if error.kind == "setup":
            raise
        give_up(run.session, error)  # or every resume would stop at the same approved fix
        return
    candidate = Candidate(
        source=fix.reward or trial.candidate.source,
        edit="term" if fix.reward else "hyperparameters",
        rationale=f"Triage: {fix.text}",
        dry_run=dry_run,
        plan=trial.candidate.plan,
    )
    entrants = run.slots if history.request.kind == "run" and history.request.search.racing else 1
    start = result.evaluation if result else trial.plan.warm_from
    plans = [
        TrialPlan(
            id=f"{number}.{index + 1}",
            candidate=0,
            seed=seed,
            ppo=trial.plan.ppo.changed(fix.ppo),
            warm_from=None if fix.restarts else start,
            mends=[*trial.plan.mends, *([fix.mend] if fix.mend else [])],
            starts=trial.plan.starts,
            route=trial.plan.route,
            chained=trial.plan.chained,
        )
        for index, seed in enumerate([trial.plan.seed, *run.seeds(f"trials/{number}", entrants - 1)])
    ]
    proposed = Proposed(iteration=number, parent=trial.iteration, candidates=[candidate], trials=plans)
    progress = adopt_training(tried, run.session, plans[0].id) if history.request.kind == "train" else []
    adopted = progress[-1].update.steps if progress else 0
    run.session.emit(proposed, TriageApplied(iteration=number, env_steps=-adopted), *progress)


def retrain_alone(run: Run) -> None:
    """In a session of `p2p train`: as long as it first trained, doubled while that is too short to tell."""
    history, request = run.history, run.history.request
    [trial], (before, criteria) = history.iterations[-1].trials, schedule.retraining_baseline(history)
    for rung in itertools.count(max(trial.rungs, default=1)):
        if not trial.failure:
            run.session.stage(f"Retraining, round {rung}")
            limits = (
                (request.steps, request.seconds) if rung == 1 else (2 * trial.rungs[rung - 1].steps, None)
            )
            run.train_rung(trial, rung, *limits)
        run.session.stage("Evaluating")
        result, steps = examine(run, trial, criteria).result, trial.reached.steps
        if not result or result.passed or rung > MOST_DOUBLINGS:
            break
        has_room = rung == 1 or steps < MOST_ROUNDS * trial.candidate.preset(run.robot).rung_steps
        too_soon = steps < SHORT_STEPS and merit(result) > CLEARLY_WORSE
        if not (too_soon or (has_room and gained(before, result))):
            break
        before = result
    kept = result.evaluation if result and (result.passed or not history.best) else None
    run.session.emit(Raced(iteration=trial.iteration, finalist=kept))
