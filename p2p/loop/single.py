"""`p2p train`: one trial of a given reward, then its return and its video."""

from p2p.jobs.faults import JobFailed
from p2p.jobs.names import CHECKPOINT
from p2p.loop.proposing import settings_for
from p2p.loop.run import Run
from p2p.loop.showing import show
from p2p.store.events import (
    Candidate,
    Decided,
    Evaluated,
    Proposed,
    Replayed,
    Stopped,
    Trained,
    TrialFailed,
    TrialPlan,
)
from p2p.store.history import evaluation_id

TRIAL, EPISODES = "1.1", 10


def train_once(run: Run) -> Stopped:
    session, history, request = run.session, run.history, run.history.request
    if not history.iterations:
        session.stage("Checking the reward")
        dry_run = None if request.reward is None else run.lab.dry_run(request.reward)
        if dry_run and len(dry_run.constant_terms) == len(dry_run.terms):
            session.notice(
                "No reward term varies under random actions, so the policy may find nothing to learn from."
            )
        candidate = Candidate(source=request.reward, dry_run=dry_run)
        plan = TrialPlan(id=TRIAL, candidate=0, seed=request.seed, ppo=settings_for(run, candidate))
        session.emit(Proposed(iteration=1, parent=None, candidates=[candidate], trials=[plan]))
    trial = history.trials[TRIAL]
    if not trial.rungs:
        session.stage("Training")
        try:
            reached = run.train(trial, request.steps, request.seconds, run.slots)
        except JobFailed as error:
            session.emit(TrialFailed(trial=TRIAL, fault=error.kind, message=str(error)))
            raise
        run.control.check()
        session.emit(Trained(trial=TRIAL, rung=1, reached=reached))
    session.stage("Evaluating")
    seeds, steps = run.seeds("evaluation", EPISODES), trial.rungs[1].steps
    made = Evaluated(id=evaluation_id(TRIAL, 1), trial=TRIAL, rung=1, trained_steps=steps, seeds=seeds)
    seconds = trial.candidate.episode_seconds(run.robot)
    evaluation = run.evaluate(made, session.trial_folder(TRIAL) / CHECKPOINT, seconds, run.slots)
    if request.reward is not None and not evaluation.replayed:
        [returns] = run.lab.returns(request.reward, [session.trajectory(made.id)])
        session.emit(Replayed(evaluation=made.id, returns=returns))
    if not history.best:
        session.emit(Decided(iteration=1, version=0, evaluation=made.id))
    session.stage("Rendering")
    show(run, evaluation)
    return Stopped(status="trained")
