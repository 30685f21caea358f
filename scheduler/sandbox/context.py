"""What a job's entry function is given: its folder and spec, metrics, heartbeats and confined forks."""

import mmap
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

from p2p.scheduler import files
from p2p.scheduler.job import Outcome, Profile
from p2p.scheduler.sandbox import process, report
from p2p.scheduler.sandbox.confinement import confine

_CHILD_EXIT_SECONDS = 2.0


class Heartbeat:
    """Two flags in memory that a worker shares with its supervisor, so that a beat costs no system call."""

    def __init__(self) -> None:
        self._flags = mmap.mmap(-1, 2)

    def beat(self) -> None:
        self._flags[0] = 1

    def take_beat(self) -> bool:
        """Whether there was a beat since the last call."""
        if beaten := bool(self._flags[0]):
            self._flags[0] = 0
        return beaten

    def stop(self) -> None:
        self._flags[1] = 1

    @property
    def stopping(self) -> bool:
        return bool(self._flags[1])

    def detach(self) -> None:
        """Stop sharing, so that a forked child can neither beat for its parent nor stop it."""
        self._flags.close()
        self._flags = mmap.mmap(-1, 2)


def move_into(folder: Path) -> None:
    os.chdir(folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = str(folder)
    tempfile.tempdir = None  # it caches its first answer


class JobContext:
    def __init__(
        self, folder: Path, spec: dict[str, Any], profile: Profile, heartbeat: Heartbeat, cores: int = 1
    ) -> None:
        self.folder = folder
        """The only writable place. Also the working directory, HOME and TMPDIR."""
        self.spec = spec
        self.cores = max(cores, 1)
        """How many threads it should run. On a cluster this can be fewer than it asked for."""
        self.has_gpu = profile.gpu_mb > 0
        """One was booked for it."""
        self._profile = profile
        self._heartbeat = heartbeat

    def emit(self, metric: Mapping[str, Any]) -> None:
        """Append a line to metrics.jsonl, which the controller follows live. Counts as a beat."""
        line = files.encode(dict(metric)) + b"\n"
        if len(line) > files.MAX_METRIC_BYTES:
            raise ValueError(
                f"A metric is over {files.MAX_METRIC_BYTES >> 20} MB; write large data to a file"
            )
        with (self.folder / files.METRICS).open("ab") as file:
            file.write(line)
        self._heartbeat.beat()

    def beat(self) -> None:
        """Show that the job is not stalled."""
        self._heartbeat.beat()

    @property
    def stopping(self) -> bool:
        """Whether the controller has asked the job to finish early."""
        return self._heartbeat.stopping

    @contextmanager
    def fork(self, function: Callable[[Connection], None], name: str) -> Iterator[Connection]:
        """Run `function` in a child that can write only in `folder/name`, and yield the pipe to it.

        The child is untrusted: use `send_bytes` and `recv_bytes(maxlength)`, never `recv`, which unpickles.
        It starts with a copy of this process's memory, and can read the job folder. If it raises or crashes,
        the pipe's error leaves the block as `ChildFailed`. Leaving the block ends the child.
        """
        if name in ("", "..") or Path(name).name != name:
            raise ValueError(f"A child's name must be a plain folder name, not {name!r}")
        home = self.folder / name
        home.mkdir(exist_ok=True)
        files.discard(home / files.RESULT)
        files.discard(home / files.STACK)
        ours, theirs = Pipe()
        parent = os.getpid()
        if (pid := os.fork()) == 0:
            self._become_child(function, theirs, home, parent)
        theirs.close()
        broken = None
        try:
            yield ours
        except (EOFError, ConnectionError) as error:
            broken = error
        finally:
            ours.close()
            code = _end_child(pid)
            stack = report.read_stack(home / files.STACK)
            files.discard(home / files.STACK)  # the supervisor takes this file for a live child
        if broken is None:
            return
        outcome = report.read_result(home) or Outcome(
            "crashed", message=f"The child {name!r} {report.describe_exit(code)}", stack=stack
        )
        if outcome.status == "done":
            raise broken
        raise report.ChildFailed(outcome).with_traceback(broken.__traceback__) from None

    def _become_child(
        self, function: Callable[[Connection], None], pipe: Connection, home: Path, parent: int
    ) -> NoReturn:
        def run() -> dict[str, Any]:
            move_into(home)
            confine(replace(self._profile, read=(*self._profile.read, self.folder), gl=False, gpu_mb=0), home)
            with suppress(EOFError, BrokenPipeError):  # the parent hung up, which is how a child ends
                function(pipe)
            return {}

        try:
            process.die_with(parent)
            self._heartbeat.detach()
            process.close_descriptors(keep=pipe.fileno())
            report.run_and_report(run, home)
        finally:
            os._exit(1)


def _end_child(pid: int) -> int:
    """Give the child a moment to notice the closed pipe, then kill it. Returns its exit code."""
    deadline = time.monotonic() + _CHILD_EXIT_SECONDS
    while time.monotonic() < deadline:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        time.sleep(0.002)
    # Before Linux 6.12 a job can signal only itself, and the child lasts until the job ends.
    with suppress(PermissionError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    return -signal.SIGKILL
