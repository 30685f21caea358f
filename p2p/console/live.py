"""Runs a `Console` in its own thread: steps in real time, and pictures as fast as a viewer takes them."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from p2p.console.context import ConsoleContext
from p2p.console.messages import (
    Begin,
    Cancel,
    Command,
    ConsoleStatus,
    ConsoleUpdate,
    Move,
    Pace,
    Press,
    RobotStatus,
    Seen,
    SetView,
    Steer,
    Waiting,
)
from p2p.console.policies import SHOWN_ERRORS, SetupError
from p2p.console.takeover import STOPPED, Console, first_setup
from p2p.workers.errors import JobCancelled

PICTURE_SECONDS, MOST_UNSEEN = 1 / 30, 2
MOST_LAG_SECONDS = 0.25
"""Further behind the clock than this, it gives up the lost time rather than racing to make it up."""
SILENCE_SECONDS, RELEASE_SECONDS = 3.0, 60.0
ROBOT_SILENCE_SECONDS = 0.5
POLL_SECONDS = {True: 0.002, False: 0.01}
"""How often a robot's packets are looked for, while it moves and while it does not."""
CRITIC_POLL_SECONDS = 0.05
SLOW_SECONDS = 0.25
"""A policy's server or a robot that takes longer to answer is shown as waited for, and can be given up on."""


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
    has_values: bool = False
    jpeg: bytes = b""


@dataclass(frozen=True)
class _Sent:
    viewer: Viewer
    command: Command


@dataclass(frozen=True)
class _Call:
    work: Callable[[], None]
    urgent: bool = False
    """It ends any wait for a server."""


class _Interrupted(Exception):
    """Ends a wait for a server."""


