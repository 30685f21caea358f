"""`p2p doctor`: tries each thing that a session needs."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from p2p.envs.catalog import Env
from p2p.errors import InputError
from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab, Training
from p2p.jobs.studio import INSTALL, find_back_end
from p2p.loop.controller import versions
from p2p.models.choice import BUILTIN, resolve_model
from p2p.models.errors import ModelSetupError
from p2p.scheduler.confinement import protections
from p2p.scheduler.local import LocalScheduler
from p2p.store.database import Store
from p2p.training.presets import PPOSettings


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "error"]
    """With a warning, sessions run but lack something. With an error they cannot run."""
    detail: str


def doctor() -> list[Check]:
    with LocalScheduler() as scheduler:
        back_end = find_back_end(scheduler)
        return [
            Check("versions", "ok", ", ".join(f"{name} {number}" for name, number in versions().items())),
            _try("store", _store),
            _try("training", lambda: _training(scheduler)),
            Check("video", "ok", f"OpenGL through {back_end}")
            if back_end
            else Check("video", "warning", INSTALL),
            _try("model", _model),
            *(
                Check(f"confinement: {p.name}", "ok" if p.enforced else "warning", p.detail)
                for p in protections()
            ),
        ]


def _try(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", attempt())
    except (InputError, JobFailed, ModelSetupError) as error:
        return Check(name, "error", str(error))


def _store() -> str:
    with Store() as store:
        return str(store.home)


def _training(scheduler: LocalScheduler) -> str:
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        training = Training(None, PPOSettings(n_envs=8), seed=0, steps=1)
        Lab(scheduler, Env("InvertedPendulum-v5")).train(Path(folder), training, lambda update: None)
    return f"a confined worker ran PPO; {scheduler.cores} cores"


def _model() -> str:
    model = resolve_model(None)
    return (
        "builtin, since no key is set" if model == BUILTIN else f"{model}; its key is set, and was not tried"
    )
