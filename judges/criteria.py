"""What an intent asks for, as graded criteria that are frozen before training."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from p2p.judges.measures import LIBRARY

MAX_SECONDS = 60.0
# A near miss scores at most this, so that meeting a criterion always outranks nearly meeting it.
NEAR_MISS = 0.9
MOST_CRITERIA, MOST_STAGES = 48, 64
LAST_STAGE_SECONDS = 1.0
"""A stage that runs to the episode's end must last this long, or reaching it at the last step would do."""
STAGES_DONE = "stages done"
"""The measure of the criterion that comes with stages. No function can have this name."""
NAME = r"^[a-z][a-z0-9_]{0,47}$"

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

    name: str = Field(pattern=NAME, description="A short snake_case name.")
    sentence: str = Field(min_length=1, max_length=400, description="The claim in plain words.")
    weight: float = Field(1.0, gt=0, le=100, description="Its share of the score.")
    required: bool = Field(True, description="Whether a pass needs it.")
    measure: str | None = Field(
        None, description="A library measure, or a function in `code`. Null: style, judged on video alone."
    )
    args: dict[str, Argument] = Field({}, description="The measure's keyword arguments.")
    unit: str = Field("", max_length=24, description="The unit of a function in `code`.")
    stage: str | None = Field(
        None, description="Measure within this stage, where `start` and `end` then count. Null: the episode."
    )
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
        """Its start and end, in an episode, or its stage, of this length."""
        times = self.start, seconds if self.end is None else self.end
        start, end = (time if time >= 0 else seconds + time for time in times)
        return start, end

    def implies(self, other: "Criterion") -> bool:
        """Whether it is the same test as `other`, with bounds that are at least as tight."""
        # The sentence of the stages' own criterion is printed from them.
        fields = ["measure", "args", "stage", "start", "end", *["sentence"] * (self.measure == STAGES_DONE)]
        same = all(getattr(self, name) == getattr(other, name) for name in fields)
        above = other.at_least is None or (self.at_least is not None and self.at_least >= other.at_least)
        below = other.at_most is None or (self.at_most is not None and self.at_most <= other.at_most)
        return same and above and below and bool(self.measure or self.name == other.name)


class Until(BaseModel):
    """An event: the first moment at which a measure is within bounds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    measure: str = Field(min_length=1, description="A library measure, or a function in `code`.")
    args: dict[str, Argument] = Field({}, description="The measure's keyword arguments.")
    at_least: float | None = None
    at_most: float | None = None
    hold: float | None = Field(
        None, gt=0, description="Measure over the last so many seconds. Null: from the stage's start."
    )
    after: float = Field(0.0, ge=0, description="The stage goes on for so many seconds after the event.")

    def test(self, name: str) -> Criterion:
        return Criterion(name=name, sentence=name, **self.model_dump(exclude={"hold", "after"}))


class Stage(BaseModel):
    """A step of a sequence. It begins where the one before ends."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(pattern=NAME, description="A short snake_case name.")
    until: Until | None = Field(None, description="The event that ends it.")
    seconds: float | None = Field(
        None, gt=0, description="Its length; with `until`, the event's deadline. Neither: until the end."
    )
    repeat: int = Field(1, ge=1, le=MOST_STAGES, description="How many times in all it is done.")
    repeat_from: str | None = Field(
        None, description="An earlier stage: `repeat` then counts the block from that one to this one."
    )

    @model_validator(mode="after")
    def _has_bounds(self) -> "Stage":
        if until := self.until:
            low, high = until.at_least, until.at_most
            if (low is None and high is None) or (low is not None and high is not None and low > high):
                raise ValueError(f"stage {self.name!r} needs at_least, at_most or both, in order, in `until`")
            if until.hold and self.seconds and until.hold > self.seconds:
                raise ValueError(f"stage {self.name!r} has a `hold` that is longer than its `seconds`")
        return self

    @property
    def is_open(self) -> bool:
        """It runs to the episode's end."""
        return not (self.until or self.seconds)

    @property
    def least_seconds(self) -> float:
        if self.until:
            return (self.until.hold or 0.0) + self.until.after
        return self.seconds or LAST_STAGE_SECONDS

    def text(self) -> str:
        """Such as "walk until travel is at least 3 m"."""
        words = [self.name]
        if self.until:
            event = sentence_for(self.until.test(self.name))
            words += [f"until {event[0].lower()}{event[1:-1]}"]
            words += [f"over {self.until.hold:g} s"] if self.until.hold else []
            words += [f"and {self.until.after:g} s more"] if self.until.after else []
        if self.seconds:
            words += ["within" if self.until else "for", f"{self.seconds:g} s"]
        words += ["until the end"] * self.is_open
        if self.repeat > 1:
            words += [f"({self.repeat} times{f' from {self.repeat_from}' if self.repeat_from else ''})"]
        return " ".join(words).replace("_", " ")


