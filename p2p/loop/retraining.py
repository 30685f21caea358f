"""Trains again after a correction, as an iteration of its own in which nothing else changes."""

import itertools

from p2p.diagnosis.facts import SHORT_STEPS, Subject
from p2p.diagnosis.standing import gained, merit
from p2p.jobs.faults import JobFailed
from p2p.jobs.probes.incentives import CLEARLY_WORSE
from p2p.judges.criteria import Criteria
from p2p.loop.casting import cast
from p2p.loop.examining import examine, foremost
from p2p.loop.race import Race
from p2p.loop.run import Run
from p2p.loop.showing import show
from p2p.store.events import Candidate, Decided, Proposed, Replayed, Trained, TrialFailed, TrialPlan
from p2p.store.history import Trial
from p2p.store.triage import TriageApplied
from p2p.training.presets import preset_for

MOST_DOUBLINGS = 4


def plan_retraining(run: Run) -> None:
    """For the approved correction of the last case."""
    history = run.history
    round, number = history.triage.cases[-1].rounds[-1], len(history.iterations) + 1
    made, standing, trial = round.prescription, round.examined.standing, history.trials[round.examined.trial]
    assert made is not None
    candidate = Candidate(
        source=made.reward or trial.candidate.source,
        edit="term" if made.reward else "hyperparameters",
        rationale=f"Triage: {made.text}",
        dry_run=run.lab.dry_run(made.reward) if made.reward else trial.candidate.dry_run,
    )
    entrants = run.slots if history.request.kind == "run" and history.request.search.racing else 1
    start = standing.evaluation if standing else trial.plan.warm_from
    plans = [
        TrialPlan(
            id=f"{number}.{index + 1}",
            candidate=0,
            seed=seed,
            ppo=trial.plan.ppo.changed(made.ppo),
            warm_from=None if made.restarts else start,
            mends=[*trial.plan.mends, *([made.mend] if made.mend else [])],
            starts=trial.plan.starts,
        )
        for index, seed in enumerate([trial.plan.seed, *run.seeds(f"trials/{number}", entrants - 1)])
    ]
    # With the iteration first, a kill between the two leaves nothing that names a missing one.
    run.session.emit(Proposed(iteration=number, parent=trial.iteration, candidates=[candidate], trials=plans))
    run.session.emit(TriageApplied(iteration=number))


def retrain(run: Run, criteria: Criteria | None) -> Subject:
    """The newest iteration, outside the loop."""
    iteration = run.history.iterations[-1]
    if run.history.request.kind == "train":
        return _train_alone(run, iteration.trials[0], criteria)
    Race(run, iteration).hold()
    cast(run)[2].decide(iteration)
    subject = examine(run, foremost(run, iteration))
    if subject.evaluation:
        show(run, subject.evaluation)
    return subject


def _train_alone(run: Run, trial: Trial, criteria: Criteria | None) -> Subject:
    """For as long as the session first trained. That doubles while it is too short to tell, or gaining."""
    session, request, id = run.session, run.history.request, trial.plan.id
    before = run.history.triage.cases[-1].rounds[-1].examined.standing
    for rung in itertools.count(max(trial.rungs, default=1)):
        if rung not in trial.rungs and not trial.failure:
            session.stage(f"Retraining, round {rung}")
            times = 2 ** (rung - 1)
            try:
                length = request.steps and request.steps * times, request.seconds and request.seconds * times
                reached = run.train(trial, *length, run.slots)
            except JobFailed as error:
                session.emit(TrialFailed(trial=id, fault=error.kind, message=str(error)))
            else:
                run.control.check()
                session.emit(Trained(trial=id, rung=rung, reached=reached))
        session.stage("Evaluating")
        subject, steps = examine(run, trial, criteria), trial.reached.steps
        if not subject.standing or subject.standing.passed or rung > MOST_DOUBLINGS:
            break
        has_room = rung == 1 or steps < preset_for(run.robot).rung_steps
        too_soon = steps < SHORT_STEPS and (merit(subject.standing) or 0) > CLEARLY_WORSE
        if not (too_soon or (has_room and gained(before, subject.standing))):
            break
        before = subject.standing
    if subject.evaluation and subject.standing and (subject.standing.passed or not run.history.best):
        evaluation = subject.evaluation
        if trial.candidate.source is not None:
            [returns] = run.lab.returns(trial.candidate.source, [session.trajectory(evaluation.id)])
            session.emit(Replayed(evaluation=evaluation.id, returns=returns))
        session.emit(Decided(iteration=trial.iteration, version=0, evaluation=evaluation.id))
        session.stage("Rendering")
        show(run, evaluation)
    return subject
