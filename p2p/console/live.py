"""Runs a cockpit in its own thread: steps in real time, and pictures as fast as the viewer takes them."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from p2p.console.cockpit import Cockpit, first_setup
from p2p.console.drive import Hand
from p2p.console.kit import Kit
from p2p.console.messages import Begin, Command, Move, Press, Seen, Status, Update
from p2p.console.policies import FAULTS
from p2p.workers.errors import JobCancelled

PICTURE_SECONDS, MOST_UNSEEN = 1 / 30, 2
MOST_LAG_SECONDS = 0.25
"""Further behind the clock than this, it gives up the lost time rather than racing to make it up."""
SILENCE_SECONDS, REST_SECONDS = 3.0, 60.0


class Viewer(Protocol):
    def show(self, update: Update) -> None:
        """Must not block."""

    def dismiss(self, replaced: bool) -> None:
        """Another viewer has the console now, or else the console has ended."""


@dataclass
class _Seat:
    """A viewer, and what it has been sent."""

    viewer: Viewer
    unseen: int = 0
    shown_at: float = 0.0
    serial: int = 0
    values: int = 0
    jpeg: bytes = b""


class Live:
    """Thread-safe. It has one viewer at a time, and never plays without one."""

    def __init__(self, kit: Kit, on_saved: Callable[[int], None]) -> None:
        self._kit, self._cockpit, self._on_saved = kit, Cockpit(kit), on_saved
        self._inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._seat: _Seat | None = None
        self._fault, self._changed, self._due, self._idle_since = "", False, 0.0, 0.0
        self._thread = threading.Thread(target=self._run, name=f"console {kit.session.id}", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def attach(self, viewer: Viewer, iteration: int | None = None) -> None:
        """`iteration` starts an episode with that policy, unless the live one has steps."""
        self._inbox.put(lambda: self._attach(viewer, iteration))

    def detach(self, viewer: Viewer) -> None:
        self._inbox.put(lambda: self._vacate() if self._seated(viewer) else None)

    def send(self, viewer: Viewer, command: Command) -> None:
        self._inbox.put(lambda: self._obey(command) if self._seated(viewer) else None)

    def refuse(self, viewer: Viewer, cause: str) -> None:
        """For a message that was no command."""
        self._inbox.put(lambda: self._stop_for(cause) if self._seated(viewer) else None)

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        try:
            with suppress(JobCancelled):  # the server is stopping
                while self._take_commands():
                    self._attempt(self._catch_up)
                    self._show()
        finally:
            if self._seat:
                self._seat.viewer.dismiss(replaced=False)
            self._cockpit.close()

    def _take_commands(self) -> bool:
        """All that wait, after waiting for the first until there is something else to do. False: closed."""
        try:
            work = self._inbox.get(timeout=self._idle_seconds())
            while work:
                self._attempt(work)
                work = self._inbox.get_nowait()
        except queue.Empty:
            if self._seat is None and self._idle_since + REST_SECONDS <= time.monotonic():
                self._cockpit.rest()
            return True
        return False

    def _idle_seconds(self) -> float:
        moments = [self._due] * self._cockpit.playing
        if self._seat and self._changed and self._seat.unseen < MOST_UNSEEN:
            moments.append(self._seat.shown_at + PICTURE_SECONDS)
        return max(min(moments) - time.monotonic(), 0) if moments else REST_SECONDS

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except FAULTS as error:
            self._stop_for(str(error))

    def _stop_for(self, cause: str) -> None:
        self._fault, self._cockpit.playing, self._changed = cause, False, True

    def _seated(self, viewer: Viewer) -> bool:
        return self._seat is not None and self._seat.viewer is viewer

    def _attach(self, viewer: Viewer, iteration: int | None) -> None:
        if self._seat:
            self._seat.viewer.dismiss(replaced=True)
        self._vacate()
        self._seat, self._fault, self._changed = _Seat(viewer), "", True
        self._kit.session.catch_up()
        wanted = self._cockpit.drive is None or (iteration and self._cockpit.unused)
        if wanted and (setup := first_setup(self._kit, iteration)):
            self._obey(Begin(setup=setup))

    def _vacate(self) -> None:
        """A key that was down when the viewer left must not stay down."""
        self._seat, self._cockpit.playing, self._idle_since = None, False, time.monotonic()
        self._cockpit.hand = Hand(mode=self._cockpit.hand.mode)

    def _obey(self, command: Command) -> None:
        seat, cockpit = self._seat, self._cockpit
        assert seat is not None
        if isinstance(command, Seen):
            seat.unseen = max(seat.unseen - 1, 0)
            return
        if not isinstance(command, Move):
            self._fault, self._changed = "", True
        if isinstance(command, Begin) or (
            isinstance(command, Press) and (command.do == "save" or cockpit.new_setup(command))
        ):
            self._send(seat, b"", starting=True)
        was, saved = (cockpit.playing, cockpit.speed), len(cockpit.saved)
        try:
            cockpit.obey(command)
        finally:
            for number in cockpit.saved[saved:]:
                self._on_saved(number)
        if cockpit.drive:
            seat.values = min(seat.values, cockpit.drive.recording.steps)
        if was != (cockpit.playing, cockpit.speed):
            self._due = time.monotonic()

    def _catch_up(self) -> None:
        """Takes the steps that are due. However slow they are, commands and pictures get their turn."""
        cockpit, seat, began = self._cockpit, self._seat, time.monotonic()
        # A link that goes dead closes nothing.
        silent = seat and seat.unseen >= MOST_UNSEEN and began - seat.shown_at > SILENCE_SECONDS
        if cockpit.playing and silent:
            self._stop_for("It paused, because the page had stopped answering.")
        self._due = max(self._due, began - MOST_LAG_SECONDS)
        while cockpit.playing and cockpit.drive and self._due <= began:
            self._changed = True
            self._due += self._kit.robot.dt / cockpit.speed
            cockpit.drive.step(cockpit.hand)
            cockpit.playing = not cockpit.drive.ended
            if time.monotonic() - began > 2 * PICTURE_SECONDS:
                break

    def _show(self) -> None:
        seat, now = self._seat, time.monotonic()
        if seat and self._changed and seat.unseen < MOST_UNSEEN and now >= seat.shown_at + PICTURE_SECONDS:
            jpeg = self._cockpit.jpeg()
            self._send(seat, b"" if jpeg is seat.jpeg else jpeg)
            seat.jpeg, seat.shown_at, self._changed = jpeg, now, False

    def _send(self, seat: _Seat, jpeg: bytes, starting: bool = False) -> None:
        cockpit = self._cockpit
        episode = cockpit.progress(seat.values if seat.serial == cockpit.serial else 0)
        if episode:  # the last frame's value may yet change
            seat.serial, seat.values = episode.serial, episode.steps
        warnings = [cockpit.picture_fault, cockpit.drive.critic_fault if cockpit.drive else ""]
        status = Status(
            episode=episode,
            starting=starting,
            playing=cockpit.playing,
            speed=cockpit.speed,
            view=cockpit.view,
            hand=cockpit.hand,
            fault=self._fault,
            warnings=list(filter(None, warnings)),
            saved=cockpit.saved[-1] if cockpit.saved else None,
        )
        seat.unseen += 1
        seat.viewer.show(Update(status, jpeg))
