"""Holds a session while it runs, and records however it ends."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.errors import InputError, MachineError, as_machine_errors
from p2p.jobs.faults import JobCancelled, JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.studio import Studio
from p2p.loop.control import Control, Halted
from p2p.loop.main import pursue
from p2p.loop.recovery import recover
from p2p.loop.run import Run
from p2p.loop.single import train_once
from p2p.models.errors import ModelError, Rejected
from p2p.nodes.placement import scheduler_for
from p2p.reward_templates.intent import Refusal
from p2p.scheduler.confinement import protections
from p2p.scheduler.local import LocalScheduler
from p2p.store.events import Placement, Resumed, Stopped
from p2p.store.history import History
from p2p.store.request import Budget
from p2p.store.session import Session

PACKAGES = ("p2p-rl", "mujoco", "gymnasium", "stable-baselines3", "torch", "numpy")
RESERVE, RESERVE_BYTES = "controller.reserve", 256 << 10


def versions(*env_ids: str) -> dict[str, str]:
    """Isaac Lab's is among them if one of these environments is its task."""
    found = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    return found | install.versions() if any(Env(id).simulator == "isaac" for id in env_ids) else found


def resuming(history: History, budget: Budget | None = None, placement: Placement | None = None) -> Resumed:
    """As it was, but for what is given."""
    request = history.request
    return Resumed(budget=budget or request.budget, placement=placement, versions=versions(request.env))


def reopening(history: History) -> Resumed:
    """A session that had ended gets its minutes and steps afresh, but no more money."""
    first = history.first_budget
    more = {
        "minutes": first.minutes and history.running_seconds / 60 + first.minutes,
        "steps": first.steps and history.env_steps + first.steps,
    }
    return resuming(history, history.request.budget.model_copy(update=more))


def drive(session: Session, scheduler: LocalScheduler, task: Callable[[Run], Stopped] | None = None) -> None:
    """The caller holds the session's lock. Any exception leaves a session that can be resumed.

    `task` is what to do in place of the session's own work.
    """
    history = session.history
    for protection in protections():
        if not protection.enforced:
            session.notice(f"Confinement of {protection.name} is not enforced here. {protection.detail}")
    while True:
        directions = len(history.corrections), history.edited
        session.emit(_attempt(session, scheduler, task))
        # Whoever steered at the last moment saw a running session, and left it to this controller.
        late = history.redirected and directions != (len(history.corrections), history.edited)
        if task or not (late and history.status in ("passed", "not_passed")):
            return
        session.emit(reopening(history))


@contextmanager
def _reserving_space(folder: Path) -> Iterator[None]:
    """If the disk fills up, this leaves room to record why the session stopped."""
    try:
        (folder / RESERVE).write_bytes(os.urandom(RESERVE_BYTES))  # zeros may be compressed away
        yield
    finally:
        with suppress(OSError):
            (folder / RESERVE).unlink()


def _attempt(session: Session, local: LocalScheduler, task: Callable[[Run], Stopped] | None) -> Stopped:
    request = session.history.request
    env, work = session.env, task or (pursue if request.kind == "run" else train_once)
    try:
        with (
            as_machine_errors(),
            _reserving_space(session.folder),
            scheduler_for(request, local, session.notice) as scheduler,
        ):
            lab = Lab(scheduler, env)
            with Control(session, lab, timed=task is None) as control:
                try:
                    recover(run := Run(session, lab, Studio(lab), control, env.describe()))
                    return work(run)
                except JobCancelled:
                    control.check()
                    raise
    except Halted as halt:
        return Stopped(status=halt.status, reason=str(halt))
    except MachineError as error:
        if task:  # its caller may put the earlier status back, and the cause would be lost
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
