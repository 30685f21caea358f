"""Triage's changes to a reward file. Each is added to its end, so that the author's lines stay."""

import math
from collections.abc import Mapping
from typing import Any

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.reward_templates.inline import source_of
from p2p.reward_templates.running import SHARES, running

REWARD = """

# Added by triage. {why}
def reward(s, p, mem, before=reward):
    from p2p.reward_templates import terms

    paid = before(s, p, mem)
    return paid | {{
{entries}    }}
"""
TERMINATED = """

# Added by triage. Episodes end where the criteria count a fall.
def terminated(s, p, mem):
    from p2p.reward_templates import terms

    return {condition}
"""
OBSERVE = """

# Added by triage. The policy could not see what it is paid for.
def observe(s, p, mem, before=globals().get("observe")):
    from p2p.reward_templates import terms

    seen = before(s, p, mem) if before else {{}}
    return (seen if isinstance(seen, dict) else {{"observe": seen}}) | {{
{entries}    }}
"""
EMPTY = "def reward(s, p, mem):\n    return {}\n"
PLAN_WEIGHT = 5.0
"""Of the goal, against the planner's own cost of effort."""
PLAN_TILT = 0.4
"""The share of the judge's tilt that a plan may use, or a sound `terminated` would seem to cut it off."""
KEPT_WEIGHT = 0.3
"""Of a criterion that doing nothing meets, so that standing still does not earn most of the reward."""
BEYOND = 1.8
"""A rate is paid for up to so many times its bound."""
RATES = {"slowest_speed": "speed", "travel": "speed", "slowest_turn_rate": "turn_rate", "turns": "turn_rate"}
"""A policy sees how fast it goes, but not how far it has come."""


def with_terms(source: str, why: str, entries: Mapping[str, str]) -> str:
    """Each entry is Python, which may read `s`, `mem`, the library `terms` and the file's own `paid`."""
    return _wrapped(source, REWARD, entries, why)


def with_inputs(source: str, entries: Mapping[str, str]) -> str:
    return _wrapped(source, OBSERVE, entries)


def _wrapped(source: str, template: str, entries: Mapping[str, str], why: str = "") -> str:
    lines = "".join(f"        {name!r}: {code},\n" for name, code in entries.items())
    added = template.format(why=why, entries=lines)
    if "terms." not in lines:
        added = added.replace("    from p2p.reward_templates import terms\n\n", "")
    return f"{source.rstrip()}\n{added}"


def with_constants(source: str, why: str, **values: Any) -> str:
    lines = "".join(f"{name} = {value!r}\n" for name, value in values.items())
    return f"{source.rstrip()}\n\n\n# Added by triage. {why}\n{lines}"


def with_falls_of(source: str, criteria: Criteria | None) -> str:
    """Only a fall ends an episode."""
    return source.rstrip() + "\n" + TERMINATED.format(condition=_fallen(criteria))


def goal_reward(criteria: Criteria, idle: CodeReport, seconds: float) -> str | None:
    """A whole file for the planner. A fall costs dearly but ends nothing, so that the plan can be judged."""
    if not (terms := goal_terms(criteria, idle, PLAN_WEIGHT)):
        return None
    terms["fallen"] = f"-{2 * PLAN_WEIGHT} * ({_fallen(criteria, PLAN_TILT)})"
    return with_constants(with_terms(EMPTY, "", terms), "", EPISODE_SECONDS=seconds)


def _fallen(criteria: Criteria | None, share: float = 1.0) -> str:
    """As the loosest criterion about staying up has it, if there is one, at that share of its tilt."""
    falls = [_fall(c, share) for c in (criteria.measured if criteria else ()) if is_about_falling(c)]
    return max(falls)[1] if falls else "s.time < 0"


def is_about_falling(criterion: Criterion) -> bool:
    always = not (criterion.start or criterion.stage) and (criterion.at_least or 0) >= 0.9
    return criterion.measure in ("upright", "balanced") and always


def _fall(criterion: Criterion, share: float) -> tuple[float, str]:
    args: dict[str, Any] = criterion.args
    tilt = round(share * math.radians(args.get("max_tilt", 50 if criterion.measure == "upright" else 15)), 3)
    if criterion.measure == "upright":
        return tilt, f"terms.fallen(s, {tilt}, {args.get('min_height', 0.6)})"
    return tilt, f"{_code('tilt', {'parts': args.get('parts', 'poles')})} > {math.degrees(tilt):.3g}"


