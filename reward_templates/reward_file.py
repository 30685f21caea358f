"""Writes a composed goal as a reward file, by one of several routes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from p2p.envs.conditions import END_EFFECTOR, Conditions
from p2p.reward_templates.composer import Composition
from p2p.reward_templates.inline import quoted
from p2p.reward_templates.recipe import Keyframes, Recipe

FINE_STEP = 0.03
"""In seconds. A robot with shorter steps is quicker to train through a PD law."""
FEW_MOTORS = 8
"""With more, physics is most of a step's cost, and the policy's lower rate saves little."""
SWIMMING_RATE, SWIMMING_PPO = 8, {"gamma": 0.9, "log_std_init": -0.6}
"""A few wide actions a second. Quicker noise only shakes a swimmer, and never finds a whole stroke."""
HAND_RATE = 12.5
"""Actions a second, for a hand or an arm with one. Quicker noise averages out before it moves an object."""
FLIGHTS = (1.0, 0.85, 1.15, 0.92, 1.07, 0.75)
"""The sketches to try, by how much longer than usual their flights are."""


@dataclass(frozen=True)
class Route:
    """How a reward file leads the policy to the behaviour."""

    pd: bool = False
    flight: float | None = None
    """It follows a sketch, whose flights are so much longer than usual."""
    end_effector: bool = False

    @property
    def words(self) -> str:
        if self.flight:
            return "a sketch" + f" with {self.flight:.0%} of the usual flight" * (self.flight != 1)
        kind = "end-effector" if self.end_effector else "PD" if self.pd else "direct"
        return f"shaped terms and {kind} actions"


def routes(composition: Composition) -> list[Route]:
    """The likeliest to succeed first."""
    robot, found = composition.recipes[0].robot, [Route()]
    if robot.deployable:
        return found
    if robot.feet and robot.dt < FINE_STEP and any(a.kind == "torque" for a in robot.actuators):
        found.insert(len(robot.actuators) > FEW_MOTORS, Route(pd=True))
    elif robot.swims or robot.manipulator:
        found = [Route(pd=True, end_effector=bool(robot.end_effectors))]
    if robot.clip:  # no term pays for following it
        found = []
    sketches = {str(_keyframes(composition, flight)): flight for flight in reversed(FLIGHTS)}
    return [Route(True, f) for f in FLIGHTS if f in sketches.values() and _sketched(composition)] + found


def route_of(composition: Composition, source: str) -> Route | None:
    """Of a file that `write_reward` wrote. None if it has another sketch than any of this goal's."""
    alike = (route for route in routes(composition) if bool(route.flight) == ("\nSKETCH = " in source))
    found = [route for route in alike if "\n".join(_route_lines(composition, route)) in source]
    return max(found, key=lambda route: route.pd, default=None)


def write_reward(
    composition: Composition,
    weights: Mapping[str, float] | None = None,
    route: Route | None = None,
    ppo: Mapping[str, float] | None = None,
) -> str:
    """`ppo` goes over the settings that the skills ask for."""
    weights, route = weights or composition.weights(), route or Route()
    recipes, several = composition.recipes, len(composition.recipes) > 1
    sketched = _sketched(composition) if route.flight else []
    terms, inputs, failures, helps = {}, dict[str, str](), [], []
    for r in recipes:
        sketch = r.sketch if r in sketched else None
        gate = f's.stage("{r.name}")' * several
        own = r.spare | {name: code for name, (_, code) in r.terms.items()}
        for name, code in own.items():
            if (full := name + r.step.label) in weights and (
                kept := sketch.terms.get(name, code) if sketch else code
            ):
                terms[full] = _product(gate, f'p["{full}"]', f"({kept})")
        # The reference tells the policy where it is in the motion, so it needs no inputs for that.
        inputs |= {
            name + r.step.label: c
            for name, c in r.inputs.items()
            if not sketch or name == "displacement" or r.robot.clip
        }
        if failure := (sketch and sketch.failure) or r.failure:
            failures.append(f"({gate} & ({failure}))" if several else failure)
        helps += [_product(gate and f"{gate}[:, None]", f"({r.help})")] if r.help else []
    for name, (criterion, code) in composition.added_terms().items():
        terms[name] = _product(_window(composition, criterion), f'p["{name}"]', code)
    terms["effort"] = 'p["effort"] * terms.effort(s)'
    if composition.staged:
        terms["progress"] = 'p["progress"] * s.stages_done'
    if not route.pd:
        asked = sorted(item for r in recipes for item in r.ppo.items())  # the largest of each counts
        ppo = dict(asked) | dict(ppo or {})
    elif recipes[0].robot.swims:
        ppo = SWIMMING_PPO | dict(ppo or {})
    params = {name: weights[name] for name in terms} | {k: v for r in recipes for k, v in r.params.items()}
    title = f"{recipes[0].robot.id}: {composition.reading}.".replace("\\", "/").replace('"', "'")
    lines = [f'"""{title}"""', "", "from p2p.reward_templates import terms", ""]
    lines += ["PARAMS = " + json.dumps(params, indent=4), *_timing(composition, sketched)]
    asked_for = composition.conditions(Conditions())
    lines += [f"COMMANDS = {json.dumps(asked_for.commands)}"] * bool(asked_for.commands)
    lines += [f"RANDOMISE = {json.dumps(asked_for.randomise)}"] * bool(asked_for.randomise)
    lines += _route_lines(composition, route) + [f"PPO = {json.dumps(ppo)}"] * bool(ppo)
    lines += ["STAGES = [", *(f"    {_stage(composition, r)}," for r in recipes), "]"] * several
    lines += _function("reward", terms) + _function("terminated", " | ".join(failures))
    lines += _function("observe", inputs) + _function("assist", " + ".join(helps))
    return "\n".join(lines + _function("success", recipes[-1].success or "")) + "\n"


