"""Keeps a sweep's three files of results up to date, and tells whoever follows it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from p2p.errors import InputError
from p2p.store import lock
from p2p.sweeps.record import LOG, Record, UnknownSweep, find, folders, hold, replace
from p2p.sweeps.report import Sweep, report
from p2p.sweeps.revisions import keep_revisions
from p2p.sweeps.table import as_csv
from p2p.sweeps.tally import Tally

JSON, CSV, HTML = FILES = "results.json", "results.csv", "report.html"
QUIET_SECONDS, REST = 5.0, 20
Listener = Callable[[Sweep], None]


class Publisher:
    def __init__(self, record: Record, listener: Listener | None = None) -> None:
        self._record, self._listener = record, listener
        self._size, self._told, self._took = -1, 0.0, 0.0
        self._total: Tally | None = None

    def tick(self) -> None:
        quiet = time.monotonic() - self._told
        # A large sweep is published less often, so that this takes a small share of a core.
        if quiet > REST * self._took and (self._size != self._record.size or quiet > QUIET_SECONDS):
            began = time.thread_time()
            self.publish(whole=False)
            self._took = time.thread_time() - began

    def publish(self, whole: bool = True) -> Sweep:
        """The report holds the videos, so it is written only when the sweep starts and stops."""
        size, sweep = self._record.size, report(self._record, held=True)
        if whole or size != self._size or sweep.total != self._total:
            _write(sweep, whole)
        self._size, self._total, self._told = size, sweep.total, time.monotonic()
        if self._listener:
            self._listener(sweep)
        return sweep


def refresh(sweep_id: str) -> None:
    """Bring the log and the files of a sweep at rest up to date with its sessions.

    Files that have been moved, replaced or made read-only are left so.
    """
    folder = find(sweep_id)
    with suppress(InputError, OSError):
        if lock.is_held(folder):
            return
        with hold(folder):
            keep_revisions(record := Record.read(folder))
            sweep = report(record, held=False)
            assert sweep.out is not None
            if occupant(sweep.out) == folder and (sweep.out / JSON).read_bytes() != _as_json(sweep):
                _write(sweep, whole=True)


def refresh_sweeps_of(session_id: str) -> None:
    """After an overrule, which a sweep would lose if the session were then deleted for good."""
    for folder in folders():
        with suppress(OSError):
            if f'"session":"{session_id}"'.encode() in (folder / LOG).read_bytes():
                refresh(folder.name)


def _write(sweep: Sweep, whole: bool) -> None:
    assert sweep.out is not None
    sweep.out.mkdir(parents=True, exist_ok=True)
    replace(sweep.out / JSON, _as_json(sweep))
    replace(sweep.out / CSV, as_csv(sweep))
    if whole:
        from p2p.dashboard.sweep_report import as_html  # it is the sweep's page, as one file

        replace(sweep.out / HTML, as_html(sweep).encode())


def _as_json(sweep: Sweep) -> bytes:
    return sweep.model_dump_json(indent=2).encode()


def occupant(out: Path) -> Path | None:
    """The folder of the sweep whose results are in `out`. Files of anything else are never written over."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    if not (present := [name for name in FILES if (out / name).exists()]):
        return None
    try:
        sweep_id = str(json.loads((out / JSON).read_bytes())["id"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{out / present[0]} is in the way, and is not a sweep's. Give another --out."
        ) from None
    try:
        return find(sweep_id)
    except UnknownSweep:
        raise InputError(
            f"{out} holds the results of sweep {sweep_id}, which this store does not have. "
            "Give another --out, or set P2P_HOME to the store that it ran in."
        ) from None
