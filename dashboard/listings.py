"""Python source as numbered, highlighted lines: whole, or as its changes from another."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

CONTEXT_LINES = 3


@dataclass(frozen=True)
class Line:
    html: Markup
    number: int | None = None
    kind: Literal["same", "added", "removed", "skipped"] = "same"


def _highlighted(source: str) -> list[Markup]:
    """Pygments escapes the text, and closes its tags at the end of every line."""
    html = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def whole(source: str) -> list[Line]:
    return [Line(html, number) for number, html in enumerate(_highlighted(source), 1)]


def changes(before: str, after: str) -> list[Line]:
    """Empty if there are none. Numbers are those of `after`."""
    old, new = _highlighted(before), _highlighted(after)
    lines: list[Line] = []
    shown_until = 0
    for group in SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        lines += _skipped(group[0][3] - shown_until)
        for tag, old_start, old_end, start, shown_until in group:
            if tag != "equal":
                lines += [Line(html, None, "removed") for html in old[old_start:old_end]]
            kind: Literal["same", "added"] = "same" if tag == "equal" else "added"
            lines += [Line(new[index], index + 1, kind) for index in range(start, shown_until)]
    return lines + _skipped(len(new) - shown_until) if lines else []


def _skipped(count: int) -> list[Line]:
    return (
        [Line(Markup("{} unchanged line{}").format(count, "s" * (count > 1)), kind="skipped")]
        if count
        else []
    )
