"""A policy or critic on an openpi server: msgpack over a websocket, checked against the robot's shapes."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from PIL import ImageOps
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from p2p.console.clients import FrameRenderer
from p2p.console.policies import Prediction
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.runner.episodes import Frame

CONNECT_SECONDS, REPLY_SECONDS = 5.0, 30.0
MAX_REPLY_BYTES = 16 << 20
PICTURE_SIZE = (224, 224)
VALUE_SECONDS = 0.1
"""A critic alone is asked this often, so that a slow one does not hold up every step."""


class PolicyServerError(InputError):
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
        raise PolicyServerError(f"{text!r} is not a websocket address. Give one such as ws://localhost:8001.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise PolicyServerError(
            "A server's address is stored with its episodes, so it may hold no password or query."
        )
    return parts.geturl()


def _packed(value: Any) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpacked(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:  # frombuffer refuses an array of objects
        return np.frombuffer(fields[b"data"], np.dtype(fields[b"dtype"])).reshape(fields[b"shape"])
    return fields[b"data"] if b"__npgeneric__" in fields else fields


class OpenpiClient:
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
                raise PolicyServerError(f"{self.name} cannot be reached: {cause}. Is it running?") from error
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

    def _fault(self, what: str) -> PolicyServerError:
        self.close()
        return PolicyServerError(f"{self.name} {what}")


def _shapes(observation: dict[str, Any]) -> str:
    return ", ".join(
        f"`{key}` of shape {value.shape}" if isinstance(value, np.ndarray) else f"`{key}`"
        for key, value in observation.items()
    )


class RemotePolicy:
    """A reply's chunk of actions is played to its end, unless the episode is rewound or control changes."""

    def __init__(
        self,
        address: str,
        robot: Robot,
        prompt: str,
        renderer: FrameRenderer | None,
        acts: bool,
        values: bool,
    ) -> None:
        self._server = OpenpiClient(address, "policy" if acts else "critic")
        self._robot, self._prompt, self._renderer = robot, prompt, renderer
        self._acts, self._values = acts, values
        self._ahead: deque[np.ndarray | None] = deque()
        self._last: Frame | None = None

    def predict(self, frames: Sequence[Frame]) -> Prediction:
        follows = len(frames) > 1 and frames[-2] is self._last
        self._last, value = None, None
        if not (follows and self._ahead):
            reply = self._ask(frames[-1])
            skipped = [None] * max(round(VALUE_SECONDS / self._robot.dt), 1)
            self._ahead = deque(self._actions(reply) if self._acts else skipped)
            value = self._value(reply) if self._values else None
        self._last = frames[-1]
        return Prediction(self._ahead.popleft(), value)

    def close(self) -> None:
        self._server.close()

    def _ask(self, frame: Frame) -> dict[Any, Any]:
        state, robot = frame["observation"][0].astype(np.float32), self._robot
        for key, size, what in (
            ("state_dim", len(state), "observation"),
            ("action_dim", len(robot.actuators), "action"),
        ):
            if not np.array_equal(np.ravel(stated := self._server.metadata().get(key, size)), [size]):
                self.close()
                raise self._fault(
                    f"has a `{key}` of {stated!s:.40}, but {robot.id}'s {what} has shape ({size},)."
                )
        observation: dict[str, Any] = {"observation/state": state, "prompt": self._prompt}
        if self._renderer:
            picture = ImageOps.pad(self._renderer.picture(frame), PICTURE_SIZE)
            observation["observation/image"] = np.asarray(picture)
        return self._server.infer(observation)

    def _actions(self, reply: dict[Any, Any]) -> np.ndarray:
        actions, size = self._numbers(reply, "actions"), len(self._robot.actuators)
        if actions.ndim not in (1, 2) or actions.shape[-1] != size or not actions.size:
            raise self._fault(
                f"returned actions of shape {actions.shape}, but {self._robot.id} takes ({size},), "
                f"or (steps, {size}) for a chunk."
            )
        return actions.reshape(-1, size)

    def _value(self, reply: dict[Any, Any]) -> float:
        if (value := self._numbers(reply, "value")).size != 1:
            raise self._fault(f"returned a value of shape {value.shape}, not one number.")
        return float(value.item())

    def _numbers(self, reply: dict[Any, Any], key: str) -> np.ndarray:
        if key not in reply:
            raise self._fault(f"returned no `{key}`, only: {', '.join(map(str, reply))[:200] or 'nothing'}.")
        try:
            with np.errstate(over="ignore"):
                numbers = np.asarray(reply[key], np.float32)
        except (ValueError, TypeError) as error:
            raise self._fault(f"returned `{key}` that is not an array of numbers.") from error
        if not np.isfinite(numbers).all():
            raise self._fault(f"returned `{key}` that is not finite.")
        return numbers

    def _fault(self, what: str) -> PolicyServerError:
        return PolicyServerError(f"{self._server.name} {what}")
