"""What an intent asks for, as graded criteria that are frozen before training.

`restated` keeps each criterion's sentence true to the bounds that it is judged by.
"""

import inspect
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from p2p.judges.measures import LIBRARY

MAX_SECONDS = 60.0
# A near miss scores at most this, so that meeting a criterion always outranks nearly meeting it.
NEAR_MISS = 0.9

Argument = float | str | bool | list[str]
# The fields that say what a criterion asks. A merge takes them all from the same side.
CLAIM = ("sentence", "measure", "args", "unit", "at_least", "at_most")


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, but with every whole one and no exponent: 0.855, 1234."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:.0f}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


class Criterion(BaseModel):
    """One thing that must be true of an episode."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,47}$", description="A short snake_case name.")
    sentence: str = Field(min_length=1, max_length=400, description="The claim in plain words.")
    weight: float = Field(1.0, gt=0, le=100, description="Its share of the score.")
    required: bool = Field(True, description="Whether a pass needs it.")
    measure: str | None = Field(
        None, description="A library measure, or a function in `code`. Null: style, judged on video alone."
    )
    args: dict[str, Argument] = Field({}, description="The measure's keyword arguments.")
    unit: str = Field("", max_length=24, description="The unit of a function in `code`.")
    start: float = Field(0.0, description="Measure from this time, s. Negative times count from the end.")
    end: float | None = Field(None, description="Measure until this time, s. Null: the end.")
    at_least: float | None = None
    at_most: float | None = None
    scale: float | None = Field(
        None, gt=0, description="A miss of this size scores 0. Null: the size of the bound that was missed."
    )

    @model_validator(mode="after")
    def _has_bounds(self) -> "Criterion":
        if self.measure and self.at_least is None and self.at_most is None:
            raise ValueError(f"criterion {self.name!r} needs at_least, at_most or both")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError(f"criterion {self.name!r} has at_least above at_most")
        return self

    def missed_bound(self, value: float) -> float | None:
        if self.at_least is not None and value < self.at_least:
            return self.at_least
        return self.at_most if self.at_most is not None and value > self.at_most else None

    def grade(self, value: float | None) -> float:
        """1 within the bounds, and less the further outside. None means that the event never happened."""
        if value is None or math.isnan(value):
            return 0.0
        if (bound := self.missed_bound(value)) is None:
            return 1.0
        return NEAR_MISS * max(0.0, 1 - abs(value - bound) / (self.scale or abs(bound) or 1.0))

    def goal(self) -> str:
        if not self.measure:
            return "on video"
        low, high = (None if bound is None else figure(bound, 6) for bound in (self.at_least, self.at_most))
        if low is None or high is None:
            return f"≤ {high}" if low is None else f"≥ {low}"
        return low if low == high else f"{low} to {high}"

    def window(self, seconds: float) -> tuple[float, float]:
        """Its start and end, in an episode of this length."""
        times = self.start, seconds if self.end is None else self.end
        start, end = (time if time >= 0 else seconds + time for time in times)
        return start, end

    def implies(self, other: "Criterion") -> bool:
        """Whether it is the same test as `other`, with bounds that are at least as tight."""
        same = all(
            getattr(self, name) == getattr(other, name) for name in ("measure", "args", "start", "end")
        )
        above = other.at_least is None or (self.at_least is not None and self.at_least >= other.at_least)
        below = other.at_most is None or (self.at_most is not None and self.at_most <= other.at_most)
        return same and above and below and bool(self.measure or self.name == other.name)


class Criteria(BaseModel):
    """Everything that a verdict depends on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    reading: str = Field(max_length=2000, description="How the intent was understood, in a sentence or two.")
    seconds: float = Field(gt=0, le=MAX_SECONDS, description="How long every judged episode lasts.")
    criteria: list[Criterion] = Field(min_length=1, max_length=48)
    code: str = Field("", max_length=50_000, description="Python that defines any measures of your own.")
    idle_passes: bool = Field(False, description="True only if doing nothing at all would meet the intent.")

    @model_validator(mode="after")
    def _is_judgeable(self) -> "Criteria":
        names = [criterion.name for criterion in self.criteria]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two criteria are named {repeated[0]!r}")
        if not any(criterion.required for criterion in self.measured):
            raise ValueError("at least one criterion must be both required and measured")
        for criterion in self.criteria:
            start, end = criterion.window(self.seconds)
            if not 0 <= start < end <= self.seconds + 1e-6:
                raise ValueError(f"criterion {criterion.name!r} has no window within 0 to {self.seconds:g} s")
        return self

    @property
    def measured(self) -> list[Criterion]:
        return [criterion for criterion in self.criteria if criterion.measure]

    def open_ended(self) -> "Criteria":
        """Set `end` to None where a window ends with the episode, so that it follows a new `seconds`."""
        listed = [
            c.model_copy(update={"end": None}) if c.end is not None and c.end >= self.seconds - 1e-6 else c
            for c in self.criteria
        ]
        return self.model_copy(update={"criteria": listed})

    def with_changes(self, before: "Criteria", after: "Criteria") -> "Criteria":
        """A three-way merge: these, but as in `after` wherever that differs from `before`."""
        mine, old, new = ({c.name: dict(c) for c in each.criteria} for each in (self, before, after))
        merged = _merged(mine, old, new)
        for name in mine.keys() & old.keys() & new.keys():
            claims = [{key: fields[name][key] for key in CLAIM} for fields in (mine, old, new)]
            claim = claims[0] if claims[1] == claims[2] else claims[2]
            merged[name] = _merged(mine[name], old[name], new[name]) | claim
        return Criteria(
            **_merged(dict(self), dict(before), dict(after)) | {"criteria": list(merged.values())}
        )