class Criteria(BaseModel):
    """Everything that a verdict depends on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    reading: str = Field(max_length=2000, description="How the intent was understood, in a sentence or two.")
    seconds: float = Field(gt=0, le=MAX_SECONDS, description="How long every judged episode lasts.")
    criteria: list[Criterion] = Field(min_length=1, max_length=MOST_CRITERIA)
    stages: list[Stage] = Field([], description="The steps of a sequence whose timing is free, in order.")
    code: str = Field("", max_length=50_000, description="Python that defines any measures of your own.")
    idle_passes: bool = Field(False, description="True only if doing nothing at all would meet the intent.")

    @model_validator(mode="after")
    def _is_judgeable(self) -> "Criteria":
        self._check_stages()
        self._require_stages()
        names = [criterion.name for criterion in self.criteria]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two criteria are named {repeated[0]!r}")
        if not any(criterion.required for criterion in self.measured):
            raise ValueError("at least one criterion must be both required and measured")
        lengths = {None: self.seconds} | {stage.name: stage.seconds or self.seconds for stage in self.stages}
        for criterion in self.criteria:
            if (seconds := lengths.get(criterion.stage)) is None:
                raise ValueError(
                    f"criterion {criterion.name!r} names the unknown stage {criterion.stage!r}. "
                    f"Known: {', '.join(stage.name for stage in self.stages) or 'none'}"
                )
            start, end = criterion.window(seconds)
            if not 0 <= start < end <= seconds + 1e-6:
                raise ValueError(f"criterion {criterion.name!r} has no window within 0 to {seconds:g} s")
        return self

    def _check_stages(self) -> None:
        names, free = [stage.name for stage in self.stages], 0
        for index, stage in enumerate(self.stages):
            if names.count(stage.name) > 1:
                raise ValueError(f"two stages are named {stage.name!r}")
            if stage.is_open and (stage.repeat > 1 or stage.name != names[-1]):
                raise ValueError(f"stage {stage.name!r} needs `until` or `seconds`, since more follows it")
            if stage.repeat_from and stage.repeat_from not in names[free : index + 1]:
                raise ValueError(
                    f"stage {stage.name!r} can repeat only from {', '.join(names[free : index + 1])}: "
                    "a block starts at an earlier stage, and cannot hold another repeat"
                )
            free = index + 1 if stage.repeat > 1 else free
        if len(self.sequence) > MOST_STAGES:
            raise ValueError(f"with repeats there are {len(self.sequence)} stages; the most is {MOST_STAGES}")
        if (least := sum(stage.least_seconds for stage in self.sequence)) > self.seconds + 1e-6:
            raise ValueError(
                f"the stages take at least {least:g} s, so raise `seconds` from {self.seconds:g}"
            )

    def _require_stages(self) -> None:
        """Getting through the stages is a criterion, so that it is scored and shown like any other."""
        given = next((c for c in self.criteria if c.measure == STAGES_DONE), None)
        # A new list, since copies of a model share theirs.
        vars(self)["criteria"] = [c for c in self.criteria if c.measure != STAGES_DONE]
        if not self.stages:
            return
        if len(self.criteria) == MOST_CRITERIA:
            raise ValueError(f"with stages there may be {MOST_CRITERIA - 1} criteria at most")
        sentence = f"In order: {'; '.join(stage.text() for stage in self.stages)}."
        self.criteria.append(
            Criterion(
                name=given.name if given else "all_stages",
                sentence=sentence if len(sentence) <= 400 else f"{sentence[:399]}…",
                weight=given.weight if given else min(sum(c.weight for c in self.criteria), 100),
                measure=STAGES_DONE,
                unit="of the stages",
                at_least=1,
            )
        )

    @property
    def sequence(self) -> list[Stage]:
        """The stages, with each repetition written out."""
        names, sequence = [stage.name for stage in self.stages], []
        for index, stage in enumerate(self.stages):
            block = self.stages[names.index(stage.repeat_from or stage.name) : index + 1]
            sequence += [stage, *block * (stage.repeat - 1)]
        return sequence

    def looks_until(self, criterion: Criterion) -> float:
        """The time up to which it is sure to look. 0 if that depends on an event."""
        if not criterion.stage:
            return 0.0 if criterion.measure == STAGES_DONE else criterion.window(self.seconds)[1]
        *before, stage = self.sequence[
            : 1 + max(i for i, s in enumerate(self.sequence) if s.name == criterion.stage)
        ]
        if stage.is_open and criterion.end is None:
            return self.seconds
        if any(each.until for each in (*before, stage)):
            return 0.0
        start = sum(each.least_seconds for each in before)
        return start + criterion.window(stage.seconds or self.seconds - start)[1]

    @property
    def measured(self) -> list[Criterion]:
        return [criterion for criterion in self.criteria if criterion.measure]

    def probing(self, criterion: Criterion, code: str) -> "Criteria":
        """Criteria that measure this one first, on the same episodes and in the same stages."""
        return Criteria(
            reading="",
            seconds=self.seconds,
            criteria=[criterion.model_copy(update={"required": True})],
            stages=self.stages if criterion.stage else [],
            code=f"{code}\n\n{self.code}" if code and criterion.stage else code or self.code,
        )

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
        whole = _merged(dict(self), dict(before), dict(after)) | {"criteria": list(merged.values())}
        if len({tuple(stage.name for stage in each.stages) for each in (self, before, after)}) == 1:
            versions = zip(self.stages, before.stages, after.stages, strict=True)
            whole["stages"] = [_merged(*map(dict, stage)) for stage in versions]
        return Criteria(**whole)


def _merged(mine: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    sources = {key: mine if before.get(key) == after.get(key) else after for key in after | mine}
    return {key: source[key] for key, source in sources.items() if key in source}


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
        criterion.stage and f"in stage {criterion.stage}",
    ]
    text = " ".join(filter(None, words)).replace("_", " ").replace(" °", "°")
    return f"{text[0].upper()}{text[1:399]}."
