"""The built-in author: composes behaviours into criteria and a reward file, with no model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.behaviours import BEHAVIOURS
from p2p.reward_templates.behaviours.footing import choose_support, keep_balance
from p2p.reward_templates.behaviours.styles import STYLES, apply_styles, manner
from p2p.reward_templates.intent import Action, Refusal, read
from p2p.reward_templates.stage import Course, Stage

MAX_SECONDS = 60.0
# What `Criteria` and `Reward` accept.
MAX_CRITERIA, MAX_TERMS = 48, 64
EFFORT_WEIGHT = -0.1
ADVICE = {
    "distance": ' Give a speed and a time, such as "at 1 m/s for 5 seconds".',
    "count": ' A number needs a unit, such as "m/s" or "seconds", unless it counts jumps, flips or turns.',
    "first": ' Name the actions in order, joined by "then".',
}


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

    def source(self, weights: Mapping[str, float], ppo: Mapping[str, float] | None = None) -> str:
        """The reward file. `ppo` goes over the settings that the behaviours ask for."""
        first, last = self.stages[0], self.stages[-1]
        params = {self._name(s, name): value for s in self.stages for name, value in s.params.items()}
        lines = [f'"""{first.robot.id}: {self.reading}."""', "", "from p2p.reward_templates import terms", ""]
        lines += ["PARAMS = " + json.dumps({**weights, **params}, indent=4)]
        lines += [f"EPISODE_SECONDS = {last.start + (last.training_seconds or last.seconds):g}"]
        if len(self.stages) > 1 and first.steady and first.seconds > 3:
            lines += [
                f"LATEST_START = {first.seconds - 2:g}  # so that training meets the later stages often"
            ]
        if ppo := {key: value for stage in self.stages for key, value in stage.ppo.items()} | dict(ppo or {}):
            lines += [f"PPO = {json.dumps(ppo)}"]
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
        for stage in self.stages[1:]:
            inputs[self._name(stage, "stage")] = self._gate(stage, "").strip()
        return "\n".join(lines + (_function("observe", inputs) if inputs else [])) + "\n"

    def _name(self, stage: Stage, name: str) -> str:
        if stage.suffix is not None:
            return name + stage.suffix
        return f"{name}_{self.stages.index(stage) + 1}" if len(self.stages) > 1 else name

    def _code(self, stage: Stage, expression: str) -> str:
        return re.sub(r'p\["(\w+)"\]', lambda match: f'p["{self._name(stage, match[1])}"]', expression)

    def _gate(self, stage: Stage, operator: str = "*") -> str:
        if len(self.stages) == 1:
            return ""
        end = "" if stage is self.stages[-1] else f", {stage.start + stage.seconds:g}"
        return f"terms.during(s, {stage.start:g}{end}) {operator} "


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
