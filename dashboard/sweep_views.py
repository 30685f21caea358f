"""What the pages show of a sweep: the cases that their filters leave, and the sides of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from p2p import sweeps
from p2p.dashboard.artefacts import file_url, poster_url
from p2p.errors import InputError
from p2p.sweeps.report import Sweep
from p2p.sweeps.tally import Row


@dataclass(frozen=True)
class Clip:
    video: str
    poster: str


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


def sides(everything: Sequence[Sweep]) -> dict[str, str]:
    """What can be compared, with a name for each: a whole sweep as `ID`, and one of its arms as `ID.N`."""
    names = {}
    for sweep in everything:
        several = len(sweep.arms) > 1
        names[f"{sweep.id}"] = f"{sweep.name}: {'every arm' if several else sweep.arms[0]} ({sweep.id})"
        for number, arm in enumerate(sweep.arms if several else (), 1):
            names[f"{sweep.id}.{number}"] = f"{sweep.name}: {arm} ({sweep.id})"
    return names


def rows_of_side(side: str) -> list[Row]:
    sweep_id, _, number = side.partition(".")
    sweep = sweeps.show(sweep_id)
    arms = {str(number): arm for number, arm in enumerate(sweep.arms, 1)}
    if number and number not in arms:
        raise InputError(f"Sweep {sweep.id} has no arm {number!r}. It has {len(arms)}.")
    return [row for row in sweep.cases if not number or row.arm == arms[number]]
