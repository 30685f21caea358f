"""`p2p.bench`: turns options into a plan, checks it before anything is spent, and starts or resumes it."""

import platform
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import psutil

from p2p.benchmarks.sweep.intents import IntentFilters, select_intents
from p2p.benchmarks.sweep.runner import ProgressListener, ProgressReporter, placement, run_sweep
from p2p.errors import InputError
from p2p.inputs.preflight import as_input_errors, choose_models
from p2p.llm.settings import resolve_model
from p2p.loop.driver import versions
from p2p.nodes.placement import check_placement
from p2p.scheduler.local.slots import usable_cpus
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.request import BUILTIN
from p2p.sweeps.files import sweep_in
from p2p.sweeps.plan import MAX_CASES, Controls, SweepPlan
from p2p.sweeps.record import STOP, Began, SweepRecord, find, hold
from p2p.sweeps.results import Sweep, sweep_of
from p2p.training.presets import PPOSettings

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
    racing: bool = True,
    prescreen: bool = True,
    warm_start: bool = True,
    planning: bool = True,
    starts: bool = True,
    chaining: bool = True,
    unconfined: bool = False,
    stages: int | Literal["difficulty"] | None = None,
    gate: float | Literal["none"] | None = None,
    max_cost: float | Literal["none"] | None = None,
    parallel: int | Literal["none"] | None = None,
    nodes: Sequence[str] | None = None,
    cluster: str | None = None,
    detach: bool = False,
    on_progress: ProgressListener | None = None,
) -> Sweep:
    """Run every intent of a bundled suite or a CSV file with every model, budget and seed.

    If `out` holds a sweep with the same options, that one goes on. So does the sweep whose id is `resume`.
    "none" then lifts its `gate`, `max_cost`, `parallel` or `cluster`.
    """
    filters = IntentFilters(_each(env), _each(category), _each(difficulty), _each(lines), match or "")
    folder = None if out is None else Path(out).expanduser().resolve()
    with as_input_errors():
        models = [resolve_model(name) for name in _each(model)]
        options: dict[str, Any] = {"seeds": _each(seeds), "models": _each(models), "ppo": dict(ppo or {})}
        options |= {"iterations": _each(iterations), "minutes": _each(minutes), "steps": _each(steps)}
        options |= {"vision_model": vision_model, "case_cost": case_cost, "cores": cores, "triage": triage}
        search = {"racing": racing, "prescreen": prescreen, "warm_start": warm_start}
        search |= {"planning": planning, "starts": starts, "chaining": chaining}
        options |= {name: False for name, is_on in search.items() if not is_on}
        options = _given(options | {"stages": stages, "unconfined": unconfined or None})
        asked: dict[str, Any] = {"gate": gate, "max_cost": max_cost, "parallel": parallel}
        asked["out"] = folder and str(folder)
        asked = _given(asked) | ({"nodes": nodes, "cluster": cluster} if nodes is not None or cluster else {})
        asked = {
            name: None if value == "none" and name != "nodes" else value for name, value in asked.items()
        }
        if resume is None:
            plan = _plan(suite, filters, options)
            record = _sweep_in_out(plan, folder)
        elif suite is not None or options or filters.flags():
            raise InputError(
                "--resume takes the suite and its options from the sweep. "
                "Only --max-cost, --gate, --parallel, --nodes, --cluster and --out can change."
            )
        else:
            plan = (record := _sweep_to_resume(resume, folder)).plan
        controls = Controls.model_validate(dict(record.controls if record else ()) | asked)
        _check_plan(plan, controls)
    if dry_run:
        return _dry_run(record or SweepRecord(Path(), plan), controls)
    _check_out(controls)
    return _start(record or SweepRecord.create(plan), controls, detach, on_progress)


def _plan(suite: str | Path | None, filters: IntentFilters, options: dict[str, Any]) -> SweepPlan:
    if suite is None:
        raise InputError("Give a suite: quick, full, robots, or the path of a CSV file.")
    options = options | {"models": options.get("models") or [resolve_model(None)]}
    return SweepPlan(
        suite=str(suite), filters=filters.flags(), intents=select_intents(suite, filters), **options
    )


