"""Turns a bad request into a 4xx that names the cause: JSON under /api, a page elsewhere."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from p2p.api.steering import EditConflict
from p2p.console.saved_episodes import UnknownEpisode
from p2p.dashboard.templating import render
from p2p.dashboard.wording import fields_of, for_pages
from p2p.errors import InputError
from p2p.store.database import UnknownSession
from p2p.store.lock import SessionBusy
from p2p.sweeps.record import SweepBusy, UnknownSweep
from p2p.web.artefacts import UnknownArtefact

STATUSES: dict[type[InputError], int] = {
    UnknownSession: 404,
    UnknownEpisode: 404,
    UnknownSweep: 404,
    UnknownArtefact: 404,
    SessionBusy: 409,
    EditConflict: 409,
    SweepBusy: 409,
}
MOST_CAUSES = 3


class Problem(BaseModel):
    detail: str
    """The cause, for people."""
    message: str
    """The same, in the words of the dashboard's pages."""
    fields: list[str]
    """The fields of the request that it may be about, the likeliest first."""


def refusal(request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    cause = cause.encode(errors="replace").decode()  # it may quote half a surrogate pair
    if request.scope["path"].startswith("/api/"):
        problem = Problem(detail=cause, message=for_pages(cause), fields=fields_of(cause))
        return JSONResponse(problem.model_dump(), status, headers)
    page = render(request, "problem.html", status=HTTPStatus(status), cause=for_pages(cause))
    page.status_code = status
    page.headers.update(headers or {})
    return page


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> Response:
        return refusal(request, STATUSES.get(type(error), 400), str(error))

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        cause = (
            f"There is nothing at {request.scope['path']}." if error.detail == "Not Found" else error.detail
        )
        return refusal(request, error.status_code, cause, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        causes = [_cause(problem["loc"], problem["msg"]) for problem in error.errors()[:MOST_CAUSES]]
        return refusal(request, 422, "\n".join(causes))


def _cause(place: Sequence[str | int], message: str) -> str:
    return f"{'.'.join(map(str, place[1:])) or place[0]}: {message.removeprefix('Value error, ')}"
