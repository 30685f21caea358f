"""Confines the calling process, and says which parts of that this system enforces."""

import importlib
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from p2p.scheduler.job import Profile
from p2p.scheduler.sandbox import grants, process

# The Landlock versions that added each kind of rule.
_TRUNCATE_ABI, _TCP_ABI, _SIGNAL_ABI = 3, 4, 6


@dataclass(frozen=True)
class Protection:
    name: Literal["keys", "files", "network", "time", "memory", "lifetime"]
    enforced: bool
    detail: str
    """How it is enforced, or else the cause and the fix."""


@dataclass(frozen=True)
class Support:
    """What the system offers, and for each missing part its cause and fix."""

    landlock_abi: int
    landlock_problem: str
    seccomp_problem: str

    @property
    def seccomp(self) -> bool:
        return not self.seccomp_problem


@cache
def support() -> Support:
    if sys.platform != "linux":
        problem = "this needs Linux; run p2p in a Linux container or virtual machine"
        return Support(0, problem, problem)
    return Support(*_probe_landlock(), _probe_seccomp())


def _probe_landlock() -> tuple[int, str]:
    try:
        import py_landlock
    except ImportError:
        return 0, "py-landlock is missing; run `pip install py-landlock`"
    try:
        return py_landlock.get_abi_version(), ""
    except py_landlock.LandlockDisabledError:
        return 0, "Landlock is switched off; add `landlock` to the kernel's `lsm=` boot parameter"
    except (py_landlock.LandlockError, OSError):
        return 0, "Landlock is unavailable; use Linux 5.13 or newer, and in a container allow its calls"


def _probe_seccomp() -> str:
    if not process.kernel_has_seccomp():
        return "the kernel has no seccomp; use one built with CONFIG_SECCOMP_FILTER"
    try:
        importlib.import_module("p2p.scheduler.sandbox.syscalls")
    except ImportError:
        return "pyseccomp is missing; run `pip install pyseccomp`"
    except (RuntimeError, OSError):
        return "libseccomp is missing; install it (`apt install libseccomp2`)"
    return ""


def protections() -> tuple[Protection, ...]:
    """What this system enforces on every job."""
    system = support()
    abi, no_landlock, no_seccomp = system.landlock_abi, system.landlock_problem, system.seccomp_problem

    keys = "A job inherits only allow-listed variables"
    files = "Landlock: a job reads only libraries and writes only in its folder"
    if not abi:
        keys += f", but can read keys from files and other processes: {no_landlock}"
        files = f"A job can read and write all your files: {no_landlock}"
    elif no_seccomp:
        also = "" if abi >= _TRUNCATE_ABI else " or empty them"
        files += f", but can change the permissions of your files{also}: {no_seccomp}"

    if system.seccomp:
        network = "seccomp: a job cannot open sockets"
    elif abi >= _TCP_ABI:
        network = f"Partial. Landlock blocks TCP, but not UDP or Unix sockets: {no_seccomp}"
    else:
        network = f"A job can use the network: {no_seccomp}"

    held = system.seccomp or abi >= _SIGNAL_ABI
    lifetime = "All of a job's processes die with it, and with the program that started it"
    if not held:
        lifetime = f"A job dies with its parent, but can escape on purpose: {no_seccomp}"

    return (
        Protection("keys", abi > 0, keys),
        Protection("files", abi > 0, files),
        Protection("network", system.seccomp, network),
        Protection("time", True, "A supervisor kills a job that overruns or stalls"),
        Protection("memory", True, "A supervisor kills a job whose resident memory passes its limit"),
        Protection("lifetime", held, lifetime),
    )


def confine(profile: Profile, write: Path) -> None:
    """Restrict this process for good; a second call can only narrow it. The process must have one thread.

    Whatever `protections` reports as enforced is applied, or this raises.
    """
    system = support()
    process.drop_privileges()
    if system.landlock_abi:
        _restrict_files(profile, write)
    if system.seccomp:
        from p2p.scheduler.sandbox import syscalls

        syscalls.restrict(
            gl=profile.gl,
            cuda=profile.gpu_mb > 0,
            guard_signals=system.landlock_abi < _SIGNAL_ABI,
            guard_truncation=0 < system.landlock_abi < _TRUNCATE_ABI,
        )


def _restrict_files(profile: Profile, write: Path) -> None:
    from py_landlock import AccessFs, Landlock, Scope

    read = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.EXECUTE
    change = AccessFs.READ_FILE | AccessFs.READ_DIR | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    # No symlinks, fifos or devices: trusted code reads this folder afterwards.
    create = AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.REMOVE_FILE | AccessFs.REMOVE_DIR

    # Not strict: an older kernel gets the rules it knows. TCP and outside signals are denied by default.
    rules = Landlock(strict=False)
    for paths, access in (
        (grants.readable(profile), read),
        (grants.devices(profile), change | AccessFs.IOCTL_DEV),
    ):
        for path in paths:
            if os.access(path, os.F_OK):
                rules.add_path_rule(path, access=access if path.is_dir() else access & ~AccessFs.READ_DIR)
    rules.add_path_rule(write, access=change | create | AccessFs.REFER)
    if profile.gl:
        rules.allow_scope(Scope.ABSTRACT_UNIX_SOCKET)  # X11 listens on one
    rules.apply()
