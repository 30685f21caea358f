"""Runs a `Console` in its own thread: steps in real time, and pictures as fast as a viewer takes them."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from p2p.console.context import ConsoleContext
from p2p.console.messages import (
    Begin,
    Command,
    ConsoleStatus,
    ConsoleUpdate,
    Move,
    Press,
    RobotStatus,
    Seen,
    Steer,
)
from p2p.console.policies import SHOWN_ERRORS
from p2p.console.takeover import Console, first_setup
from p2p.workers.errors import JobCancelled

PICTURE_SECONDS, MOST_UNSEEN = 1 / 30, 2
MOST_LAG_SECONDS = 0.25
"""Further behind the clock than this, it gives up the lost time rather than racing to make it up."""
SILENCE_SECONDS, RELEASE_SECONDS = 3.0, 60.0
ROBOT_SILENCE_SECONDS = 0.5
POLL_SECONDS = {True: 0.002, False: 0.01}
"""How often a robot's packets are looked for, while it moves and while it does not."""


class Viewer(Protocol):
    def show(self, update: ConsoleUpdate) -> None:
        """Must not block."""

    def dismiss(self, replaced: bool) -> None:
        """Another viewer has the console now, or else the console has ended."""


@dataclass
class _ViewerState:
    """A viewer, and what it has been sent."""

    viewer: Viewer
    unseen: int = 0
    shown_at: float = 0.0
    serial: int = 0
    values: int = 0
    jpeg: bytes = b""


