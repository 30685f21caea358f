"""A policy or critic on an openpi server: msgpack over a websocket, checked against the robot's shapes."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from p2p.console.clients import FrameRenderer
from p2p.console.key_mapping import KeyMapping
from p2p.console.policies import OnWait, Prediction, SetupError
from p2p.envs.robot import Robot
from p2p.runner.episodes import Frame

REPLY_SECONDS = 600.0
"""Long enough for a model to compile. A server that is compiling does not even answer a handshake."""
POLL_SECONDS = 0.02
MAX_REPLY_BYTES = 16 << 20
VALUE_SECONDS = 0.1
"""A critic alone is asked this often."""

Fields = dict[Any, Any]


class PolicyServerError(SetupError):
    """An outside policy or critic cannot be used. The message says why."""


def checked_address(text: str, role: str = "policy") -> str:
    """`HOST:PORT` means `ws://HOST:PORT`."""
    address = text.strip() if "://" in text else f"ws://{text.strip()}"
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(character.isspace() for character in address):
        cause = (
            f"{text!r} is not a websocket address" if text.strip() else f"The {role} server has no address"
        )
        raise PolicyServerError(f"{cause}. Give one such as ws://localhost:8001.", role)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise PolicyServerError(
            "A server's address is stored with its episodes, so it may hold no password or query.", role
        )
    return parts.geturl()


def _packed(value: Any) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpacked(fields: Fields) -> Any:
    if b"__ndarray__" in fields:  # frombuffer refuses an array of objects
        return np.frombuffer(fields[b"data"], np.dtype(fields[b"dtype"])).reshape(fields[b"shape"])
    return fields[b"data"] if b"__npgeneric__" in fields else fields


@dataclass(frozen=True)
class Server:
    address: str
    role: str
    """`policy` or `critic`."""

    @property
    def name(self) -> str:
        return f"The {self.role} server at {self.address}"

    def fault(self, what: str, field: str = "") -> PolicyServerError:
        return PolicyServerError(f"{self.name} {what}", field or self.role)


class Connection:
    """Talks to a server in a thread of its own, so no call blocks. It ends at its first fault."""

    def __init__(self, server: Server, check_metadata: Callable[[Fields], None]) -> None:
        self._server, self._check_metadata, self._closed = server, check_metadata, False
        self._questions: queue.SimpleQueue[tuple[Fields, Future[Fields]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=server.name, daemon=True).start()

    def ask(self, observation: Fields) -> Future[Fields]:
        reply: Future[Fields] = Future()
        self._questions.put((observation, reply))
        return reply

    def close(self) -> None:
        self._closed = True
        self._questions.put(None)

    def _run(self) -> None:
        if (question := self._questions.get()) is None:
            return
        try:
            with connect(
                self._server.address,
                compression=None,
                proxy=None,
                open_timeout=REPLY_SECONDS,
                close_timeout=1,
                ping_interval=None,  # a server that infers in its event loop answers no pings
                max_size=MAX_REPLY_BYTES,
            ) as socket:
                try:
                    self._check_metadata(self._exchange(socket, None))
                    while question:
                        question[1].set_result(self._exchange(socket, question[0]))
                        question = self._questions.get()
                except PolicyServerError as error:
                    if question:
                        question[1].set_exception(error)
        except (OSError, WebSocketException, ValueError) as error:
            if question and not question[1].done():
                cause = getattr(error, "strerror", None) or error
                question[1].set_exception(self._server.fault(f"cannot be reached: {cause}. Is it running?"))

    def _exchange(self, socket: ClientConnection, observation: Fields | None) -> Fields:
        fault, reply = self._server.fault, None
        try:
            if observation is not None and not self._closed:
                socket.send(msgpack.packb(observation, default=_packed))
            while reply is None:
                if self._closed:
                    raise fault("is no longer waited for.")
                with suppress(TimeoutError):
                    reply = socket.recv(10 * POLL_SECONDS)
        except (OSError, WebSocketException) as error:
            raise fault(f"has closed the connection: {error}. Is it still running?") from error
        if isinstance(reply, str):  # its traceback
            cause = (reply.strip().splitlines() or ["no reason"])[-1][:400].rstrip(".")
            text = f"failed: {cause}." + (f" It was sent {_shapes(observation)}." if observation else "")
            if cause.startswith("KeyError"):
                raise fault(f"{text} Add what it lacks to the model's keys.", "mapping")
            raise fault(text)
        try:
            fields = msgpack.unpackb(reply, object_hook=_unpacked, strict_map_key=False)
        except (ValueError, TypeError, KeyError) as error:
            raise fault("does not speak the openpi protocol: its answer cannot be read.") from error
        if not isinstance(fields, dict):
            raise fault("does not speak the openpi protocol: its answer is not a map.")
        return fields


def _shapes(observation: Fields, outer: str = "") -> str:
    return ", ".join(
        _shapes(value, f"{outer}{key} > ")
        if isinstance(value, dict)
        else f"`{outer}{key}`" + (f" of shape {value.shape}" if isinstance(value, np.ndarray) else "")
        for key, value in observation.items()
    )


@dataclass(frozen=True)
class _Question:
    frame: Frame
    reply: Future[Fields]
    asked_at: float


class RemotePolicy:
    """A reply's chunk of actions is played to its end, unless the episode is rewound or control changes.

    After a fault, the next prediction connects again.
    """

    def __init__(
        self,
        server: Server,
        robot: Robot,
        prompt: str,
        mapping: KeyMapping,
        renderer: FrameRenderer | None,
        values: bool,
        on_wait: OnWait,
    ) -> None:
        self._server, self._robot, self._prompt, self._mapping = server, robot, prompt, mapping
        self._renderer, self._values, self._on_wait = renderer, values, on_wait
        self._ahead: deque[np.ndarray] = deque()
        self._last: Frame | None = None
        self._connection: Connection | None = None
        self._question: _Question | None = None

    def predict(self, frames: Sequence[Frame]) -> Prediction:
        if self._server.role == "critic":
            due = (len(frames) - 1) % max(round(VALUE_SECONDS / self._robot.dt), 1) == 0
            return Prediction(None, self._value(self._ask(frames[-1])) if due else None)
        follows = len(frames) > 1 and frames[-2] is self._last
        self._last, value = None, None
        if not (follows and self._ahead):
            reply = self._ask(frames[-1])
            self._ahead = deque(self._actions(reply))
            value = self._value(reply) if self._values else None
        self._last = frames[-1]
        return Prediction(self._ahead.popleft(), value)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._question = None

    def _ask(self, frame: Frame) -> Fields:
        if self._question and self._question.frame is not frame:
            self.close()  # its answer would be taken for the next question's
        question = self._question = self._question or self._send(frame)
        while not question.reply.done():
            if (seconds := time.monotonic() - question.asked_at) > REPLY_SECONDS:
                self.close()
                raise self._server.fault(f"has not answered in {REPLY_SECONDS:g} s.")
            self._on_wait(self._server.name, seconds)
            wait([question.reply], POLL_SECONDS)
        self._question = None
        if question.reply.exception():
            self.close()
        return question.reply.result()

    def _send(self, frame: Frame) -> _Question:
        draw = partial(self._renderer.camera, self._robot, frame) if self._renderer else None
        observation = self._mapping.observation(frame, self._prompt, draw)
        if self._connection is None:
            self._connection = Connection(self._server, partial(self._check_sizes, frame))
        return _Question(frame, self._connection.ask(observation), time.monotonic())

    def _check_sizes(self, frame: Frame, metadata: Fields) -> None:
        sizes = [("action_dim", len(self._robot.actuators), "action")]
        if self._mapping.sends_state:
            sizes.insert(0, ("state_dim", frame["observation"].shape[1], "observation"))
        for key, size, what in sizes:
            stated = metadata.get(key, size)
            if not np.array_equal(np.ravel(np.array(stated, object)), [size]):
                raise self._server.fault(
                    f"has a `{key}` of {stated!s:.40}, but {self._robot.id}'s {what} has shape ({size},)."
                )

    def _actions(self, reply: Fields) -> np.ndarray:
        actions, size = self._numbers(reply, "actions"), len(self._robot.actuators)
        if actions.ndim not in (1, 2) or actions.shape[-1] != size or not actions.size:
            raise self._server.fault(
                f"returned actions of shape {actions.shape}, but {self._robot.id} takes ({size},), "
                f"or (steps, {size}) for a chunk."
            )
        return actions.reshape(-1, size)

    def _value(self, reply: Fields) -> float:
        if (value := self._numbers(reply, "value")).size != 1:
            raise self._server.fault(f"returned a value of shape {value.shape}, not one number.")
        return float(value.item())

    def _numbers(self, reply: Fields, key: str) -> np.ndarray:
        if key not in reply:
            raise self._server.fault(
                f"returned no `{key}`, only: {', '.join(map(str, reply))[:200] or 'nothing'}."
            )
        try:
            with np.errstate(over="ignore"):
                numbers = np.asarray(reply[key], np.float32)
        except (ValueError, TypeError) as error:
            raise self._server.fault(f"returned `{key}` that is not an array of numbers.") from error
        if not np.isfinite(numbers).all():
            raise self._server.fault(f"returned `{key}` that is not finite.")
        return numbers
