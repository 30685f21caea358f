"""The Python API. Each function does what the command of the same name does.

Bad input or set-up raises `InputError`. Ctrl-C leaves a session that `resume` goes on with.
"""

from p2p.api.diagnosing import approve, triage, verify
from p2p.api.keeping import delete, export, fork, rename, restore, robot, robots, sessions, show
from p2p.api.starting import DEFAULT_TRAINING_SECONDS, check, resume, run, train
from p2p.api.steering import check_reward, edit_criteria, edit_reward, overrule, steer
from p2p.api.stopping import STOPPING_SECONDS, cancel, pause, pause_each_iteration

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
