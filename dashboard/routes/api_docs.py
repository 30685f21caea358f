"""The API's reference, drawn from its OpenAPI document."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request, Response

from p2p.dashboard.templating import render

pages = APIRouter()


@pages.get("/docs")
def api_docs_page(request: Request) -> Response:
    document = request.app.openapi()
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation["tags"][0]].append((method.upper(), path, operation))
    schemas: dict[str, Any] = document["components"]["schemas"]
    return render(request, "api_docs.html", groups=groups, schemas=schemas)
