"""Two sets of cases side by side, on the intents that both have attempted."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from p2p.sweeps.entries import ATTEMPTED
from p2p.sweeps.tally import PASSES, Basis, Grouping, Row, Tally, basis_of, tallies, tally

GROUPINGS: tuple[Grouping, ...] = ("difficulty", "category", "robot")


class Pair(BaseModel):
    """One intent's cases on each side."""

    a: list[Row]
    b: list[Row]
    change: float
    """B's share of passes, less A's."""


class Comparison(BaseModel):
    checked: bool
    """Whether any of these cases has a reference check."""
    basis: Basis
    """Of both sides together."""
    total: tuple[Tally, Tally]
    by: dict[Grouping, list[tuple[Tally, Tally]]]
    intents: list[Pair]
    """The greatest change first."""
    unshared: tuple[int, int]
    """How many intents only that side has attempted."""
    steered: tuple[int, int]
    """In how many of each side's cases a person had a hand."""


def compare(a: Sequence[Row], b: Sequence[Row]) -> Comparison:
    """An intent has A's category and difficulty on both sides."""
    first, second, pairs = _by_intent(a), _by_intent(b), []
    for key in (key for key in first if key in second):
        labels = {"category": first[key][0].category, "difficulty": first[key][0].difficulty}
        sides = [[row.model_copy(update=labels) for row in side[key]] for side in (first, second)]
        pairs.append(Pair(a=sides[0], b=sides[1], change=_share(sides[1]) - _share(sides[0])))
    left, right = [row for pair in pairs for row in pair.a], [row for pair in pairs for row in pair.b]
    return Comparison(
        checked=any(row.has_reference for row in left + right),
        basis=basis_of(left + right),
        total=(tally("A", left), tally("B", right)),
        by={by: list(zip(tallies(left, by), tallies(right, by), strict=True)) for by in GROUPINGS},
        intents=sorted(pairs, key=lambda pair: (-abs(pair.change), pair.change)),
        unshared=(len(first) - len(pairs), len(second) - len(pairs)),
        steered=(sum(row.steered for row in left), sum(row.steered for row in right)),
    )


def _by_intent(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    intents = defaultdict(list)
    for row in rows:
        if row.status in ATTEMPTED:
            intents[row.key].append(row)
    return intents


def _share(rows: Sequence[Row]) -> float:
    return sum(row.outcome in PASSES for row in rows) / len(rows)
