"""The errors for anything that the person must put right: bad input, and failures of the machine."""

import errno
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from pydantic import ValidationError

MAX_DEPTH = 16
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_REMEDIES = {
    _NO_SPACE: "Free some space on the disk of the store (P2P_HOME), of TMPDIR or of the output.",
    (errno.EFBIG,): "Raise the limit on the size of files (`ulimit -f`).",
    (errno.EROFS, errno.EACCES): "Check its owner and permissions, and that its disk can be written to.",
    (errno.EMFILE, errno.ENFILE): "Raise the limit on open files (`ulimit -n`).",
    (errno.ENOMEM, errno.EAGAIN): "Close other programs, or raise the limits on memory and processes.",
    (errno.EIO, errno.ESTALE): "Check the disk, or the connection to it.",
    (errno.ENOLCK, errno.ENOSYS): "Set P2P_HOME to a folder on a file system that has file locks.",
}


class InputError(ValueError):
    """Bad input or set-up, found before anything was spent. The CLI exits with 2."""

    @property
    def suggestion(self) -> str | None:
        """For a sentence that the built-in author refused: the nearest that it accepts, if there is one."""
        return getattr(self.__cause__, "suggestion", None)


class MachineError(InputError):
    """A full disk, a damaged file or the like. It says nothing of a reward or a policy."""


class DamagedFile(MachineError):
    """A policy, checkpoint or trajectory that cannot be read."""

    def __init__(self, path: Path, cause: object, remedy: str = "") -> None:
        self.path, self.cause = path, cause
        problem = f"is damaged ({cause})" if Path(path).exists() else "is missing"
        remedy = remedy or (
            "Restore it from a backup, or train again. "
            "If its session has yet to finish, delete the file and `p2p resume` makes it again."
        )
        super().__init__(f"{path} {problem}. {remedy}")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    return f"{place + ': ' if place else ''}{problem['msg'].removeprefix('Value error, ')}"


def require_shallow(name: str, value: object, depth: int = MAX_DEPTH) -> None:
    """Python cannot even print a value that is nested far enough."""
    if isinstance(value, dict | list | tuple):
        if depth == 0:
            raise InputError(f"{name} is nested over {MAX_DEPTH} levels deep. Give a flatter value.")
        for item in value.values() if isinstance(value, dict) else value:
            require_shallow(name, item, depth - 1)


def out_of_space(message: str) -> bool:
    return any(os.strerror(code) in message for code in _NO_SPACE)


def with_remedy(message: str) -> str:
    """By the system's words for the error, since a worker's or a library's reaches us without its number."""
    found = (text for codes, text in _REMEDIES.items() if any(os.strerror(c) in message for c in codes))
    return f"{message.rstrip('.')}. {next(found, '')}".strip()


def describe_os_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return with_remedy(f"{place}{error.strerror}" if error.strerror else str(error))


@contextmanager
def as_machine_errors() -> Iterator[None]:
    """Goes around every command, API function and controller."""
    try:
        yield
    except OSError as error:
        raise MachineError(describe_os_error(error)) from error
    except MemoryError as error:
        raise MachineError(with_remedy(os.strerror(errno.ENOMEM))) from error
    except (BadZipFile, zlib.error) as error:
        raise MachineError(f"A stored file is damaged ({error}). Restore it from a backup.") from error


def require_supported_system() -> None:
    if sys.platform == "win32":
        raise MachineError(
            "p2p does not run on Windows itself, but in WSL 2. "
            "Run `wsl --install`, then install p2p in the Linux that it sets up."
        )
