"""Before a session goes on, makes again the plans, checkpoints, policies and trajectories that it has lost.

The log holds every seed, and each evaluation a whole checkpoint, so they can be computed again.
"""

import math
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from p2p.envs.trajectory import Trajectory
from p2p.runner.chain import Chain
from p2p.runner.run import Run
from p2p.scheduler.files import write_atomically
from p2p.store.events import Candidate
from p2p.store.history import Evaluation, Trial
from p2p.training.checkpoint import stored_steps
from p2p.training.results import CHECKPOINT, GUIDE, POLICY, SKETCH_GUIDE, TRAJECTORY, Rollout
from p2p.workers.errors import JobFailed
from p2p.workers.replay import step_rewards


def recover(run: Run) -> None:
    session = run.session
    # In the log's order, so that a policy is back before a trial that started from it is trained again.
    for evaluation in run.history.evaluations.values():
        lost_policy = evaluation.made.trial and stored_steps(session.policy(evaluation.id)) is None
        if lost_policy or not zipfile.is_zipfile(session.trajectory(evaluation.id)):
            session.stage(f"Recovering the files of {evaluation.id}")
            try:
                made = _evaluation(run, evaluation)
                outcome = "They were made again" if made else "Training again did not give the same policy"
            except JobFailed as error:
                if error.kind == "setup":
                    raise
                outcome = f"They could not be made again: {error}"
            session.notice(f"Files of evaluation {evaluation.id} were missing or damaged. {outcome}.")
            run.control.check()
    for trial in run.history.trials.values():
        # Those of earlier iterations train no further, and may have been deleted to make room.
        if trial.iteration == len(run.history.iterations) or session.trial_folder(trial.plan.id).exists():
            recover_plan(run, trial.candidate)
            _checkpoint(run, trial)


def recover_plan(run: Run, candidate: Candidate) -> None:
    if not (candidate.plan and candidate.source):
        return
    planned, folder = run.history.plans[candidate.plan], run.session.plan_folder(candidate.plan)
    files = [GUIDE] * planned.searched + [SKETCH_GUIDE] * planned.sketched
    if not all(zipfile.is_zipfile(folder / file) for file in files):
        run.session.stage(f"Recovering the files of plan {planned.id}")
        # Later files may have kept the plan that was made for the first.
        every = (one for iteration in run.history.iterations for one in iteration.proposed.candidates)
        source = next((one.source for one in every if one.plan == planned.id), None) or candidate.source
        run.jobs.plan(folder, source, planned.seed, planned.searched, run.slots)
        run.session.notice(f"Files of plan {planned.id} were missing or damaged. They were made again.")


def _evaluation(run: Run, evaluation: Evaluation) -> bool:
    """False if its policy had to be trained again, and is not the one that was judged."""
    session, made = run.session, evaluation.made
    seconds = made.seconds or _first_seconds(run, evaluation)
    with tempfile.TemporaryDirectory(prefix="p2p-") as name:
        scratch, retrained = Path(name), False
        policy: Path | str | None
        if made.trial is None:
            policy = "random" if made.id.startswith("random") else "do-nothing"
        elif not (policy := session.intact_policies(made.trial).get(made.trained_steps)):
            policy, retrained = scratch / "trial" / CHECKPOINT, True
            _train(run, run.history.trials[made.trial], made.trained_steps, policy)
        rollout = run.roll_out(scratch / "evaluation", made, policy, seconds)
        if retrained and not _as_before(run, evaluation, rollout, scratch / "evaluation" / TRAJECTORY):
            return False
        (folder := session.evaluation_folder(made.id)).mkdir(parents=True, exist_ok=True)
        for file in (POLICY, TRAJECTORY) if made.trial else (TRAJECTORY,):
            write_atomically(folder / file, (scratch / "evaluation" / file).read_bytes())
    return True


def _first_seconds(run: Run, evaluation: Evaluation) -> float:
    """Format 1 did not record how long the episodes were."""
    if run.history.versions:
        return run.history.versions[0].criteria.seconds
    return run.history.trial_of(evaluation.id).candidate.episode_seconds(run.robot)


def _as_before(run: Run, evaluation: Evaluation, rollout: Rollout, trajectory: Path) -> bool:
    """Training repeats exactly only on the same machine's CPU. Another policy must not inherit a verdict."""
    made = evaluation.made
    pairs = [(rollout.steps, made.steps), (sum(rollout.returns.values()), sum(made.stock_returns.values()))]
    if zipfile.is_zipfile(old := run.session.trajectory(made.id)):
        return np.array_equal(Trajectory.load(old).arrays["qpos"], Trajectory.load(trajectory).arrays["qpos"])
    if run.history.version and evaluation.reports:
        criteria = run.history.versions[max(evaluation.reports) - 1].criteria
        again, before = run.jobs.judge(criteria, trajectory).measured, evaluation.report.measured
        return [m.values for m in again] == [m.values for m in before]
    if evaluation.replayed and (reward := run.history.trial_of(made.id).candidate.source):
        [paid] = step_rewards(run.jobs, reward, [trajectory])
        pairs.append((sum(paid.returns().values()), sum(evaluation.replayed.returns.values())))
    return all(math.isclose(*pair) for pair in pairs)


def _checkpoint(run: Run, trial: Trial) -> None:
    """Brings it back to the end of the trial's last finished round."""
    session, id = run.session, trial.plan.id
    path = session.trial_folder(id) / CHECKPOINT
    wanted = max((reached.steps for reached in trial.rungs.values()), default=0)
    steps = stored_steps(path)
    if steps is None and (wanted or path.exists()):
        session.notice(f"Trial {id}'s checkpoint was missing or damaged, so it goes on from step {wanted:,}.")
        path.unlink(missing_ok=True)
    if (steps or 0) < wanted:
        session.stage(f"Recovering the checkpoint of trial {id}")
        _train(run, trial, wanted, path)


def _train(run: Run, trial: Trial, steps: int, checkpoint: Path) -> None:
    """From the nearest intact copy. The log has these steps already, so they count against no budget."""
    copies = run.session.intact_policies(trial.plan.id)
    if nearest := max((reached for reached in copies if reached <= steps), default=0):
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(checkpoint, copies[nearest].read_bytes())
    # Rung by rung, because each had starts from the judged episodes of the one before.
    ends = {steps, *(reached.steps for reached in trial.rungs.values())}
    for end in sorted(end for end in ends if nearest < end <= steps):
        recover_plan(run, trial.candidate)
        training, judged = run.training(trial, end), run.judged(trial, before=end)
        if judged and zipfile.is_zipfile(file := run.session.evaluation_folder(judged.id) / "failures.npz"):
            training = replace(training, failures=file)
        if trial.plan.chained:
            Chain(run.session, run.jobs, trial, checkpoint.parent).train(
                training, judged, None, lambda: False
            )
        else:
            run.jobs.train(checkpoint.parent, training, None)
