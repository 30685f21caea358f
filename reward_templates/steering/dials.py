"""What comparatives turn: each dial is a quantity that the judge measures and the reward aims at."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from p2p.reward_templates.behaviours.travel import SPEED_TOLERANCE
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.phrases import Wish
from p2p.reward_templates.vocabulary import Options


@dataclass(frozen=True)
class Dial:
    name: str
    """Of its criterion."""
    noun: str
    unit: str
    measure: str
    usual: float
    """What a comparative starts from if nothing was measured and no bound stands."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The criterion's arguments and window."""
    down: bool = True
    """The bound is the most, not the least."""
    finest: float = 0.0
    """No bound goes below it, and a measured value below it shows no attempt at the behaviour."""
    power: float = 1.5
    """How far one "more" goes, as a power of the wish's factor."""
    terms: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    """Weights and expressions, in which LIMIT stands for the bound."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    options: Callable[[float], Options] = lambda bound: {}
    """What the behaviour itself is told."""
    native: bool = False
    """The options are enough for the behaviour to write the criterion."""
    band: bool = False
    """The figure is an aim, with the usual tolerance on either side."""

    def bound(self, stage: Stage) -> float | None:
        """The one that stands, by size: a turn to the right has negative bounds."""
        criterion = stage.find(self.name)
        if criterion.get("measure") != self.measure:
            return self.usual if self.native and criterion else None
        least, most = criterion.get("at_least"), criterion.get("at_most")
        if most is not None and most < 0:
            least, most = -most, least and -least
        return most if self.down else least

    def turned(self, stage: Stage, wish: Wish, now: float | None, again: bool) -> float | None:
        """The new figure, or None if the goal already asks for as much."""
        bound = self.bound(stage)
        goal = self.usual if self.band or bound is None else bound
        if now is None or (now <= self.finest and (self.down or wish.exact)):
            now = goal
        if wish.exact:
            ratio = 1 / wish.factor if self.down else wish.factor
            figure = now + math.copysign(wish.by[1], ratio - 1) if wish.by else now * ratio
            stage.require(figure > self.finest, f"cannot be held to {figure:.2g} {self.unit}")
            return _rounded(figure, 3)
        factor = wish.factor ** (-self.power if self.down else self.power)
        figure = max(now * factor, self.finest)
        if bound is not None and (figure >= 0.98 * bound if self.down else figure <= 1.02 * bound):
            if not again:
                return None
            figure = max(goal * factor, self.finest)
        if self.band:
            return _rounded(figure / (1 + SPEED_TOLERANCE if self.down else 1 - SPEED_TOLERANCE), 2)
        return _rounded(figure, 3)

    def hold(self, stage: Stage, bound: float) -> None:
        """Give the stage the terms and the criterion for this bound."""
        for name, (weight, expression) in self.terms.items():
            stage.term(name, weight, expression.replace("LIMIT", stage.param(f"{self.name}_limit", bound)))
        stage.inputs |= self.inputs
        if self.native:
            return
        goal = f"{self.noun} at {bound:g} {self.unit} or {'less' if self.down else 'more'}"
        stage.manner.append(f"with {goal}")
        side = {"at_most" if self.down else "at_least": bound}
        weight = max(stage.find(self.name).get("weight", 0), 2)
        remedies = dict.fromkeys([*stage.remedies.get(self.name, ()), *self.terms])
        stage.criterion(
            self.name, f"Keeps {goal}.", self.measure, *remedies, **self.fields, **side, weight=weight
        )


def _rounded(figure: float, digits: int) -> float:
    return round(float(f"{figure:.{digits}g}"), 3)


Finder = Callable[[Stage, int], Dial | None]
"""Gives a topic's dial for more (1) or less (-1) of it, or None if the stage has no such thing."""
