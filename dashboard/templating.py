"""Renders pages. Every value is escaped, and a misspelt name is an error rather than a blank."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from p2p.dashboard import listings
from p2p.dashboard.artefacts import file_url, poster_url
from p2p.dashboard.robots import portrait_url
from p2p.dashboard.views import title_of

NAVIGATION = [("/", "Sessions"), ("/docs", "API")]
# The tabs of an iteration, each with its template in iteration/.
PANELS = {"result": "Result", "judges": "Judges", "reward": "Reward", "curves": "Curves", "race": "Race"}


def count(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def ago(when: datetime) -> str:
    minutes = int((datetime.now(UTC) - when).total_seconds() // 60)
    if minutes >= 24 * 60:
        return f"{when.astimezone():%-d %b %Y}"
    return f"{minutes // 60} h ago" if minutes >= 60 else f"{minutes} min ago" if minutes > 0 else "just now"


def money(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def score(value: float) -> str:
    """1.00 is kept for a perfect one."""
    return f"{min(value, 0.99) if value < 1 else value:.2f}"


def editable(value: float | None) -> str:
    """With every digit, so that a field that is left alone changes nothing."""
    return "" if value is None else repr(value).removesuffix(".0")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.filters |= {f.__name__: f for f in (count, duration, ago, money, score, editable, plural, words)}
ENVIRONMENT.globals |= {f.__name__: f for f in (file_url, poster_url, portrait_url, title_of)}
ENVIRONMENT.globals |= {"listings": listings, "navigation": NAVIGATION, "panels": PANELS}


def render(request: Request, template: str, **context: Any) -> HTMLResponse:
    def with_query(**changes: object) -> str:
        return f"?{urlencode({**request.query_params, **changes})}"

    page = ENVIRONMENT.get_template(template)
    return HTMLResponse(page.render(context, path=request.scope["path"], with_query=with_query))
