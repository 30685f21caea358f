"""`p2p.bench`: starting a sweep, and going on with one."""

import platform
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import psutil

from p2p.benchmarks.sweep import running
from p2p.benchmarks.sweep.choosing import Filters, choose
from p2p.benchmarks.sweep.planning import check_plan, require_same
from p2p.benchmarks.sweep.publishing import Listener, Publisher, occupant
from p2p.errors import InputError
from p2p.inputs.preflight import as_input_errors
from p2p.loop.controller import versions
from p2p.models.choice import resolve_model
from p2p.scheduler.slots import usable_cpus
from p2p.store.database import Store
from p2p.sweeps.entries import Began
from p2p.sweeps.plan import Controls, Plan
from p2p.sweeps.record import STOP, Record, find, hold
from p2p.sweeps.report import Sweep, report

Value = TypeVar("Value")
OUTPUT = "bench.log"


def bench(
    suite: str | Path | None = None,
    *,
    out: str | Path | None = None,
    dry_run: bool = False,
    resume: str | None = None,
    env: str | Sequence[str] | None = None,
    category: str | Sequence[str] | None = None,
    difficulty: str | Sequence[str] | None = None,
    lines: int | Sequence[int] | None = None,
    match: str | None = None,
    seeds: int | Sequence[int] | None = None,
    model: str | Sequence[str] | None = None,
    vision_model: str | None = None,
    iterations: int | Sequence[int] | None = None,
    minutes: float | Sequence[float] | None = None,
    steps: int | Sequence[int] | None = None,
    case_cost: float | None = None,
    cores: int | None = None,
    ppo: Mapping[str, Any] | None = None,
    triage: Literal["auto", "off"] | None = None,
    unconfined: bool = False,
    stages: int | Literal["difficulty"] | None = None,
    gate: float | None = None,
    max_cost: float | None = None,
    parallel: int | None = None,
    nodes: Sequence[str] | None = None,
    cluster: str | None = None,
    detach: bool = False,
    on_progress: Listener | None = None,
) -> Sweep:
    """Run every intent of a bundled suite or a CSV file with every model, budget and seed.

    If `out` holds a sweep with the same options, that one goes on. So does the sweep whose id is `resume`.
    """
    filters = Filters(_each(env), _each(category), _each(difficulty), _each(lines), match or "")
    folder = None if out is None else Path(out).expanduser().resolve()
    with as_input_errors():
        models = [resolve_model(name) for name in _each(model)]
        options: dict[str, Any] = {"seeds": _each(seeds), "models": _each(models), "ppo": dict(ppo or {})}
        options |= {"iterations": _each(iterations), "minutes": _each(minutes), "steps": _each(steps)}
        options |= {"vision_model": vision_model, "case_cost": case_cost, "cores": cores, "triage": triage}
        options = _given(options | {"stages": stages, "unconfined": unconfined or None})
        asked = {"gate": gate, "max_cost": max_cost, "parallel": parallel, "out": folder and str(folder)}
        asked = _given(asked) | ({"nodes": nodes, "cluster": cluster} if nodes is not None or cluster else {})
        there = occupant(folder) if folder else None
        if resume is not None:
            if suite is not None or options or filters.flags():
                raise InputError(
                    "--resume takes the suite and its options from the sweep. "
                    "Only --max-cost, --gate, --parallel, --nodes, --cluster and --out can change."
                )
            if there not in (None, kept := find(resume)):
                raise InputError(f"{folder} holds the results of another sweep. Give another --out.")
            record = Record.read(kept)
        elif suite is None:
            raise InputError("Give a suite: quick, full, or the path of a CSV file.")
        else:
            options["models"] = options.get("models") or [resolve_model(None)]
            plan = Plan(suite=str(suite), filters=filters.flags(), intents=choose(suite, filters), **options)
            if there:
                require_same((record := Record.read(there)).plan, plan, record.id)
            else:
                check_plan(plan, controls := Controls.model_validate(asked))
                if dry_run:
                    return _planned(Record(Path(), plan), controls)
                _prepare(folder)
                return _take_up(Record.create(plan), controls, detach, on_progress)
        check_plan(record.plan, controls := Controls.model_validate(dict(record.controls) | asked))
        if dry_run:
            return _planned(record, controls)
        _prepare(Path(controls.out) if controls.out else None)
        return _take_up(record, controls, detach, on_progress)


def carry_on(record: Record, on_progress: Listener | None = None) -> Sweep:
    """The caller holds the lock, and has logged that it began."""
    publisher = Publisher(record, on_progress)
    try:
        running.run(record, publisher.tick)
    finally:
        sweep = publisher.publish()
    return sweep


def _take_up(record: Record, controls: Controls, detach: bool, on_progress: Listener | None) -> Sweep:
    with hold(record.folder) as held:
        record.catch_up()
        (record.folder / STOP).unlink(missing_ok=True)
        record.add(Began(controls=controls, machine=_machine(), versions=versions()))
        sweep = Publisher(record, on_progress).publish()
        if not detach:
            return carry_on(record, on_progress)
        with (record.folder / OUTPUT).open("ab") as log:
            # It inherits the lock, so the sweep is never unheld.
            command = [sys.executable, "-P", "-m", "p2p.benchmarks.sweep.detached", record.id]
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[held],
                start_new_session=True,
            )
        threading.Thread(target=child.wait, daemon=True).start()  # or it would be left a zombie
        return sweep


def _planned(record: Record, controls: Controls) -> Sweep:
    unstarted = {"id": record.id or None, "status": "planned", "reason": "", "out": None}
    given = {"controls": controls, "command": record.plan.command(controls)}
    return report(record, held=False).model_copy(update=unstarted | given)


def _prepare(out: Path | None) -> None:
    with Store() as store:
        try:
            (out := out or store.home).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(f"--out {out} cannot be written to: {error.strerror}. Give another.") from error


def _machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = info.partition("model name")[2].partition("\n")[0].strip("\t: ") or platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{len(usable_cpus())} cores of {model}, {memory:.0f} GB, {platform.system()}"


def _each(values: Value | Iterable[Value] | None) -> list[Value]:
    """One value or several, each of them once."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(dict.fromkeys(values))
    return [] if values is None else [values]  # type: ignore[list-item]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [], {})}