class LiveConsole:
    """Thread-safe. It has one viewer at a time, and never plays without one."""

    def __init__(self, ctx: ConsoleContext, on_saved: Callable[[int], None]) -> None:
        self._ctx, self._console = ctx, Console(replace(ctx, on_wait=self._while_waiting))
        self._on_saved, self._announced = on_saved, 0
        self._inbox: queue.SimpleQueue[_Sent | _Call] = queue.SimpleQueue()
        self._backlog: deque[_Sent | _Call] = deque()
        """What came in during a wait."""
        self._watching: _ViewerState | None = None
        self._waiting: Waiting | None = None
        self._open, self._starting = True, False
        self._command_at: int | None = None
        """While a command is being applied, the episode's steps before it."""
        self._fault, self._changed, self._due, self._idle_since = "", False, 0.0, 0.0
        self._robot_status: RobotStatus | None = None
        self._thread = threading.Thread(target=self._run, name=f"console {ctx.session.id}", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def attach(self, viewer: Viewer, iteration: int | None = None) -> None:
        """`iteration` starts an episode with that policy, unless the live one has steps."""
        self._inbox.put(_Call(lambda: self._attach(viewer, iteration), urgent=True))

    def detach(self, viewer: Viewer) -> None:
        self._inbox.put(_Call(lambda: self._drop_viewer() if self._is_current(viewer) else None))

    def send(self, viewer: Viewer, command: Command) -> None:
        self._inbox.put(_Sent(viewer, command))

    def refuse(self, viewer: Viewer, cause: str) -> None:
        """For a message that was no command."""
        self._inbox.put(_Call(lambda: self._stop_for(cause) if self._is_current(viewer) else None))

    def close(self) -> None:
        self._inbox.put(_Call(self._shut, urgent=True))
        self._thread.join()

    def _shut(self) -> None:
        self._open = False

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
        seconds = self._idle_seconds()
        try:
            while self._open:
                item = self._backlog.popleft() if self._backlog else self._inbox.get(timeout=seconds)
                self._attempt(item.work if isinstance(item, _Call) else partial(self._receive, item))
                seconds = 0
        except queue.Empty:
            if self._watching is None and self._idle_since + RELEASE_SECONDS <= time.monotonic():
                self._console.release()
        return self._open

    def _idle_seconds(self) -> float:
        if (robot := self._console.robot) and robot.connected:
            return POLL_SECONDS[robot.moving]
        moments = [self._due] * self._console.playing
        if self._watching and self._changed and self._watching.unseen < MOST_UNSEEN:
            moments.append(self._watching.shown_at + PICTURE_SECONDS)
        if (episode := self._console.episode) and episode.critic_behind is not None:
            moments.append(time.monotonic() + CRITIC_POLL_SECONDS)
        return max(min(moments) - time.monotonic(), 0) if moments else RELEASE_SECONDS

    def _while_waiting(self, server: str, seconds: float) -> None:
        """Keeps the viewer served while the policy's server, or a robot being greeted, is slow.

        Play gives way to any command, and takes up its wait again afterwards. A command that waits keeps
        later ones in order, as a script needs, until `Cancel` or a new viewer ends the wait.
        """
        if seconds < SLOW_SECONDS:
            return
        self._announce_saved()
        while not self._inbox.empty():
            item = self._inbox.get()
            if isinstance(item, _Sent) and isinstance(item.command, Seen | Pace | SetView):
                self._receive(item)
            else:
                self._backlog.append(item)
        for index, item in enumerate(self._backlog):
            if item.urgent if isinstance(item, _Call) else isinstance(item.command, Cancel):
                self._drop_moves(index)
                raise _Interrupted
        blocks = self._starting or self._command_at == self._console.steps  # or its step is already taken
        if self._backlog and not blocks:
            raise _Interrupted
        waiting = Waiting(server=server, seconds=int(seconds), blocks=blocks)
        self._changed, self._waiting = self._changed or waiting != self._waiting, waiting
        self._show()

    def _drop_moves(self, count: int) -> None:
        """Among the first `count` of the backlog. Each would wait for the same server again."""
        self._backlog = deque(
            item
            for index, item in enumerate(self._backlog)
            if index >= count or isinstance(item, _Call) or item.command.do not in ("play", "step")
        )

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except _Interrupted:
            self._changed = True
        except SHOWN_ERRORS as error:
            self._stop_for(str(error))
            if error is self._console.fault:
                self._fault = ""  # the console keeps this one until it is mended
                self._drop_moves(len(self._backlog))
        if not self._console.playing:
            self._end_wait()

    def _end_wait(self) -> None:
        self._changed, self._waiting = self._changed or bool(self._waiting), None

    def _announce_saved(self) -> None:
        news, self._announced = self._console.saved[self._announced :], len(self._console.saved)
        for number in news:
            self._on_saved(number)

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
        wanted = self._console.asked is None or (iteration and self._console.unused)
        if wanted and (setup := first_setup(self._ctx, iteration)):
            self._handle(Begin(setup=setup))

    def _drop_viewer(self) -> None:
        self._console.pause("The page was closed.")
        self._console.let_go()
        self._watching, self._idle_since = None, time.monotonic()

    def _receive(self, sent: _Sent) -> None:
        if self._is_current(sent.viewer):
            self._handle(sent.command)

    def _handle(self, command: Command) -> None:
        watching, console = self._watching, self._console
        assert watching is not None
        if isinstance(command, Seen):
            watching.unseen = max(watching.unseen - 1, 0)
            return
        if not isinstance(command, Move | Steer):
            self._fault, self._changed = "", True
        if isinstance(command, Cancel):
            console.pause(STOPPED)
            if console.episode and not console.robot:  # the next try gets a new connection
                console.episode.policy.close()
            return
        starts = isinstance(command, Begin) or (
            isinstance(command, Press) and (command.do == "save" or console.new_setup(command))
        )
        if starts:
            self._starting = True
            self._send(watching, b"")
        was, outer = (console.playing, console.speed), self._command_at
        self._command_at = console.steps
        try:
            console.handle(command)
        finally:
            self._starting, self._command_at = self._starting and not starts, outer
            self._announce_saved()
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
        self._changed |= bool(console.episode and console.episode.poll_critic())
        if console.playing and silence > SILENCE_SECONDS:
            self._stop_for("It paused, because the page had stopped answering.")
        self._due = max(self._due, began - MOST_LAG_SECONDS)
        while console.playing and console.episode and self._due <= began:
            self._changed = True
            self._due += self._ctx.robot.dt / console.speed
            console.step()
            self._end_wait()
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

    def _send(self, watching: _ViewerState, jpeg: bytes) -> None:
        console, live = self._console, self._console.episode
        episode = console.progress(live.revised_from if live and watching.has_values else 0)
        if live:  # the last frame's value may yet change
            watching.has_values, live.revised_from = True, live.recording.steps
        warnings = [console.notice, console.view.fault, live.critic_fault if live else ""]
        field = console.fault.field if isinstance(console.fault, SetupError) else None
        status = ConsoleStatus(
            episode=episode,
            asked=console.asked,
            starting=self._starting,
            waiting=self._waiting,
            playing=console.playing,
            speed=console.speed,
            view=console.view.camera,
            hand=console.hand,
            joystick=console.joystick,
            fault=" ".join(filter(None, (self._fault, str(console.fault or "")))),
            field=field or ("critic" if live and live.critic_off else None),
            warnings=list(filter(None, warnings)),
            saved=console.saved[-1] if console.saved else None,
        )
        watching.unseen += 1
        watching.viewer.show(ConsoleUpdate(status, jpeg))
