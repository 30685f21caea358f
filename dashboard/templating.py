"""Renders pages."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse

from p2p.dashboard.filters import FILTERS, code_changes, code_lines
from p2p.dashboard.urls import file_url, portrait_url, poster_url
from p2p.dashboard.views import title_of
from p2p.exports import FORMATS
from p2p.judges.criteria import Criterion
from p2p.web.jinja import environment

NAVIGATION = [
    ("/", "Sessions"),
    ("/rollout", "Rollout"),
    ("/sweeps", "Sweeps"),
    ("/nodes", "Nodes"),
    ("/docs", "API"),
]
# The tabs of an iteration, each with its template in iteration/.
PANELS = {
    "result": "Result",
    "judges": "Judges",
    "reward": "Reward",
    "plan": "Plan",
    "curves": "Curves",
    "race": "Race",
}


ENVIRONMENT = environment("p2p.dashboard", "p2p.sweeps")
ENVIRONMENT.filters |= {f.__name__: f for f in FILTERS}
ENVIRONMENT.globals |= {
    f.__name__: f for f in (file_url, poster_url, portrait_url, title_of, code_lines, code_changes)
}
ENVIRONMENT.globals |= {"navigation": NAVIGATION, "panels": PANELS, "export_formats": FORMATS}
ENVIRONMENT.globals["blank_criterion"] = Criterion.model_construct(name="", sentence="")


def render(request: Request, template: str, **context: Any) -> HTMLResponse:
    def with_query(**changes: object) -> str:
        return f"?{urlencode({**request.query_params, **changes})}"

    page = ENVIRONMENT.get_template(template)
    return HTMLResponse(page.render(context, path=request.scope["path"], with_query=with_query))
