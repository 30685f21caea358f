"""Sweeps: starting, stopping and comparing them, and their pages. Each runs in a detached process."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, get_args

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, File, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from p2p import sweeps
from p2p.dashboard.access import MAX_BODY_BYTES
from p2p.dashboard.common import (
    NO_NULL,
    RETRY_MS,
    Body,
    PageNumber,
    TheFeed,
    models_and_nodes,
    offered_nodes,
    page_of,
    parse_request,
)
from p2p.dashboard.filters import moment
from p2p.dashboard.templating import render
from p2p.dashboard.urls import file_url, poster_url
from p2p.errors import InputError
from p2p.settings import Settings
from p2p.store.database import UnknownSession
from p2p.sweeps import record, results
from p2p.sweeps.files import Clip, as_csv, as_html
from p2p.sweeps.plan import DEFAULT_CORES
from p2p.sweeps.rates import (
    GROUPINGS,
    OUTCOMES,
    PASSES,
    RATE_NAMES,
    Comparison,
    Grouping,
    Row,
    compare,
    tallies,
    tally,
)
from p2p.sweeps.results import Brief, Sweep, is_stopping

api = APIRouter(prefix="/sweeps", tags=["Sweeps"])
pages = APIRouter(prefix="/sweeps")

POLL_SECONDS, BEAT_SECONDS = 0.5, 3
BAD_INPUT_CODE = 2
NO_FOLDER = (
    "An upload has no folder to start from, so give a robot's file by its full path on the server, "
    "and run a suite with clips from a terminal."
)
SWEEPS_PER_PAGE, CASES_PER_PAGE, PAIRS_PER_PAGE = 50, 60, 50


class CaseFilters(BaseModel):
    """`arm` narrows the whole page, and the rest only the grid."""

    arm: str = ""
    q: str = Field("", max_length=200)
    outcome: str = ""
    robot: str = ""
    category: str = ""
    difficulty: str = ""
    page: int = Field(1, ge=1)

    def select(self, rows: Sequence[Row]) -> list[Row]:
        """Those that are running come first."""
        names = ("outcome", "robot", "category", "difficulty")
        found = [
            row
            for row in rows
            if all(getattr(self, name) in ("", getattr(row, name)) for name in names)
            and all(word in row.instruction.casefold() for word in self.q.casefold().split())
        ]
        return sorted(found, key=lambda row: row.status != "running")


def clips_of(rows: Sequence[Row]) -> dict[int, Clip]:
    return {
        row.case: Clip(file_url(row.session, row.video), poster_url(row.session, row.video))
        for row in rows
        if row.session and row.video
    }


def comparable_sides(everything: Sequence[Sweep]) -> dict[str, str]:
    """What can be compared, with a name for each: a whole sweep as `ID`, and one of its arms as `ID.N`."""
    names = {}
    for sweep in everything:
        several, title = len(sweep.arms) > 1, f"{sweep.name}, {moment(sweep.created)}"
        names[f"{sweep.id}"] = (
            f"{title}: {'every arm' if several else sweep.arms[0]}; {sweep.budget} ({sweep.id})"
        )
        for number, arm in enumerate(sweep.arms if several else (), 1):
            names[f"{sweep.id}.{number}"] = f"{title}: {arm} ({sweep.id})"
    return names


def rows_of_side(side: str) -> list[Row]:
    sweep_id, _, number = side.partition(".")
    sweep = sweeps.show(sweep_id)
    arms = {str(number): arm for number, arm in enumerate(sweep.arms, 1)}
    if number and number not in arms:
        raise InputError(f"Sweep {sweep.id} has no arm {number!r}. It has {len(arms)}.")
    return [row for row in sweep.cases if not number or row.arm == arms[number]]


Text = Annotated[str, Field(max_length=1000, pattern=NO_NULL)]
Bundled = Literal["quick", "full", "robots"]


class SweepControls(Body):
    """These may change when a sweep goes on. What is null stays as it is, and `none` lifts it."""

    max_cost: float | Literal["none"] | None = None
    """In USD, for the whole sweep."""
    gate: float | Literal["none"] | None = None
    """The pass rate, from 0 to 1, that a stage needs."""
    parallel: int | Literal["none"] | None = None
    """How many cases run at once."""
    nodes: list[Text] | None = Field(None, min_length=1, max_length=100)
    cluster: Text | None = None
    """The address of a Dask scheduler that you trust, in place of nodes."""

    def flags(self) -> list[str]:
        flags = []
        for name, value in self.model_dump(exclude={"suite"}, exclude_defaults=True).items():
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            flags.append(f"--{name.replace('_', '-')}" + f"={text}" * (value is not True))
        return flags


class NewSweep(SweepControls):
    """A list may also be text with commas, as on the command line."""

    suite: Bundled | None = None
    dry_run: bool = False
    env: list[Text] | Text | None = None
    category: list[Text] | Text | None = None
    difficulty: list[Text] | Text | None = None
    lines: list[int] | Text | None = None
    match: Text | None = None
    seeds: list[int] | Text | None = None
    model: list[Text] | Text | None = None
    vision_model: Text | None = None
    iterations: list[int] | Text | None = None
    minutes: list[float] | Text | None = None
    steps: list[int] | Text | None = None
    case_cost: float | None = None
    cores: int | None = None
    triage: Literal["auto", "off"] | None = None
    stages: int | Text | None = None
    """A number, or `difficulty`."""


Side = Annotated[str, Query(description="A sweep's id, or `ID.N` for its Nth arm.")]


def _sweep(id: str) -> Sweep:
    return sweeps.show(id)


TheSweep = Annotated[Sweep, Depends(_sweep)]


@api.get("")
def list_sweeps(deleted: bool = False) -> list[Brief]:
    """Newest first."""
    return [Brief(**dict(sweep)) for sweep in sweeps.list(deleted=deleted)]


@api.post("", status_code=201)
def start_sweep(request: NewSweep) -> Sweep:
    """Start a sweep of a bundled suite. With `dry_run`, only list its cases."""
    if request.suite is None:
        raise InputError("Choose a bundled suite, or a CSV file.")
    return _bench([request.suite, *request.flags()])


@api.post("/with-csv", status_code=201)
def start_sweep_with_csv(
    request: Annotated[str, Form(description="A NewSweep with no suite, as JSON.")],
    csv: Annotated[UploadFile, File(description="env_id,instruction,category,difficulty")],
) -> Sweep:
    """Start a sweep of your own intents."""
    parsed = parse_request(NewSweep, request)
    if parsed.suite:
        raise InputError("Give a bundled suite or a CSV file, not both.")
    stem = re.sub(r"[^\w ()-]", "_", PureWindowsPath(csv.filename or "").stem)[:60].lstrip("- ")
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        (file := Path(folder, f"{stem or 'suite'}.csv")).write_bytes(csv.file.read())
        try:
            return _bench([file.name, *parsed.flags()], folder)
        except InputError as error:
            if (temporary := f"{Path(folder).resolve()}/") not in str(error):
                raise
            raise InputError(f"{str(error).replace(temporary, '')}\n{NO_FOLDER}") from error


@api.get("/events", response_class=EventSourceResponse)
async def follow_sweeps(request: Request) -> AsyncIterator[ServerSentEvent]:
    """A message whenever a sweep changes, and every few seconds while one runs."""
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    seen: object = None
    revised, looked = None, None
    while not request.app.state.stopping():
        marks = await run_sync(lambda: [results.change_marker(folder) for folder in record.folders()])
        if looked != (beat := time.monotonic() // BEAT_SECONDS):
            looked, revised = beat, await run_sync(results.revision_marker)
        if seen != (state := (marks, revised, beat if any(held for held, _ in marks) else None)):
            seen = state
            yield ServerSentEvent(id=str(now := time.time_ns()), data=now)
        await anyio.sleep(POLL_SECONDS)


@api.get("/comparison")
def compare_sweeps(a: Side, b: Side) -> Comparison:
    """Two sweeps, or arms of them, on the intents that both have attempted."""
    return compare(rows_of_side(a), rows_of_side(b))


@api.get("/{id}")
def show_sweep(sweep: TheSweep) -> Sweep:
    """Its results so far."""
    return sweep


@api.get("/{id}/{file}", response_class=Response)
def download_sweep(sweep: TheSweep, file: Literal["report.html", "results.csv", "results.json"]) -> Response:
    """Its results so far, as a file."""
    forms = {"report.html": as_html, "results.csv": as_csv}
    content = forms[file](sweep) if file in forms else sweep.model_dump_json(indent=2)
    headers = {"Content-Disposition": f'attachment; filename="{sweep.id}-{file}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


@api.post("/{id}/stop")
def stop_sweep(id: str) -> Sweep:
    """Ask it to stop at its sessions' next checkpoints."""
    return sweeps.stop(id, wait=False)


