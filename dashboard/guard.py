"""Who may talk to the server. It can run code, so every request passes through here first."""

from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION as POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from p2p.dashboard.access import TOKEN_FILE, VARIABLE, Access, local_user
from p2p.dashboard.problems import refusal
from p2p.inputs.references import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES

MAX_BODY_BYTES = 1_000_000
MAX_UPLOAD_BYTES = MAX_IMAGE_BYTES + MAX_VIDEO_BYTES + MAX_BODY_BYTES
UPLOAD_PATH = "/api/sessions/with-references"
COOKIE_SECONDS = 365 * 24 * 3600
HEADERS = {
    # Plotly writes styles inline. No script is inline, and nothing comes from another host.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'; object-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if scope["type"] == "websocket":
            await (self._app if self._admits(scope) else WebSocketClose(POLICY_VIOLATION))(
                scope, receive, send
            )
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        # Styles and the logo hold no secret, and the page that asks for the token needs them.
        public = scope["path"].startswith("/static/")
        answer = (
            _check_host(request)
            or _check_origin(request)
            or (None if public else self._check_token(request))
            or _check_size(request)
        )
        await (answer or self._app)(scope, receive, send_with_headers)

    def _admits(self, scope: Scope) -> bool:
        """Any site may open a websocket to any server, so its handshake is checked as a request would be."""
        request = Request({**scope, "type": "http", "method": "POST"})
        return scope["path"].startswith("/api/") and not (
            _check_host(request) or _check_origin(request) or self._check_token(request)
        )

    def _check_token(self, request: Request) -> Response | None:
        access = self._access
        if request.method == "GET" and access.accepts(request.query_params.get("token", "")):
            return self._sign_in(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and access.accepts(bearer):
            return None
        if (cookie := request.cookies.get(access.cookie_name)) and access.accepts_cookie(
            cookie, _user(request)
        ):
            return None
        cause = (
            "This server needs its token. Open the address that `p2p serve` printed, or send "
            f"`Authorization: Bearer TOKEN`. The token is {VARIABLE} if the server was started with it, "
            f"or else in the file {TOKEN_FILE} in the store's folder."
        )
        return refusal(request, 401, cause, {"WWW-Authenticate": "Bearer"})

    def _sign_in(self, request: Request) -> Response:
        """Redirects, so that no page has the token in its address, for Back or a Referer to repeat."""
        rest = request.url.remove_query_params("token")
        address = f"/{rest.path.lstrip('/')}?{rest.query}".rstrip("?")
        response = RedirectResponse(address, 303, {"Cache-Control": "no-store"})
        name, cookie = self._access.cookie_name, self._access.cookie(_user(request))
        response.set_cookie(name, cookie, COOKIE_SECONDS, httponly=True, samesite="lax")
        return response


def _user(request: Request) -> int | None:
    client, server = request.scope.get("client"), request.scope.get("server")
    return local_user(client, server) if client and server else None


def _check_host(request: Request) -> Response | None:
    """Any name will do: a site that points its own at this server gets neither the token nor the cookie."""
    host = request.headers.get("host", "")
    with suppress(ValueError):
        if urlsplit(f"//{host}").hostname:
            return None
    return refusal(request, 400, f"The Host header, {host!r}, names no host.")


def _check_origin(request: Request) -> Response | None:
    """Browsers name the page behind any request that changes something. Other clients name none."""
    origin, host = request.headers.get("origin"), request.headers["host"]
    if origin is None or origin in (f"http://{host}", f"https://{host}"):
        return None
    return refusal(request, 403, f"A page from {origin!r} may not use this server.")


def _check_size(request: Request) -> Response | None:
    """Before any of the body is read."""
    if "transfer-encoding" in request.headers:
        return refusal(request, 411, "Send the body with a Content-Length, not in chunks.")
    limit = MAX_UPLOAD_BYTES if request.scope["path"] == UPLOAD_PATH else MAX_BODY_BYTES
    if (size := int(request.headers.get("content-length", 0))) <= limit:
        return None
    cause = (
        f"The request is {size / 1e6:.4g} MB. The limit is {MAX_BODY_BYTES / 1e6:g} MB, and for uploads "
        f"{MAX_IMAGE_BYTES / 1e6:g} MB an image and {MAX_VIDEO_BYTES / 1e6:g} MB a video."
    )
    return refusal(request, 413, cause)
