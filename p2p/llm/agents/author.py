"""The one interface behind which the built-in author and a model write criteria and rewards."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria
from p2p.store.events import Edit
from p2p.store.steering import Correction, Understanding


@dataclass(frozen=True)
class Draft:
    """A proposed reward file, not yet checked."""

    source: str
    edit: Edit
    rationale: str


def digest_of(source: str) -> str:
    """What a plan knows its reward file by."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


class Misunderstood(Exception):
    """A correction that cannot be made into criteria. The message tells the person why."""


class Evidence(Protocol):
    """What an author may find out about criteria before it commits to them. Both raise `Rejected`."""

    def check(self, criteria: Criteria) -> None:
        """Reject criteria that cannot be used."""

    def measure(self, criteria: Criteria) -> CodeReport | None:
        """Apply them to the policy that the person corrected. None if nothing has been trained."""


class Author(Protocol):
    """A `check` raises `Rejected` with what is wrong. The author reads the session's history itself."""

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria: ...

    def amend(self, correction: Correction, evidence: Evidence) -> tuple[Criteria, Understanding]:
        """The current criteria, changed to enforce the correction. Raises `Misunderstood`."""

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        """From 1 to `count` candidates for the next iteration: edits of the best one, if there is one."""
