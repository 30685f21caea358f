"""Listens on an address, and serves the app there until it is told to stop."""

import socket
from ipaddress import ip_address
from urllib.parse import urlencode

import uvicorn

from p2p.dashboard.access import Access
from p2p.dashboard.app import create_app
from p2p.dashboard.guard import MAX_BODY_BYTES
from p2p.errors import InputError
from p2p.store.feed import Feed

CLOSING_SECONDS = 3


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
