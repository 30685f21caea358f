"""A job's two processes: a trusted supervisor, and the confined worker that it forks.

The supervisor enforces the limits and leaves nothing running. It talks to the controller over a private
channel: it sends READY, receives the job, sends the worker's pid, receives STOP or CANCEL at any time, and
ends with the outcome. Nothing is pickled.
"""

import importlib
import importlib.util
import json
import os
import resource
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import psutil

from p2p.scheduler import files
from p2p.scheduler.job import Job, Outcome, StackFrame
from p2p.scheduler.sandbox import process, report
from p2p.scheduler.sandbox.confinement import confine
from p2p.scheduler.sandbox.context import Heartbeat, JobContext, move_into

READY, STOP, CANCEL = b"ready", b"stop", b"cancel"

_TICK_SECONDS = 0.04
_SCAN_SECONDS = 0.75  # finding the worker's children reads the whole process table
_DUMP_SECONDS = 1.0
_LOG_TAIL_BYTES = 2000
_MAX_FILE_BYTES = 2 << 30


def supervise(channel: Connection, launcher: int) -> None:
    os.setpgid(0, 0)  # outlive a kill of the launcher's group, to clean up
    process.adopt_orphans()
    with suppress(EOFError, ConnectionError):  # the controller is gone, so nobody wants the outcome
        channel.send_bytes(READY)
        outcome = _Supervisor(Job.from_json(channel.recv_bytes()), channel, launcher).run()
        channel.send_bytes(files.encode({**vars(outcome), "stack": list(map(asdict, outcome.stack))}))


