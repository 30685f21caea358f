"""The store: SQLite in WAL mode and a folder per session, shared by any number of processes."""

import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from p2p.errors import InputError
from p2p.settings import Settings
from p2p.store import lock
from p2p.store.events import EVENT, Event
from p2p.store.history import History
from p2p.store.summary import Summary, summarise

# Each format has the tables of format 1, and kinds of event that earlier readers do not know.
FORMAT_VERSION = 4
SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, session TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL
);
CREATE INDEX events_by_session ON events (session, seq);
CREATE INDEX lessons ON events (seq) WHERE kind = 'learned';
-- Derived from the events, so that listing sessions need not read them all.
CREATE TABLE sessions (id TEXT PRIMARY KEY, summary TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
DELETED = "coalesce(json_extract(summary, '$.deleted'), 0)"
Entry = tuple[int, float, Event]
"""An event after its sequence number and its time."""


class UnknownSession(InputError):
    """No session has that id."""


class Store:
    """Thread-safe."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or Settings().home
        self._lock = threading.RLock()
        try:
            (self.home / "sessions").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.home / "sessions").close()
            with FileLock(self.home / "store.lock"):
                self._db = sqlite3.connect(self.home / "store.sqlite", timeout=30, check_same_thread=False)
                if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) == 0:
                    self._db.execute("PRAGMA journal_mode = WAL")
                    self._db.executescript(SCHEMA)
                elif version < FORMAT_VERSION:
                    self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The store at {self.home} cannot be used: {error}. "
                "Set P2P_HOME to a folder that you can write to."
            ) from error
        if version > FORMAT_VERSION:
            self._db.close()
            raise InputError(f"The store at {self.home} was written by a newer p2p. Upgrade p2p to open it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def new_id(self) -> str:
        while True:
            try:
                self.folder(session_id := secrets.token_hex(4)).mkdir()
            except FileExistsError:
                continue
            return session_id

    def folder(self, session_id: str) -> Path:
        return self.home / "sessions" / session_id

    def find(self, text: str) -> str:
        """The session whose id starts with `text`; `last` is the newest."""
        if (wanted := text.strip().lower()) == "last":
            rows = self._query(f"SELECT id FROM sessions WHERE NOT {DELETED} ORDER BY rowid DESC LIMIT 1")
        else:
            rows = self._query("SELECT id FROM sessions ORDER BY rowid")
            rows = [row for row in rows if wanted and row[0].startswith(wanted)]
        found = [id for (id,) in rows]
        if len(found) > 1:
            raise InputError(f"{text!r} could be any of {', '.join(found[:8])}. Give more of the id.")
        if not found:
            raise UnknownSession(f"There is no session {text!r} in {self.home}. `p2p list` shows them.")
        return found[0]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, during which no other process writes. It may be nested."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield

    def append(
        self, session_id: str, event: Event, when: float | None = None, summary: Summary | None = None
    ) -> int:
        """Returns the event's sequence number."""
        row = (session_id, when or time.time(), event.kind, event.model_dump_json())
        with self.writing():
            added = self._db.execute(
                "INSERT INTO events (session, time, kind, data) VALUES (?, ?, ?, ?)", row
            )
            if summary:
                self._db.execute(
                    "INSERT INTO sessions VALUES (?, ?) ON CONFLICT (id) "
                    "DO UPDATE SET summary = excluded.summary",
                    (session_id, summary.model_dump_json()),
                )
        return added.lastrowid or 0

    def purge(self, session_id: str) -> None:
        """Remove a session and its files for good."""
        with self.writing():
            self._db.execute("DELETE FROM events WHERE session = ?", (session_id,))
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
        shutil.rmtree(self.folder(session_id))

    def events(self, session_id: str, after: int = 0, kind: str = "%") -> list[Entry]:
        query = (
            "SELECT seq, time, data FROM events WHERE session = ? AND seq > ? AND kind LIKE ? ORDER BY seq"
        )
        return self._entries(query, session_id, after, kind)

    def lessons(self, env: str, count: int) -> list[str]:
        """The newest about this robot, from any session, oldest first."""
        query = (
            "SELECT json_extract(data, '$.lesson') FROM events WHERE kind = 'learned' "
            "AND json_extract(data, '$.env') = ? GROUP BY 1 ORDER BY max(seq) DESC LIMIT ?"
        )
        return [lesson for (lesson,) in reversed(self._query(query, env, count))]

    def history(self, session_id: str) -> History:
        history = History()
        for _, when, event in self.events(session_id):
            history.apply(event, when)
        return history

    def summary(self, session_id: str) -> Summary:
        # The lock first: a controller writes its last event before it lets go.
        held = lock.is_held(self.folder(session_id))
        return summarise(session_id, self.history(session_id), self.folder(session_id)).as_seen(held)

    def summaries(self, deleted: bool = False) -> list[Summary]:
        """Newest first: those that are not deleted, or those that are."""
        rows = self._query(f"SELECT summary FROM sessions WHERE {DELETED} = ? ORDER BY rowid DESC", deleted)
        return [self._brought_up_to_date(self._parse(text)) for (text,) in rows]

    def _parse(self, text: str) -> Summary:
        return Summary.model_validate_json(text)

    def _brought_up_to_date(self, kept: Summary) -> Summary:
        kept = kept.kept_in(self.folder(kept.id))
        return self.summary(kept.id) if kept.status == "running" and not lock.is_held(kept.folder) else kept

    def _entries(self, query: str, *parameters: object) -> list[Entry]:
        return [(seq, when, EVENT.validate_json(data)) for seq, when, data in self._query(query, *parameters)]

    def _query(self, query: str, *parameters: object) -> list[tuple]:
        with self._lock:
            return self._db.execute(query, parameters).fetchall()
