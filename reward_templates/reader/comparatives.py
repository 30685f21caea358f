"""Moves a step's bounds by degree: "faster", "land softer", "forget the speed"."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from p2p.envs.robot import Robot
from p2p.reward_templates.composer import compose
from p2p.reward_templates.goal import Goal, Range, Refusal, Step
from p2p.reward_templates.modifiers import FAULTS
from p2p.reward_templates.reader.degrees import Wish
from p2p.reward_templates.reader.demands import Asked
from p2p.reward_templates.recipe import TOLERANCE, Bounds, Demand, Recipe, rough

SPAN = (1 + TOLERANCE) / (1 - TOLERANCE)
"""From the lower end of a range of speeds to the upper."""
FINEST = {"impact": 1.3}
"""No bound along these axes goes lower. Standing still is an impact of 1."""
OTHERWISE = {"drift": "veer", "impact": "jerk"}
"""What is meant where a step has nothing along the first axis."""


def recipes(goal: Goal, robot: Robot, steps: Sequence[Step]) -> Iterator[Recipe]:
    return (recipe for recipe in compose(goal, robot).recipes if recipe.step in steps)


def grant(
    goal: Goal, robot: Robot, steps: Sequence[Step], wish: Wish, asked: Asked, measured: Mapping[str, float]
) -> list[Step]:
    """Returns the steps that the wish fits. `measured` is what the policy does, by criterion."""
    fitting, words, found = [], asked.wishes[wish], list(recipes(goal, robot, steps))
    if wish.axis == "time" and len(found) > 1:  # "hold it longer"
        found = [recipe for recipe in found if "still" in recipe.demands]
        if len(found) != 1:
            raise Refusal(f'"{words}" fits more than one step. Name one, as in "in step 2".')
    for recipe in found:
        step, along = recipe.step, _along(recipe, {"time": "length"}.get(wish.axis, wish.axis), wish.sign)
        if wish.axis == "time" and recipe.held and not along:
            for action in step.actions:
                action.options.pop("seconds", None)
            action.options["seconds"], action.words["seconds"] = (
                round(_figure(recipe.held, wish, asked), 1),
                words,
            )
        elif along:
            name, demand = along
            now = measured.get(name + step.label)
            if "if met" in asked.flags and (now is None or now > (demand.bounds.most or 0)):
                continue
            if (bounds := _moved(demand, wish, asked, now)) is not None:
                step.bounds[name] = bounds
                step.dropped.discard(name)
        else:
            continue
        fitting.append(step)
    if not fitting and "if met" not in asked.flags:
        raise Refusal(f'The built-in author cannot apply "{words}" to that.')
    return fitting


def _along(recipe: Recipe, axis: str, sign: int = -1) -> tuple[str, Demand] | None:
    """For "faster", a deadline comes before a top speed."""
    if axis in FAULTS and sign > 0:
        return None
    axes = [f"-{axis}", axis] if sign > 0 and "travel" not in recipe.groups else [axis, f"-{axis}"]
    found = (
        (name, d)
        for each in (*axes, OTHERWISE.get(axis))
        for name, d in recipe.demands.items()
        if d.axis == each
    )
    return next(found, None)


def _figure(now: float, wish: Wish, asked: Asked) -> float:
    factor = asked.factor**wish.sign if wish.factor is None else wish.factor
    figure = now + wish.sign * wish.by if wish.by else now * factor
    if not 0 < figure < math.inf:
        raise Refusal("That leaves it nothing to aim at.")
    return max(figure, FINEST.get(wish.axis, 1e-3))


def _moved(demand: Demand, wish: Wish, asked: Asked, now: float | None) -> Range | None:
    """None if the goal already asks for as much."""
    mirrored = (demand.bounds.most or 0) < 0  # a turn to the right
    bounds, now = (demand.bounds.mirrored(), now and -now) if mirrored else (demand.bounds, now)
    if demand.axis.startswith("-"):
        wish = Wish(wish.axis, -wish.sign, wish.factor and 1 / wish.factor, wish.by)
    least, most, exact = bounds.least, bounds.most, wish.by or wish.factor is not None
    standing = least if wish.sign > 0 else most
    goal = (least + most) / 2 if least and most else least or most or demand.usual
    figure = _figure(now if now and now > 0 else goal, wish, asked)
    if not exact and standing and (figure <= 1.02 * standing if wish.sign > 0 else figure >= 0.98 * standing):
        if now is not None and "again" not in asked.flags:
            return None
        figure = _figure(standing, wish, asked)
    ranged = least and (demand.axis == "speed" or (demand.axis == "length" and most))
    if exact and ranged:
        moved = Bounds(figure * (1 - TOLERANCE), figure * (1 + TOLERANCE))
    elif wish.sign > 0:
        moved = Bounds(figure, figure * SPAN if ranged else None)
    else:
        moved = Bounds(least and min(figure / SPAN, math.inf if ranged else least), figure)
    least, most = (end and float(f"{end:.3g}") for end in (moved.mirrored() if mirrored else moved)[:2])
    return least, most


def drop(goal: Goal, robot: Robot, steps: Sequence[Step], axis: str, options: Sequence[str]) -> list[Step]:
    """Takes away what was asked along an axis, by `options` or by degree. Returns the steps that had any."""
    changed = []
    for recipe in recipes(goal, robot, steps):
        step, (name, demand) = recipe.step, _along(recipe, axis) or ("", None)
        asked = [
            action.options.pop(option)
            for action in step.actions
            for option in options
            if option in action.options
        ]
        asked += filter(None, [step.bounds.pop(name, None)])
        if name == "speed":  # it must still get somewhere
            step.bounds[name] = rough(0.1 * recipe.body.speed), None
        elif not asked and demand and demand.bounds and axis in FAULTS:
            step.dropped.add(name)
        elif not asked:
            continue
        changed.append(step)
    if not changed:
        raise Refusal(f"Nothing has been asked of its {axis} that could be dropped.")
    return changed


def forget(goal: Goal, robot: Robot, step: Step, axis: str = "") -> None:
    """Takes away the step's own bounds along an axis, or all but those on faults, before words replace
    them."""
    with suppress(Refusal):  # a change that is half made may not compose
        for name, demand in next(recipes(goal, robot, [step])).demands.items():
            along = demand.axis.lstrip("-")
            signed = axis == "signed" and demand.fields["measure"] in ("turns", "turn_rate")
            if along == axis != "" or signed or (not axis and along not in FAULTS):
                step.bounds.pop(name, None)
                step.dropped.discard(name)
