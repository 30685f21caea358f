"""Whole sessions, through the command line of this p2p or of another checkout."""

import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from p2p.scheduler import PACKAGE
from p2p.scheduler.local.slots import usable_cpus

OURS = str(PACKAGE.parent)


@contextmanager
def _one_core() -> Iterator[None]:
    """Pins this process to a core of its own. Otherwise a session's side jobs would take a second one."""
    for cpu in itertools.cycle(usable_cpus()):
        with (
            suppress(Timeout),
            FileLock(Path(os.environ["P2P_HOME"]).with_name(f"core-{cpu}.lock"), timeout=0.1),
        ):
            os.sched_setaffinity(0, {cpu})
            yield
            return


def _p2p(checkout: str, *arguments: object) -> str:
    """Each checkout has a store of its own, since an older one cannot open a newer store."""
    home = Path(os.environ["P2P_HOME"] + "-other" * (checkout != OURS))
    with tempfile.TemporaryDirectory(prefix="p2p-") as slots:
        variables = os.environ | {"PYTHONPATH": checkout, "P2P_HOME": str(home), "XDG_STATE_HOME": slots}
        command = [sys.executable, "-P", "-m", "p2p", *map(str, arguments), "--model", "builtin"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False).stdout


def session(checkout: str, intent: str, env: str, seed: int, cores: int, minutes: float) -> dict[str, Any]:
    """`wall` also counts the command's own start."""
    with _one_core() if cores == 1 else nullcontext():
        started, options = (
            time.perf_counter(),
            ("--seed", seed, "--cores", cores, "--minutes", minutes, "--json"),
        )
        summary = json.loads(_p2p(checkout, "run", intent, "--env", env, *options))
    kept = ("status", "seconds", "train_seconds", "env_steps")
    return {name: summary[name] for name in kept} | {"wall": time.perf_counter() - started}


def quick_suite(checkout: str, seed: int, minutes: float) -> dict[str, float | None]:
    """Seconds of one core to a true pass of each intent that it accepts. None: there was none."""
    with _one_core(), tempfile.TemporaryDirectory(prefix="p2p-") as out:
        _p2p(checkout, "bench", "quick", "--seeds", seed, "--minutes", minutes, "--cores", 1, "--out", out)
        with Path(out, "results.csv").open(encoding="utf-8-sig") as file:
            cases = [case for case in csv.DictReader(file) if case["status"] != "refused"]
    return {
        case["instruction"]: float(case["seconds"])
        if case["status"] == case["reference"] == "passed"
        else None
        for case in cases
    }
