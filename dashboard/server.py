"""Puts the app together, and serves it. To add a feature, write a module in `routes` and list it here."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import distribution, version
from ipaddress import ip_address
from urllib.parse import urlencode

import uvicorn
from anyio.to_thread import run_sync
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from p2p.dashboard.access import MAX_BODY_BYTES, Access, Guard
from p2p.dashboard.common import SessionCache
from p2p.dashboard.problems import Problem, handle_problems
from p2p.dashboard.routes import (
    api_docs,
    console,
    episodes,
    events,
    files,
    iterations,
    nodes,
    robots,
    robustness,
    session_page,
    sessions,
    steering,
    sweeps,
    triage,
)
from p2p.dashboard.routes.console import Consoles
from p2p.dashboard.routes.nodes import NodeMonitor
from p2p.errors import InputError
from p2p.store.feed import Feed

CLOSING_SECONDS = 3
API = [
    module.api
    for module in (
        sessions,
        steering,
        iterations,
        triage,
        episodes,
        console,
        files,
        robustness,
        events,
        robots,
        nodes,
        sweeps,
    )
]
PAGES = [module.pages for module in (sessions, session_page, steering, episodes, nodes, sweeps, api_docs)]
STATIC_PACKAGES = ("p2p.dashboard", "p2p.sweeps", "p2p.web")
PLOTLY = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await run_sync(app.state.consoles.close)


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
    app.state.session_cache, app.state.monitor, app.state.stopping = (
        SessionCache(feed),
        NodeMonitor(),
        stopping,
    )
    app.state.consoles = Consoles(feed)
    app.add_middleware(Guard, access=access)
    handle_problems(app)
    refused = {"model": Problem, "description": "Refused, with the cause"}
    for router in API:
        app.include_router(router, prefix="/api", responses={"4XX": refused})
    for router in PAGES:
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[(package, "static") for package in STATIC_PACKAGES]))

    @app.get("/vendor/plotly.min.js", include_in_schema=False)
    def plotly() -> FileResponse:
        return FileResponse(PLOTLY, headers={"Cache-Control": "max-age=86400"})

    return app


class Server:
    def __init__(self, feed: Feed, host: str, port: int, token: str) -> None:
        """Binds at once, so that a port in use is a clear error and port 0 has a number."""
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"p2p cannot listen on {host!r}, port {port}: {error}. Give another --host or --port."
            ) from error
        # Without this, each small response waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._token = token
        app = create_app(feed, Access(token), lambda: self._server.should_exit)
        # An access log would hold the token.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,  # the guard needs the connection's true address
            ws="websockets-sansio",
            ws_max_size=MAX_BODY_BYTES,
            ws_per_message_deflate=False,  # pictures are compressed already
            timeout_graceful_shutdown=CLOSING_SECONDS,
        )
        self._server: uvicorn.Server = uvicorn.Server(config)

    @property
    def url(self) -> str:
        host, port, *_ = self._socket.getsockname()
        host = (
            socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
        )
        return f"http://{host}:{port}"

    @property
    def sign_in_url(self) -> str:
        return f"{self.url}/?{urlencode({'token': self._token})}"

    @property
    def on_loopback(self) -> bool:
        return ip_address(self._socket.getsockname()[0]).is_loopback

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
