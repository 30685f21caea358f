"""Gives a sweep a process: this one, or a detached one."""

import platform
import sys
import tempfile
from pathlib import Path

import psutil

from p2p.benchmarks.sweep import running
from p2p.benchmarks.sweep.publishing import Listener, Publisher
from p2p.errors import InputError
from p2p.loop.driver import versions
from p2p.scheduler.local.slots import usable_cpus
from p2p.store import lock
from p2p.store.database import Store
from p2p.sweeps.entries import Began
from p2p.sweeps.plan import Controls
from p2p.sweeps.record import STOP, Record, hold
from p2p.sweeps.report import Sweep
from p2p.sweeps.revisions import keep_revisions

OUTPUT = "bench.log"


def carry_on(record: Record, on_progress: Listener | None = None) -> Sweep:
    """The caller holds the lock, and has logged that it began."""
    publisher = Publisher(record, on_progress)
    try:
        running.run(record, publisher.tick)
    finally:
        keep_revisions(record)
        sweep = publisher.publish()
    return sweep


def take_up(record: Record, controls: Controls, detach: bool, on_progress: Listener | None) -> Sweep:
    with hold(record.folder) as held:
        record.catch_up()
        (record.folder / STOP).unlink(missing_ok=True)
        robots = {intent.robot for intent in record.plan.intents}
        record.add(Began(controls=controls, machine=_machine(), versions=versions(*robots)))
        sweep = Publisher(record, on_progress).publish()
        if not detach:
            return carry_on(record, on_progress)
        lock.pass_on(held, "p2p.benchmarks.sweep.detached", record.id, record.folder / OUTPUT)
        return sweep


def prepare(controls: Controls) -> None:
    with Store() as store:
        out = Path(controls.out or store.home)
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(f"--out {out} cannot be written to: {error.strerror}. Give another.") from error


def _machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = info.partition("model name")[2].partition("\n")[0].strip("\t: ") or platform.machine()
    memory, cores = psutil.virtual_memory().total / 2**30, len(usable_cpus())
    return f"{cores} core{'s' * (cores > 1)} of {model}, {memory:.0f} GB, {platform.system()}"
