"""Prompt to policy: `p2p.run("do a backflip", env="HalfCheetah-v5")`.

Nothing is imported until it is used, so that workers and `p2p --help` stay light.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from p2p.api import (
        approve,
        cancel,
        check,
        check_reward,
        delete,
        edit_criteria,
        edit_reward,
        export,
        fork,
        overrule,
        pause,
        pause_each_iteration,
        preview,
        rename,
        restore,
        resume,
        robot,
        robots,
        run,
        sessions,
        show,
        steer,
        train,
        triage,
        verify,
    )
    from p2p.benchmarks.sweep.bench import bench
    from p2p.errors import InputError, MachineError
    from p2p.health import doctor
    from p2p.inputs.skill_list import skills
    from p2p.store.summary import Summary

__all__ = [
    "InputError",
    "MachineError",
    "Summary",
    "approve",
    "bench",
    "cancel",
    "check",
    "check_reward",
    "delete",
    "doctor",
    "edit_criteria",
    "edit_reward",
    "export",
    "fork",
    "overrule",
    "pause",
    "pause_each_iteration",
    "preview",
    "rename",
    "restore",
    "resume",
    "robot",
    "robots",
    "run",
    "sessions",
    "show",
    "skills",
    "steer",
    "train",
    "triage",
    "verify",
]
_MODULES = {
    "Summary": "p2p.store.summary",
    "doctor": "p2p.health",
    "skills": "p2p.inputs.skill_list",
    "bench": "p2p.benchmarks.sweep.bench",
}


def __getattr__(name: str) -> Any:
    name = "sessions" if name == "list" else name  # the command's own name works too
    if name not in (*__all__, "nodes", "sweeps"):
        raise AttributeError(f"module 'p2p' has no attribute {name!r}")
    errors = import_module("p2p.errors")
    if name in ("InputError", "MachineError"):
        return getattr(errors, name)
    errors.require_supported_system()
    if name in ("nodes", "sweeps"):
        return import_module(f"p2p.{name}")
    found = getattr(import_module(_MODULES.get(name, "p2p.api")), name)
    return globals().setdefault(name, found if isinstance(found, type) else _guarded(found, name))


def _guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    from p2p.errors import as_machine_errors, require_shallow

    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        for option, value in (*(("An argument", value) for value in arguments), *options.items()):
            require_shallow(option, value)
        with as_machine_errors():
            return function(*arguments, **options)

    guarded.__module__, guarded.__qualname__ = __name__, name  # so that a process pool can pickle it
    return guarded
