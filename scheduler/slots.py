"""Core slots shared by all of a user's processes. Each is a lock file, so a dead holder frees it."""

import itertools
import os
import socket
import threading
import zlib
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import filelock
import platformdirs

_POLL_SECONDS = 0.05


def default_folder() -> Path:
    # By host name, because the machines of a cluster often share a home folder.
    return platformdirs.user_state_path("p2p") / "slots" / socket.gethostname()


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class Slots:
    def __init__(self, folder: Path, count: int | None) -> None:
        if count is not None and count < 1:
            raise ValueError(f"A scheduler needs at least 1 core, not {count}")
        folder.mkdir(parents=True, exist_ok=True)
        # Slots are named after CPUs, so that processes pinned to different ones do not compete.
        cpus = usable_cpus()
        names = list(
            itertools.islice(itertools.chain(cpus, itertools.count(cpus[-1] + 1)), count or len(cpus))
        )
        self.folder, self.count = folder, len(names)
        self._paths = [folder / f"core-{name}.lock" for name in names]
        self._turn = folder / f"turn-{zlib.crc32(repr(names).encode()):08x}.lock"
        self._line: deque[threading.Event] = deque()
        self._line_lock = threading.Lock()

    def join_line(self, give_up: threading.Event) -> None:
        """Reserve a place, so that this process's jobs start in the order of their submission."""
        with self._line_lock:
            self._line.append(give_up)

    def acquire(self, count: int, give_up: threading.Event) -> ExitStack | None:
        """Wait in line for `count` slots, held until the result is closed. None if `give_up` is set first.

        Only the holder of the turn takes slots, so small jobs cannot starve a large one. It takes all or
        none, so two large jobs cannot deadlock.
        """
        turn = filelock.FileLock(self._turn)
        try:
            while not give_up.is_set():
                first = self._line[0] is give_up
                if first and (turn.is_locked or _try(turn)) and (held := self._take(count)):
                    return held
                give_up.wait(_POLL_SECONDS)
            return None
        finally:
            turn.release()
            with self._line_lock:
                self._line.remove(give_up)

    def _take(self, count: int) -> ExitStack | None:
        with ExitStack() as held:
            for lock in filter(_try, map(filelock.FileLock, self._paths)):
                held.callback(lock.release)
                count -= 1
                if count == 0:
                    return held.pop_all()
        return None


def _try(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return False
    return True
