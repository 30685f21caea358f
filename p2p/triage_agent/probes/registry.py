"""How a probe, a cause and a fix are declared. Their docstrings go into the agent's prompt."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from p2p.training.presets import PPOSettings
from p2p.training.results import Fix
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext

Area = Literal["reward", "learner", "environment", "setup"]
Measure = Callable[["ProbeContext"], ProbeResult]
Patch = Callable[["Trainer", float], None]


@dataclass(frozen=True)
class FixContext:
    """What a fix is worked out from."""

    reading: ProbeResult
    ppo: PPOSettings
    preset: PPOSettings
    reward: str | None

    def outside(self, **bounds: tuple[float, float]) -> dict[str, Any]:
        """The preset's value for each of these settings that lies outside its bounds."""
        values = {name: value for name in bounds if (value := getattr(self.ppo, name)) is not None}
        wrong = [name for name, value in values.items() if not bounds[name][0] <= value <= bounds[name][1]]
        return {name: getattr(self.preset, name) for name in wrong}


@dataclass(frozen=True)
class Change:
    """What a fix changes in the next trial: its settings, its reward file, or its `Trainer`."""

    text: str
    ppo: dict[str, Any] = field(default_factory=dict)
    reward: str | None = None
    value: float | None = None
    """The argument of the fix's patch, if that is to run."""


@dataclass
class FixKind:
    name: str
    text: str
    target: str
    restarts: bool
    plan: Callable[[FixContext], Change | None]
    """None if it cannot be made for this trial."""
    apply: Patch = field(init=False)

    def patch(self, function: Patch) -> Patch:
        """Decorates what each worker does to a new `Trainer`, before that loads any checkpoint."""
        self.apply = function
        return function


@dataclass(frozen=True)
class Sign:
    """A fact in a range, which makes a cause likelier before any probe. A negative weight speaks against."""

    fact: str
    weight: float
    above: float = -math.inf
    below: float = math.inf
    relative: bool = False
    """The range is of the fact divided by its reference."""


@dataclass(frozen=True)
class Cause:
    name: str
    area: Area
    text: str
    signs: Sequence[Sign] = ()
    fix: FixKind | None = None
    advice: str = ""
    """What the person can do where no fix applies."""
    by_elimination: bool = False
    """A faulty learner or simulator looks the same, so the rules try it last."""

    def __post_init__(self) -> None:
        CAUSES[self.name] = self

    def found(self, finding: str, term: str | None = None, **values: float) -> ProbeResult:
        return normal(finding, **values).model_copy(update={"cause": self.name, "term": term})


@dataclass(frozen=True)
class Probe:
    name: str
    text: str
    causes: Sequence[Cause]
    measure: Measure


CAUSES: dict[str, Cause] = {}
PROBES: dict[str, Probe] = {}
FIXES: dict[str, FixKind] = {}


def probe(*causes: Cause) -> Callable[[Measure], Measure]:
    """Registers a function as the probe that can confirm these causes."""

    def register(measure: Measure) -> Measure:
        PROBES[measure.__name__] = Probe(measure.__name__, _text(measure), causes, measure)
        return measure

    return register


def fix_for(target: str, restarts: bool) -> Callable[[Callable[[FixContext], Change | None]], FixKind]:
    """Registers a function as a fix. `target` is what it changes, in words."""

    def register(plan: Callable[[FixContext], Change | None]) -> FixKind:
        FIXES[plan.__name__] = FixKind(plan.__name__, _text(plan), target, restarts, plan)
        return FIXES[plan.__name__]

    return register


def normal(finding: str, **values: float) -> ProbeResult:
    finite = {name: float(value) for name, value in values.items() if math.isfinite(value)}
    return ProbeResult(probe="", finding=finding[:4000], values=finite)


def not_measured(why: str) -> ProbeResult:
    return ProbeResult(probe="", finding=why[:4000], measured=False)


def after(owner: object, method: str, then: Callable[[Any], Any]) -> None:
    """From now on the method's result goes through `then`."""
    inner = getattr(owner, method)
    setattr(owner, method, lambda *arguments, **keywords: then(inner(*arguments, **keywords)))


def _text(function: Callable) -> str:
    return " ".join((inspect.getdoc(function) or "").split())


def apply_fix(trainer: "Trainer", fix: Fix) -> None:
    FIXES[fix.correction].apply(trainer, fix.value)


APPLY_FIX = "p2p.triage_agent.probes.registry:apply_fix"
"""By name, since the training worker is in a lower layer and cannot import it."""


WRAPPER = """{source}


# Added by triage. {why}
def reward(s, p, mem, before=reward):
    terms = before(s, p, mem)
    return terms | {{{entry}}}
"""


def with_terms(source: str | None, why: str, entry: str) -> str | None:
    """The reward file with a wrapper added to its end, so that the author's own lines stay as they are.

    `entry` is a dict item in Python, which may read `terms`. The stock reward has no file to fix.
    """
    return None if source is None else WRAPPER.format(source=source.rstrip(), why=why, entry=entry)
