"""A session's page and its panels. To add a tab, write its template and list it in `TABS`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from p2p.dashboard.common import TheFeed, TheIteration, TheSession, iteration_of, offered_nodes, page_of
from p2p.dashboard.routes.robots import RobotNotes
from p2p.dashboard.routes.robustness import robustness_of
from p2p.dashboard.routes.triage import DEFAULT_LIMITS, pending_fix_of
from p2p.dashboard.templating import PANELS, render
from p2p.dashboard.views import SessionView, outcome_of
from p2p.envs.errors import EnvError
from p2p.judges.measures import LIBRARY
from p2p.store.feed import Feed

pages = APIRouter()

ITERATIONS_PER_PAGE, CALLS_PER_PAGE, CASES_PER_PAGE = 15, 50, 5


@dataclass(frozen=True)
class LineageNode:
    number: int
    column: int
    row: int
    parent: "LineageNode | None"
    leads_to_best: bool


def lay_out(parents: Mapping[int, int | None], best: int | None) -> list[LineageNode]:
    """The tree of iterations: a column per generation, and the way to the best on the top row.

    `parents` maps each iteration to the one that it started from. No two nodes or edges overlap.
    """
    lineage = set()
    while best:
        lineage.add(best)
        best = parents[best]
    children = defaultdict(list)
    for number in sorted(parents, key=lambda number: (number not in lineage, number)):
        children[parents[number]].append(number)

    nodes: list[LineageNode] = []
    last_row: dict[int, int] = defaultdict(lambda: -1)
    # A stack, since a chain of 1,000 iterations is too deep to recurse.
    waiting: list[tuple[int, LineageNode | None]] = [(number, None) for number in reversed(children[None])]
    while waiting:
        number, parent = waiting.pop()
        chain, column = [number], parent.column + 1 if parent else 0
        while children[chain[-1]]:
            chain.append(children[chain[-1]][0])
        row = 1 + max(last_row[column + step] for step in range(len(chain)))
        for step, link in enumerate(chain):
            parent = LineageNode(link, column + step, row, parent, link in lineage)
            nodes.append(parent)
            last_row[parent.column] = row
            waiting += [(child, parent) for child in reversed(children[link][1:])]
    return nodes


class PageQuery(BaseModel):
    tab: str = "timeline"
    page: int = Field(1, ge=1)
    iteration: int | None = None
    """Show the page of the timeline that holds it."""
    a: int | None = None
    b: int | None = None


@dataclass(frozen=True)
class TabRequest:
    feed: Feed
    session: SessionView
    query: PageQuery


@dataclass(frozen=True)
class Tab:
    title: str
    template: str
    context: Callable[[TabRequest], dict[str, Any]] = lambda asked: {}
    """What its template needs besides `session`."""
    applies: Callable[[SessionView], bool] = lambda session: True


def _timeline(asked: TabRequest) -> dict[str, Any]:
    iterations, number = asked.session.iterations, asked.query.page
    if asked.query.iteration is not None:
        wanted = iteration_of(asked.session, asked.query.iteration)
        number = (len(iterations) - wanted.number) // ITERATIONS_PER_PAGE + 1
    return {"page": page_of(iterations[::-1], number, ITERATIONS_PER_PAGE)}


def _lineage(asked: TabRequest) -> dict[str, Any]:
    session = asked.session
    parents = {iteration.number: iteration.proposed.parent for iteration in session.iterations}
    nodes = lay_out(parents, session.best.number if session.best else None)
    return {"nodes": nodes, "forks": asked.feed.forks(session.id)}


def _compare(asked: TabRequest) -> dict[str, Any]:
    """Unless two are chosen: the best, beside the newest other one."""
    session, query = asked.session, asked.query
    judged = [iteration for iteration in session.iterations if iteration.verdict]
    if len(judged) < 2:
        return {"judged": judged, "sides": [], "findings": []}
    a, b = sorted(iteration.number for iteration in sorted(judged, key=lambda it: it.is_best)[-2:])
    sides = [iteration_of(session, number) for number in (query.a or a, query.b or b)]
    found = [{f.name: f for f in side.verdict.findings} if side.verdict else {} for side in sides]
    findings = [
        (finding, [side.get(name) for side in found]) for name, finding in (found[0] | found[1]).items()
    ]
    return {"judged": judged, "sides": sides, "findings": findings}


def _calls(asked: TabRequest) -> dict[str, Any]:
    numbered = list(enumerate(asked.session.history.calls, 1))
    return {"page": page_of(numbered[::-1], asked.query.page, CALLS_PER_PAGE)}


def _triage(asked: TabRequest) -> dict[str, Any]:
    return {"page": page_of(asked.session.triage.cases[::-1], asked.query.page, CASES_PER_PAGE)}


def _robot(asked: TabRequest) -> dict[str, Any]:
    try:
        robot = asked.session.env.describe()
    except EnvError as error:
        return {"problem": str(error)}
    return {"problem": "", "robot": robot, "described": RobotNotes.of(robot)}


def _deploy(asked: TabRequest) -> dict[str, Any]:
    return {"report": robustness_of(asked.session)}


def _judged(session: SessionView) -> bool:
    return session.summary.kind == "run"


TABS = {
    "timeline": Tab("Timeline", "session/timeline.html", _timeline),
    "compare": Tab("Compare", "session/compare.html", _compare, _judged),
    "lineage": Tab("Lineage", "session/lineage.html", _lineage, _judged),
    "criteria": Tab("Criteria", "session/criteria.html", applies=_judged),
    "robot": Tab("Robot", "session/robot.html", _robot, lambda session: session.in_mujoco),
    "deploy": Tab(
        "Deploy", "session/deploy.html", _deploy, lambda session: session.in_mujoco and bool(session.best)
    ),
    "triage": Tab("Triage", "session/triage.html", _triage),
    "calls": Tab("Model calls", "session/calls.html", _calls, _judged),
    "details": Tab("Details", "session/details.html"),
}


@pages.get("/sessions/{id}")
def session_page(
    request: Request, feed: TheFeed, session: TheSession, query: Annotated[PageQuery, Query()]
) -> Response:
    if query.tab not in TABS:
        raise HTTPException(404, f"There is no tab {query.tab!r}. There are: {', '.join(TABS)}.")
    section = TABS[query.tab]
    return render(
        request,
        "session.html",
        session=session,
        outcome=outcome_of(session),
        question=pending_fix_of(session),
        limits=DEFAULT_LIMITS,
        tabs={name: tab.title for name, tab in TABS.items() if tab.applies(session) or tab is section},
        tab=query.tab,
        section=section,
        measures=LIBRARY,
        offered_nodes=offered_nodes(),
        **section.context(TabRequest(feed, session, query)),
    )


@pages.get("/sessions/{id}/iterations/{number}/{panel}")
def iteration_panel(request: Request, iteration: TheIteration, panel: str) -> Response:
    if panel not in PANELS:
        raise HTTPException(404, f"There is no panel {panel!r}. There are: {', '.join(PANELS)}.")
    return render(request, f"iteration/{panel}.html", it=iteration, session=iteration.session)


@pages.get("/sessions/{id}/calls/{number}")
def call_panel(request: Request, session: TheSession, number: int) -> Response:
    if not 1 <= number <= len(session.history.calls):
        raise HTTPException(404, f"Session {session.id} has no model call {number}.")
    return render(request, "session/call.html", call=session.history.calls[number - 1])
