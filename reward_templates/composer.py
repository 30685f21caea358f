"""The built-in author: composes behaviours into criteria and a reward file, with no model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.behaviours import BEHAVIOURS
from p2p.reward_templates.behaviours.footing import choose_support, keep_balance
from p2p.reward_templates.behaviours.styles import STYLES, apply_styles, manner
from p2p.reward_templates.intent import Action, Refusal, read
from p2p.reward_templates.stage import Course, Keyframes, Stage

MAX_SECONDS = 60.0
# What `Criteria` and `Reward` accept.
MAX_CRITERIA, MAX_TERMS = 48, 64
EFFORT_WEIGHT = -0.1
FINE_STEP = 0.03
"""In seconds. A robot with shorter steps is quicker to train through a PD law."""
FEW_MOTORS = 8
"""With more, physics is most of a step's cost, and the policy's lower rate saves little."""
ADVICE = {
    "distance": ' Give a speed and a time, such as "at 1 m/s for 5 seconds".',
    "count": ' A number needs a unit, such as "m/s" or "seconds", unless it counts jumps, flips or turns.',
    "first": ' Name the actions in order, joined by "then".',
}
FLIGHTS = (1.0, 0.85, 1.15, 0.92, 1.07, 0.75)
"""The sketches to try, by how much longer than usual their flights are."""


@dataclass(frozen=True)
class Route:
    """How a reward file leads the policy to the behaviour."""

    pd: bool = False
    flight: float | None = None
    """It follows a sketch, whose flights are so much longer than usual."""

    @property
    def words(self) -> str:
        if self.flight:
            return "a sketch" + f" with {self.flight:.0%} of the usual flight" * (self.flight != 1)
        return f"shaped terms and {'PD' if self.pd else 'direct'} actions"


@dataclass(frozen=True)
class Plan:
    """With several stages, the names of a stage's terms, parameters and criteria end in its number."""

    stages: list[Stage]

    @property
    def reading(self) -> str:
        return "; then ".join(stage.reading for stage in self.stages)

    @property
    def seconds(self) -> float:
        return self.stages[-1].start + self.stages[-1].seconds

    def criteria(self) -> dict[str, Any]:
        """The fields of a `judges.criteria.Criteria`."""
        criteria = [self.placed(stage, criterion) for stage in self.stages for criterion in stage.criteria]
        idle = all(stage.idle_passes for stage in self.stages)
        return {"reading": self.reading, "seconds": self.seconds, "criteria": criteria, "idle_passes": idle}

    def placed(self, stage: Stage, criterion: dict[str, Any]) -> dict[str, Any]:
        """A stage's criterion, with its window on the episode's clock and its full name."""
        start, end = criterion.get("start", 0.0), stage.start + stage.seconds
        window: dict[str, float | None] = {
            "start": round((end if start < 0 else stage.start) + start, 3),
            "end": end,
        }
        if "end" in criterion:
            window["end"] = min(round(stage.start + criterion["end"], 3), end)
        if stage is self.stages[-1] and window["end"] == end:  # it follows a change of the episode's length
            window = {"start": start if start < 0 else window["start"], "end": None}
        return criterion | window | {"name": self._name(stage, criterion["name"])}

    def require_judgeable(self) -> None:
        if sum(len(s.criteria) for s in self.stages) > MAX_CRITERIA or len(self.weights()) > MAX_TERMS:
            raise Refusal(f"Those {len(self.stages)} steps are more than one episode can be judged on.")

    def weights(self) -> dict[str, float]:
        own = {self._name(s, name): weight for s in self.stages for name, (weight, _) in s.terms.items()}
        return own | {"effort": EFFORT_WEIGHT}

    def revised(self, weights: Mapping[str, float], shortfalls: Mapping[str, float]) -> dict[str, float]:
        """Strengthen the terms behind each failed criterion: by a quarter for a near miss, up to double."""
        factors: dict[str, float] = {}
        for stage in self.stages:
            for criterion, terms in stage.remedies.items():
                if (shortfall := shortfalls.get(self._name(stage, criterion))) is not None:
                    for term in (self._name(stage, term) for term in terms):
                        factors[term] = max(factors.get(term, 1.0), 1.25 + 0.75 * shortfall)
        return {name: round(weight * factors.get(name, 1.0), 3) for name, weight in weights.items()}

    def routes(self) -> list[Route]:
        """The likeliest to succeed first."""
        robot = self.stages[0].robot
        routes = [Route()]
        if robot.feet and robot.dt < FINE_STEP and any(a.kind == "torque" for a in robot.actuators):
            routes.insert(len(robot.actuators) > FEW_MOTORS, Route(pd=True))
        return [Route(True, flight) for flight in FLIGHTS if self._sketched] + routes

    def route_of(self, source: str) -> Route | None:
        """Of a file that `source` wrote. None if it has another sketch than any of this plan's."""
        sketched = (route for route in self.routes() if bool(route.flight) == ("\nSKETCH = " in source))
        found = [route for route in sketched if "\n".join(self._route_lines(route)) in source]
        return max(found, key=lambda route: route.pd, default=None)

    def source(
        self, weights: Mapping[str, float], route: Route | None = None, ppo: Mapping[str, float] | None = None
    ) -> str:
        """The reward file. `ppo` goes over the settings that the behaviours ask for."""
        route = route or Route()
        stages = [_along_its_sketch(s) for s in self._sketched] if route.flight else []
        plan = Plan(stages + self.stages[len(stages) :])
        if not route.pd:
            ppo = {key: value for stage in self.stages for key, value in stage.ppo.items()} | dict(ppo or {})
        return plan._file(weights, self._route_lines(route) + [f"PPO = {json.dumps(ppo)}"] * bool(ppo))

    @property
    def _sketched(self) -> list[Stage]:
        """A sketch begins with the episode, so it ends at the first stage that has none."""
        alone = len(self.stages) == 1
        return list(takewhile(lambda s: s.sketched and (alone or not s.sketched.cyclic), self.stages))

    def _route_lines(self, route: Route) -> list[str]:
        if not route.flight:
            return ['ACTIONS = "pd"'] * route.pd
        keys: Keyframes = []
        for stage in self._sketched:
            assert stage.sketched
            keys += stage.sketched.keyframes(route.flight)
        lines = ["SKETCH = [", *(f"    {key!r},".replace("'", '"') for key in keys), "]"]
        return lines + ["PLAN = False"] * ("repeat_from" in keys[-1])

    def _file(self, weights: Mapping[str, float], settings: list[str]) -> str:
        first, last = self.stages[0], self.stages[-1]
        params = {name: weights[name] for name in self.weights()}
        params |= {self._name(s, name): value for s in self.stages for name, value in s.params.items()}
        lines = [f'"""{first.robot.id}: {self.reading}."""', "", "from p2p.reward_templates import terms", ""]
        lines += ["PARAMS = " + json.dumps(params, indent=4)]
        lines += [f"EPISODE_SECONDS = {last.start + (last.training_seconds or last.seconds):g}"]
        if len(self.stages) > 1 and first.steady and first.seconds > 3:
            lines += [
                f"LATEST_START = {first.seconds - 2:g}  # so that training meets the later stages often"
            ]
        lines += settings
        if len(self.stages) > 1:
            ends = [f', "until": lambda s, p, mem: terms.during(s, {s.start:g})' for s in self.stages[1:]]
            rows = zip(self.stages, [*ends, ""], strict=True)
            lines += [
                "STAGES = [",
                *(f'    {{"name": "{self._name(s, "step")}"{end}}},' for s, end in rows),
                "]",
            ]
        terms = {
            self._name(
                stage, name
            ): f'{self._gate(stage)}p["{self._name(stage, name)}"] * {self._code(stage, code)}'
            for stage in self.stages
            for name, (_, code) in stage.terms.items()
        }
        lines += _function("reward", terms | {"effort": 'p["effort"] * terms.effort(s)'})
        if failures := [
            f"{self._gate(s, '&')}({self._code(s, s.failure)})" for s in self.stages if s.failure
        ]:
            either = failures[0][1:-1] if len(self.stages) == 1 else " | ".join(f"({f})" for f in failures)
            lines += ["", "", "def terminated(s, p, mem):", f"    return {either}"]
        inputs = {
            self._name(s, name): self._code(s, code) for s in self.stages for name, code in s.inputs.items()
        }
        return "\n".join(lines + (_function("observe", inputs) if inputs else [])) + "\n"

    def _name(self, stage: Stage, name: str) -> str:
        if stage.suffix is not None:
            return name + stage.suffix
        return f"{name}_{self.stages.index(stage) + 1}" if len(self.stages) > 1 else name

    def _code(self, stage: Stage, expression: str) -> str:
        return re.sub(r'p\["(\w+)"\]', lambda match: f'p["{self._name(stage, match[1])}"]', expression)

    def _gate(self, stage: Stage, operator: str = "*") -> str:
        return f's.stage("{self._name(stage, "step")}") {operator} ' * (len(self.stages) > 1)


