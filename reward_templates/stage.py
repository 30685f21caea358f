"""What behaviours fill in: one stage's reward terms, policy inputs and criteria, as plain data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.intent import Refusal

Keyframes = list[dict[str, Any]]


@dataclass
class Course:
    """What earlier stages leave behind."""

    pitch: float = 0.0
    turned: bool = False


@dataclass
class Sketched:
    """How a stage differs where a sketch shows the motion, so that no term has to lead the way to it."""

    keyframes: Callable[[float], Keyframes]
    """Given how much longer than usual its flights are."""
    terms: dict[str, str | None]
    """The terms that get another expression, or that go."""
    failure: str | None = None
    """If not the stage's own."""
    cyclic: bool = False
    """It repeats to the end of the episode, and is followed as it was drawn."""


@dataclass
class Stage:
    robot: Robot
    verbs: set[str]
    course: Course
    start: float
    """When it begins on the episode's clock."""
    asked_seconds: float | None = None
    support: str | None = None
    """The role or foot that it must stay on, if not all of its feet."""
    suffix: str | None = None
    """What the names of its terms and criteria end in, if not its place among the stages."""
    seconds: float = 0.0
    held: float = 0.0
    """The part of `seconds` that "for 5 seconds" would set."""
    training_seconds: float | None = None
    """If it is the last stage, training may stop this far into it."""
    steady: bool = True
    """It is a state to keep up, so training loses nothing by joining it late."""
    idle_passes: bool = False
    doing: list[str] = field(default_factory=list)
    """Each action in words."""
    manner: list[str] = field(default_factory=list)
    terms: dict[str, tuple[float, str]] = field(default_factory=dict)
    """Each term's weight and expression."""
    params: dict[str, float] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    failure: str | None = None
    """The expression that ends a training episode."""
    criteria: list[dict[str, Any]] = field(default_factory=list)
    remedies: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each criterion, the terms that push toward it."""
    ppo: dict[str, float] = field(default_factory=dict)
    """For direct actions."""
    sketched: "Sketched | None" = None

    @property
    def natural_speed(self) -> float:
        """Legged robots of different sizes move alike at equal shares of this: their Froude number."""
        return math.sqrt(9.81 * self.robot.standing_height) if self.robot.feet else self.robot.size / 3

    @property
    def reading(self) -> str:
        words = [", and at the same time ".join(self.doing), *self.manner]
        return f"{', '.join(words)} ({self.seconds:g} s)"

    def require(self, able: object, lack: str) -> None:
        if not able:
            raise Refusal(f"{self.robot.id} {lack}.")

    def require_standing(self) -> None:
        self.require(self.robot.starts_upright or self.start, "starts on the floor: ask it to stand up first")

    def last(self, seconds: float, settle: float = 0.0) -> None:
        """Last `seconds`, or as long as the intent says, after `settle` seconds to get there."""
        self.held = max(self.held, self.asked_seconds or seconds)
        self.seconds = max(self.seconds, (self.asked_seconds or seconds) + settle)

    def term(self, name: str, weight: float, expression: str) -> None:
        self.terms[name] = weight, expression

    def param(self, name: str, value: float) -> str:
        """Returns the expression that reads it."""
        self.params[name] = round(value, 3)
        return f'p["{name}"]'

    def find(self, name: str) -> dict[str, Any]:
        """The criterion of that name; empty if there is none."""
        return next((criterion for criterion in self.criteria if criterion["name"] == name), {})

    def criterion(self, name: str, sentence: str, measure: str, *remedies: str, **fields: Any) -> None:
        """`fields` are those of a criterion. Its window is counted within this stage."""
        self.criteria = [criterion for criterion in self.criteria if criterion["name"] != name]
        fields = {
            key: round(value, 3) if isinstance(value, float) else value for key, value in fields.items()
        }
        self.criteria.append({"name": name, "sentence": sentence, "measure": measure, **fields})
        self.remedies[name] = remedies
