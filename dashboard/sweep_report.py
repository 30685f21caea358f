"""A sweep's results as one HTML file, with its styles, font and videos inside, and no script."""

from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fastapi import HTTPException

from p2p.dashboard import artefacts
from p2p.dashboard.sweep_views import Clip
from p2p.dashboard.templating import ENVIRONMENT
from p2p.store.database import Store
from p2p.sweeps.report import Sweep
from p2p.sweeps.tally import OUTCOMES, Row

STATIC = Path(__file__).parent / "static"
SHEETS = ("base", "components", "sweeps")
MOST_VIDEOS, MOST_VIDEO_BYTES = 100, 20_000_000


def as_html(sweep: Sweep) -> str:
    styles = "\n".join((STATIC / "css" / f"{sheet}.css").read_text("utf-8") for sheet in SHEETS)
    font = _inline("font/woff2", (STATIC / "fonts" / "inter.woff2").read_bytes())
    clips = _clips(sweep.cases)
    return ENVIRONMENT.get_template("sweeps/report.html").render(
        sweep=sweep,
        outcomes=OUTCOMES,
        styles=styles.replace("../fonts/inter.woff2", font),
        clips=clips,
        left_out=sum(bool(row.video) for row in sweep.cases) - len(clips),
    )


def _clips(rows: Sequence[Row]) -> dict[int, Clip]:
    """As many as fit: first where we and the reference disagree, then a seed at a time."""
    clips: dict[int, Clip] = {}
    room = MOST_VIDEO_BYTES
    with Store() as store:
        for row in sorted(rows, key=lambda row: (row.outcome not in ("false_pass", "miss"), row.seed)):
            if row.session and row.video and len(clips) < MOST_VIDEOS:
                with suppress(HTTPException):  # its session has been deleted
                    file = artefacts.own_file(folder := store.folder(row.session), row.video)
                    if (size := file.stat().st_size) <= room:
                        poster = _inline("image/jpeg", artefacts.poster(folder, row.video))
                        clips[row.case] = Clip(_inline("video/mp4", file.read_bytes()), poster)
                        room -= size
    return clips


def _inline(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
