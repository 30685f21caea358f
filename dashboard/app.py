"""Puts the app together. To add pages or routes, write a module with a `router`, and list it here."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import distribution, version
from pathlib import Path

from anyio.to_thread import run_sync
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from p2p.dashboard.access import Access
from p2p.dashboard.api import (
    console,
    episodes,
    events,
    files,
    iterations,
    nodes,
    robots,
    sessions,
    steering,
    sweeps,
    triage,
)
from p2p.dashboard.consoles import Desk
from p2p.dashboard.fleet import Fleet
from p2p.dashboard.guard import Guard
from p2p.dashboard.library import Library
from p2p.dashboard.pages import editors, home, panels, reference, rollout, session
from p2p.dashboard.pages import nodes as nodes_page
from p2p.dashboard.pages import sweeps as sweeps_page
from p2p.dashboard.problems import Problem, handle_problems
from p2p.store.feed import Feed

API = [sessions, steering, iterations, triage, episodes, console, files, events, robots, nodes, sweeps]
PAGES = [home, session, panels, editors, rollout, nodes_page, sweeps_page, reference]
PLOTLY = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await run_sync(app.state.desk.close)


def create_app(feed: Feed, access: Access, stopping: Callable[[], bool] = lambda: False) -> FastAPI:
    """Event streams end once `stopping` is true, for the server waits on them before it exits."""
    # The stock documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="p2p",
        version=version("p2p-rl"),
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.library, app.state.fleet, app.state.stopping = Library(feed), Fleet(), stopping
    app.state.desk = Desk(feed)
    app.add_middleware(Guard, access=access)
    handle_problems(app)
    refused = {"model": Problem, "description": "Refused, with the cause"}
    for module in API:
        app.include_router(module.router, prefix="/api", responses={"4XX": refused})
    for module in PAGES:
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.get("/vendor/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        return FileResponse(PLOTLY, headers={"Cache-Control": "max-age=86400"})

    return app
