"""Searching, filtering and paging the sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from p2p.store.events import Status
from p2p.store.summary import Summary

Item = TypeVar("Item")


class Filters(BaseModel):
    q: str = Field("", max_length=200, description="Words, all of which must occur, in any letter case.")
    status: Status | Literal["deleted", ""] = ""
    env: str = ""
    model: str = ""
    sort: Literal["newest", "oldest", "score"] = "newest"
    page: int = Field(1, ge=1)
    per_page: int = Field(50, ge=1, le=1000)

    def select(self, newest_first: Sequence[Summary]) -> list[Summary]:
        words = self.q.casefold().split()
        found = [
            summary
            for summary in newest_first
            if self.status in ("", "deleted", summary.status)
            and self.env in ("", summary.env)
            and self.model in ("", summary.model)
            and all(word in _searched(summary) for word in words)
        ]
        if self.sort == "score":
            # The score of a `train` session is a return, which no judge's score compares with.
            found.sort(key=lambda s: (s.kind == "train", s.score is None, -(s.score or 0.0)))
        return found[::-1] if self.sort == "oldest" else found


def _searched(summary: Summary) -> str:
    corrections = (correction.text for correction in summary.corrections)
    texts = (summary.id, summary.title, summary.intent, summary.env, summary.model, *corrections)
    return "\n".join(texts).casefold()


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    number: int
    pages: int
    total: int


def page_of(items: Sequence[Item], number: int, size: int) -> Page[Item]:
    """Past the end it is the last page, as after deleting all that a page held."""
    pages = max(-(-len(items) // size), 1)
    number = min(number, pages)
    return Page(items[(number - 1) * size : number * size], number, pages, len(items))
