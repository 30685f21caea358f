"""The fork server: it does the slow imports once, then forks a supervisor for each job."""

import gc
import importlib
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pkgutil import resolve_name
from typing import NoReturn

from p2p.scheduler import PACKAGE
from p2p.scheduler.sandbox import confinement, grants, process
from p2p.scheduler.sandbox.supervisor import supervise

# Loads the same copy of p2p as the controller's, without leaving its parent folder on sys.path.
_BOOTSTRAP = """\
import sys
sys.path.insert(0, sys.argv[1]); import p2p; del sys.path[0]
from p2p.scheduler.sandbox.launcher import serve; serve(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])"""

_PARENT_CHECK_SECONDS = 0.25
_MAX_DESCRIPTORS = 4096  # containers allow a billion, and some systems close a range one call at a time


class Launcher:
    """The controller's end. Started by exec, so that it shares no memory with the holder of the keys."""

    def __init__(self, preload: tuple[str, ...], runtime: str = "") -> None:
        python, variables = resolve_name(runtime)() if runtime else (sys.executable, {})
        self._socket, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the launcher
        arguments = (str(PACKAGE.parent), str(theirs.fileno()), str(os.getpid()), *preload)
        with theirs:
            self._process = subprocess.Popen(
                [python, "-P", "-u", "-c", _BOOTSTRAP, *arguments],
                env=grants.launcher_environment() | variables,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the controller to handle
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def connect(self) -> Connection:
        """A channel to a new supervisor, which sends READY once the preload is done."""
        ours, theirs = Pipe()
        with theirs, suppress(ConnectionError):  # a dead launcher shows as the end of the channel
            socket.send_fds(self._socket, [b"j"], [theirs.fileno()])
        return ours

    def wait_for_exit(self) -> None:
        """Its channels close a moment before it counts as dead."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1.0)

    def log_tail(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), 2000, max(0, size - 2000)).decode(errors="replace")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self._log.close()


def serve(descriptor: int, controller: int, preload: list[str]) -> NoReturn:
    requests = socket.socket(fileno=descriptor)
    requests.set_inheritable(False)
    process.set_limit(resource.RLIMIT_NOFILE, _MAX_DESCRIPTORS)
    confinement.support()  # both are cached here for every job
    grants.libraries()
    gc.disable()  # imports make little garbage, and looking for it takes a fifth of their time
    for name in preload:
        try:
            importlib.import_module(name)
        except Exception:  # noqa: BLE001 - each job repeats the import and reports the error as its own
            traceback.print_exc()
    gc.freeze()  # or each job's collector would touch, and so copy, all of these pages
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors

    launcher = os.getpid()
    # The socket alone cannot tell: a fork of the controller would hold it open.
    while os.getppid() == controller:
        if not wait([requests], _PARENT_CHECK_SECONDS):
            continue
        _, channels, _, _ = socket.recv_fds(requests, 1, 1)
        if not channels:
            break
        with Connection(channels[0]) as channel:
            if os.fork() == 0:
                requests.close()
                _become_supervisor(channel, launcher)
    os._exit(0)


def _become_supervisor(channel: Connection, launcher: int) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        supervise(channel, launcher)
    except BaseException:  # noqa: BLE001 - the controller quotes this log when the channel ends early
        traceback.print_exc()
    finally:
        os._exit(0)
