"""`p2p.bench`: starting a sweep, and going on with one."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from p2p.benchmarks.sweep.choosing import Filters, choose
from p2p.benchmarks.sweep.driving import prepare, take_up
from p2p.benchmarks.sweep.planning import check_plan, require_same
from p2p.benchmarks.sweep.publishing import Listener, occupant
from p2p.errors import InputError
from p2p.inputs.preflight import as_input_errors
from p2p.llm.choice import resolve_model
from p2p.sweeps.plan import Controls, Plan
from p2p.sweeps.record import Record, find
from p2p.sweeps.report import Sweep, report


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
        asked: dict[str, Any] = {"gate": gate, "max_cost": max_cost, "parallel": parallel}
        asked["out"] = folder and str(folder)
        asked = _given(asked) | ({"nodes": nodes, "cluster": cluster} if nodes is not None or cluster else {})
        if resume is None:
            plan = _plan(suite, filters, options)
            record = _earlier(plan, folder)
        elif suite is not None or options or filters.flags():
            raise InputError(
                "--resume takes the suite and its options from the sweep. "
                "Only --max-cost, --gate, --parallel, --nodes, --cluster and --out can change."
            )
        else:
            plan = (record := _named(resume, folder)).plan
        controls = Controls.model_validate(dict(record.controls if record else ()) | asked)
        check_plan(plan, controls)
    if dry_run:
        return _planned(record or Record(Path(), plan), controls)
    prepare(controls)
    return take_up(record or Record.create(plan), controls, detach, on_progress)


def _plan(suite: str | Path | None, filters: Filters, options: dict[str, Any]) -> Plan:
    if suite is None:
        raise InputError("Give a suite: quick, full, or the path of a CSV file.")
    options = options | {"models": options.get("models") or [resolve_model(None)]}
    return Plan(suite=str(suite), filters=filters.flags(), intents=choose(suite, filters), **options)


def _earlier(plan: Plan, out: Path | None) -> Record | None:
    if not (folder := out and occupant(out)):
        return None
    require_same((record := Record.read(folder)).plan, plan, record.id)
    return record


def _named(sweep_id: str, out: Path | None) -> Record:
    record = Record.read(find(sweep_id))
    out = out or Path(record.controls.out or record.folder)
    if occupant(out) not in (None, record.folder):
        raise InputError(f"{out} holds the results of another sweep. Give another --out.")
    return record


def _planned(record: Record, controls: Controls) -> Sweep:
    unstarted = {"id": record.id or None, "status": "planned", "reason": "", "out": None}
    given = {"controls": controls, "command": record.plan.command(controls)}
    return report(record, held=False).model_copy(update=unstarted | given)


def _each(values: object) -> list[Any]:
    """One value or several, each of them once."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(dict.fromkeys(values))
    return [] if values is None else [values]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [], {})}
