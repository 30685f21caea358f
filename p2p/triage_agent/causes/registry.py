"""How a cause is declared. Its texts go into the agent's prompt."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from p2p.store.history import Trial
from p2p.training.presets import PPOSettings
from p2p.training.results import Fix
from p2p.triage_agent.records import EvalResult, Fact, ProposedFix

Area = Literal["reward", "learner", "environment", "setup"]
STRONG = 3.0
"""The weight from which the facts speak for a cause. A lighter one is only tried for want of a better."""
PLAIN = 6.0
"""From this weight it is tried at once, even on a run that is improving, and is given every step."""
TRAIN_ON = "train_on"
"""The one probe that changes nothing."""


@dataclass(frozen=True)
class Known:
    """All that a suspicion may rest on."""

    trial: Trial
    preset: PPOSettings
    facts: Sequence[Fact]
    result: EvalResult | None = None
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    term: str | None = None
    """The one term to consider, if a model has named it."""

    @cached_property
    def by_id(self) -> dict[str, Fact]:
        return {fact.id: fact for fact in self.facts}

    def value(self, id: str, default: float = 0.0) -> float:
        fact = self.by_id.get(id)
        return default if fact is None or fact.value is None else fact.value

    def names(self, prefix: str, suffix: str = "") -> list[str]:
        """What stands between the two in the ids of facts."""
        ids = (id for id in self.by_id if id.startswith(prefix) and id.endswith(suffix))
        return [id.removeprefix(prefix).removesuffix(suffix) for id in ids]

    @property
    def source(self) -> str | None:
        return self.trial.candidate.source


@dataclass(frozen=True)
class Change:
    """The fields of a `ProposedFix` that depend on the trial."""

    text: str
    ppo: dict[str, Any] = field(default_factory=dict)
    reward: str | None = None
    factor: float | None = None
    mend: Fix | None = None
    robot: bool = False
    env_kwargs: dict[str, Any] | None = None


@dataclass(frozen=True)
class Suspicion:
    weight: float
    """From 0 to about 10."""
    facts: Sequence[str]
    changes: Sequence[Change | None] = ()
    """To try in turn, the smallest first. None stands for one that cannot be made for this trial."""
    term: str | None = None
    named_by_crash: bool = False
    """The crash itself names this cause. Any other is confirmed only if the crash recurs without its fix."""


Suspect = Callable[[Known], Suspicion | None]


@dataclass(frozen=True)
class Cause:
    name: str
    area: Area
    text: str
    correction: str
    target: str
    """What the correction changes, in words."""
    how: str
    suspect: Suspect
    advice: str = ""
    """What the person can do where no fix is made."""

    @property
    def probe(self) -> str:
        return f"try_{self.correction}"

    def fixes(self, suspicion: Suspicion) -> list[ProposedFix]:
        named = {"correction": self.correction, "cause": self.name, "target": self.target, "restarts": True}
        return [ProposedFix(**named | vars(change)) for change in suspicion.changes if change]


CAUSES: dict[str, Cause] = {}
PROBES: dict[str, Cause | None] = {TRAIN_ON: None}
"""With the cause that each can confirm."""


def register(cause: Cause) -> None:
    CAUSES[cause.name] = PROBES[cause.probe] = cause


def cause(name: str, area: Area, text: str, target: str, advice: str = "") -> Callable[[Suspect], Suspect]:
    """The function weighs the facts. Its name and its docstring are those of the correction."""

    def declare(suspect: Suspect) -> Suspect:
        how = " ".join((inspect.getdoc(suspect) or "").split())
        register(Cause(name, area, text, suspect.__name__, target, how, suspect, advice))
        return suspect

    return declare
