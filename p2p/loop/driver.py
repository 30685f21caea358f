"""Performs each step that `next_step` names, and records however the session ends."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.errors import InputError, MachineError, as_machine_errors
from p2p.llm.errors import BudgetSpent, ModelError, Rejected
from p2p.loop.agents import Agents
from p2p.loop.criteria import write_criteria
from p2p.loop.proposals import propose, propose_given_reward
from p2p.loop.race import Race, train_alone
from p2p.loop.steering import apply_edit, read_correction
from p2p.loop.steps import Judge, Step, next_step
from p2p.loop.verdicts import record_return, rescore
from p2p.nodes.placement import scheduler_for
from p2p.nodes.waiting import stopped_by
from p2p.reward_templates.goal import Refusal
from p2p.runner.control import Control, Halted, check_requests
from p2p.runner.recovery import recover
from p2p.runner.renderer import BackgroundRenderer
from p2p.runner.run import Run
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.sandbox.confinement import protections
from p2p.store.events import Exhausted, Placement, Resumed, Stopped
from p2p.store.history import History
from p2p.store.request import Budget
from p2p.store.session import Session
from p2p.triage_agent import schedule
from p2p.triage_agent import steps as triage
from p2p.triage_agent.records import TriageLimits, TriageRequest
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled, JobFailed
from p2p.workers.render_client import RenderClient

PACKAGES = ("p2p-rl", "mujoco", "gymnasium", "stable-baselines3", "torch", "numpy")
RESERVE, RESERVE_BYTES = "controller.reserve", 256 << 10


def versions(*env_ids: str) -> dict[str, str]:
    """Of Python, p2p's main dependencies, and the simulators of these environments."""
    found = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    backends = [Env(id).backend for id in env_ids]
    for backend in {each.name: each for each in backends}.values():  # asking one can start a process
        found |= backend.versions()
    return found


def resuming(history: History, budget: Budget | None = None, placement: Placement | None = None) -> Resumed:
    """As it was, but for what is given."""
    request = history.request
    return Resumed(budget=budget or request.budget, placement=placement, versions=versions(request.env))


def resuming_for_request(history: History) -> Resumed:
    """For a controller that serves one request, such as an edit. The caller holds the session's lock."""
    died = Stopped(status="interrupted", reason="Its controller died.")
    before = died if history.status == "running" else Stopped(status=history.status, reason=history.reason)
    return resuming(history).model_copy(update={"status_before": before})


def reopening(history: History) -> Resumed:
    """A session that had ended gets its minutes and steps afresh, but no more money."""
    first = history.first_budget
    more = {
        "minutes": first.minutes and history.running_seconds / 60 + first.minutes,
        "steps": first.steps and history.env_steps + first.steps,
    }
    return resuming(history, history.request.budget.model_copy(update=more))


def drive(session: Session, scheduler: LocalScheduler) -> None:
    """The caller holds the session's lock. Any exception leaves a session that can be resumed."""
    history = session.history
    for protection in protections():
        if not protection.enforced:
            session.notice(f"Confinement of {protection.name} is not enforced here. {protection.detail}")
    iterations = len(history.iterations)
    try:
        while True:
            directions = len(history.corrections), history.edited
            session.emit(_run_session(session, scheduler))
            # Whoever steered at the last moment saw a running session, and left it to this controller.
            late = history.has_new_direction and directions != (len(history.corrections), history.edited)
            if not (late and history.status in ("passed", "not_passed")):
                return
            session.emit(reopening(history))
    finally:
        # Triage that is cut short leaves the session as it was, unless `resume` has a race to finish.
        racing = history.request.kind == "run" and len(history.iterations) > iterations
        if history.status_before and schedule.requested(history) and schedule.is_due(history) and not racing:
            session.emit(history.status_before)


def begin_triage(session: Session, request: TriageRequest, limits: TriageLimits) -> None:
    """The controller that is driven next serves this request."""
    session.emit(resuming_for_request(session.history))
    triage.open_case(session, request, limits)


def _take_steps(run: Run) -> Stopped:
    history, agents = run.history, Agents(run)
    with BackgroundRenderer(run) as renderer:
        while True:
            if not history.budget_spent and (reason := run.control.budget_spent):
                run.session.emit(Exhausted(reason=reason))
            if isinstance(step := next_step(history), Stopped):
                if not history.status_before:
                    renderer.finalists()  # any that an earlier controller left without a video
                return step
            run.control.check()
            try:
                _perform(step, run, agents, renderer)
            except BudgetSpent as spent:
                run.session.emit(Exhausted(reason=str(spent)))
            except JobFailed as error:
                if not (schedule.requested(history) and schedule.is_due(history)):
                    raise
                triage.give_up(run.session, error)


def _perform(step: Step | Judge, run: Run, agents: Agents, renderer: BackgroundRenderer) -> None:
    iterations, is_run = run.history.iterations, run.history.request.kind == "run"
    match step:
        case Step.WRITE_CRITERIA:
            write_criteria(run, agents.criteria_author)
        case Step.APPLY_EDIT:
            apply_edit(run)
        case Step.READ_CORRECTION:
            read_correction(run, agents.author)
        case Step.PROPOSE if is_run:
            propose(run, agents.author)
        case Step.PROPOSE:
            propose_given_reward(run)
        case Step.TRAIN if is_run:
            Race(run, iterations[-1], renderer.preview).train()
            renderer.finalists()
        case Step.TRAIN if len(iterations) == 1:
            train_alone(run)
        case Step.TRAIN:
            triage.retrain_alone(run)
        case Step.RESCORE:
            rescore(run)
        case Judge(number):
            if is_run:
                agents.judges.decide(iterations[number - 1])
            else:
                record_return(run, iterations[number - 1])
            renderer.finalists()
        case Step.TRIAGE:
            triage.investigate(run)
        case Step.PROPOSE_FIX:
            triage.propose_fix(run, versions())


@contextmanager
def _reserving_space(folder: Path) -> Iterator[None]:
    """If the disk fills up, this leaves room to record why the session stopped."""
    try:
        (folder / RESERVE).write_bytes(os.urandom(RESERVE_BYTES))  # zeros may be compressed away
        yield
    finally:
        with suppress(OSError):
            (folder / RESERVE).unlink()


def _run_session(session: Session, local: LocalScheduler) -> Stopped:
    request, env = session.history.request, session.env
    try:
        with (
            as_machine_errors(),
            _reserving_space(session.folder),
            stopped_by(lambda: check_requests(session)),
            scheduler_for(request, local, session.notice) as scheduler,
        ):
            jobs = JobClient(scheduler, env)
            with Control(session, jobs) as control:
                try:
                    recover(run := Run(session, jobs, RenderClient(jobs), control, env.describe()))
                    return _take_steps(run)
                except JobCancelled:
                    control.check()
                    raise
    except Halted as halt:
        return Stopped(status=halt.status, reason=str(halt))
    except MachineError as error:
        if session.history.status_before:  # that status may be put back, and the cause would be lost
            session.emit(Stopped(status="failed", reason=str(error)))
            raise
        return Stopped(status="failed", reason=f"{error} After that, `p2p resume {session.id}` goes on.")
    except (JobFailed, ModelError, Rejected) as error:
        return Stopped(status="failed", reason=str(error))
    except (InputError, Refusal, EnvError) as error:
        session.emit(Stopped(status="failed", reason=str(error)))
        raise InputError(str(error)) from error
    except KeyboardInterrupt:
        session.emit(Stopped(status="interrupted", reason="It was interrupted."))
        raise
