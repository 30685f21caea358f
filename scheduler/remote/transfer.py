"""Copies a job's files in chunks. A file appears whole and with the right SHA-256, or not at all.

A host keeps a job's inputs under a copy of their absolute paths. Dask's `upload_file` and `UploadDirectory`
do not serve: they hold whole files in memory, send them to every worker, and bring nothing back.
"""

import hashlib
import os
import stat
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from p2p.scheduler import files
from p2p.scheduler.job import Job

CHUNK_BYTES = 512 << 10
MOST_FILES, MOST_BYTES = 5000, 2 << 30

Stamp = tuple[int, int, int]
"""A file's size, modification time and inode."""


class Damaged(Exception):
    """What arrived is not what was sent."""


class TooLarge(Exception):
    """More than `MOST_FILES` or `MOST_BYTES`."""


@dataclass(frozen=True)
class Chunk:
    name: str
    data: bytes
    sha256: str | None
    """Of the whole file, on its last chunk."""


def stamp(path: Path) -> Stamp | None:
    """It changes when the file does. None for anything but a regular file, a symlink included."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return (status.st_size, status.st_mtime_ns, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def stamps(paths: Iterable[tuple[str, Path]], what: str) -> dict[str, Stamp]:
    """By name, for the regular files among `paths`."""
    found, size = {}, 0
    for name, path in paths:
        if mark := stamp(path):
            found[name], size = mark, size + mark[0]
        if len(found) > MOST_FILES or size > MOST_BYTES:
            raise TooLarge(
                f"{what} are more than {MOST_FILES} files or {MOST_BYTES >> 30} GB, too much to copy"
            )
    return found


def batches(paths: Mapping[str, Path]) -> Iterator[list[Chunk]]:
    """The files under their names, at most about two chunks' worth at a time."""
    batch, size = [], 0
    for name, path in paths.items():
        for chunk in _chunks(name, path):
            batch.append(chunk)
            if (size := size + len(chunk.data)) >= CHUNK_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _chunks(name: str, path: Path) -> Iterator[Chunk]:
    # One descriptor throughout, so that a checkpoint that is replaced meanwhile still arrives whole.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        digest, data = hashlib.sha256(), file.read(CHUNK_BYTES)
        while True:
            digest.update(data)
            following = file.read(CHUNK_BYTES)
            yield Chunk(name, data, None if following else digest.hexdigest())
            if not (data := following):
                return


class Receiver:
    """Files grow in `draft`, which must be on the disk of `folder`."""

    def __init__(self, folder: Path, draft: Path) -> None:
        self._folder, self._draft = folder, draft
        self._begun = False

    def take(self, chunks: Iterable[Chunk], keep: Container[str] = ()) -> list[str]:
        """Returns the names of the files that these chunks completed. Those in `keep` are not replaced."""
        completed = []
        for chunk in chunks:
            if not self._begun:
                files.discard(self._draft)
            with self._draft.open("ab") as file:
                file.write(chunk.data)
            self._begun = chunk.sha256 is None
            if chunk.sha256 and chunk.name not in keep:
                self._finish(chunk.name, chunk.sha256)
                completed.append(chunk.name)
        return completed

    def close(self) -> None:
        files.discard(self._draft)

    def _finish(self, name: str, sha256: str) -> None:
        with self._draft.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise Damaged(f"{name} arrived damaged")
        parts = PurePosixPath(name).parts
        if not parts or name.startswith("/") or ".." in parts:
            raise Damaged(f"{name!r} is outside the job's folder")
        target = self._folder
        for part in parts[:-1]:
            target /= part
            if target.is_symlink() or target.is_file():  # left by an earlier run
                target.unlink()
            target.mkdir(exist_ok=True)
        if (target := target / parts[-1]).is_dir():
            files.discard(target)
        self._draft.replace(target)


def input_files(read: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Names and paths. In a folder, hidden files such as `.env` stay behind, and so do links out of it."""
    granted = [path.resolve() for path in read]
    for root in read:
        if not root.is_dir():
            yield _input_name(root), root.resolve()
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if any(map(path.resolve().is_relative_to, granted)):
                    yield _input_name(path), path.resolve()


def relocate(job: Job, inputs: Path, folder: Path) -> Job:
    """The job as it runs on a host."""
    moves = {job.folder: folder} | {path: inputs / _input_name(path) for path in job.profile.read}

    def moved(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: moved(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(moved, value))
        if isinstance(value, str) and value.startswith("/"):
            for old, new in moves.items():
                if Path(value).is_relative_to(old):
                    return str(new / Path(value).relative_to(old))
        return value

    read = tuple(moves[path] for path in job.profile.read)
    profile = replace(job.profile, read=read, env=moved(job.profile.env))
    return replace(
        job, folder=folder, spec=moved(job.spec), profile=profile, label=job.label or str(job.folder)
    )


def _input_name(path: Path) -> str:
    return os.path.normpath(path).lstrip("/")
