"""What a set of cases adds up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import Literal

from pydantic import BaseModel, computed_field

from p2p.sweeps.entries import ATTEMPTED, Result
from p2p.sweeps.plan import Intent, by_difficulty
from p2p.sweeps.rates import Rate, rate_of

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
# What a pass rate may be called, by whose word it rests on.
RATE_NAMES: dict[Basis, str] = {"reference": "truly passed", "mixed": "passed", "sessions": "said passed"}


class Row(Result, Intent):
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
        """One of `OUTCOMES`: the session's word and the reference's, together."""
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
    """Of every case attempted: by the reference check where there is one, else by the session's word."""
    passed_accepted: Rate | None
    """The same without the refusals."""
    basis: Basis
    """Whether a reference check stands behind all of `passed`, some of it or none."""
    true_pass: Rate | None
    """Of the cases with a reference check only. Refusals and crashes count as failures."""
    true_pass_accepted: Rate | None
    """The same without the refusals."""
    said_passed: Rate | None
    """By the sessions' own word, of the cases with a reference check or without."""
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
        passed=passing(attempted),
        passed_accepted=passing(accepted),
        basis=basis_of(attempted),
        true_pass=_truly(attempted),
        true_pass_accepted=_truly(accepted),
        said_passed=_said(attempted),
        said_passed_accepted=_said(accepted),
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


def passing(rows: Sequence[Row]) -> Rate | None:
    """By the reference where there is one, and else by the session's own word."""
    return rate_of((row.key, row.outcome in PASSES) for row in rows if row.status in ATTEMPTED)


def basis_of(attempted: Sequence[Row]) -> Basis:
    checkable = {row.checkable for row in attempted}
    return "mixed" if len(checkable) != 1 else "reference" if True in checkable else "sessions"


def _truly(rows: Sequence[Row]) -> Rate | None:
    return rate_of((row.key, row.outcome == "true_pass") for row in rows if row.checkable)


def _said(rows: Sequence[Row]) -> Rate | None:
    return rate_of((row.key, row.status == "passed") for row in rows)


def _effort(rows: Sequence[Row], combine: Callable[[list[float]], float]) -> Effort:
    ran = [row for row in rows if row.seconds is not None]
    priced = all(row.cost_usd is not None for row in ran)
    return Effort(
        seconds=round(combine([row.seconds or 0.0 for row in ran]), 2),
        env_steps=round(combine([row.env_steps or 0 for row in ran])),
        cost_usd=round(combine([row.cost_usd or 0.0 for row in ran]), 6) if priced else None,
    )
