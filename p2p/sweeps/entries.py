"""What a sweep's log holds. For each case, the last entry stands."""

import time
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from p2p.sweeps.plan import Controls, Frozen

SweepStatus = Literal["planned", "running", "finished", "gated", "capped", "stopped", "interrupted"]
CaseStatus = Literal[
    "passed",
    "not_passed",
    "refused",
    "crashed",
    "unavailable",
    "gated",
    "capped",
    "interrupted",
    "running",
    "pending",
]
Checked = Literal["passed", "failed", "not_run", "error", "outdated", "none"]
SETTLED = ("passed", "not_passed", "refused")
"""A sweep that goes on runs every other case again."""
ATTEMPTED = (*SETTLED, "crashed")
"""The cases that rates are taken over."""
OPEN = ("interrupted", "running", "pending")


class Entry(Frozen):
    time: float = Field(default_factory=time.time)


class Began(Entry):
    """A process took the sweep up, for the first time or again."""

    kind: Literal["began"] = "began"
    controls: Controls
    machine: str
    versions: dict[str, str]


class Sized(Entry):
    """How many cases run at once."""

    kind: Literal["sized"] = "sized"
    lanes: int


class Ended(Entry):
    kind: Literal["ended"] = "ended"
    status: SweepStatus
    reason: str = ""


class Result(Frozen):
    """Where a case stands. A figure that was never measured is None."""

    case: int
    status: CaseStatus = "pending"
    """`passed` and `not_passed` are the session's own word."""
    reason: str = ""
    reference: Checked = "none"
    """`not_run`: there is a check, but no policy for it. `error`: the check itself broke.
    `outdated`: it checked another policy than the one that an overrule has made the best."""
    reference_episodes: int | None = None
    reference_passes: int | None = None
    reference_reasons: tuple[str, ...] = ()
    score: float | None = None
    seconds: float | None = None
    env_steps: int | None = None
    cost_usd: float | None = None
    iterations: int | None = None
    session: str | None = None
    video: str | None = None
    """Relative to the session's folder."""
    evaluation: str | None = None
    """That of the policy which the reference check read."""
    steered: bool = False
    """A person had a hand in this result: a correction, an edit, another budget or an overrule."""
    later: Literal["continued", "deleted"] | None = None
    """What became of its session once the case was settled. Neither changes the result."""

    @property
    def settled(self) -> bool:
        return self.status in SETTLED and self.reference not in ("error", "outdated")


class Reached(Entry):
    kind: Literal["reached"] = "reached"
    result: Result


class Revised(Entry):
    """A settled case after an overrule, kept here because its session may be deleted."""

    kind: Literal["revised"] = "revised"
    result: Result


AnyEntry = Began | Sized | Reached | Revised | Ended
ENTRY: TypeAdapter[AnyEntry] = TypeAdapter(Annotated[AnyEntry, Field(discriminator="kind")])
