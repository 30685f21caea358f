"""Numbers, times, names and source code as templates show them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Literal

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from p2p.dashboard.wording import for_pages
from p2p.judges import criteria
from p2p.judges.criteria import Criterion
from p2p.judges.measures import LIBRARY
from p2p.judges.verdict import Finding
from p2p.store.summary import PlanMeasure

NUMBER = re.compile(r"-?\d[\d.]*(e[-+]\d+)?")
CONTEXT_LINES = 3


def ago(when: datetime) -> str:
    minutes = int((datetime.now(UTC) - when).total_seconds() // 60)
    if minutes >= 24 * 60:
        return f"{when.astimezone():%-d %b %Y}"
    return f"{minutes // 60} h ago" if minutes >= 60 else f"{minutes} min ago" if minutes > 0 else "just now"


def moment(when: datetime) -> str:
    return f"{when.astimezone():%-d %b %Y, %H:%M}"


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def measured(value: float) -> str:
    return criteria.figure(round(value, 3))


def gigabytes(megabytes: int) -> str:
    return f"{megabytes / 1024:,.{int(megabytes < 100 * 1024)}f} GB"


def editable(value: float | None) -> str:
    """With every digit, so that a field that is left alone changes nothing."""
    return "" if value is None else repr(value).removesuffix(".0")


def in_unit(text: str, unit: str) -> str:
    """Shares, whose units read "of the time" or the like, become percentages."""
    return (
        NUMBER.sub(lambda found: f"{criteria.figure(100 * float(found[0]), 6)}%", text)
        if unit.startswith("of ")
        else text
    )


def reading(finding: Finding | PlanMeasure) -> str:
    text = in_unit(finding.reading, finding.unit).replace(" °", "°")
    return re.sub(r"^1 ([a-z]{3,}[^s])s$", r"1 \1", text)


def goal(finding: Finding) -> str:
    return in_unit(finding.goal, finding.unit)


def unit_of(criterion: Criterion) -> str:
    known = LIBRARY.get(criterion.measure or "")
    return criterion.unit or (known.unit if known else "")


def window(criterion: Criterion) -> str:
    """When it is measured, or nothing if that is the whole episode."""
    start, end = (
        f"{abs(time):g} s{' before the end' * (time < 0)}" if time else ""
        for time in (criterion.start, criterion.end)
    )
    times = (
        f"from {start} to {end}" if start and end else f"from {start} on" if start else end and f"until {end}"
    )
    parts = (times, criterion.stage and f"in stage {criterion.stage.replace('_', ' ')}")
    return " ".join(part for part in parts if part)


# Each is a filter in templates, under its own name.
FILTERS = (
    ago,
    moment,
    figure,
    measured,
    gigabytes,
    editable,
    in_unit,
    reading,
    goal,
    unit_of,
    window,
    for_pages,
)


@dataclass(frozen=True)
class CodeLine:
    html: Markup
    number: int | None = None
    kind: Literal["same", "added", "removed", "skipped"] = "same"


def _highlighted(source: str) -> list[Markup]:
    """Pygments escapes the text, and closes its tags at the end of every line."""
    html = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def code_lines(source: str) -> list[CodeLine]:
    return [CodeLine(html, number) for number, html in enumerate(_highlighted(source), 1)]


def code_changes(before: str, after: str) -> list[CodeLine]:
    """A highlighted diff, empty if there are no changes. Numbers are those of `after`."""
    old, new = _highlighted(before), _highlighted(after)
    lines: list[CodeLine] = []
    shown_until = 0
    for group in SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        lines += _skipped(group[0][3] - shown_until)
        for tag, old_start, old_end, start, shown_until in group:
            if tag != "equal":
                lines += [CodeLine(html, None, "removed") for html in old[old_start:old_end]]
            kind: Literal["same", "added"] = "same" if tag == "equal" else "added"
            lines += [CodeLine(new[index], index + 1, kind) for index in range(start, shown_until)]
    return lines + _skipped(len(new) - shown_until) if lines else []


def _skipped(count: int) -> list[CodeLine]:
    return (
        [CodeLine(Markup("{} unchanged line{}").format(count, "s" * (count > 1)), kind="skipped")]
        if count
        else []
    )
