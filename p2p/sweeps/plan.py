"""What a sweep is to run: every intent with every model, budget and seed."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.store.request import BUILTIN, Budget, NodeNames
from p2p.training.presets import PRESETS

DIFFICULTIES = ("easy", "medium", "hard", "very hard")
DEFAULT_CORES = 4
MAX_CASES = 10_000
ROUND_SECONDS = 30
"""What a session may take to start and to train one round."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Intent(Frozen):
    """A row of the suite."""

    line: int
    env_id: str
    """As `--env` takes it."""
    robot: str
    """Its id, which for an MJCF file is shorter than the path."""
    instruction: str
    category: str = ""
    difficulty: str = ""
    options: str = ""
    """Its `p2p_options`, in a fixed order."""
    clip: str = ""
    """The full path of the clip that they name."""
    has_reference: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        """The same for the same sentence, robot and options, in any suite."""
        return self.robot, self.instruction.casefold(), self.options


def by_difficulty(name: str) -> tuple[int, bool, str]:
    """The easiest first, then a suite's own words, then none."""
    return DIFFICULTIES.index(name) if name in DIFFICULTIES else len(DIFFICULTIES), not name, name


def budget_warning(robots: Iterable[str], minutes: float | None, steps: int | None) -> str:
    """Empty if the budget lasts one round of training. A robot with no preset counts as the quickest."""
    shortest = min(preset.rung_steps for preset in PRESETS.values())
    needed, robot = max((PRESETS[name].rung_steps if name in PRESETS else shortest, name) for name in robots)
    if steps and steps < needed:
        cause = f"{steps:,} steps are less than one round of training on {robot}, which is about {needed:,}."
    elif minutes and 60 * minutes < ROUND_SECONDS:
        cause = f"{minutes:g} minutes may be less than one round of training, of up to {ROUND_SECONDS} s."
    else:
        return ""
    return f"{cause} A failure will say little about the intent."


@dataclass(frozen=True)
class Arm:
    """A model with a budget."""

    name: str
    model: str
    budget: Budget


@dataclass(frozen=True)
class SweepCase:
    number: int
    intent: Intent
    arm: Arm
    seed: int
    stage: int


class Controls(Frozen):
    """The options that may change when a sweep goes on."""

    max_cost: float | None = Field(None, ge=0)
    gate: float | None = Field(None, ge=0, le=1)
    parallel: int | None = Field(None, ge=1, le=256)
    nodes: NodeNames | None = None
    cluster: str | None = None
    out: str | None = None


