"""One SSH connection: commands, and tunnels between the two machines' loopback addresses."""

import logging
import os
import shlex
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import paramiko

from p2p.scheduler.remote.host import HostError
from p2p.scheduler.remote.ssh_config import Route, find_route
from p2p.scheduler.remote.ssh_keys import KnownKeys, log_in

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15.0
_BROKEN = (OSError, EOFError, paramiko.SSHException)

Stream = socket.socket | paramiko.Channel

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints the errors that it raises


class SshConnection:
    """Connects on entry. `close` may be called from any thread, and ends whatever waits on it."""

    def __init__(self, destination: str) -> None:
        self.destination = destination
        self._sockets: list[socket.socket] = []
        self._parts = ExitStack()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        try:
            with self.time_limit(2 * CONNECT_SECONDS, "connecting"):
                self._transport = self._connect(find_route(self.destination))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            # Sockets first: on a silent link, sending SSH's disconnect message could block.
            for connection in self._sockets:
                _disconnect(connection)
            with suppress(*_BROKEN):
                self._parts.close()

    @contextmanager
    def time_limit(self, seconds: float, doing: str) -> Iterator[None]:
        """Closes the connection if the block overruns, as paramiko has no time limit on most requests."""
        late = threading.Event()

        def cut() -> None:
            late.set()
            self.close()

        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        except _BROKEN as error:
            cause = f"no answer in {seconds:g} s" if late.is_set() else str(error) or "the connection closed"
            raise HostError(f"SSH to {self.destination} failed while {doing}: {cause}.") from error
        finally:
            timer.cancel()

    def start(self, script: str) -> paramiko.Channel:
        """Run it in `sh`, whatever the login shell is. Its errors are mixed into its output."""
        channel = self._transport.open_session()
        channel.set_combine_stderr(True)
        channel.exec_command(f"exec sh -c {shlex.quote(script)}")
        return channel

    def run(
        self,
        script: str,
        doing: str,
        seconds: float,
        data: bytes = b"",
        log: Callable[[str], None] | None = None,
    ) -> tuple[int, list[str]]:
        """Its exit code and its lines. `data` is its input."""
        lines = []
        with self.time_limit(seconds, doing), self.start(script) as channel:
            with suppress(OSError):  # it ended without reading, and its output says why
                channel.sendall(data)
                channel.shutdown_write()
            for raw in channel.makefile("rb"):
                if line := bytes(raw).decode(errors="replace").rstrip():
                    lines.append(line)
                    if log:
                        log(line)
            if (code := channel.recv_exit_status()) == -1 and not self._transport.is_active():
                raise EOFError
        return code, lines

    def forward_from_host(self, port: int) -> int:
        """Make a port of this machine reachable on the host. Returns its number there."""

        def arrive(channel: paramiko.Channel, *addresses: object) -> None:
            _forward(channel, lambda: socket.create_connection((LOOPBACK, port)))

        return self._transport.request_port_forward(LOOPBACK, 0, arrive)

    def forward_to_host(self, port: Callable[[], int]) -> int:
        """Make a port of the host reachable here. Its number there is asked for at each connection."""
        listener = socket.create_server((LOOPBACK, 0))
        self._sockets.append(listener)

        def accept() -> None:
            with suppress(OSError):
                while True:
                    _forward(listener.accept()[0], lambda: _open(self._transport, LOOPBACK, port()))

        threading.Thread(target=accept, daemon=True).start()
        return int(listener.getsockname()[1])

    def _connect(self, route: Route) -> paramiko.Transport:
        if route.jump:
            return self._handshake(_open(self._connect(route.jump), route.hostname, route.port), route)
        return self._handshake(self._dial(route), route)

    def _dial(self, route: Route) -> socket.socket:
        if not route.proxy_command:
            self._sockets.append(ours := _connect_tcp(route))
            return ours
        ours, theirs = socket.socketpair()
        self._sockets.append(ours)
        with theirs:
            command = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {route.proxy_command}"]
            end = theirs.fileno()
            proxy = subprocess.Popen(command, stdin=end, stdout=end, start_new_session=True)
        self._parts.callback(proxy.wait)
        self._parts.callback(proxy.kill)
        if route.proxy_passes_socket:
            if not (passed := socket.recv_fds(ours, 1, 1)[1]):
                raise OSError("its ProxyCommand passed no connection")
            self._sockets.append(ours := socket.socket(fileno=passed[0]))
            ours.set_inheritable(False)
        return ours

    def _handshake(self, stream: Stream, route: Route) -> paramiko.Transport:
        transport, known = paramiko.Transport(stream), KnownKeys(route)
        self._parts.callback(transport.close)
        known.prefer(transport)
        transport.start_client()
        known.verify(transport.get_remote_server_key())
        log_in(transport, route)
        return transport


def _connect_tcp(route: Route) -> socket.socket:
    """`socket.create_connection` cannot be given an address family."""
    source = (route.bind_address, 0) if route.bind_address else None
    failure = OSError("it has no address")
    for *_, address in socket.getaddrinfo(route.hostname, route.port, route.family, socket.SOCK_STREAM):
        try:
            numeric = socket.getnameinfo(address, socket.NI_NUMERICHOST)[0]
            connection = socket.create_connection((numeric, route.port), CONNECT_SECONDS, source)
        except OSError as error:
            failure = error
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
    raise failure


def _open(transport: paramiko.Transport, host: str, port: int) -> paramiko.Channel:
    return transport.open_channel("direct-tcpip", (host, port), (LOOPBACK, 0), timeout=CONNECT_SECONDS)


def _forward(near: Stream, connect: Callable[[], Stream]) -> None:
    """Copy both ways in the background, until either end closes."""

    def begin() -> None:
        try:
            far = connect()
        except _BROKEN:
            _disconnect(near)
            return
        threading.Thread(target=_copy, args=(far, near), daemon=True).start()
        _copy(near, far)

    threading.Thread(target=begin, daemon=True).start()


def _copy(source: Stream, target: Stream) -> None:
    with suppress(*_BROKEN):
        if isinstance(target, socket.socket):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    _disconnect(source)
    _disconnect(target)


def _disconnect(stream: Stream) -> None:
    with suppress(*_BROKEN):
        stream.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits on it, which close does not
    with suppress(*_BROKEN):
        stream.close()
