"""What cases add up to: outcomes, pass rates with 95% intervals, costs, and comparisons of two sets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import median
from typing import Literal

from pydantic import BaseModel, computed_field

from p2p.judges.verdict import wilson
from p2p.sweeps.plan import Intent, by_difficulty
from p2p.sweeps.record import ATTEMPTED, CaseResult

Grouping = Literal["robot", "category", "difficulty", "arm", "stage"]
# In the order that reports list them: each outcome's name, and what it means.
OUTCOMES = {
    "true_pass": ("True pass", "The session passed, and the reference check agrees."),
    "unchecked_pass": (
        "Passed, unchecked",
        "The session passed. No reference check says whether it should have.",
    ),
    "false_pass": ("False pass", "The session passed, but the reference check says no."),
    "miss": ("Miss", "The session did not pass, but the reference check says yes."),
    "not_passed": ("Not passed", "The budget ran out with no policy that passed."),
    "refused": ("Refused", "The author cannot express the intent. It counts as a failure."),
    "crashed": ("Crashed", "The session ended in an error. It counts as a failure until it is run again."),
    "unavailable": ("Cannot run here", "This machine lacks something that it needs. It is in no rate."),
    "gated": ("Skipped by the gate", "An earlier stage fell short of the gate. It is in no rate."),
    "capped": ("Skipped by the cap", "The cost cap came first. It is in no rate."),
    "interrupted": ("Interrupted", "Its session goes on when the sweep does."),
    "running": ("Running", "Its session is under way."),
    "pending": ("Waiting", "It has not had its turn."),
}
PASSES = ("true_pass", "unchecked_pass")
Basis = Literal["reference", "mixed", "sessions"]
# What a pass rate may be called, by what it rests on: reference checks, the sessions' verdicts or both.
RATE_NAMES: dict[Basis, str] = {"reference": "truly passed", "mixed": "passed", "sessions": "said passed"}
GROUPINGS: tuple[Grouping, ...] = ("difficulty", "category", "robot")
"""Those that a comparison is broken down by."""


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


class Row(CaseResult, Intent):
    """A case with its result."""

    arm: str
    model: str
    max_iterations: int
    max_minutes: float | None
    max_steps: int | None
    seed: int
    stage: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> str:
        """One of `OUTCOMES`: the session's verdict and the reference check's, together."""
        if self.status == "passed":
            return {"passed": "true_pass", "failed": "false_pass"}.get(self.reference, "unchecked_pass")
        return "miss" if (self.status, self.reference) == ("not_passed", "passed") else self.status

    @property
    def checkable(self) -> bool:
        """Whether it is known to be a true pass or known not to be."""
        return self.status in ATTEMPTED and self.reference != "none" and self.outcome != "unchecked_pass"


class Effort(BaseModel):
    """The cost is None if a model's price is not known."""

    seconds: float
    env_steps: int
    cost_usd: float | None


class Tally(BaseModel):
    name: str
    cases: int
    done: int
    outcomes: dict[str, int]
    """How many cases have each of `OUTCOMES`, zeros included."""
    passed: Rate | None
    """Of every case attempted: by the reference check where there is one, else by the session's verdict."""
    passed_accepted: Rate | None
    """The same without the refusals."""
    basis: Basis
    """Whether a reference check stands behind all of `passed`, some of it or none."""
    true_pass: Rate | None
    """Of the cases with a reference check only. Refusals and crashes count as failures."""
    true_pass_accepted: Rate | None
    """The same without the refusals."""
    said_passed: Rate | None
    """By the sessions' own verdicts, of the cases with a reference check or without."""
    said_passed_accepted: Rate | None
    to_pass: Effort | None
    """The median of the passes, less the false ones."""
    per_pass: Effort | None
    """All that was spent, failures included, over the number of those passes."""
    spent: Effort

    @property
    def rate_name(self) -> str:
        return RATE_NAMES[self.basis]

    @property
    def unchecked(self) -> int:
        """How many of the cases in `passed` no reference check covers."""
        return (self.passed.cases if self.passed else 0) - (self.true_pass.cases if self.true_pass else 0)


def tally(name: str, rows: Sequence[Row]) -> Tally:
    counts = Counter(row.outcome for row in rows)
    attempted = [row for row in rows if row.status in ATTEMPTED]
    accepted = [row for row in attempted if row.status != "refused"]
    passes = [row for row in rows if row.outcome in PASSES]
    return Tally(
        name=name,
        cases=len(rows),
        done=sum(row.status in (*ATTEMPTED, "unavailable") for row in rows),
        outcomes={outcome: counts[outcome] for outcome in OUTCOMES},
        passed=pass_rate(attempted),
        passed_accepted=pass_rate(accepted),
        basis=basis_of(attempted),
        true_pass=_true_pass_rate(attempted),
        true_pass_accepted=_true_pass_rate(accepted),
        said_passed=_said_passed_rate(attempted),
        said_passed_accepted=_said_passed_rate(accepted),
        to_pass=_effort(passes, median) if passes else None,
        per_pass=_effort(attempted, lambda values: sum(values) / len(passes)) if passes else None,
        spent=_effort(rows, sum),
    )


def tallies(rows: Sequence[Row], by: Grouping) -> list[Tally]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[str(getattr(row, by))].append(row)
    names = list(groups) if by in ("arm", "stage") else sorted(groups, key=by_difficulty)
    return [tally(name, groups[name]) for name in names]


def pass_rate(rows: Sequence[Row]) -> Rate | None:
    """By the reference check where there is one, and else by the session's own verdict."""
    return rate_of((row.key, row.outcome in PASSES) for row in rows if row.status in ATTEMPTED)


def basis_of(attempted: Sequence[Row]) -> Basis:
    checkable = {row.checkable for row in attempted}
    return "mixed" if len(checkable) != 1 else "reference" if True in checkable else "sessions"


def _true_pass_rate(rows: Sequence[Row]) -> Rate | None:
    return rate_of((row.key, row.outcome == "true_pass") for row in rows if row.checkable)


def _said_passed_rate(rows: Sequence[Row]) -> Rate | None:
    return rate_of((row.key, row.status == "passed") for row in rows)


def _effort(rows: Sequence[Row], combine: Callable[[list[float]], float]) -> Effort:
    ran = [row for row in rows if row.seconds is not None]
    priced = all(row.cost_usd is not None for row in ran)
    return Effort(
        seconds=round(combine([row.seconds or 0.0 for row in ran]), 2),
        env_steps=round(combine([row.env_steps or 0 for row in ran])),
        cost_usd=round(combine([row.cost_usd or 0.0 for row in ran]), 6) if priced else None,
    )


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
    """How many of each side's results a person affected."""


def compare(a: Sequence[Row], b: Sequence[Row]) -> Comparison:
    """On the intents that both have attempted. An intent has A's category and difficulty on both sides."""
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


def _by_intent(rows: Sequence[Row]) -> dict[tuple[str, str, str], list[Row]]:
    intents = defaultdict(list)
    for row in rows:
        if row.status in ATTEMPTED:
            intents[row.key].append(row)
    return intents


def _share(rows: Sequence[Row]) -> float:
    return sum(row.outcome in PASSES for row in rows) / len(rows)