def goal_terms(criteria: Criteria, idle: CodeReport, weight: float = 1.0) -> dict[str, str]:
    """A term for each criterion that a reward can follow. Empty for a sequence, which needs its author."""
    if criteria.stages or any(c.end and c.end < criteria.seconds for c in criteria.measured):
        return {}
    found, heaviest, wanted = {}, max(c.weight for c in criteria.measured), False
    for criterion, measured in zip(criteria.measured, idle.measured, strict=True):
        if code := _goal_term(criterion, criteria.seconds, measured.typical):
            share = weight * criterion.weight / heaviest * (KEPT_WEIGHT if measured.holds else 1)
            found[f"goal_{criterion.name}"], wanted = f"{share:.2g} * {code}", wanted or not measured.holds
    return found if wanted or criteria.idle_passes else {}


def _goal_term(criterion: Criterion, seconds: float, idle: float | None) -> str | None:
    """`idle` is what the criterion measures when the robot does nothing."""
    measure, args = criterion.measure or "", dict[str, Any](criterion.args)
    least, most, scale = criterion.at_least, criterion.at_most, criterion.scale
    if measure == "balanced":
        tilt = _code("tilt", {"parts": args.get("parts", "poles")})
        return f"terms.near({tilt}, 0, {args.get('max_tilt', 15) / 2:g})"
    if measure == "upright" and least:
        return f"terms.upright(s, 0.5) * {_code(measure, args)}"
    if measure in ("velocity_error", "turn_rate_error"):
        columns = ":2" if measure == "velocity_error" else "2:"
        error = f'(terms.velocity(s) - s.command("base_velocity"))[:, {columns}].norm(dim=1)'
        return _kernel(error, None, most, scale, idle)
    if measure == "arrival_time":
        measure, least, most, scale, idle = "distance", None, args["within"], 5 * args["within"], None
    if measure in RATES:
        start, end = criterion.window(seconds)
        factor = {"travel": 1 / (end - start), "turns": math.tau / (end - start)}.get(measure, 1.0)
        factor *= -1 if measure == "slowest_turn_rate" and args["direction"] == "right" else 1
        least, most, idle = (None if v is None else factor * v for v in (least, most, idle))
        measure, scale = RATES[measure], scale and abs(factor) * scale
        least, most = (most, least) if factor < 0 else (least, most)
    if not (value := _code(measure, args)):
        return None
    if measure in RATES.values() and ((least or 0) > 0 or (most or 0) < 0):
        # A straight line, since under any curve a robot can earn by shaking on the spot.
        if least is not None and most is not None:
            return f"terms.toward({value}, {(least + most) / 2:.3g})"
        return f"({value} / {BEYOND * (least or most or 0):.3g}).clamp(-1, 1)"
    return (
        f"terms.within({value}, {least}, {most}, 0.5)"
        if measure in SHARES
        else _kernel(value, least, most, scale, idle)
    )


def _kernel(
    value: str, least: float | None, most: float | None, scale: float | None, idle: float | None
) -> str:
    """It peaks well inside the bounds. One width leads from where doing nothing is, and one near the goal."""
    size = max(abs(least or 0), abs(most or 0)) or scale or 1.0
    if least is not None and most is not None:
        margin = (most - least) / 2.5
    else:
        margin = size * (0.4 if most is None else 0.7)
    low = None if least is None else float(f"{least + margin:.3g}")
    high = None if most is None else float(f"{most - margin:.3g}")
    far = 0.0 if idle is None else max(0 if low is None else low - idle, 0 if high is None else idle - high)
    widths = sorted({float(f"{w:.2g}") for w in (max(far, scale or size) / 1.5, max(margin, size / 2))})
    kernels = " + ".join(f"terms.within({value}, {low}, {high}, {width})" for width in widths)
    return f"({kernels}) / {len(widths)}"


def _code(measure: str, args: Mapping[str, Any]) -> str | None:
    expression = running(measure, args)
    return expression and source_of(expression, {"stage_mem": "mem"})