def _sweep_in_out(plan: SweepPlan, out: Path | None) -> SweepRecord | None:
    if not (folder := out and sweep_in(out)):
        return None
    _require_same((record := SweepRecord.read(folder)).plan, plan, record.id)
    return record


def _sweep_to_resume(sweep_id: str, out: Path | None) -> SweepRecord:
    record = SweepRecord.read(find(sweep_id))
    out = out or Path(record.controls.out or record.folder)
    if sweep_in(out) not in (None, record.folder):
        raise InputError(f"{out} holds the results of another sweep. Give another --out.")
    return record


def _dry_run(record: SweepRecord, controls: Controls) -> Sweep:
    unstarted = {"id": record.id or None, "status": "planned", "reason": "", "out": None}
    given = {"controls": controls, "command": record.plan.command(controls)}
    return sweep_of(record, held=False).model_copy(update=unstarted | given)


def _each(values: object) -> list[Any]:
    """One value or several, each of them once."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(dict.fromkeys(values))
    return [] if values is None else [values]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [], {})}


def _check_plan(plan: SweepPlan, controls: Controls) -> None:
    if plan.size > MAX_CASES:
        raise InputError(
            f"That is {plan.size:,} cases, over the limit of {MAX_CASES:,}. "
            "Take fewer intents, seeds, models or budgets at a time."
        )
    PPOSettings().changed(plan.ppo)
    if controls.gate is not None and len(plan.staged) < 2:
        raise InputError(
            "--gate stands between stages, and this sweep has one. "
            "Give --stages N, or --stages difficulty on a suite with several."
        )
    models = {model for arm in plan.arms for model in choose_models(arm.model, plan.vision_model)}
    for model in models - {BUILTIN}:
        if model and (controls.max_cost, plan.case_cost) != (None, None):
            from p2p.llm.billing import require_price  # the SDKs take seconds to import

            require_price(model)
    check_placement(placement(controls))


def _require_same(kept: SweepPlan, asked: SweepPlan, sweep_id: str) -> None:
    """Results under different options must not be mixed in one rate."""
    before, now = _settings(kept), _settings(asked)
    differences = [
        f"{flag} was {before.get(flag) or 'not given'}, and is now {now.get(flag) or 'not given'}"
        for flag in before | now
        if before.get(flag) != now.get(flag)
    ]
    if (old := _rows(kept)) != (new := _rows(asked)):
        lines = (it.line for it, row, was in zip(asked.intents, new, old, strict=False) if row != was)
        change = f"{len(old)} intents, and now has {len(new)}"
        differences.insert(
            0, f"the suite differs at line {n}" if (n := next(lines, 0)) else f"it had {change}"
        )
    if differences:
        raise InputError(
            f"--out holds sweep {sweep_id}, which has other options: {'; '.join(differences)}. "
            f"Give another --out, or go on with that one as it was: p2p bench --resume {sweep_id}"
        )


def _settings(plan: SweepPlan) -> dict[str, str]:
    settings = dict.fromkeys(plan.switches(), "given")
    for flag, value in plan.options():
        settings[flag] = f"{settings.get(flag, '')} {value}".strip()
    return settings


def _rows(plan: SweepPlan) -> list[tuple[str, ...]]:
    return [(it.env_id, it.instruction, it.category, it.difficulty, it.options) for it in plan.intents]


def _start(
    record: SweepRecord, controls: Controls, detach: bool, on_progress: ProgressListener | None
) -> Sweep:
    with hold(record.folder) as held:
        record.catch_up()
        (record.folder / STOP).unlink(missing_ok=True)
        robots = {intent.robot for intent in record.plan.intents}
        record.add(Began(controls=controls, machine=_machine(), versions=versions(*robots)))
        sweep = ProgressReporter(record, on_progress).report()
        if not detach:
            return run_sweep(record, on_progress)
        lock.pass_on(held, "p2p.benchmarks.sweep.runner", record.id, record.folder / OUTPUT)
        return sweep


def _check_out(controls: Controls) -> None:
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