class LiveConsole:
    """Thread-safe. It has one viewer at a time, and never plays without one."""

    def __init__(self, ctx: ConsoleContext, on_saved: Callable[[int], None]) -> None:
        self._ctx, self._console, self._on_saved = ctx, Console(ctx), on_saved
        self._inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._watching: _ViewerState | None = None
        self._fault, self._changed, self._due, self._idle_since = "", False, 0.0, 0.0
        self._robot_status: RobotStatus | None = None
        self._thread = threading.Thread(target=self._run, name=f"console {ctx.session.id}", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def attach(self, viewer: Viewer, iteration: int | None = None) -> None:
        """`iteration` starts an episode with that policy, unless the live one has steps."""
        self._inbox.put(lambda: self._attach(viewer, iteration))

    def detach(self, viewer: Viewer) -> None:
        self._inbox.put(lambda: self._drop_viewer() if self._is_current(viewer) else None)

    def send(self, viewer: Viewer, command: Command) -> None:
        self._inbox.put(lambda: self._handle(command) if self._is_current(viewer) else None)

    def refuse(self, viewer: Viewer, cause: str) -> None:
        """For a message that was no command."""
        self._inbox.put(lambda: self._stop_for(cause) if self._is_current(viewer) else None)

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            with suppress(JobCancelled):  # the server is stopping
                while self._take_commands():
                    self._attempt(self._step_when_due)
                    self._show()
        finally:
            self._console.pause("The server stopped.")
            if self._watching:
                self._watching.viewer.dismiss(replaced=False)
            self._console.close()

    def _take_commands(self) -> bool:
        """Run the queued commands, waiting for one until a step or picture is due. False once closed."""
        try:
            work = self._inbox.get(timeout=self._idle_seconds())
            while work:
                self._attempt(work)
                work = self._inbox.get_nowait()
        except queue.Empty:
            if self._watching is None and self._idle_since + RELEASE_SECONDS <= time.monotonic():
                self._console.release()
            return True
        return False

    def _idle_seconds(self) -> float:
        if (robot := self._console.robot) and robot.connected:
            return POLL_SECONDS[robot.moving]
        moments = [self._due] * self._console.playing
        if self._watching and self._changed and self._watching.unseen < MOST_UNSEEN:
            moments.append(self._watching.shown_at + PICTURE_SECONDS)
        return max(min(moments) - time.monotonic(), 0) if moments else RELEASE_SECONDS

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except SHOWN_ERRORS as error:
            self._stop_for(str(error))

    def _stop_for(self, cause: str) -> None:
        self._console.pause(cause)
        self._fault, self._changed = cause, True

    def _is_current(self, viewer: Viewer) -> bool:
        return self._watching is not None and self._watching.viewer is viewer

    def _attach(self, viewer: Viewer, iteration: int | None) -> None:
        if self._watching:
            self._watching.viewer.dismiss(replaced=True)
        self._drop_viewer()
        self._watching, self._fault, self._changed = _ViewerState(viewer), "", True
        self._ctx.session.catch_up()
        wanted = self._console.episode is None or (iteration and self._console.unused)
        if wanted and (setup := first_setup(self._ctx, iteration)):
            self._handle(Begin(setup=setup))

    def _drop_viewer(self) -> None:
        self._console.pause("The page was closed.")
        self._console.let_go()
        self._watching, self._idle_since = None, time.monotonic()

    def _handle(self, command: Command) -> None:
        watching, console = self._watching, self._console
        assert watching is not None
        if isinstance(command, Seen):
            watching.unseen = max(watching.unseen - 1, 0)
            return
        if not isinstance(command, Move | Steer):
            self._fault, self._changed = "", True
        if isinstance(command, Begin) or (
            isinstance(command, Press) and (command.do == "save" or console.new_setup(command))
        ):
            self._send(watching, b"", starting=True)
        was, saved = (console.playing, console.speed), len(console.saved)
        try:
            console.handle(command)
        finally:
            for number in console.saved[saved:]:
                self._on_saved(number)
        if console.episode:
            watching.values = min(watching.values, console.episode.recording.steps)
        if was != (console.playing, console.speed):
            self._due = time.monotonic()

    def _step_when_due(self) -> None:
        """Takes the steps that are due. However slow they are, commands and pictures get their turn."""
        console, watching, began = self._console, self._watching, time.monotonic()
        # A dropped connection sends no close frame, so time it out.
        silence = began - watching.shown_at if watching and watching.unseen >= MOST_UNSEEN else 0
        if robot := console.robot:
            if robot.moving and silence > ROBOT_SILENCE_SECONDS:
                console.pause("The page stopped answering.")
                console.let_go()
            stepped, status = robot.connected and robot.poll(console.hand, console.joystick), robot.status()
            self._changed |= stepped or status != self._robot_status
            console.playing, self._robot_status = robot.running, status
            return
        if console.playing and silence > SILENCE_SECONDS:
            self._stop_for("It paused, because the page had stopped answering.")
        self._due = max(self._due, began - MOST_LAG_SECONDS)
        while console.playing and console.episode and self._due <= began:
            self._changed = True
            self._due += self._ctx.robot.dt / console.speed
            console.step()
            if time.monotonic() - began > 2 * PICTURE_SECONDS:
                break

    def _show(self) -> None:
        watching, now = self._watching, time.monotonic()
        if (
            watching
            and self._changed
            and watching.unseen < MOST_UNSEEN
            and now >= watching.shown_at + PICTURE_SECONDS
        ):
            jpeg = self._console.jpeg()
            self._send(watching, b"" if jpeg is watching.jpeg else jpeg)
            watching.jpeg, watching.shown_at, self._changed = jpeg, now, False

    def _send(self, watching: _ViewerState, jpeg: bytes, starting: bool = False) -> None:
        console = self._console
        episode = console.progress(watching.values if watching.serial == console.serial else 0)
        if episode:  # the last frame's value may yet change
            watching.serial, watching.values = episode.serial, episode.steps
        warnings = [console.view.fault, console.episode.critic_fault if console.episode else ""]
        status = ConsoleStatus(
            episode=episode,
            starting=starting,
            playing=console.playing,
            speed=console.speed,
            view=console.view.camera,
            hand=console.hand,
            joystick=console.joystick,
            fault=self._fault,
            warnings=list(filter(None, warnings)),
            saved=console.saved[-1] if console.saved else None,
        )
        watching.unseen += 1
        watching.viewer.show(ConsoleUpdate(status, jpeg))