def _along_its_sketch(stage: Stage) -> Stage:
    """The reference tells the policy where it is in the motion, so it needs no inputs for that."""
    sketched = stage.sketched
    assert sketched
    changed = {name: (w, sketched.terms.get(name, code)) for name, (w, code) in stage.terms.items()}
    terms = {name: (weight, code) for name, (weight, code) in changed.items() if code}
    inputs = {name: code for name, code in stage.inputs.items() if name == "displacement"}
    stage = replace(stage, terms=terms, inputs=inputs, failure=sketched.failure or stage.failure)
    if not sketched.cyclic:
        stage.training_seconds = round(sketched.keyframes(max(FLIGHTS))[-1]["time"] - stage.start + 1, 1)
    return stage


def _function(name: str, entries: Mapping[str, str]) -> list[str]:
    rows = [f'        "{key}": {expression},' for key, expression in entries.items()]
    return ["", "", f"def {name}(s, p, mem):", "    return {", *rows, "    }"]


def compose(intent: str, robot: Robot) -> Plan:
    """Raises `Refusal` unless every word of the intent ends up in the plan."""
    return assemble(read(intent), robot)


def assemble(steps: list[list[Action]], robot: Robot) -> Plan:
    """Takes the options out of the actions as it goes."""
    stages: list[Stage] = []
    course, start = Course(), 0.0
    for actions in steps:
        stages.append(_stage(actions, Stage(robot, {action.verb for action in actions}, course, start)))
        start += stages[-1].seconds
        if start > MAX_SECONDS:
            raise Refusal(f"That takes more than {MAX_SECONDS:g} s, the longest that an episode may last.")
    plan = Plan(stages)
    plan.require_judgeable()
    return plan


