"""The server's live consoles, their background saves and exports, and their websocket."""

import asyncio
import shutil
import struct
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, HTTPException, Request, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from p2p.api import controller
from p2p.console import saved_episodes
from p2p.console.clients import CAMERAS
from p2p.console.context import ConsoleContext, PolicySource, why_no_takeover
from p2p.console.live import LiveConsole
from p2p.console.messages import COMMAND, ConsoleUpdate
from p2p.console.task_queue import OnDrawn, TaskProgress, TaskQueue
from p2p.dashboard.wording import for_pages
from p2p.errors import InputError, first_problem
from p2p.exports.lerobot.episodes import Selection
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.feed import Feed
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled, JobFailed

api = APIRouter()

DATASET = "dataset"
REPLACED, REFUSED, ENDED = 4001, 4004, 1011
MAX_REASON_BYTES = 123


class Export(TaskProgress):
    episodes: str
    """`saved`, `evaluation` or `all`."""
    outdated: bool
    """It is done, but its episodes, their verdicts or the task have changed since, so it is not served."""


class Consoles:
    """A console for each session that has been opened in one. Thread-safe. Workers start on first use."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._lock, self._held = feed, threading.RLock(), ExitStack()
        self._scheduler: LocalScheduler | None = None
        self._sessions: dict[str, Session] = {}
        self._contexts: dict[str, ConsoleContext] = {}
        self._consoles: dict[str, LiveConsole] = {}
        self._exported: dict[str, Selection] = {}
        self._critics: dict[Callable[[], None], tuple[str, int]] = {}
        """What stops each critic that is at work, and the session and episode that it is about."""
        # So that neither a long export nor a slow policy server holds up an episode's replay.
        self._saves, self._exports, self._takeovers = TaskQueue(), TaskQueue(), TaskQueue()

    def session(self, session_id: str) -> Session:
        with self._lock:
            if session_id not in self._sessions:
                self._sessions[session_id] = Session(self._feed, session_id)
        self._sessions[session_id].catch_up()
        return self._sessions[session_id]

    def context(self, session_id: str) -> ConsoleContext:
        session = self.session(session_id)
        with self._lock:
            if self._scheduler is None:
                self._downloads = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="p2p-")))
                self._scheduler = self._held.enter_context(controller.local_scheduler())
            if session_id not in self._contexts:
                self._contexts[session_id] = ConsoleContext.of(
                    session, JobClient(self._scheduler, session.env)
                )
            return self._contexts[session_id]

    def console(self, session_id: str) -> LiveConsole:
        if reason := why_no_takeover(self.session(session_id).env):
            raise InputError(reason)
        with self._lock:
            if not (session_id in self._consoles and self._consoles[session_id].alive):
                self._consoles[session_id] = LiveConsole(
                    self.context(session_id), partial(self.finish, session_id)
                )
            return self._consoles[session_id]

    def finish(self, session_id: str, number: int) -> None:
        ctx, stop = self.context(session_id).cancellable()
        episode = ctx.session.history.episodes.by_number[number]

        def work(report: OnDrawn) -> None:
            try:
                saved_episodes.finish(ctx, number, report)
            finally:
                if episode.unmeasured_takeovers:
                    self._measure_takeovers(ctx, number)

        self._saves.add((session_id, number), len(CAMERAS) * episode.saved.steps, work, stop)

    def _measure_takeovers(self, shared: ConsoleContext, number: int) -> None:
        ctx, stop = shared.cancellable()
        key = (ctx.session.id, number)
        self._takeovers.add(key, 0, lambda report: saved_episodes.measure_takeovers(ctx, number), stop)

    def save_progress(self, session_id: str, number: int) -> TaskProgress | None:
        return self._saves.progress((session_id, number))

    def measuring_progress(self, session_id: str, number: int) -> TaskProgress | None:
        return self._takeovers.progress((session_id, number))

    def stop_measuring(self, session_id: str, number: int) -> None:
        self._takeovers.cancel((session_id, number))

    def critic_values(
        self, session_id: str, number: int, critic: PolicySource, pictures: bool, mapping: str
    ) -> list[float | None]:
        ctx, stop = self.context(session_id).cancellable()
        self._critics[stop] = (session_id, number)
        try:
            return saved_episodes.critic_values(ctx, number, critic, pictures, mapping)
        except JobFailed as error:
            raise InputError(str(error)) from error
        except JobCancelled as error:
            raise HTTPException(409, "The critic was stopped before it had finished.") from error
        finally:
            del self._critics[stop]

    def stop_critics(self, session_id: str, number: int) -> None:
        for stop, episode in self._critics.copy().items():
            if episode == (session_id, number):
                stop()

    def export(self, session_id: str, episodes: str | None) -> None:
        from p2p.exports.lerobot.dataset import write_dataset

        ctx, stop = self.context(session_id).cancellable()
        selection = Selection.of(ctx.session, episodes)

        def work(report: OnDrawn) -> None:
            with tempfile.TemporaryDirectory(dir=self._downloads) as scratch:
                name = f"{session_id}-lerobot"
                written = write_dataset(ctx, selection, Path(scratch, name), report)
                zipped = shutil.make_archive(str(Path(scratch, DATASET)), "zip", scratch, name)
                with self._lock:
                    if (
                        self._exported.get(session_id) is selection
                    ):  # or it was cancelled, and another asked for
                        Path(zipped).replace(self._downloads / f"{name}.zip")
                        self._exported[session_id] = written

        with self._lock:
            if not ((export := self.export_progress(session_id)) and export.active):
                self._exported[session_id] = selection
                self._exports.add(session_id, selection.pictures, work, stop)
            elif export.episodes != selection.choice:
                raise HTTPException(
                    409, f"A dataset of {export.episodes} episodes is being made. Ask again once it is done."
                )

    def cancel_export(self, session_id: str) -> None:
        with self._lock:
            self._exports.cancel(session_id)

    def export_progress(self, session_id: str) -> Export | None:
        with self._lock:
            if (progress := self._exports.progress(session_id)) is None:
                return None
            held = self._exported[session_id]
        outdated = progress.state == "done" and not _current(self.session(session_id), held)
        return Export(**dict(progress), episodes=held.choice, outdated=outdated)

    def dataset(self, session_id: str) -> Path:
        """The zip of its last export."""
        export, remedy = (
            self.export_progress(session_id),
            f"POST /api/sessions/{session_id}/dataset makes one.",
        )
        if export is None or export.state != "done":
            raise HTTPException(404, f"No dataset is ready. {remedy}")
        if export.outdated:
            raise HTTPException(409, f"The session has changed since its dataset was made. {remedy}")
        return self._downloads / f"{session_id}-lerobot.zip"

    def close(self) -> None:
        """A save that is cut short has its frames, and is finished when its page is next opened."""
        for stop in self._critics.copy():
            stop()
        for ctx in list(self._contexts.values()):
            ctx.jobs.abandon()
        for console in list(self._consoles.values()):
            console.close()
        self._saves.close()
        self._exports.close()
        self._takeovers.close()
        self._held.close()


def _current(session: Session, selection: Selection) -> bool:
    try:
        return Selection.of(session, selection.choice) == selection
    except InputError:  # none of its episodes is left
        return False


async def _server_consoles(request: Request) -> Consoles:
    return request.app.state.consoles


TheConsoles = Annotated[Consoles, Depends(_server_consoles)]


class Outbox:
    """A `Viewer` that hands updates from the console's thread to the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.queue: asyncio.Queue[bytes | int] = asyncio.Queue()

    def show(self, update: ConsoleUpdate) -> None:
        if update.status.fault:
            update.status.fault = for_pages(update.status.fault)
        update.status.warnings = list(map(for_pages, update.status.warnings))
        status = update.status.model_dump_json().encode()
        self._put(struct.pack(">I", len(status)) + status + update.jpeg)

    def dismiss(self, replaced: bool) -> None:
        self._put(REPLACED if replaced else ENDED)

    def _put(self, item: bytes | int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self.queue.put_nowait, item)


@api.websocket("/sessions/{id}/console")
async def console(socket: WebSocket, id: str, iteration: int | None = None) -> None:
    """It takes commands as JSON, and sends a status with each picture."""
    state = socket.app.state
    await socket.accept()
    try:
        live = await run_sync(lambda: state.consoles.console(state.session_cache.feed.find(id)))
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


async def _read(socket: WebSocket, live: LiveConsole, outbox: Outbox) -> None:
    while (message := await socket.receive())["type"] != "websocket.disconnect":
        try:
            live.send(outbox, COMMAND.validate_json(message.get("text") or message.get("bytes") or ""))
        except ValidationError as error:
            live.refuse(outbox, f"The command has a bad value for {first_problem(error)}")


async def _write(socket: WebSocket, outbox: Outbox) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the browser has gone, which `_read` notices too
        while isinstance(item := await outbox.queue.get(), bytes):
            await socket.send_bytes(item)
        await socket.close(item)
