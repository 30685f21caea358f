"""The tabs of a session's page. To add one, write its template and list it in `SECTIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from p2p.dashboard.library import iteration_of
from p2p.dashboard.lineage import lay_out
from p2p.dashboard.searching import page_of
from p2p.dashboard.views import SessionView
from p2p.store.feed import Feed
from p2p.triage_agent.events import triage_of

ITERATIONS_PER_PAGE, CALLS_PER_PAGE, CASES_PER_PAGE = 15, 50, 5


class Choices(BaseModel):
    """The page's query."""

    tab: str = "timeline"
    page: int = Field(1, ge=1)
    iteration: int | None = None
    """Show the page of the timeline that holds it."""
    a: int | None = None
    b: int | None = None


@dataclass(frozen=True)
class Asked:
    feed: Feed
    session: SessionView
    choices: Choices


@dataclass(frozen=True)
class Section:
    title: str
    template: str
    context: Callable[[Asked], dict[str, Any]] = lambda asked: {}
    """What its template needs besides `session`."""
    applies: Callable[[SessionView], bool] = lambda session: True


def _timeline(asked: Asked) -> dict[str, Any]:
    iterations, number = asked.session.iterations, asked.choices.page
    if asked.choices.iteration is not None:
        wanted = iteration_of(asked.session, asked.choices.iteration)
        number = (len(iterations) - wanted.number) // ITERATIONS_PER_PAGE + 1
    return {"page": page_of(iterations[::-1], number, ITERATIONS_PER_PAGE)}


def _lineage(asked: Asked) -> dict[str, Any]:
    session = asked.session
    parents = {iteration.number: iteration.proposed.parent for iteration in session.iterations}
    nodes = lay_out(parents, session.best.number if session.best else None)
    return {"nodes": nodes, "forks": asked.feed.forks(session.id)}


def _compare(asked: Asked) -> dict[str, Any]:
    """Unless two are chosen: the best, beside the newest other one."""
    session, choices = asked.session, asked.choices
    judged = [iteration for iteration in session.iterations if iteration.verdict]
    if len(judged) < 2:
        return {"judged": judged, "sides": [], "findings": []}
    a, b = sorted(iteration.number for iteration in sorted(judged, key=lambda it: it.is_best)[-2:])
    sides = [iteration_of(session, number) for number in (choices.a or a, choices.b or b)]
    found = [{f.name: f for f in side.verdict.findings} if side.verdict else {} for side in sides]
    findings = [
        (finding, [side.get(name) for side in found]) for name, finding in (found[0] | found[1]).items()
    ]
    return {"judged": judged, "sides": sides, "findings": findings}


def _calls(asked: Asked) -> dict[str, Any]:
    numbered = list(enumerate(asked.session.history.calls, 1))
    return {"page": page_of(numbered[::-1], asked.choices.page, CALLS_PER_PAGE)}


def _triage(asked: Asked) -> dict[str, Any]:
    return {"page": page_of(triage_of(asked.session.history).cases[::-1], asked.choices.page, CASES_PER_PAGE)}


def _judged(session: SessionView) -> bool:
    return session.summary.kind == "run"


SECTIONS = {
    "timeline": Section("Timeline", "session/timeline.html", _timeline),
    "compare": Section("Compare", "session/compare.html", _compare, _judged),
    "lineage": Section("Lineage", "session/lineage.html", _lineage, _judged),
    "criteria": Section("Criteria", "session/criteria.html", applies=_judged),
    "triage": Section("Triage", "session/triage.html", _triage),
    "calls": Section("Model calls", "session/calls.html", _calls, _judged),
    "details": Section("Details", "session/details.html"),
}
