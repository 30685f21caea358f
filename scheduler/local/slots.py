"""Core slots shared by all of a user's processes. Each is a lock file, freed if its holder dies."""

import itertools
import math
import os
import re
import socket
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import filelock
import platformdirs

_POLL_SECONDS = 0.05
_PROC = Path("/proc/self")


def default_folder() -> Path:
    # By host name, because the machines of a cluster often share a home folder.
    return platformdirs.user_state_path("p2p") / "slots" / socket.gethostname()


def usable_cpus() -> list[int]:
    """The CPUs that this process may run on, and no more of them than its cgroups' quotas can keep busy."""
    cpus = sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))
    return cpus[: min(map(math.ceil, _cpu_quotas()), default=None)]


def _cpu_quotas() -> Iterator[float]:
    """In cores. dask and loky each read one cgroup, and so miss a quota on a pod, a slice or a batch job."""
    for folder in _cgroup_folders():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield quota / period


def _cgroup_folders() -> Iterator[Path]:
    """This process's CPU cgroup and its ancestors, as far up as they are mounted."""
    try:
        groups, mounts = (os.fsdecode((_PROC / name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:  # not Linux
        return
    paths: dict[str, Path] = {}
    for controllers, path in re.findall(r"^\d+:([^:]*):(.*)", groups, re.MULTILINE):
        paths |= dict.fromkeys(controllers.split(","), Path(path))  # v2 lists no controller
    for fields, kind, options in re.findall(r"^(.*) - (cgroup2?) \S* (\S*)", mounts, re.MULTILINE):
        root, mount = (
            Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))
            for field in fields.split(" ")[3:5]
        )
        if kind == "cgroup" and "cpu" not in options.split(","):
            continue
        group = paths.get("cpu" if kind == "cgroup" else "")
        if group and group.is_relative_to(root) and ".." not in (inside := group.relative_to(root)).parts:
            yield from (mount / level for level in (inside, *inside.parents))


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
        self._queue: deque[threading.Event] = deque()
        self._queue_lock = threading.Lock()

    def enqueue(self, give_up: threading.Event) -> None:
        """Reserve a place, so that this process's jobs start in the order of their submission."""
        with self._queue_lock:
            self._queue.append(give_up)

    def acquire(self, count: int, give_up: threading.Event) -> ExitStack | None:
        """Queue for `count` slots, held until the result is closed. None if `give_up` is set first.

        Only the holder of the turn takes slots, so small jobs cannot starve a large one. It takes all or
        none, so two large jobs cannot deadlock.
        """
        turn = filelock.FileLock(self._turn)
        try:
            while not give_up.is_set():
                first = self._queue[0] is give_up
                if first and (turn.is_locked or _try(turn)) and (held := self._take(count)):
                    return held
                give_up.wait(_POLL_SECONDS)
            return None
        finally:
            turn.release()
            with self._queue_lock:
                self._queue.remove(give_up)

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
