"""The one interface behind which the built-in author and a model write criteria and rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from p2p.judges.criteria import Criteria
from p2p.store.events import Edit


@dataclass(frozen=True)
class Draft:
    source: str
    edit: Edit
    rationale: str


class Author(Protocol):
    """A `check` raises `Rejected` with what is wrong. The author reads the session's history itself."""

    def criteria(self, check: Callable[[Criteria], None]) -> Criteria: ...

    def rewards(self, count: int, check: Callable[[Sequence[Draft]], None]) -> Sequence[Draft]:
        """From 1 to `count` candidates for the next iteration: edits of the best one, if there is one."""
