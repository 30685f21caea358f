"""Where a fix is retrained: on from its probe's training, and in a new session if it changes the task."""

import shutil
from pathlib import Path

from p2p.runner.run import Run
from p2p.scheduler.files import METRICS
from p2p.store import lock
from p2p.store.events import Event, Notice, Progressed, Proposed, Started, Stopped
from p2p.store.history import History, Trial
from p2p.store.request import Request
from p2p.store.session import Session
from p2p.store.steering import Renamed
from p2p.training.results import CHECKPOINT
from p2p.triage_agent.counterfactual import changed_env
from p2p.triage_agent.events import TriageMoved, triage_of
from p2p.triage_agent.facts import read_updates
from p2p.triage_agent.records import ProbeResult, TriageLimits, TriageRequest

REPORTS = 40
SAFELY = 1.25
"""Times the steps after which a probe passed, perhaps narrowly."""


def adopt_training(tried: Path, session: Session, trial: str) -> list[Progressed]:
    """Makes a probe's training the start of a trial. Returns the events that give the trial its curves."""
    folder = session.trial_folder(trial)
    if (tried / CHECKPOINT).exists():
        folder.parent.mkdir(exist_ok=True)
        shutil.move(tried, folder)
    updates = read_updates(folder / METRICS) if folder.exists() else []
    kept = updates[:: -max(len(updates) // REPORTS, 1)][::-1]
    return [Progressed(trial=trial, goal_steps=None, update=update) for update in kept]


def start_successor(
    run: Run, trial: Trial, reading: ProbeResult, tried: Path, versions: dict[str, str]
) -> None:
    """A session of `p2p train`, with the trial's reward and settings. `controller.drive_on` trains it."""
    parent, asked, fix = run.session, run.history.request, reading.fix
    assert fix is not None
    needed = reading.values["steps"] * (SAFELY if reading.predicts == "recovered" else 2)
    folder = parent.store.folder(id := parent.store.new_id())
    with lock.hold(folder):
        env = changed_env(parent.env, fix, folder)
        if env.clip_file:
            shutil.copy(env.clip_file, folder)
        preset = trial.candidate.preset(run.robot).ppo
        request = Request(
            kind="train",
            env=env.id,
            env_kwargs=env.kwargs,
            reward=trial.candidate.source,
            ppo={name: value for name, value in trial.plan.ppo if value != getattr(preset, name)},
            steps=max(trial.reached.steps, round(needed)),
            seed=trial.plan.seed,
            **{
                name: getattr(asked, name)
                for name in ("conditions", "sim", "cores", "nodes", "cluster", "unconfined")
            },
        )
        session = Session(parent.store, id)
        events: list[Event] = [
            Started(request=request, versions=versions),
            Renamed(title=f"Triage's correction of {parent.id}"),
            Notice(text=f"Triage of session {parent.id} made this change: {fix.text}"),
        ]
        if trial.plan.route == "reward":  # any other trains along a new plan
            plan = trial.plan.model_copy(
                update={"id": "1.1", "candidate": 0, "warm_from": None, "starts": None, "chained": False}
            )
            candidate = trial.candidate.model_copy(update={"plan": None, "edit": "initial", "rationale": ""})
            proposed = Proposed(iteration=1, parent=None, candidates=[candidate], trials=[plan])
            events += [proposed, *adopt_training(tried, session, plan.id)]
        session.emit(*events, Stopped(status="paused", reason="It has yet to be trained."))
        parent.emit(TriageMoved(session=id))


def what_is_left(history: History) -> tuple[TriageRequest, TriageLimits]:
    """For the new session's own triage: the same criteria, within what the moved case has not spent."""
    case = triage_of(history).cases[-1]
    assert case.request is not None
    result, cap = case.rounds[-1].examined.standing, case.request.max_cost
    left = {"criteria": result and result.criteria, "max_cost": cap and max(cap - history.cost_usd, 0)}
    retrains = max(case.oversight.max_retrains - len(case.applied), 0)
    limits = TriageLimits(
        approval=case.oversight.approval, max_probes=max(case.probes_left, 1), max_retrains=retrains
    )
    return case.request.model_copy(update=left), limits
