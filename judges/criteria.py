"""What an intent asks for, as graded criteria that are frozen before training."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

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

    def grade(self, value: float | None) -> float:
        """1 within the bounds, and less the further outside. None means that the event never happened."""
        if value is None or math.isnan(value):
            return 0.0
        if self.at_least is not None and value < self.at_least:
            bound = self.at_least
        elif self.at_most is not None and value > self.at_most:
            bound = self.at_most
        else:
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
        return same and above and below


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
