"""The robustness report of a session's best policy. It takes minutes to make, so it is kept."""

import threading
from dataclasses import dataclass

from fastapi import APIRouter

import p2p
from p2p.dashboard.common import TheSession
from p2p.dashboard.urls import file_url
from p2p.dashboard.views import SessionView

api = APIRouter(prefix="/sessions/{id}", tags=["Files"])

_MAKING = threading.Lock()  # one report uses every core


@dataclass(frozen=True)
class RobustnessReport:
    url: str
    paragraphs: list[str]
    header: list[str]
    rows: list[list[str]]


def _file_name(session: SessionView) -> str:
    """A better policy, or other criteria, need another report."""
    best = session.history.best
    return f"robustness-{best and best.evaluation}-v{session.history.version}.md"


def robustness_of(session: SessionView) -> RobustnessReport | None:
    file = session.summary.folder / _file_name(session)
    if not file.is_file():
        return None
    lines = [line for line in file.read_text("utf-8").splitlines() if line and not line.startswith("#")]
    table = [[cell.strip() for cell in line[1:-1].split("|")] for line in lines if line.startswith("| ")]
    paragraphs = [line for line in lines if not line.startswith("|")]
    return RobustnessReport(file_url(session.id, file.name), paragraphs, table[0] if table else [], table[1:])


@api.post("/robustness")
def make_robustness_report(session: TheSession) -> RobustnessReport | None:
    """Make the best policy's robustness report, unless it has one. The answer may take minutes."""
    with _MAKING:
        if not (file := session.summary.folder / _file_name(session)).is_file():
            p2p.export(session.id, format="robustness", out=file)
    return robustness_of(session)