class _Supervisor:
    def __init__(self, job: Job, channel: Connection, launcher: int) -> None:
        self._job, self._channel, self._launcher = job, channel, launcher
        self._heartbeat = Heartbeat()
        self._peak_mb = 0.0
        log = files.open_append(job.folder / files.LOG)
        self._log_start = os.fstat(log).st_size
        self._started = time.monotonic()
        supervisor = os.getpid()
        self._pid = os.fork()
        if self._pid == 0:
            _become_worker(job, self._heartbeat, log, supervisor)
        self._worker = psutil.Process(self._pid)

    def run(self) -> Outcome:
        try:
            self._channel.send_bytes(str(self._pid).encode())
            ending = self._watch()
            seconds = time.monotonic() - self._started
        finally:
            process.kill_group(self._pid)
            process.kill_descendants()
            shutil.rmtree(self._job.folder / files.SCRATCH, ignore_errors=True)
        # The result is read only now, when nothing is left that could rewrite it.
        outcome = ending if isinstance(ending, Outcome) else self._read_outcome(ending)
        return replace(outcome, seconds=seconds, peak_memory_mb=round(self._peak_mb, 1))

    def _watch(self) -> Outcome | int:
        """Wait for the worker's exit code, or for a reason to kill it."""
        profile = self._job.profile
        last_beat = last_scan = self._started
        children_mb = 0.0
        while (code := self._exit_code()) is None:
            if self._channel.poll(_TICK_SECONDS):
                if self._channel.recv_bytes() == CANCEL:
                    return Outcome("cancelled", message="The job was cancelled")
                self._heartbeat.stop()
            if os.getppid() != self._launcher:
                return Outcome("crashed", message="The job's launcher died")

            now = time.monotonic()
            if self._heartbeat.take_beat():
                last_beat = now
            if now - last_scan > _SCAN_SECONDS:
                children_mb = sum(process.memory_mb(child, proportional=True) for child in self._children())
                last_scan = now
            used_mb = process.memory_mb(self._worker) + children_mb
            self._peak_mb = max(self._peak_mb, used_mb)

            if used_mb > profile.memory_mb:
                message = f"The job used more than its {profile.memory_mb} MB of memory"
                return Outcome("out_of_memory", message=message, stack=self._capture_stack())
            if profile.seconds is not None and now - self._started > profile.seconds:
                message = f"The job ran for more than its {profile.seconds:g} s"
                return Outcome("timeout", message=message, stack=self._capture_stack())
            if profile.stall_seconds is not None and now - last_beat > profile.stall_seconds:
                message = f"The job made no progress for {profile.stall_seconds:g} s"
                return Outcome("timeout", message=message, stack=self._capture_stack())
        return code

    def _exit_code(self) -> int | None:
        ended, status, usage = os.wait4(self._pid, os.WNOHANG)
        if not ended:
            return None
        # The kernel's own peak covers what happened between two samples.
        self._peak_mb = max(self._peak_mb, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        return os.waitstatus_to_exitcode(status)

    def _children(self) -> list[psutil.Process]:
        return [child for child in process.descendants() if child.pid != self._pid]

    def _capture_stack(self) -> tuple[StackFrame, ...]:
        """Have the worker and the children of `JobContext.fork` dump their stacks."""
        folder = self._job.folder
        # The worker goes first: a plain fork of it would dump into the same file.
        stack = _dump([self._worker], [folder / files.STACK])
        return stack + _dump(self._children(), files.child_stacks(folder))

    def _read_outcome(self, code: int) -> Outcome:
        folder = self._job.folder
        if code == 0 and (outcome := report.read_result(folder)):
            return outcome
        log = files.read_tail(folder / files.LOG, _LOG_TAIL_BYTES, self._log_start).decode(errors="replace")
        return Outcome(
            "out_of_memory" if "std::bad_alloc" in log else "crashed",
            message=f"The job {report.describe_exit(code)}\n{log}".strip(),
            stack=report.read_stack(folder / files.STACK),
        )


def _dump(processes: list[psutil.Process], paths: list[Path]) -> tuple[StackFrame, ...]:
    deadline = time.monotonic() + _DUMP_SECONDS
    stacks: list[tuple[StackFrame, ...]] = []
    while processes and paths and time.monotonic() < deadline:
        # Ask again while a dump has no line number, as happens on a loop's jump instruction.
        if not stacks or any(frame.line == 0 for stack in stacks for frame in stack):
            for target in processes:
                with suppress(psutil.NoSuchProcess):
                    target.send_signal(report.DUMP_SIGNAL)
        time.sleep(_TICK_SECONDS)
        previous, stacks = stacks, [report.read_stack(path) for path in paths]
        if stacks == previous and all(stack and stack[-1].line for stack in stacks):
            break
    return tuple(frame for stack in stacks for frame in stack)


def _become_worker(job: Job, heartbeat: Heartbeat, log: int, supervisor: int) -> NoReturn:
    """In a fresh fork of the supervisor: close what was inherited, and run the job."""
    try:
        os.setsid()
        process.die_with(supervisor)
        os.dup2(log, 1)
        os.dup2(log, 2)
        process.close_descriptors()
        report.run_and_report(lambda: _run_entry(job, heartbeat), job.folder)
    finally:
        os._exit(1)


def _run_entry(job: Job, heartbeat: Heartbeat) -> dict[str, Any]:
    """The entry is imported only once the process is confined."""
    process.set_limit(resource.RLIMIT_FSIZE, _MAX_FILE_BYTES)
    process.set_limit(resource.RLIMIT_CORE, 0)
    with suppress(OSError):  # if the machine runs out of memory, the kernel should pick the job
        Path("/proc/self/oom_score_adj").write_text("1000")
    move_into(job.folder)
    os.environ.update(job.profile.env)
    sys.path[:0] = filter(None, job.profile.env.get("PYTHONPATH", "").split(os.pathsep))
    spec = json.loads((job.folder / files.SPEC).read_bytes())

    # Finding a package lists the folder above it, which the job may not do. This runs none of its code.
    module, _, function = job.entry.partition(":")
    top = module.partition(".")[0]
    package = None if top in sys.modules else importlib.util.find_spec(top)

    if job.prepare:
        (scratch := job.folder / files.SCRATCH).mkdir()
        granted = resolve_name(job.prepare)(scratch, spec, heartbeat.beat)
        job = replace(job, profile=replace(job.profile, read=(*job.profile.read, *granted)))

    confine(job.profile, job.folder)

    for name in job.preload:  # loaded already, unless it failed in the launcher: then this reports why
        importlib.import_module(name)
    if package is not None and package.loader is not None:
        sys.modules[top] = importlib.util.module_from_spec(package)
        package.loader.exec_module(sys.modules[top])
    entry = getattr(importlib.import_module(module), function)
    heartbeat.beat()
    result: dict[str, Any] = entry(JobContext(job.folder, spec, job.profile, heartbeat, job.cores))
    return result
