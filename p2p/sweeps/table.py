"""A sweep's cases as CSV that a spreadsheet opens as it was written."""

import csv
import io
import re

from p2p.sweeps.report import Sweep
from p2p.sweeps.tally import Row

FIRST = ("case", "env_id", "instruction", "category", "difficulty", "model", "seed", "outcome", "status")
COLUMNS = list(dict.fromkeys([*FIRST, *Row.model_fields]))
FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
# A session's id can look like a number: 00412873, or 1234e567.
NUMBER = re.compile(r"[\d.,/:% e-]*\d[\d.,/:% e-]*")


def as_csv(sweep: Sweep) -> bytes:
    """A figure that was not measured is an empty cell. The byte-order mark tells Excel that it is UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(COLUMNS)
    writer.writerows([_cell(getattr(row, column)) for column in COLUMNS] for row in sweep.cases)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = " ".join(value)
    if isinstance(value, str) and (FORMULA.match(value) or NUMBER.fullmatch(value)):
        return f"'{value}"
    return value
