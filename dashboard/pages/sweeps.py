"""The list of sweeps, the form for a new one, a sweep's page, and two side by side."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, get_args

from fastapi import APIRouter, Query, Request, Response

from p2p import sweeps
from p2p.dashboard import sweep_views
from p2p.dashboard.api.sweeps import TheSweep
from p2p.dashboard.guard import MAX_BODY_BYTES
from p2p.dashboard.library import TheFeed
from p2p.dashboard.pages.offers import models_and_nodes
from p2p.dashboard.searching import page_of
from p2p.dashboard.sweep_views import CaseFilters
from p2p.dashboard.templating import render
from p2p.store.database import UnknownSession
from p2p.sweeps.comparing import GROUPINGS, compare
from p2p.sweeps.keeping import is_stopping
from p2p.sweeps.plan import DEFAULT_CORES
from p2p.sweeps.tally import OUTCOMES, PASSES, RATE_NAMES, Grouping, tallies, tally

router = APIRouter(prefix="/sweeps")
SWEEPS_PER_PAGE, CASES_PER_PAGE, PAIRS_PER_PAGE = 50, 60, 50


@router.get("")
def listing(request: Request, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    found = sweeps.list()
    shown = page_of(found, page, SWEEPS_PER_PAGE)
    return render(request, "sweeps/list.html", sweeps=found, page=shown, outcomes=OUTCOMES)


@router.get("/new")
def new_sweep(request: Request) -> Response:
    return render(
        request,
        "sweeps/new.html",
        default_cores=DEFAULT_CORES,
        most_bytes=MAX_BODY_BYTES,
        **models_and_nodes(),
    )


@router.get("/compare")
def comparison(request: Request, a: str = "", b: str = "", page: Annotated[int, Query(ge=1)] = 1) -> Response:
    """With no choice made, B is the newest, and A the one before it."""
    sides = sweep_views.sides(sweeps.list())
    single = [side for side in sides if f"{side}.1" not in sides]
    b = b or next((side for side in single if side != a), "")
    a = a or next((side for side in single if side != b), "")
    if not (a and b):
        return render(request, "sweeps/compare.html", comparison=None)
    rows = sweep_views.rows_of_side(a), sweep_views.rows_of_side(b)
    compared = compare(*rows)
    return render(
        request,
        "sweeps/compare.html",
        comparison=compared,
        sides=sides,
        passes=PASSES,
        rate_name=RATE_NAMES[compared.basis],
        chosen={"a": a, "b": b},
        page=page_of(compared.intents, page, PAIRS_PER_PAGE),
        clips=[sweep_views.clips_of(side) for side in rows],
        outcomes=OUTCOMES,
    )


@router.get("/{id}")
def sweep_page(
    request: Request, feed: TheFeed, sweep: TheSweep, filters: Annotated[CaseFilters, Query()]
) -> Response:
    rows = [row for row in sweep.cases if filters.arm in ("", row.arm)]
    page, live = page_of(filters.select(rows), filters.page, CASES_PER_PAGE), {}
    for row in page.items:
        if row.status == "running" and row.session:
            with suppress(UnknownSession):
                live[row.case] = feed.summary(row.session)
    by = (
        {by: tallies(rows, by) for by in get_args(Grouping)} | {"arm": sweep.by["arm"]}
        if filters.arm
        else sweep.by
    )
    return render(
        request,
        "sweeps/sweep.html",
        sweep=sweep,
        total=tally(filters.arm, rows) if filters.arm else sweep.total,
        by=by,
        filters=filters,
        counts={name: Counter(getattr(row, name) for row in rows) for name in ("outcome", *GROUPINGS)},
        page=page,
        clips=sweep_views.clips_of(page.items),
        live=live,
        stopping=sweep.status == "running" and is_stopping(str(sweep.id)),
        outcomes=OUTCOMES,
    )
