"""The server's consoles, one for each session that has been opened in one, and their background work."""

import shutil
import tempfile
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fastapi import HTTPException

from p2p.api import driving
from p2p.console import saving
from p2p.console.backlog import Backlog, Report, Standing
from p2p.console.cameras import CAMERAS
from p2p.console.kit import Kit, obstacle
from p2p.console.live import Live
from p2p.errors import InputError
from p2p.exports.lerobot.clips import Selection
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.feed import Feed
from p2p.store.session import Session
from p2p.workers.client import JobClient

DATASET = "dataset"


class Export(Standing):
    episodes: str
    """`saved`, `evaluation` or `all`."""
    outdated: bool
    """It is done, but its episodes, their verdicts or the task have changed since, so it is not served."""


class Desk:
    """Thread-safe. It starts no worker until a console or an export needs one."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._lock, self._held = feed, threading.RLock(), ExitStack()
        self._scheduler: LocalScheduler | None = None
        self._sessions: dict[str, Session] = {}
        self._kits: dict[str, Kit] = {}
        self._consoles: dict[str, Live] = {}
        self._exported: dict[str, Selection] = {}
        # Apart, so that a long export does not hold up an episode's replay.
        self._saves, self._exports = Backlog(), Backlog()

    def session(self, session_id: str) -> Session:
        with self._lock:
            if session_id not in self._sessions:
                self._sessions[session_id] = Session(self._feed, session_id)
        self._sessions[session_id].catch_up()
        return self._sessions[session_id]

    def kit(self, session_id: str) -> Kit:
        session = self.session(session_id)
        with self._lock:
            if self._scheduler is None:
                self._downloads = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="p2p-")))
                self._scheduler = self._held.enter_context(driving.local_scheduler())
            if session_id not in self._kits:
                self._kits[session_id] = Kit.of(session, JobClient(self._scheduler, session.env))
            return self._kits[session_id]

    def console(self, session_id: str) -> Live:
        if reason := obstacle(self.session(session_id).env):
            raise InputError(reason)
        with self._lock:
            if not (session_id in self._consoles and self._consoles[session_id].alive):
                self._consoles[session_id] = Live(self.kit(session_id), partial(self.finish, session_id))
            return self._consoles[session_id]

    def finish(self, session_id: str, number: int) -> None:
        kit = self.kit(session_id)
        pictures = len(CAMERAS) * kit.session.history.episodes.by_number[number].saved.steps
        self._saves.add((session_id, number), pictures, partial(saving.finish, kit, number))

    def saving(self, session_id: str, number: int) -> Standing | None:
        return self._saves.standing((session_id, number))

    def export(self, session_id: str, episodes: str | None) -> None:
        from p2p.exports.lerobot.dataset import write_dataset

        kit = self.kit(session_id)
        selection = Selection.of(kit.session, episodes)

        def work(report: Report) -> None:
            with tempfile.TemporaryDirectory(dir=self._downloads) as scratch:
                name = f"{session_id}-lerobot"
                written = write_dataset(kit, selection, Path(scratch, name), report)
                zipped = shutil.make_archive(str(Path(scratch, DATASET)), "zip", scratch, name)
                Path(zipped).replace(self._downloads / f"{name}.zip")
                self._exported[session_id] = written

        with self._lock:
            if not ((export := self.exporting(session_id)) and export.active):
                self._exported[session_id] = selection
                self._exports.add(session_id, selection.pictures, work)
            elif export.episodes != selection.choice:
                raise HTTPException(
                    409, f"A dataset of {export.episodes} episodes is being made. Ask again once it is done."
                )

    def exporting(self, session_id: str) -> Export | None:
        with self._lock:
            if (standing := self._exports.standing(session_id)) is None:
                return None
            held = self._exported[session_id]
        outdated = standing.state == "done" and not _current(self.session(session_id), held)
        return Export(**dict(standing), episodes=held.choice, outdated=outdated)

    def dataset(self, session_id: str) -> Path:
        """The zip of its last export."""
        export, remedy = self.exporting(session_id), f"POST /api/sessions/{session_id}/dataset makes one."
        if export is None or export.state != "done":
            raise HTTPException(404, f"No dataset is ready. {remedy}")
        if export.outdated:
            raise HTTPException(409, f"The session has changed since its dataset was made. {remedy}")
        return self._downloads / f"{session_id}-lerobot.zip"

    def close(self) -> None:
        """A save that is cut short has its frames, and is finished when its page is next opened."""
        for kit in list(self._kits.values()):
            kit.jobs.abandon()
        for console in list(self._consoles.values()):
            console.close()
        self._saves.close()
        self._exports.close()
        self._held.close()


def _current(session: Session, selection: Selection) -> bool:
    try:
        return Selection.of(session, selection.choice) == selection
    except InputError:  # none of its episodes is left
        return False
