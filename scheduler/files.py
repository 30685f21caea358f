"""The scheduler's files in a job folder. A job can rewrite them all, so they are read as untrusted data."""

import errno
import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

SPEC = "spec.json"
RESULT = "result.json"
METRICS = "metrics.jsonl"
LOG = "job.log"
STACK = ".stack"
SCRATCH = ".scratch"

MAX_RESULT_BYTES = 16 << 20
MAX_METRIC_BYTES = 1 << 20


def encode(value: Any) -> bytes:
    return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):  # numpy and torch values
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be written as JSON")


def decode(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def prepare(folder: Path, spec: bytes) -> None:
    """Remove what could be mistaken for this run's report, and write the spec."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in (folder / SPEC, folder / RESULT, folder / STACK, folder / SCRATCH, *child_stacks(folder)):
        discard(path)
    for path in (folder / METRICS, folder / LOG):
        if path.is_symlink() or not path.is_file():
            discard(path)
    (folder / SPEC).write_bytes(spec)


def discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's names, so that they survive a power failure."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def sync_results(folder: Path) -> None:
    """Flush the files that a job left in its folder, and the folder itself."""
    for path in folder.iterdir():
        if not path.is_symlink() and path.is_file():
            with suppress(FileNotFoundError, PermissionError):  # a job can leave a file that nobody may read
                sync(path)
    sync(folder)
    sync(folder.parent)


def write_atomically(path: Path, data: bytes) -> None:
    """A kill, a full disk or a power failure leaves the old file or the new one, never half of one."""
    draft = path.with_suffix(".draft")
    try:
        draft.write_bytes(data)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def child_stacks(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(f"*/{STACK}") if not path.parent.is_symlink())


def open_append(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)


def read_tail(path: Path, limit: int, start: int = 0) -> bytes:
    """At most the last `limit` bytes after `start`. Empty unless `path` is a regular file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return b""
        start = min(max(start, status.st_size - limit), status.st_size)
        return os.pread(descriptor, status.st_size - start, start)
    finally:
        os.close(descriptor)


class MetricReader:
    """Follows metrics.jsonl from its present end, skipping lines that are malformed or too long."""

    def __init__(self, folder: Path) -> None:
        self._file: BinaryIO = os.fdopen(open_append(folder / METRICS), "r+b", buffering=0)
        self._offset = self._file.seek(0, os.SEEK_END)
        self._partial = b""
        self._skipping = False
        # A killed run may have left half a line, which would swallow this run's first.
        if self._offset and os.pread(self._file.fileno(), 1, self._offset - 1) != b"\n":
            self._offset += self._file.write(b"\n")

    def read(self) -> list[dict[str, Any]] | None:
        """The metrics in the next piece of the file, or None at its end."""
        data = os.pread(self._file.fileno(), 1 << 16, self._offset)
        if not data:
            return None
        self._offset += len(data)
        *lines, self._partial = (self._partial + data).split(b"\n")
        if self._skipping and lines:
            del lines[0]
            self._skipping = False
        if len(self._partial) > MAX_METRIC_BYTES:
            self._partial, self._skipping = b"", True
        return [metric for line in lines if (metric := decode(line)) is not None]

    def close(self) -> None:
        self._file.close()
