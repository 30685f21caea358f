"""Says whose fault a failed job was, so that only faults in code go back to its author."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from p2p.envs.user_code import quote_line
from p2p.errors import DamagedFile, MachineError, out_of_space, with_remedy
from p2p.scheduler.job import Outcome
from p2p.training.checkpoint import Checkpoint
from p2p.training.results import FaultKind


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
    message = _without_traceback(outcome.message)
    if outcome.error_type != "HostLost" and out_of_space(message):  # even if it was a reward's `print`
        return MachineError(with_remedy(f"A worker failed: {message}"))
    if outcome.error_type == "DamagedFile":
        return MachineError(message)
    if outcome.error_type == "CodeError":
        return JobFailed("code", outcome.message)
    if outcome.error_type == "LearnerDiverged":
        return JobFailed("learner", outcome.message)
    if outcome.error_type in (
        "HostLost",
        "NoRuntime",
        "NoIsaacLab",
        "RobotNotVisible",
        "Unsupported",
        "ContactOverflow",
    ):
        return JobFailed("setup", outcome.message)
    if own := [frame for frame in outcome.stack if frame.file in sources]:
        where = quote_line(sources[own[-1].file], own[-1].file, own[-1].line)
        hint = " Is it an endless loop?" if outcome.status == "timeout" else ""
        return JobFailed("code", f"{where}: {outcome.message.rstrip('.')}.{hint}")
    if outcome.error_type in ("OSError", "PermissionError") and outcome.status == "error":
        return MachineError(with_remedy(f"A worker failed: {message}"))
    place = f" (at {outcome.stack[-1].file} line {outcome.stack[-1].line})" if outcome.stack else ""
    text = f"A worker failed: {outcome.error_type or outcome.status}: {message}{place}"
    if outcome.status == "out_of_memory":
        text += " Raise P2P_JOB_MEMORY_MB, or lower n_envs with --set."
    elif outcome.error_type in ("ModuleNotFoundError", "ImportError"):
        text += " Install the missing library beside p2p."
    return (WorkerLost if outcome.status == "crashed" else JobFailed)("setup", text)


def _without_traceback(message: str) -> str:
    """A crash quotes the end of its log. Of a traceback there, the last line has the cause."""
    first, *rest = message.splitlines() or [""]
    return f"{first}: {rest[-1]}" if any(line.startswith('  File "') for line in rest) else message


def require_intact(path: Path) -> None:
    """Reads the whole of a checkpoint or an npz. Other kinds of file pass."""
    if path.suffix == ".safetensors":
        Checkpoint.load(path)
    elif path.suffix == ".npz":
        try:
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"{member} fails its checksum")
        except (FileNotFoundError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            by_hand = path.parent.parent.name == "episodes"  # so it cannot be computed again
            remedy = "Restore it from a backup, or delete the episode on the Rollout page." * by_hand
            raise DamagedFile(path, error, remedy) from error
