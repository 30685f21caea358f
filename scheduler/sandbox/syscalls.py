"""The seccomp filter: it closes what Landlock leaves open. Importing this needs libseccomp."""

import errno
import fcntl
import os
import socket

import pyseccomp as seccomp
from pyseccomp import EQ, MASKED_EQ, NE, Arg

_REFUSED = (
    # io_uring opens sockets without the socket call.
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
    # Other processes.
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "setpriority", "ioprio_set"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "semget", "semop", "semtimedop", "semctl"),
    *("mq_open", "mq_unlink"),
    # The kernel's keyrings, and interfaces that no job needs.
    *("add_key", "keyctl", "request_key", "bpf", "perf_event_open", "userfaultfd", "unshare", "setns"),
    *("inotify_add_watch", "fanotify_mark"),
    # File metadata, which Landlock does not cover.
    *("chown", "fchown", "lchown", "fchownat", "utime", "utimes", "futimesat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    # Traps for whoever reads the job folder.
    *("symlink", "symlinkat", "mknod", "mknodat"),
)
# setxattrat, removexattrat and file_setattr. Older libseccomp lacks the names; the numbers are universal.
_REFUSED_NUMBERS = (463, 466, 469)
_FCHMODAT2 = 452

# These succeed and do nothing, so that shutil.copy works and every process stays in the job's group.
_IGNORED = ("chmod", "fchmod", "fchmodat", _FCHMODAT2, "setsid", "setpgid")

# A display needs them. Shared memory would also escape the memory limit.
_GL_ONLY = ("connect", "bind", "memfd_create", "memfd_secret", "shmget", "shmat", "shmctl")
_CUDA = ("bind", "memfd_create")

_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820
_FIOSETOWN, _SIOCSPGRP, _F_SETOWN_EX = 0x8901, 0x8902, 15


def _int_is(index: int, value: int) -> Arg:
    return Arg(index, MASKED_EQ, 0xFFFFFFFF, value)  # the kernel ignores the upper half of an int


class _Filter:
    def __init__(self) -> None:
        self.rules = seccomp.SyscallFilter(seccomp.ALLOW)

    def answer(self, code: int, call: str | int, *conditions: Arg) -> None:
        if isinstance(call, str) and seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) == -1:
            return  # newer than this libseccomp
        self.rules.add_rule(seccomp.ERRNO(code), call, *conditions)

    def refuse(self, call: str | int, *conditions: Arg) -> None:
        self.answer(errno.EPERM, call, *conditions)


def restrict(*, gl: bool, guard_signals: bool, guard_truncation: bool, cuda: bool = False) -> None:
    """Filter this thread and all it starts. The guards stand in for rules that an older Landlock lacks."""
    calls = _Filter()
    call: str | int
    for call in _REFUSED + _REFUSED_NUMBERS + (() if gl else _GL_ONLY):
        if not (cuda and call in _CUDA):
            calls.refuse(call)
    for call in _IGNORED:
        calls.answer(0, call)

    # Setting given times (copy2) is ignored. Path.touch creates its file only if "set to now" fails.
    calls.answer(0, "utimensat", Arg(2, NE, 0))
    calls.refuse("utimensat", Arg(2, EQ, 0))
    calls.refuse("ioctl", _int_is(1, _FS_IOC_SETFLAGS))
    calls.refuse("ioctl", _int_is(1, _FS_IOC_FSSETXATTR))
    calls.refuse("prlimit64", Arg(0, NE, 0))

    not_unix = Arg(0, NE, socket.AF_UNIX)
    calls.refuse("socket", *([not_unix] if gl or cuda else []))
    # A connected pair is only a pipe, but a datagram pair can send to any named socket.
    calls.refuse("socketpair", not_unix)
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        calls.refuse("socketpair", Arg(1, MASKED_EQ, 0xF, kind))
        if cuda and not gl:  # CUDA listens on a Unix socket. Without connect or datagrams it reaches nobody.
            calls.refuse("socket", Arg(1, MASKED_EQ, 0xF, kind))

    if guard_signals:
        _guard_signals(calls)
    if guard_truncation:
        _guard_truncation(calls)
    calls.rules.load()


def _guard_signals(calls: _Filter) -> None:
    for call in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"):
        calls.refuse(call, Arg(0, NE, os.getpid()))
    calls.refuse("pidfd_send_signal")
    # A descriptor's owner is sent SIGIO.
    calls.refuse("fcntl", _int_is(1, fcntl.F_SETOWN))
    calls.refuse("fcntl", _int_is(1, _F_SETOWN_EX))
    calls.refuse("ioctl", _int_is(1, _FIOSETOWN))
    calls.refuse("ioctl", _int_is(1, _SIOCSPGRP))


def _guard_truncation(calls: _Filter) -> None:
    calls.refuse("truncate")
    calls.answer(errno.ENOSYS, "openat2")  # its flags are out of the filter's sight
    for call, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):  # neither is checked as a write
            calls.refuse(call, Arg(flags, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, mode | os.O_TRUNC))
