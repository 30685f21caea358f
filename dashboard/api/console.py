"""The live console's websocket. It takes commands as JSON, and sends a status with each picture."""

import asyncio
import struct
from contextlib import suppress

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from p2p.console.live import Live
from p2p.console.messages import COMMAND, Update
from p2p.errors import InputError, first_problem

router = APIRouter()
REPLACED, REFUSED, ENDED = 4001, 4004, 1011
MAX_REASON_BYTES = 123


class Outbox:
    """A `Viewer` that hands updates from the console's thread to the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.queue: asyncio.Queue[bytes | int] = asyncio.Queue()

    def show(self, update: Update) -> None:
        status = update.status.model_dump_json().encode()
        self._put(struct.pack(">I", len(status)) + status + update.jpeg)

    def dismiss(self, replaced: bool) -> None:
        self._put(REPLACED if replaced else ENDED)

    def _put(self, item: bytes | int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.queue.put_nowait, item)


@router.websocket("/sessions/{id}/console")
async def console(socket: WebSocket, id: str, iteration: int | None = None) -> None:
    state = socket.app.state
    await socket.accept()
    try:
        live = await run_sync(lambda: state.desk.console(state.library.feed.find(id)))
    except InputError as error:
        await socket.close(REFUSED, str(error).encode()[:MAX_REASON_BYTES].decode(errors="ignore"))
        return
    live.attach(outbox := Outbox(), iteration)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_write, socket, outbox)
            await _read(socket, live, outbox)
            tasks.cancel_scope.cancel()
    finally:
        live.detach(outbox)


async def _read(socket: WebSocket, live: Live, outbox: Outbox) -> None:
    while (message := await socket.receive())["type"] != "websocket.disconnect":
        try:
            live.send(outbox, COMMAND.validate_json(message.get("text") or message.get("bytes") or ""))
        except ValidationError as error:
            live.refuse(outbox, f"Bad value for {first_problem(error)}")


async def _write(socket: WebSocket, outbox: Outbox) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the browser has gone, which `_read` notices too
        while isinstance(item := await outbox.queue.get(), bytes):
            await socket.send_bytes(item)
        await socket.close(item)