def _sketched(composition: Composition) -> list[Recipe]:
    """A sketch runs on the episode's clock and has one loop at most, so it covers only the opening steps."""
    found: list[Recipe] = []
    looped = False
    for r in composition.recipes:
        loops = [key for key in r.sketch.keyframes(1.0) if "repeat_from" in key] if r.sketch else []
        endless = any("times" not in key for key in loops) and not r.last
        unlike = len({each.sketch.planned for each in (*found, r) if each.sketch}) > 1
        if not r.sketch or r.start is None or endless or (loops and looped) or unlike:
            break
        found.append(r)
        looped |= bool(loops)
    return found


def _keyframes(composition: Composition, flight: float) -> Keyframes:
    return [
        key | {name: round(key[name] + (r.start or 0), 2) for name in ("time", "repeat_from") if name in key}
        for r in _sketched(composition)
        for key in (r.sketch.keyframes(flight) if r.sketch else ())
    ]


def _route_lines(composition: Composition, route: Route) -> list[str]:
    if not route.flight:
        robot = composition.recipes[0].robot
        rate = SWIMMING_RATE if robot.swims else HAND_RATE * robot.manipulator
        lines = [f'ACTIONS = "{END_EFFECTOR if robot.end_effectors else "pd"}"']
        lines += [f"ACTION_RATE = {rate}"] * bool(rate)
        # Later steps with the same object go on from the first one's grasp.
        grasps = [r.grasp for r in composition.recipes if r.grasp and robot.end_effectors]
        same = [grasp for grasp in grasps if grasp["part"] == grasps[0]["part"]]
        return (lines + [f"GRASP = {quoted(repr(grasp))}" for grasp in same[-1:]]) * route.pd
    lines = [
        "SKETCH = [",
        *(f"    {quoted(repr(key))}," for key in _keyframes(composition, route.flight)),
        "]",
    ]
    return lines + ["PLAN = False"] * any(r.sketch and not r.sketch.planned for r in _sketched(composition))


def _timing(composition: Composition, sketched: list[Recipe]) -> list[str]:
    first, last = composition.recipes[0], composition.recipes[-1]
    trained = last.training_seconds or last.seconds
    if last in sketched and last.sketch and last.sketch.planned:
        trained = round(last.sketch.keyframes(max(FLIGHTS))[-1]["time"] + 1, 1)
    lines = [f"EPISODE_SECONDS = {composition.seconds - last.seconds + trained:g}"]
    if (
        first is not last
        and first.steady
        and first.seconds > 3
        and not (sketched or first.event or first.brief)
    ):
        lines += [f"LATEST_START = {first.seconds - 2:g}  # so that training meets the later stages often"]
    return lines


def _stage(composition: Composition, r: Recipe) -> str:
    fields = [f'"name": "{r.name}"']
    if r.event and composition.ends_on_event(r):
        judged, until = r.event
        hold = judged["after"] + judged.get("hold", 0)
        fields += [f'"until": lambda s, p, mem: {until}', f'"hold": {hold:g}', f'"seconds": {r.seconds:g}']
    elif not r.last and r.start is not None:
        fields += [f'"until": lambda s, p, mem: terms.during(s, {r.start + r.seconds:g})']
    elif not r.last:
        fields += [f'"seconds": {r.seconds:g}']
    if (times := r.step.repeat[1]) > 1:
        recipes = composition.recipes
        fields += [f'"repeat": ("{recipes[recipes.index(r) + 1 - r.step.repeat[0]].name}", {times})']
    return f"{{{', '.join(fields)}}}"


def _window(composition: Composition, criterion: Mapping[str, object]) -> str:
    """When a criterion that the person wrote is paid for."""
    if len(composition.recipes) > 1 and criterion.get("stage") in [r.name for r in composition.recipes]:
        return f's.stage("{criterion["stage"]}")'
    start, end = (criterion.get(name) for name in ("start", "end"))
    if criterion.get("stage") or not (start or end) or (len(composition.recipes) == 1 and not end):
        return ""
    times = [
        time if time >= 0 else composition.seconds + time for time in (start, end) if isinstance(time, float)
    ]
    return f"terms.during(s, {', '.join(f'{time:g}' for time in times)})"


def _product(*factors: str) -> str:
    return " * ".join(filter(None, factors))


def _function(name: str, returned: str | Mapping[str, str]) -> list[str]:
    if not returned:
        return []
    if not isinstance(returned, str):
        returned = "\n".join(["{", *(f'        "{key}": {code},' for key, code in returned.items()), "    }"])
    return ["", "", f"def {name}(s, p, mem):", f"    return {returned}"]