@api.post("/{id}/resume")
def resume_sweep(sweep: TheSweep, body: SweepControls | None = None) -> Sweep:
    """Go on with every case that is not settled."""
    if sweep.status == "running":
        raise HTTPException(409, f"Sweep {sweep.id} is running.")
    body = body or SweepControls()
    if (
        sweep.status == "capped"
        and isinstance(body.max_cost, float)
        and body.max_cost <= (sweep.controls.max_cost or 0.0)
    ):
        raise InputError(
            f"--max-cost must be over {sweep.controls.max_cost:g}, which is used up, or lift that limit."
        )
    # An overrule or a retry may lift a stage over the gate as it is.
    same_rates = not any(row.steered or row.status == "crashed" for row in sweep.cases)
    if (
        sweep.status == "gated"
        and same_rates
        and isinstance(body.gate, float)
        and body.gate >= (sweep.controls.gate or 0.0)
    ):
        raise InputError(
            f"--gate must be under {sweep.controls.gate:g}, which stopped it, or lift that limit."
        )
    return _bench([f"--resume={sweep.id}", *body.flags()])


@api.delete("/{id}", status_code=204)
def delete_sweep(id: str) -> None:
    """Take it off the list, until `restore`. Its sessions stay."""
    sweeps.delete(id)


@api.post("/{id}/restore")
def restore_sweep(id: str) -> Sweep:
    """Undo a delete."""
    return sweeps.restore(id)


