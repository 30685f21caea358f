"""Keeps a sweep's three files of results up to date, and tells whoever follows it."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from p2p.errors import InputError
from p2p.sweeps.record import Record, UnknownSweep, find, replace
from p2p.sweeps.report import Sweep, report
from p2p.sweeps.table import as_csv

JSON, CSV, HTML = FILES = "results.json", "results.csv", "report.html"
QUIET_SECONDS, REST = 5.0, 20
Listener = Callable[[Sweep], None]


class Publisher:
    def __init__(self, record: Record, listener: Listener | None = None) -> None:
        self._record, self._listener = record, listener
        self._size, self._told, self._took = -1, 0.0, 0.0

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
        assert sweep.out is not None
        if whole or size != self._size:
            sweep.out.mkdir(parents=True, exist_ok=True)
            replace(sweep.out / JSON, sweep.model_dump_json(indent=2).encode())
            replace(sweep.out / CSV, as_csv(sweep))
        if whole:
            from p2p.dashboard.sweep_report import as_html  # it is the sweep's page, as one file

            replace(sweep.out / HTML, as_html(sweep).encode())
        self._size, self._told = size, time.monotonic()
        if self._listener:
            self._listener(sweep)
        return sweep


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
