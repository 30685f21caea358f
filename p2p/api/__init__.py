"""The Python API. Each function does what the command of the same name does.

Bad input or set-up raises `InputError`. Ctrl-C leaves a session that `resume` goes on with.
"""

from p2p.api.checking import check
from p2p.api.diagnosis import approve, triage, verify
from p2p.api.manage import (
    STOPPING_SECONDS,
    cancel,
    delete,
    export,
    fork,
    pause,
    pause_each_iteration,
    rename,
    restore,
    robot,
    robots,
    sessions,
    show,
)
from p2p.api.resuming import resume
from p2p.api.start import DEFAULT_TRAINING_SECONDS, preview, run, train
from p2p.api.steering import check_reward, edit_criteria, edit_reward, overrule, steer

__all__ = [
    "DEFAULT_TRAINING_SECONDS",
    "STOPPING_SECONDS",
    "approve",
    "cancel",
    "check",
    "check_reward",
    "delete",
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
    "steer",
    "train",
    "triage",
    "verify",
]
