"""One controller at a time holds a session. The kernel lets go for a holder that dies."""

import fcntl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from p2p.errors import InputError

NAME = "controller.lock"
# Readers take a shared lock for an instant, to see whether there is a holder.
ATTEMPTS, PAUSE_SECONDS = 20, 0.02


class SessionBusy(InputError):
    """Another process is running the session."""


def _take(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def hold(folder: Path) -> Iterator[int]:
    """Yields the lock's file descriptor. A child process that is given it holds the lock on."""
    folder.mkdir(exist_ok=True)
    with (folder / NAME).open("a") as file:
        for _ in range(ATTEMPTS):
            if _take(file, fcntl.LOCK_EX):
                yield file.fileno()
                return
            time.sleep(PAUSE_SECONDS)
    raise SessionBusy(
        f"Session {folder.name} is running in another process. `p2p cancel {folder.name}` ends it."
    )


def pass_on(held: int, module: str, argument: str, log: Path) -> None:
    """Run `module` in a process that outlives this one. It inherits the lock, so that is never free."""
    with log.open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", module, argument],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[held],
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # or it would be left a zombie


def wait_until_free(folder: Path, seconds: float, give_up: Callable[[], bool] = lambda: False) -> None:
    deadline = time.monotonic() + seconds
    while is_held(folder) and time.monotonic() < deadline and not give_up():
        time.sleep(0.1)


def is_held(folder: Path) -> bool:
    if not (folder / NAME).exists():
        return False
    with (folder / NAME).open() as file:
        return not _take(file, fcntl.LOCK_SH)
