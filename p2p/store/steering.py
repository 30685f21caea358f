"""The events by which a person directs a session. Any process may write them, at any moment."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from p2p.judges.criteria import Criteria, Criterion
from p2p.training.results import DryRun

MAX_REMARK_CHARACTERS, MAX_TITLE_CHARACTERS = 1000, 200


class Direction(BaseModel):
    model_config = ConfigDict(frozen=True)


class Requested(Direction):
    kind: Literal["requested"] = "requested"
    action: Literal["cancel", "pause"]


class Steered(Direction):
    kind: Literal["steered"] = "steered"
    text: str = Field(min_length=1, max_length=MAX_REMARK_CHARACTERS)


class RewardEdited(Direction):
    """It becomes the next iteration's only candidate."""

    kind: Literal["reward_edited"] = "reward_edited"
    source: str
    dry_run: DryRun


class CriteriaEdited(Direction):
    """They become the next version, unless a null rollout passes them."""

    kind: Literal["criteria_edited"] = "criteria_edited"
    criteria: Criteria


class Overruled(Direction):
    kind: Literal["overruled"] = "overruled"
    iteration: int
    version: int
    """Of the criteria. A pass lapses when they change, and a fail stands."""
    passed: bool
    note: str = Field(max_length=MAX_REMARK_CHARACTERS)


class PauseSet(Direction):
    """Whether to pause after every iteration."""

    kind: Literal["pause_set"] = "pause_set"
    on: bool


class Renamed(Direction):
    kind: Literal["renamed"] = "renamed"
    title: str = Field(max_length=MAX_TITLE_CHARACTERS)


class Deleted(Direction):
    """Hides the session from lists, or brings it back."""

    kind: Literal["deleted"] = "deleted"
    deleted: bool


DirectionEvent = (
    Requested | Steered | RewardEdited | CriteriaEdited | Overruled | PauseSet | Renamed | Deleted
)


class Understanding(BaseModel):
    """How a correction became a change to the criteria."""

    model_config = ConfigDict(frozen=True)

    number: int
    reading: str
    enforced_by: dict[int, list[str]]
    """The names of the criteria that enforce this correction, and any earlier one for which they changed."""
    overrides: list[int] = []
    measured: dict[str, float] = {}
    """What the policy did when the person spoke, to which a word such as "faster" is relative."""


@dataclass
class Correction:
    """A `Steered` and what became of it. They are numbered from 1."""

    number: int
    text: str
    time: float
    understanding: Understanding | None = None
    version: int | None = None
    """The first version of the criteria that enforces it."""
    criteria: list[str] = field(default_factory=list)
    refusal: str | None = None
    overridden_by: int | None = None
    demands: list[Criterion] = field(default_factory=list)
    """Its `criteria`, as they were before any edit by hand."""
    edited_away: bool = False
    """An edit by hand has loosened or removed one of them."""
    later_edits: list[tuple[Criteria, Criteria]] = field(default_factory=list)
    """The criteria before and after each edit by hand that was made while it waited."""

    @property
    def waiting(self) -> bool:
        return self.understanding is None and self.refusal is None

    @property
    def standing(self) -> bool:
        return self.understanding is not None and self.overridden_by is None and not self.edited_away

    def take_demands(self, criteria: Criteria) -> None:
        if not self.edited_away:
            self.demands = [criterion for criterion in criteria.criteria if criterion.name in self.criteria]

    def check_demands(self, edited: Criteria) -> None:
        self.edited_away = not all(
            any(kept.implies(asked) and kept.required >= asked.required for kept in edited.criteria)
            for asked in self.demands
        )
