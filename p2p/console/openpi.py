"""A client of openpi's protocol: msgpack over a websocket, with the server's metadata first."""

from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from p2p.errors import InputError

CONNECT_SECONDS, REPLY_SECONDS = 5.0, 30.0
MAX_REPLY_BYTES = 16 << 20


class ServerFault(InputError):
    """An outside policy or critic cannot be used. The message says why."""


def checked_address(text: str) -> str:
    """`HOST:PORT` means `ws://HOST:PORT`."""
    address = text.strip() if "://" in text else f"ws://{text.strip()}"
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(character.isspace() for character in address):
        raise ServerFault(f"{text!r} is not a websocket address. Give one such as ws://localhost:8001.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ServerFault(
            "A server's address is stored with its episodes, so it may hold no password or query."
        )
    return parts.geturl()


def _packed(value: Any) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpacked(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:  # frombuffer refuses an array of objects
        return np.frombuffer(fields[b"data"], np.dtype(fields[b"dtype"])).reshape(fields[b"shape"])
    return fields[b"data"] if b"__npgeneric__" in fields else fields


class Server:
    """After a fault it is closed, and the next call connects again."""

    def __init__(self, address: str, role: str) -> None:
        self.name, self._address = f"The {role} server at {address}", address
        self._socket: ClientConnection | None = None
        self._metadata: dict[Any, Any] = {}
        self._held = ExitStack()

    def metadata(self) -> dict[Any, Any]:
        if self._socket is None:
            try:
                connecting = connect(
                    self._address,
                    compression=None,
                    proxy=None,
                    open_timeout=CONNECT_SECONDS,
                    close_timeout=1,
                    ping_interval=None,  # a server that infers in its event loop answers no pings
                    max_size=MAX_REPLY_BYTES,
                )
                self._socket = self._held.enter_context(connecting)
            except (OSError, WebSocketException, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise ServerFault(f"{self.name} cannot be reached: {cause}. Is it running?") from error
            self._metadata = self._exchange(None, CONNECT_SECONDS)
        return self._metadata

    def infer(self, observation: dict[str, Any]) -> dict[Any, Any]:
        self.metadata()
        return self._exchange(observation, REPLY_SECONDS)

    def close(self) -> None:
        self._socket = None
        self._held.close()

    def _exchange(self, observation: dict[str, Any] | None, seconds: float) -> dict[Any, Any]:
        assert self._socket is not None
        try:
            if observation is not None:
                self._socket.send(msgpack.packb(observation, default=_packed))
            reply = self._socket.recv(seconds)
        except TimeoutError as error:
            raise self._fault(f"has not answered in {seconds:g} s.") from error
        except (OSError, WebSocketException) as error:
            raise self._fault(f"has closed the connection: {error}. Is it still running?") from error
        if isinstance(reply, str):  # its traceback
            cause = (reply.strip().splitlines() or ["no reason"])[-1][:400].rstrip(".")
            raise self._fault(
                f"failed: {cause}." + (f" It was sent {_shapes(observation)}." if observation else "")
            )
        try:
            fields = msgpack.unpackb(reply, object_hook=_unpacked, strict_map_key=False)
        except (ValueError, TypeError, KeyError) as error:
            raise self._fault("does not speak the openpi protocol: its answer cannot be read.") from error
        if not isinstance(fields, dict):
            raise self._fault("does not speak the openpi protocol: its answer is not a map.")
        return fields

    def _fault(self, what: str) -> ServerFault:
        self.close()
        return ServerFault(f"{self.name} {what}")


def _shapes(observation: dict[str, Any]) -> str:
    return ", ".join(
        f"`{key}` of shape {value.shape}" if isinstance(value, np.ndarray) else f"`{key}`"
        for key, value in observation.items()
    )