def _stage(actions: list[Action], stage: Stage) -> Stage:
    asked = [Action(action.verb, dict(action.options), action.words) for action in actions]
    # These hold for the whole stage, whichever action they were said of.
    shared = Action(words={"verb": actions[-1].words["verb"]})
    for action in actions:
        options = [name for name in ("seconds", "limbs", "off_floor") if action.has(name)]
        shared.add({name: action.take(name) for name in options}, action.words)
    stage.asked_seconds = shared.take("seconds")
    if stage.asked_seconds is not None and not 0.5 <= stage.asked_seconds <= MAX_SECONDS:
        raise Refusal(
            f'"{shared.words["seconds"]}" is outside 0.5 to {MAX_SECONDS:g} s, what a step may last.'
        )
    choose_support(shared, stage)
    for action in actions:
        BEHAVIOURS[action.verb](action, stage)
        shared.add({name: action.take(name) for name in STYLES if action.has(name)}, action.words)
    keep_balance(stage)
    apply_styles(shared, stage)
    for action in (*actions, shared):
        for option in action.options:
            raise Refusal(
                f'The built-in author cannot apply "{action.words[option]}" to "{action.words["verb"]}" '
                f"on {stage.robot.id}.{ADVICE.get(option, '')}"
            )
    settling = max(criterion.get("start", 0.0) for criterion in stage.criteria)
    stage.require(
        stage.seconds >= settling + 0.5, f"needs {settling + 0.5:g} s or more: {settling:g} s to get going"
    )
    for index, action in enumerate(asked):
        stage.doing[index] += manner(action, stage.doing[index])
    return stage
