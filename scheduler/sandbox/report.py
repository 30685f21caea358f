"""How a confined process reports its outcome: a result file, or a stack dump if it cannot write one."""

import errno
import faulthandler
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from p2p.scheduler import PACKAGE, files
from p2p.scheduler.job import Outcome, StackFrame

DUMP_SIGNAL = signal.SIGUSR1
_MAX_MESSAGE = 10_000
_DISK_FULL = os.EX_IOERR  # an exit code, since neither the result nor the log can be written
_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)$', re.MULTILINE)
_ALLOCATION_FAILURES = ("can't allocate memory", "could not allocate memory", "std::bad_alloc")


class ChildFailed(EOFError):
    """A forked child's pipe closed because the child raised or crashed. Uncaught, it is the job's outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


def run_and_report(function: Callable[[], dict[str, Any]], folder: Path) -> NoReturn:
    """Call `function`, leave its result or its exception in `folder`, and end the process."""
    pid, code = os.getpid(), 1
    try:
        # faulthandler writes from the signal handler, so it works in native code and in any `try`.
        stack = files.open_append(folder / files.STACK)
        faulthandler.enable(stack)
        faulthandler.register(DUMP_SIGNAL, stack)
        try:
            data = _encode_result(function())
        except SystemExit as request:
            code = request.code if isinstance(request.code, int) else int(request.code is not None)
            raise
        except BaseException as error:  # noqa: BLE001 - it becomes the outcome
            with suppress(OSError):  # the log may be what could not be written
                traceback.print_exc()
            data = files.encode(asdict(_describe(error)))
        if os.getpid() == pid:  # a fork of the job's own that returns here must not write the result
            (folder / files.RESULT).write_bytes(data)
        code = 0
        sys.stdout.flush()
    except (OSError, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            code = _DISK_FULL
        traceback.print_exc()
    finally:
        os._exit(code)  # never unwind into the frames of the process we were forked from


def _encode_result(result: object) -> bytes:
    if not isinstance(result, dict):
        raise TypeError(f"A job's entry must return a dict, not {type(result).__name__}")
    data = files.encode({"status": "done", "result": result})
    if len(data) > files.MAX_RESULT_BYTES:
        raise ValueError(f"The result is over {files.MAX_RESULT_BYTES >> 20} MB; write large data to a file")
    return data


def _describe(error: BaseException) -> Outcome:
    stack = _job_frames(
        StackFrame(frame.f_code.co_filename, line or 0, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
    )
    if isinstance(error, ChildFailed):
        child = error.outcome
        return Outcome(child.status, None, child.error_type, child.message, stack + child.stack)
    name, message = type(error).__name__, str(error)[:_MAX_MESSAGE]
    exhausted = (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or name == "OutOfMemoryError"  # torch's, on a GPU
        or any(text in message.lower() for text in _ALLOCATION_FAILURES)
    )
    return Outcome("out_of_memory" if exhausted else "error", None, name, message, stack)


def read_result(folder: Path) -> Outcome | None:
    """What the process reported, or None if the report is missing or malformed."""
    match files.decode(files.read_tail(folder / files.RESULT, files.MAX_RESULT_BYTES)):
        case {"status": "done", "result": dict(result)}:
            return Outcome("done", result)
        case {
            "status": "error" | "out_of_memory" | "crashed" as status,
            "error_type": str(name),
            "message": str(message),
            "stack": list(stack),
        }:
            frames = tuple(filter(None, map(_read_frame, stack)))
            return Outcome(status, None, name[:200], message[:_MAX_MESSAGE], frames)
    return None


def _read_frame(value: object) -> StackFrame | None:
    match value:
        case {"file": str(file), "line": int(line), "function": str(function)}:
            return StackFrame(file, line, function)
    return None


def read_stack(path: Path) -> tuple[StackFrame, ...]:
    """The latest dump in `path`: the interrupted thread if it runs Python, or else the main thread."""
    text = files.read_tail(path, 1 << 20).decode("ascii", "replace")
    _, found, current = text.rpartition("Current thread 0x")
    thread = current.split("\nThread 0x")[0] if found else text.rpartition("Thread 0x")[2]
    return _job_frames(
        StackFrame(_unescape(file), int(line) if line.isdigit() else 0, _unescape(function))
        for file, line, function in reversed(_DUMPED_FRAME.findall(thread))
    )


def _unescape(text: str) -> str:
    return re.sub(r"\\(?:x(\w\w)|u(\w{4}))", _character, text)


def _character(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape", "replace")


def _job_frames(frames: Iterable[StackFrame]) -> tuple[StackFrame, ...]:
    """Drop the scheduler's frames, and those a fork inherited: all outside the last `run_and_report`."""
    kept: list[StackFrame] = []
    for frame in frames:
        if (frame.file, frame.function) == (__file__, run_and_report.__name__):
            kept.clear()
        elif not Path(frame.file).is_relative_to(PACKAGE / "scheduler"):
            kept.append(frame)
    return tuple(kept)


def describe_exit(code: int) -> str:
    """Words for an exit code, where a negative one is a signal."""
    if code == _DISK_FULL:
        return "could not write its result: No space left on device"
    if code >= 0:
        return f"exited with code {code} and no valid result"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
