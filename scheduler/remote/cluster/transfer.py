"""Moves files in pieces. A file appears at the far end whole and with the right SHA-256, or not at all."""

import hashlib
import os
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from p2p.scheduler import files

PIECE_BYTES = 512 << 10
MOST_FILES, MOST_BYTES = 5000, 2 << 30

Stamp = tuple[int, int, int]


class Damaged(Exception):
    """What arrived is not what was sent."""


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Piece:
    name: str
    data: bytes
    sha256: str | None
    """Of the whole file, on its last piece."""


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


def batches(paths: Mapping[str, Path]) -> Iterator[list[Piece]]:
    """The files under their names, at most about two pieces' worth at a time."""
    batch, size = [], 0
    for name, path in paths.items():
        for piece in _pieces(name, path):
            batch.append(piece)
            if (size := size + len(piece.data)) >= PIECE_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _pieces(name: str, path: Path) -> Iterator[Piece]:
    # One descriptor throughout, so that a checkpoint that is replaced meanwhile still arrives whole.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        digest, data = hashlib.sha256(), file.read(PIECE_BYTES)
        while True:
            digest.update(data)
            following = file.read(PIECE_BYTES)
            yield Piece(name, data, None if following else digest.hexdigest())
            if not (data := following):
                return


class Receiver:
    """Files grow in `draft`, which must be on the disk of `folder`."""

    def __init__(self, folder: Path, draft: Path) -> None:
        self._folder, self._draft = folder, draft
        self._begun = False

    def take(self, pieces: Iterable[Piece], keep: Container[str] = ()) -> list[str]:
        """Returns the names of the files that these pieces completed. Those in `keep` are not replaced."""
        completed = []
        for piece in pieces:
            if not self._begun:
                files.discard(self._draft)
            with self._draft.open("ab") as file:
                file.write(piece.data)
            self._begun = piece.sha256 is None
            if piece.sha256 and piece.name not in keep:
                self._finish(piece.name, piece.sha256)
                completed.append(piece.name)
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
