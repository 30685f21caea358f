"""The files that a job reads outside its folder. A host keeps them under a copy of their absolute paths."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from p2p.scheduler.job import Job


def input_files(read: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Names and paths. In a folder, hidden files such as `.env` stay behind, and so do links out of it."""
    granted = [path.resolve() for path in read]
    for root in read:
        if not root.is_dir():
            yield _name(root), root.resolve()
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if any(map(path.resolve().is_relative_to, granted)):
                    yield _name(path), path.resolve()


def relocate(job: Job, inputs: Path, folder: Path) -> Job:
    """The job as it runs on a host."""
    moves = {job.folder: folder} | {path: inputs / _name(path) for path in job.profile.read}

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


def _name(path: Path) -> str:
    return os.path.normpath(path).lstrip("/")
