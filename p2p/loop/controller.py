"""Holds a session while it runs, and records however it ends."""

import platform
from importlib.metadata import version

from p2p.envs.catalog import Env
from p2p.errors import InputError
from p2p.jobs.faults import JobCancelled, JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.studio import Studio
from p2p.loop.control import Control, Halted
from p2p.loop.main import pursue
from p2p.loop.run import Run
from p2p.loop.single import train_once
from p2p.models.errors import ModelError, Rejected
from p2p.reward_templates.intent import Refusal
from p2p.scheduler.confinement import protections
from p2p.scheduler.local import LocalScheduler
from p2p.store.events import Stopped
from p2p.store.session import Session

PACKAGES = ("p2p-rl", "mujoco", "gymnasium", "stable-baselines3", "torch", "numpy")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def drive(session: Session, scheduler: LocalScheduler) -> None:
    """The caller holds the session's lock. Any exception leaves a session that can be resumed."""
    request = session.history.request
    env = Env(request.env, request.env_kwargs)
    lab = Lab(scheduler, env)
    for protection in protections():
        if not protection.enforced:
            session.notice(f"Confinement of {protection.name} is not enforced here. {protection.detail}")
    try:
        with Control(session, lab) as control:
            run = Run(session, lab, Studio(lab), control, env.describe())
            try:
                stopped = pursue(run) if request.kind == "run" else train_once(run)
            except JobCancelled:
                control.check()
                raise
    except Halted as halt:
        stopped = Stopped(status=halt.status, reason=str(halt))
    except (JobFailed, ModelError, Rejected) as error:
        stopped = Stopped(status="failed", reason=str(error))
    except (InputError, Refusal) as error:
        session.emit(Stopped(status="failed", reason=str(error)))
        raise InputError(str(error)) from error
    except KeyboardInterrupt:
        session.emit(Stopped(status="interrupted", reason="It was interrupted."))
        raise
    session.emit(stopped)