def _merged(mine: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    sources = {key: mine if before.get(key) == after.get(key) else after for key in after | mine}
    return {key: source[key] for key, source in sources.items() if key in source}


NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"
QUANTITY = re.compile(
    rf"({NUMBER})(?=(?:(?: to | and |[-\u2013]){NUMBER})?[ -]?(%|°|deg|cm|mm|turn|s\b|second)?)"
)
# From the unit that is written to those that measures use: shares, metres, radians, turns and degrees.
UNIT_FACTORS = {"%": [0.01], "cm": [0.01], "mm": [0.001], "turn": [360.0]}
UNIT_FACTORS["°"] = UNIT_FACTORS["deg"] = [math.pi / 180, 1 / 360]
ROUNDING = 0.1
"""The most, as a share, by which a whole number may have been rounded."""
TARGET_MARGIN = 0.35
"""A figure between two bounds is a fair target if both are within this share of it."""


def restated(criteria: Criteria, by_person: bool = False, edited: Criteria | None = None) -> Criteria:
    """Return the criteria, with each sentence that misstates its test replaced by `sentence_for` that test.

    Args:
        by_person: A person wrote them. Only then is a `reading` that no longer fits replaced too.
        edited: The criteria that the person edited to make these.
    """
    before = {c.name: c for c in edited.criteria} if edited else {}

    def is_true(criterion: Criterion) -> bool:
        old = before.get(criterion.name)
        if old and old.sentence == criterion.sentence and not criterion.implies(old):
            return False
        return _agrees(criterion.sentence, [criterion], criteria)

    listed = [
        c if not c.measure or is_true(c) else c.model_copy(update={"sentence": sentence_for(c)})
        for c in criteria.criteria
    ]
    result = criteria.model_copy(update={"criteria": listed})
    cut = edited and edited.reading == criteria.reading and _required(edited) - _required(criteria)
    outdated = result != criteria and QUANTITY.search(criteria.reading)
    if by_person and (cut or outdated or not _agrees(criteria.reading, listed, criteria)):
        return result.model_copy(update={"reading": reading_of(listed)})
    return result


def reading_of(criteria: Sequence[Criterion]) -> str:
    return " ".join(criterion.sentence for criterion in criteria if criterion.required)[:2000]


def sentence_for(criterion: Criterion) -> str:
    """Such as "Speed (direction forward) is 0.85 to 2 m/s from 2 s on."."""
    known = LIBRARY.get(criterion.measure or "")
    unit = criterion.unit or (known.unit if known else "")
    factor, sign = (100, "%") if unit.startswith("of ") else (1, "")
    bounds = criterion.at_least, criterion.at_most
    low, high = (None if bound is None else figure(factor * bound, 6) + sign for bound in bounds)
    goal = f"at most {high}" if low is None else f"at least {low}" if high is None else f"{low} to {high}"
    arguments = ", ".join(
        f"{name} {' and '.join(value) if isinstance(value, list) else value}"
        for name, value in criterion.args.items()
    )
    start, end = (
        "" if not time else f"{abs(time):g} s" + " before the end" * (time < 0)
        for time in (criterion.start, criterion.end)
    )
    window = (
        f"from {start} to {end}" if start and end else f"from {start} on" if start else end and f"until {end}"
    )
    words = [
        criterion.measure,
        arguments and f"({arguments[:200]})",
        "is",
        low if low == high else goal,
        unit,
        window,
    ]
    text = " ".join(filter(None, words)).replace("_", " ").replace(" °", "°")
    return f"{text[0].upper()}{text[1:399]}."


def _required(criteria: Criteria) -> set[str]:
    return {criterion.name for criterion in criteria.criteria if criterion.required}


def _agrees(text: str, tests: Sequence[Criterion], criteria: Criteria) -> bool:
    """Whether every figure in the text is one that the tests use, or a target midway between two bounds."""
    bounds = [abs(bound) for c in tests for bound in (c.at_least, c.at_most) if bound is not None]
    others = [value for c in tests for value in _other_numbers(c, criteria.code)]
    times = [value for c in tests for value in _times(c, criteria.seconds)]
    targets, quotes_a_bound = [], False
    for digits, unit in QUANTITY.findall(text):
        value, half_a_digit = float(digits), 0.5 * 10 ** -len(digits.partition(".")[2])
        slack = (half_a_digit if "." in digits else min(half_a_digit, ROUNDING * value)) + 1e-9
        forms = [(value * factor, slack * factor) for factor in (1.0, *UNIT_FACTORS.get(unit, ()))]
        if _among(forms, bounds):
            quotes_a_bound = True
        elif not _among(forms, others + times if unit in ("s", "second") else others):
            targets.append([form for form, _ in forms])
    # "0.85 to 1.15" must not pass as a target of 1.15 once its upper bound has moved.
    if len(tests) == 1 and (len(targets) > 1 or (targets and quotes_a_bound)):
        return False
    return all(any(_aims_at(c, form) for c in tests for form in forms) for forms in targets)


def _among(forms: Sequence[tuple[float, float]], values: Sequence[float]) -> bool:
    return any(abs(value - form) <= slack for form, slack in forms for value in values)


def _aims_at(criterion: Criterion, target: float) -> bool:
    if criterion.at_least is None or criterion.at_most is None:
        return False
    low, high = sorted((abs(criterion.at_least), abs(criterion.at_most)))
    return (1 - TARGET_MARGIN) * target <= low <= target <= high <= (1 + TARGET_MARGIN) * target


def _other_numbers(criterion: Criterion, code: str) -> Iterator[float]:
    """The other numbers that its measure works with: arguments, their defaults, and a tolerance."""
    known = LIBRARY.get(criterion.measure or "")
    parameters = inspect.signature(known.function).parameters.values() if known else ()
    arguments = {p.name: p.default for p in parameters if p.default is not p.empty} | criterion.args
    yield from map(float, re.findall(NUMBER, f"{arguments} {'' if known else code}"))
    if criterion.at_least is not None and criterion.at_most is not None:
        yield (criterion.at_most - criterion.at_least) / 2


def _times(criterion: Criterion, seconds: float) -> tuple[float, ...]:
    start, end = criterion.window(seconds)
    return start, end, end - start, seconds - start, seconds
