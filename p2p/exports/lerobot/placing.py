"""Puts a dataset where it was asked for, once it is whole, and harms nothing that is there."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from p2p.console.kit import Kit
from p2p.errors import InputError
from p2p.exports.lerobot.clips import Selection
from p2p.exports.lerobot.dataset import MARK, write_dataset
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

OWN_FOLDERS = {"data", "meta", "videos"}


def export_dataset(
    session: Session,
    out: Path,
    episodes: str | None,
    scheduler: Callable[[], AbstractContextManager[LocalScheduler]],
    on_progress: Callable[[int, int], None],
) -> Path:
    """`on_progress` is told how many pictures have been drawn, and how many there are to draw."""
    selection = Selection.of(session, episodes)
    out, total = out.resolve(), selection.pictures
    _require_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".p2p-") as staging, scheduler() as local:
        kit = Kit.of(session, JobClient(local, session.env))
        try:
            write_dataset(kit, selection, Path(staging, "new"), lambda drawn: on_progress(drawn, total))
        except JobFailed as error:
            raise InputError(f"The dataset cannot be made. {error}") from error
        _require_replaceable(out)
        if out.exists():
            out.rename(Path(staging, "old"))
        return Path(staging, "new").rename(out)


def _require_replaceable(out: Path) -> None:
    """An empty folder is, and so is an earlier export to which nothing has been added beside it."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. A LeRobot dataset is a folder: give --out the path of a new one.")
    if out == Path.cwd():
        raise InputError(f"{out} is the current folder. Give --out the path of a new one.")
    inside = {path.name for path in out.iterdir()}
    if inside and not (inside <= OWN_FOLDERS and (out / MARK).is_file()):
        raise InputError(f"{out} holds other files than an earlier export's. Give --out a new folder.")