def _bench(arguments: Sequence[str], folder: str | None = None) -> Sweep:
    """Run `p2p bench --detach`, which reads lists such as `0-2,7`, and raise its refusal here."""
    command = [sys.executable, "-P", "-m", "p2p", "bench", *arguments, "--detach", "--json"]
    env = os.environ | {"P2P_HOME": str(Settings().home)}  # a relative one would lie in `folder`
    ran = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=folder, env=env
    )
    if ran.returncode:
        said = f"\n{ran.stderr}".rpartition("\nError: ")[2].strip()
        raise InputError(said) if ran.returncode == BAD_INPUT_CODE else RuntimeError(said)
    return Sweep.model_validate_json(ran.stdout)


@pages.get("")
def sweeps_page(request: Request, page: PageNumber = 1) -> Response:
    found = sweeps.list()
    shown = page_of(found, page, SWEEPS_PER_PAGE)
    return render(
        request,
        "sweeps/list.html",
        sweeps=found,
        deleted=sweeps.list(deleted=True),
        page=shown,
        outcomes=OUTCOMES,
    )


@pages.get("/new")
def new_sweep_page(request: Request) -> Response:
    return render(
        request,
        "sweeps/new.html",
        default_cores=DEFAULT_CORES,
        most_bytes=MAX_BODY_BYTES,
        **models_and_nodes(),
    )


@pages.get("/compare")
def comparison_page(request: Request, a: str = "", b: str = "", page: PageNumber = 1) -> Response:
    """With no choice made, B is the newest, and A the one before it."""
    sides = comparable_sides(sweeps.list())
    single = [side for side in sides if f"{side}.1" not in sides]
    b = b or next((side for side in single if side != a), "")
    a = a or next((side for side in single if side != b), "")
    if not (a and b):
        return render(request, "sweeps/compare.html", comparison=None)
    rows = rows_of_side(a), rows_of_side(b)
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
        clips=[clips_of(side) for side in rows],
        outcomes=OUTCOMES,
    )


@pages.get("/{id}")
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
        clips=clips_of(page.items),
        nodes=offered_nodes(),
        live=live,
        stopping=sweep.status == "running" and is_stopping(str(sweep.id)),
        outcomes=OUTCOMES,
    )