class SweepPlan(Frozen):
    suite: str
    """A bundled suite's name, or the CSV's."""
    filters: dict[str, str] = {}
    """By flag, for the record: `intents` is what they left."""
    intents: list[Intent]
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field([0], min_length=1)
    models: list[str] = Field([BUILTIN], min_length=1)
    vision_model: str | None = None
    iterations: list[int] = Field([5], min_length=1)
    minutes: list[float] = []
    steps: list[int] = []
    case_cost: float | None = Field(None, ge=0)
    cores: int = Field(DEFAULT_CORES, ge=1)
    ppo: dict[str, Any] = {}
    triage: Literal["auto", "off"] = "auto"
    racing: bool = True
    prescreen: bool = True
    warm_start: bool = True
    planning: bool = True
    starts: bool = True
    chaining: bool = True
    unconfined: bool = False
    stages: Literal["difficulty"] | Annotated[int, Field(ge=1)] = 1

    @property
    def size(self) -> int:
        """How many cases there are, without making them."""
        budgets = len(self.iterations) * (len(self.minutes) or 1) * (len(self.steps) or 1)
        return len(self.intents) * len(self.seeds) * len(self.models) * budgets

    @cached_property
    def arms(self) -> list[Arm]:
        """A name has the model, and whatever tells the budgets apart."""
        arms = []
        unlimited: list[Any] = [None]
        for model, iterations, minutes, steps in product(
            self.models, self.iterations, self.minutes or unlimited, self.steps or unlimited
        ):
            words = [model]
            words += [f"{iterations} iteration{'s' * (iterations != 1)}"] if len(self.iterations) > 1 else []
            words += [f"{minutes:g} min"] if len(self.minutes) > 1 else []
            words += [f"{steps:,} steps"] if len(self.steps) > 1 else []
            budget = Budget(iterations=iterations, minutes=minutes, steps=steps, max_cost=self.case_cost)
            arms.append(Arm(", ".join(words), model, budget))
        return arms

    @cached_property
    def staged(self) -> list[list[Intent]]:
        """A stage for each difficulty, or a number of stages that each have a like mix."""
        if self.stages == "difficulty":
            levels = sorted({intent.difficulty for intent in self.intents}, key=by_difficulty)
            return [[intent for intent in self.intents if intent.difficulty == level] for level in levels]
        ordered = sorted(self.intents, key=lambda it: (by_difficulty(it.difficulty), it.category, it.robot))
        stages = (ordered[first :: self.stages] for first in range(min(self.stages, len(ordered))))
        return [sorted(stage, key=lambda intent: intent.line) for stage in stages]

    @cached_property
    def cases(self) -> list[SweepCase]:
        """In running order: seed by seed, so that a sweep cut short has treated the arms alike."""
        order = (
            (intent, arm, seed, stage)
            for stage, intents in enumerate(self.staged, 1)
            for seed, intent, arm in product(self.seeds, intents, self.arms)
        )
        return [SweepCase(number, *parts) for number, parts in enumerate(order, 1)]

    @property
    def budget(self) -> str:
        """Of a case, in words."""
        parts = [
            f"{' or '.join(map(str, self.iterations))} iteration{'s' * (self.iterations != [1])}",
            self.minutes and f"{' or '.join(f'{minutes:g}' for minutes in self.minutes)} min",
            self.steps and f"{' or '.join(f'{steps:,}' for steps in self.steps)} steps",
            self.case_cost is not None and f"${self.case_cost:g}",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))

    @property
    def warning(self) -> str:
        robots = {intent.robot for intent in self.intents}
        return budget_warning(robots, min(self.minutes, default=None), min(self.steps, default=None))

    def uses_models(self, arm: Arm) -> bool:
        return arm.model != BUILTIN or (self.vision_model or "none").strip().lower() not in ("none", BUILTIN)

    def options(self) -> list[tuple[str, str]]:
        """Its flags with their values, less the suite and its filters. An empty value is a flag not given."""
        return [
            ("--model", ",".join(self.models)),
            ("--vision-model", self.vision_model or ""),
            ("--seeds", _commas(self.seeds)),
            ("--iterations", _commas(self.iterations)),
            ("--minutes", _commas(self.minutes)),
            ("--steps", _commas(self.steps)),
            ("--case-cost", _commas([self.case_cost])),
            ("--cores", str(self.cores)),
            *(("--set", f"{key}={_commas(value)}") for key, value in sorted(self.ppo.items())),
            ("--triage", "off" * (self.triage == "off")),
            ("--stages", str(self.stages) * (self.stages != 1)),
        ]

    def switches(self) -> list[str]:
        """The flags that were given and take no value."""
        given = {
            "--no-racing": not self.racing,
            "--no-prescreen": not self.prescreen,
            "--no-warm-start": not self.warm_start,
            "--no-planning": not self.planning,
            "--no-starts": not self.starts,
            "--no-chaining": not self.chaining,
            "--unconfined": self.unconfined,
        }
        return [flag for flag, is_given in given.items() if is_given]

    def command(self, controls: Controls) -> str:
        """The command line that runs it again."""
        given = [
            *self.filters.items(),
            *self.options(),
            ("--gate", _commas([controls.gate])),
            ("--max-cost", _commas([controls.max_cost])),
            ("--parallel", _commas([controls.parallel])),
            ("--nodes", ",".join(controls.nodes or ())),
            ("--cluster", controls.cluster or ""),
        ]
        words = [word for flag, value in given if value for word in (flag, value)]
        return shlex.join(["p2p", "bench", self.suite, *words, *self.switches()])


def _commas(values: object) -> str:
    if not isinstance(values, list | tuple):
        return str(values)
    return ",".join(str(value).removesuffix(".0") for value in values if value is not None)
