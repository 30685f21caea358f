"""A pass rate with its 95% confidence interval."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from pydantic import BaseModel

from p2p.judges.pass_rule import wilson


class Rate(BaseModel):
    passes: int
    cases: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.rate:.0%} ({self.passes} of {self.cases}; {self.low:.0%} to {self.high:.0%})"


def rate_of(trials: Iterable[tuple[Hashable, bool]]) -> Rate | None:
    """`trials` are whether each case passed, with its intent. None if there are none.

    Seeds of one intent tend to pass or fail together. So Wilson's interval is taken at the effective sample
    size, which lies between the number of intents and the number of cases.
    """
    intents: dict[Hashable, list[bool]] = defaultdict(list)
    for intent, passed in trials:
        intents[intent].append(passed)
    if not intents:
        return None
    count, passes, cases = len(intents), sum(map(sum, intents.values())), sum(map(len, intents.values()))
    rate, effective = passes / cases, float(count)
    if count > 1 and 0 < passes < cases:
        spread = sum((sum(runs) - rate * len(runs)) ** 2 for runs in intents.values())
        variance = spread * count / (count - 1) / cases**2
        effective = min(max(rate * (1 - rate) / variance, count), cases) if variance else cases
    low, high = wilson(rate, effective)
    return Rate(passes=passes, cases=cases, rate=rate, low=low, high=high)
