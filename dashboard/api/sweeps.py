"""Sweeps. Each runs in a `p2p bench` process of its own, which outlives the server."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, File, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.sse import EventSourceResponse, ServerSentEvent

from p2p import sweeps
from p2p.dashboard.api.events import RETRY_MS
from p2p.dashboard.api.sweep_bodies import NewSweep, SweepControls
from p2p.dashboard.api.uploads import parse_request
from p2p.dashboard.commands import PROGRAM, failure
from p2p.dashboard.sweep_report import as_html
from p2p.dashboard.sweep_views import rows_of_side
from p2p.errors import InputError
from p2p.settings import Settings
from p2p.sweeps import keeping, record
from p2p.sweeps.comparing import Comparison, compare
from p2p.sweeps.report import Brief, Sweep
from p2p.sweeps.table import as_csv

router = APIRouter(prefix="/sweeps", tags=["Sweeps"])
POLL_SECONDS, BEAT_SECONDS = 0.5, 3
Side = Annotated[str, Query(description="A sweep's id, or `ID.N` for its Nth arm.")]


def _sweep(id: str) -> Sweep:
    return sweeps.show(id)


TheSweep = Annotated[Sweep, Depends(_sweep)]


@router.get("")
def list_sweeps() -> list[Brief]:
    """Newest first."""
    return [Brief(**dict(sweep)) for sweep in sweeps.list()]


@router.post("", status_code=201)
def start_sweep(request: NewSweep) -> Sweep:
    """Start a sweep of a bundled suite. With `dry_run`, only list its cases."""
    if request.suite is None:
        raise InputError("Choose a bundled suite, or a CSV file.")
    return _bench([request.suite, *request.flags()])


@router.post("/with-csv", status_code=201)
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
        return _bench([file.name, *parsed.flags()], folder)


@router.get("/events", response_class=EventSourceResponse)
async def follow_sweeps(request: Request) -> AsyncIterator[ServerSentEvent]:
    """A message whenever a sweep changes, and every few seconds while one runs."""
    yield ServerSentEvent(comment="open", retry=RETRY_MS)
    seen: object = None
    revised, looked = None, None
    while not request.app.state.stopping():
        marks = await run_sync(lambda: [keeping.mark(folder) for folder in record.folders()])
        if looked != (beat := time.monotonic() // BEAT_SECONDS):
            looked, revised = beat, await run_sync(keeping.revised)
        if seen != (state := (marks, revised, beat if any(held for held, _ in marks) else None)):
            seen = state
            yield ServerSentEvent(id=str(now := time.time_ns()), data=now)
        await anyio.sleep(POLL_SECONDS)


@router.get("/comparison")
def compare_sweeps(a: Side, b: Side) -> Comparison:
    """Two sweeps, or arms of them, on the intents that both have attempted."""
    return compare(rows_of_side(a), rows_of_side(b))


@router.get("/{id}")
def show_sweep(sweep: TheSweep) -> Sweep:
    """Its results so far."""
    return sweep


@router.get("/{id}/{file}", response_class=Response)
def download_sweep(sweep: TheSweep, file: Literal["report.html", "results.csv", "results.json"]) -> Response:
    """Its results so far, as a file."""
    forms = {"report.html": as_html, "results.csv": as_csv}
    content = forms[file](sweep) if file in forms else sweep.model_dump_json(indent=2)
    headers = {"Content-Disposition": f'attachment; filename="{sweep.id}-{file}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.post("/{id}/stop")
def stop_sweep(id: str) -> Sweep:
    """Ask it to stop at its sessions' next checkpoints."""
    return sweeps.stop(id, wait=False)


@router.post("/{id}/resume")
def resume_sweep(sweep: TheSweep, body: SweepControls | None = None) -> Sweep:
    """Go on with every case that is not settled."""
    if sweep.status == "running":
        raise HTTPException(409, f"Sweep {sweep.id} is running.")
    return _bench([f"--resume={sweep.id}", *(body.flags() if body else ())])


@router.delete("/{id}", status_code=204)
def delete_sweep(id: str) -> None:
    """Remove its record for good. Its sessions stay."""
    sweeps.delete(id)


def _bench(arguments: Sequence[str], folder: str | None = None) -> Sweep:
    """It returns once the sweep has been checked and handed over. Its refusal is raised here."""
    command = [*PROGRAM, "bench", *arguments, "--detach", "--json"]
    env = os.environ | {"P2P_HOME": str(Settings().home)}  # a relative one would lie in `folder`
    ran = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=folder, env=env
    )
    if ran.returncode:
        raise failure(ran.returncode, ran.stderr)
    return Sweep.model_validate_json(ran.stdout)
