"""Who may use the server: its token, the cookie that stands for it, and the checks on every request."""

import fcntl
import hmac
import os
import re
import secrets
import socket
import stat
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION as POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from p2p.clips.recording import MAX_CLIP_BYTES
from p2p.dashboard.problems import refusal
from p2p.errors import InputError
from p2p.inputs.references import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES

TOKEN_VARIABLE = "P2P_TOKEN"
TOKEN_FILE = "dashboard-token"
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, TCP_LISTEN, ANY = 4, 20, 1, 10, 0xFFFFFFFF
MAX_BODY_BYTES = 1_000_000
MAX_UPLOAD_BYTES = MAX_IMAGE_BYTES + MAX_VIDEO_BYTES + MAX_CLIP_BYTES + MAX_BODY_BYTES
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


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)

    def accepts(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    @property
    def cookie_name(self) -> str:
        """A host's ports share their cookies, so each token has a name of its own."""
        return f"p2p-{self._signed('name')[:12]}"

    def cookie(self, user: int | None) -> str:
        """A browser also sends it to other users' servers on this host, so it holds for one user only."""
        return self._signed(f"user {user}")

    def accepts_cookie(self, given: str, user: int | None) -> bool:
        return _same(given, self.cookie(user))

    def _signed(self, text: str) -> str:
        return hmac.new(self.token.encode(), text.encode(), "sha256").hexdigest()


def local_user(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The id of the user who holds the client's end of a TCP connection, by Linux's sock_diag(7).

    None if that end is on another machine or is closed, or if the system does not tell.
    """
    if sys.platform != "linux":
        return None
    source, target = ip_address(client[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, ANY)
    query += struct.pack("!HH16s16sIII", client[1], server[1], source.packed, target.packed, 0, ANY, ANY)
    header = struct.pack("=IHH8x", 16 + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + query)
            kind, state, user, inode = struct.unpack_from("=4xH11xB62xII", kernel.recv(8192))
    except (OSError, struct.error):
        return None
    return user if kind == SOCK_DIAG_BY_FAMILY and state != TCP_LISTEN and inode else None


def take_token(home: Path) -> str:
    """Removes `P2P_TOKEN` from the environment, so that nothing that the server starts inherits it."""
    if given := os.environ.pop(TOKEN_VARIABLE, "").strip():
        return _checked(given, TOKEN_VARIABLE)
    path = home / TOKEN_FILE
    try:
        return _checked(_stored(path), str(path))
    except OSError as error:
        raise InputError(
            f"The dashboard's token cannot be kept in {path}: {error.strerror}. Set {TOKEN_VARIABLE} instead."
        ) from error


def _stored(path: Path) -> str:
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise InputError(
                f"Other users have access to {path}, so the token in it is no secret. "
                f"Delete the file to get a new one, or set {TOKEN_VARIABLE}."
            )
        fcntl.flock(file, fcntl.LOCK_EX)  # two servers may start at once
        if not (token := file.read().decode("utf-8-sig", "replace").strip()):
            token = secrets.token_hex(24)
            file.write(f"{token}\n".encode())
        return token


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]{1,1000}", token):
        raise InputError(
            f"The token in {source} cannot be sent in a header. "
            "Use at most 1,000 ASCII letters, digits and punctuation marks, with no spaces."
        )
    return token


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


class Guard:
    """Middleware. The server can run code, so every request passes through here first."""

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
            f"`Authorization: Bearer TOKEN`. The token is {TOKEN_VARIABLE} if the server was started with "
            f"it, or else in the file {TOKEN_FILE} in the store's folder."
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
        f"{MAX_IMAGE_BYTES / 1e6:g} MB an image, {MAX_VIDEO_BYTES / 1e6:g} MB a video and "
        f"{MAX_CLIP_BYTES / 1e6:g} MB a clip."
    )
    return refusal(request, 413, cause)
