"""Everything about a sweep's options that can be known to be wrong before anything is spent."""

from p2p.benchmarks.sweep.running import placement
from p2p.errors import InputError
from p2p.inputs.preflight import choose_models
from p2p.nodes.placement import check_placement
from p2p.store.request import BUILTIN
from p2p.sweeps.plan import MAX_CASES, Controls, Plan
from p2p.training.presets import PPOSettings


def check_plan(plan: Plan, controls: Controls) -> None:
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
            from p2p.llm.costs import require_price  # the SDKs take seconds to import

            require_price(model)
    check_placement(placement(controls))


def require_same(kept: Plan, asked: Plan, sweep_id: str) -> None:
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


def _settings(plan: Plan) -> dict[str, str]:
    settings = {"--unconfined": "given" * plan.unconfined}
    for flag, value in plan.options():
        settings[flag] = f"{settings.get(flag, '')} {value}".strip()
    return settings


def _rows(plan: Plan) -> list[tuple[str, ...]]:
    return [(it.env_id, it.instruction, it.category, it.difficulty) for it in plan.intents]
