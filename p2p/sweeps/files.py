"""A sweep's files of results: results.json, results.csv and report.html."""

import csv
import io
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from p2p.errors import InputError
from p2p.store import lock
from p2p.store.database import Store
from p2p.sweeps.rates import OUTCOMES, Row
from p2p.sweeps.record import LOG, SweepRecord, UnknownSweep, find, folders, hold, write_atomically
from p2p.sweeps.results import Sweep, sweep_of
from p2p.sweeps.revisions import log_revisions
from p2p.web import artefacts
from p2p.web.jinja import environment

JSON, CSV, HTML = FILES = "results.json", "results.csv", "report.html"
FIRST_COLUMNS = (
    "case",
    "env_id",
    "instruction",
    "category",
    "difficulty",
    "model",
    "seed",
    "outcome",
    "status",
)
COLUMNS = list(dict.fromkeys([*FIRST_COLUMNS, *Row.model_fields]))
FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
# A session's id can look like a number: 00412873, or 1234e567.
NUMBER = re.compile(r"[\d.,/:% e-]*\d[\d.,/:% e-]*")
STYLE_SHEETS = (("p2p.web", "base"), ("p2p.web", "components"), ("p2p.sweeps", "sweeps"))
MOST_VIDEOS, MOST_VIDEO_BYTES = 100, 20_000_000
TEMPLATES = environment("p2p.sweeps")
TEMPLATES.filters["for_pages"] = str  # a report has no forms, so its messages keep their flags


@dataclass(frozen=True)
class Clip:
    """The addresses of a case's video and of its poster."""

    video: str
    poster: str


def refresh(sweep_id: str) -> None:
    """Bring the log and the files of a sweep that is not running up to date with its sessions.

    Files that have been moved, replaced or made read-only are left alone.
    """
    folder = find(sweep_id)
    with suppress(InputError, OSError):
        if lock.is_held(folder):
            return
        with hold(folder):
            log_revisions(record := SweepRecord.read(folder))
            sweep = sweep_of(record, held=False)
            assert sweep.out is not None
            if sweep_in(sweep.out) == folder and (sweep.out / JSON).read_bytes() != as_json(sweep):
                write_files(sweep, with_html=True)


def refresh_sweeps_of(session_id: str) -> None:
    """Call it after an overrule, so that each sweep logs the new result before the session can be deleted."""
    for folder in folders():
        with suppress(OSError):
            if f'"session":"{session_id}"'.encode() in (folder / LOG).read_bytes():
                refresh(folder.name)


def write_files(sweep: Sweep, with_html: bool) -> None:
    assert sweep.out is not None
    sweep.out.mkdir(parents=True, exist_ok=True)
    write_atomically(sweep.out / JSON, as_json(sweep))
    write_atomically(sweep.out / CSV, as_csv(sweep))
    if with_html:
        write_atomically(sweep.out / HTML, as_html(sweep).encode())


def sweep_in(out: Path) -> Path | None:
    """The folder of the sweep whose results are in `out`. Raises if writing there would lose other files."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    if not (present := [name for name in FILES if (out / name).exists()]):
        return None
    try:
        sweep_id = str(json.loads((out / JSON).read_bytes())["id"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{out / present[0]} is in the way, and is not a sweep's. Give another --out."
        ) from None
    try:
        return find(sweep_id)
    except UnknownSweep:
        raise InputError(
            f"{out} holds the results of sweep {sweep_id}, which this store does not have. "
            "Give another --out, or set P2P_HOME to the store that it ran in."
        ) from None


def as_json(sweep: Sweep) -> bytes:
    return sweep.model_dump_json(indent=2).encode()


def as_csv(sweep: Sweep) -> bytes:
    """A figure that was not measured is an empty cell. The byte-order mark tells Excel that it is UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(row, column)) for column in COLUMNS] for row in sweep.cases)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    """An apostrophe stops a spreadsheet from taking text for a formula or a number."""
    if isinstance(value, tuple):
        value = " ".join(value)
    if isinstance(value, str) and (FORMULA.match(value) or NUMBER.fullmatch(value)):
        return f"'{value}"
    return value


def as_html(sweep: Sweep) -> str:
    """One file with its styles, font and videos inside, and no script."""
    sheets = (files(package) / f"static/css/{name}.css" for package, name in STYLE_SHEETS)
    styles = "\n".join(sheet.read_text("utf-8") for sheet in sheets)
    font = _inline("font/woff2", (files("p2p.web") / "static/fonts/inter.woff2").read_bytes())
    clips = _clips(sweep.cases)
    return TEMPLATES.get_template("sweeps/report.html").render(
        sweep=sweep,
        outcomes=OUTCOMES,
        styles=styles.replace("../fonts/inter.woff2", font),
        clips=clips,
        left_out=sum(bool(row.video) for row in sweep.cases) - len(clips),
    )


def _clips(rows: Sequence[Row]) -> dict[int, Clip]:
    """As many as fit: false passes and misses first, then a seed at a time."""
    clips: dict[int, Clip] = {}
    room = MOST_VIDEO_BYTES
    with Store() as store:
        for row in sorted(rows, key=lambda row: (row.outcome not in ("false_pass", "miss"), row.seed)):
            if row.session and row.video and len(clips) < MOST_VIDEOS:
                with suppress(artefacts.UnknownArtefact):  # its session has been deleted
                    file = artefacts.own_file(folder := store.folder(row.session), row.video)
                    if (size := file.stat().st_size) <= room:
                        poster = _inline("image/jpeg", artefacts.poster_jpeg(folder, row.video))
                        clips[row.case] = Clip(_inline("video/mp4", file.read_bytes()), poster)
                        room -= size
    return clips


def _inline(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
