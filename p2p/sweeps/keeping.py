"""Reading, stopping and removing sweeps."""

import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from p2p.errors import InputError, as_machine_errors
from p2p.store import lock
from p2p.sweeps.entries import Result
from p2p.sweeps.record import LOG, STOP, Record, find, folders, hold
from p2p.sweeps.report import Sweep, report
from p2p.sweeps.revisions import revisions

STOPPING_SECONDS = 120.0
KEPT_REPORTS = 128


@as_machine_errors()
def show(sweep_id: str) -> Sweep:
    """`sweep_id` is an id, the start of one, or `last`."""
    return _read(find(sweep_id))


@as_machine_errors()
def everything() -> list[Sweep]:
    """Newest first. One that cannot be read is left out, and `show` says why."""
    found = []
    for folder in folders():
        with suppress(InputError):
            found.append(_read(folder))
    return sorted(found, key=lambda sweep: sweep.created, reverse=True)


@as_machine_errors()
def stop(sweep_id: str, *, wait: bool = True) -> Sweep:
    """Pause its running sessions at a checkpoint, and wait until it has stopped."""
    if lock.is_held(folder := find(sweep_id)):
        (folder / STOP).touch()
        lock.wait_until_free(folder, STOPPING_SECONDS * wait)
    return _read(folder)


@as_machine_errors()
def delete(sweep_id: str) -> None:
    """Remove its record for good. Its sessions stay, and so do the files in its `--out`."""
    with hold(folder := find(sweep_id)):
        shutil.rmtree(folder)


def is_stopping(sweep_id: str) -> bool:
    return (find(sweep_id) / STOP).exists()


def mark(folder: Path) -> tuple[bool, int]:
    """It changes whenever the sweep does. The lock first: a holder writes, then lets go."""
    held, log = lock.is_held(folder), folder / LOG
    return held, log.stat().st_size if log.exists() else 0


def revised() -> list[tuple[Result, ...]]:
    """It changes whenever a sweep at rest does through one of its sessions, which `mark` cannot see."""
    found = []
    for folder in folders():
        with suppress(InputError):
            held, size = mark(folder)
            found.append(() if held else revisions(_record(folder, size)))
    return found


def _read(folder: Path) -> Sweep:
    held, size = mark(folder)
    if held:
        return report(Record.read(folder), held)
    return _at_rest(record := _record(folder, size), revisions(record))


@lru_cache(KEPT_REPORTS)
def _record(folder: Path, size: int) -> Record:
    return Record.read(folder)


@lru_cache(KEPT_REPORTS)
def _at_rest(record: Record, revised: tuple[Result, ...]) -> Sweep:
    """Callers share it, and must not alter it."""
    return report(record, held=False)
