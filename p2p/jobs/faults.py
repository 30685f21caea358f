"""Says whose fault a failed job was, so that only faults in code go back to its author."""

from collections.abc import Mapping
from typing import Literal

from p2p.envs.user_code import quote_line
from p2p.scheduler.job import Outcome

FaultKind = Literal["code", "learner", "setup"]


class JobFailed(Exception):
    def __init__(self, kind: FaultKind, message: str) -> None:
        super().__init__(message)
        self.kind: FaultKind = kind


class WorkerLost(JobFailed):
    """A worker or its launcher died with no error of its own, so another try may well work."""


class JobCancelled(Exception):
    """The job was ended on purpose, which says nothing of its code or its policy."""


def explain(outcome: Outcome, sources: Mapping[str, str]) -> Exception:
    """`sources` holds the text of the job's generated files, by name."""
    if outcome.status == "cancelled":
        return JobCancelled()
    if outcome.error_type == "CodeError":
        return JobFailed("code", outcome.message)
    if outcome.error_type == "LearnerDiverged":
        return JobFailed("learner", outcome.message)
    if outcome.error_type in ("HostLost", "NoRuntime", "NoIsaacLab", "RobotNotVisible"):
        return JobFailed("setup", outcome.message)
    if own := [frame for frame in outcome.stack if frame.file in sources]:
        where = quote_line(sources[own[-1].file], own[-1].file, own[-1].line)
        hint = " Is it an endless loop?" if outcome.status == "timeout" else ""
        return JobFailed("code", f"{where}: {outcome.message.rstrip('.')}.{hint}")
    place = f" (at {outcome.stack[-1].file} line {outcome.stack[-1].line})" if outcome.stack else ""
    text = f"A worker failed: {outcome.error_type or outcome.status}: {outcome.message}{place}"
    if outcome.status == "out_of_memory":
        text += " Raise P2P_JOB_MEMORY_MB, or lower n_envs with --set."
    elif outcome.error_type in ("ModuleNotFoundError", "ImportError"):
        text += " Install the missing library beside p2p."
    return (WorkerLost if outcome.status == "crashed" else JobFailed)("setup", text)
