"""Process plumbing that the standard library lacks. The Linux-only parts do nothing elsewhere."""

import ctypes
import gc
import os
import resource
import signal
import sys
import time
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_GET_SECCOMP = 21
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> int:
    return int(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def kernel_has_seccomp() -> bool:
    return sys.platform == "linux" and _prctl(_PR_GET_SECCOMP, 0) >= 0


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        _check(_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
    if os.getppid() != parent:  # it died before we asked
        os._exit(1)


def adopt_orphans() -> None:
    """Keep daemonised descendants in this process's tree, where `kill_descendants` finds them."""
    if sys.platform == "linux":
        _check(_prctl(_PR_SET_CHILD_SUBREAPER, 1))


def drop_privileges() -> None:
    """Give up root's capabilities for good, setuid programs included."""
    if sys.platform != "linux":
        return
    _check(_prctl(_PR_SET_NO_NEW_PRIVS, 1))
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, sets))
    # Root in a container often works in folders that another user owns. Landlock still bounds the paths.
    kept = sets[0] & _CAP_DAC_OVERRIDE
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)))


def set_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (limit, limit))


def close_descriptors(keep: int | None = None) -> None:
    """Close everything but the standard streams and `keep`."""
    gc.freeze()  # collecting an inherited file object would close whatever reuses its number
    if keep is not None:
        os.closerange(3, keep)
    os.closerange(3 if keep is None else keep + 1, os.sysconf("SC_OPEN_MAX"))


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(group, signal.SIGKILL)


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def kill_descendants() -> None:
    """Kill and reap until no child is left."""
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for process in descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.002)


def memory_mb(process: psutil.Process, *, proportional: bool = False) -> float:
    """Resident memory. `proportional` divides the pages that forks share among them, and is slower."""
    with suppress(psutil.Error):
        if proportional and sys.platform == "linux":
            return process.memory_full_info().pss / 2**20
    with suppress(psutil.Error):
        return process.memory_info().rss / 2**20
    return 0.0
