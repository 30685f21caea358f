"""The store: SQLite and a folder per session, shared by any number of one person's processes.

SQLite keeps a rollback journal. WAL would save a millisecond per event, but it needs shared memory, which a
network file system lacks, and it must write in order to read, which a full or read-only disk refuses.
"""

import secrets
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from p2p.errors import InputError, MachineError, describe_os_error, first_problem
from p2p.scheduler.files import discard
from p2p.settings import Settings
from p2p.store import listing, lock
from p2p.store.events import EVENT, Event
from p2p.store.history import History
from p2p.store.listing import Listed
from p2p.store.summary import Summary, summarise

# Each format has kinds of event that earlier readers do not know. Format 4 adds the table `listing`.
FORMAT_VERSION = 4
DATABASE = "store.sqlite"
BUSY_SECONDS = 30.0
SCHEMA = (
    """CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY, session TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS events_by_session ON events (session, seq)",
    "CREATE INDEX IF NOT EXISTS lessons ON events (seq) WHERE kind = 'learned'",
    # Derived from the events, so that listing sessions need not read them all.
    "CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, summary TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_UNWRITABLE = "Make it writable, or set P2P_HOME to a folder that you can write to."
_DAMAGED = (
    f"{DATABASE} is damaged, and the sessions' own files are untouched. Restore it from a backup. Without "
    "one, rename it to start afresh, and keep it: SQLite's `.recover` command may save most of it."
)
_REMEDIES = {
    sqlite3.SQLITE_BUSY: f"Another program holds {DATABASE}. Close it, or continue it if it is suspended.",
    sqlite3.SQLITE_FULL: "No space is left on its disk. Free some.",
    sqlite3.SQLITE_IOERR: "Check that its disk works, has space and file locks, and that no quota or "
    "`ulimit -f` is reached.",
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: f"Check that its disk has space. {_UNWRITABLE}",
    sqlite3.SQLITE_PERM: _UNWRITABLE,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}
# Before format 4, a summary could quote a claim or a correction that an edit had outdated.
STALE_SUMMARIES = """SELECT session FROM events WHERE kind IN ('started', 'criteria_frozen')
    AND (json_extract(data, '$.by_person') OR json_extract(data, '$.request.criteria') IS NOT NULL)
    UNION SELECT id FROM sessions WHERE NOT json_valid(summary)"""
Entry = tuple[int, float, Event]
"""An event after its sequence number and its time."""


class UnknownSession(InputError):
    """No session has that id."""


def make_private(path: Path) -> None:
    """Only its owner may use it. A folder like /tmp, which is there to be shared, is left as it is."""
    with suppress(OSError):  # it is absent, on a read-only disk, or another person's to decide on
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & 0o077 and not mode & stat.S_ISVTX:
            path.chmod(mode & ~0o077)


def _code(error: sqlite3.Error) -> int:
    """Its primary result code. Python's own errors have none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Store:
    """Thread-safe. It can be read on a full or read-only disk. A failure is a `MachineError`."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or Settings().home
        self._lock = threading.RLock()
        file, sessions = self.home / DATABASE, self.home / "sessions"
        try:
            self.home.mkdir(0o700, parents=True, exist_ok=True)
            sessions.mkdir(0o700, exist_ok=True)
            # SQLite would take an empty file for a new database. One is made before any session is.
            emptied = any(sessions.iterdir()) and file.is_file() and not file.stat().st_size
        except OSError as error:
            remedy = "Set P2P_HOME to a folder that you can write to, or mend this one."
            raise self._failure(f"{describe_os_error(error)} {remedy}") from error
        if emptied:
            raise self._failure(f"it is empty. {_DAMAGED}")
        with self._explaining():
            self._db = sqlite3.connect(file, timeout=BUSY_SECONDS, check_same_thread=False)
        for path in (self.home, file, sessions, self.home / "sweeps", self.home / "nodes"):
            make_private(path)
        try:
            self._upgrade()
        except InputError:
            self._db.close()
            raise

    def _upgrade(self) -> None:
        [(version,)] = self._query("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"The store at {self.home} was written by a newer p2p. Upgrade p2p to open it.")
        # Formats 1 to 3 used WAL. While another process has such a store open, a later one will switch it.
        with self._explaining():
            try:
                self._db.execute("PRAGMA journal_mode = DELETE")
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
        if version < FORMAT_VERSION or not self._query("PRAGMA table_info(listing)"):
            with self.writing():
                for statement in SCHEMA:
                    self._db.execute(statement)
                for (id,) in self._query(STALE_SUMMARIES):
                    with suppress(MachineError):  # one damaged session must not close the store
                        summary = summarise(id, self.history(id), self.folder(id)).model_dump_json()
                        self._db.execute("UPDATE sessions SET summary = ? WHERE id = ?", (summary, id))
                for statement in listing.TABLE:
                    self._db.execute(statement)

    def _failure(self, cause: str) -> MachineError:
        return MachineError(f"The store at {self.home} cannot be used: {cause}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise self._failure(f"{error}. {_REMEDIES.get(_code(error), _DAMAGED)}") from error

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            raise self._failure(f"a record makes no sense ({first_problem(error)}). {_DAMAGED}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def check(self) -> None:
        """Reads the whole database, and raises if any of it is damaged."""
        if (found := self._query("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise self._failure(f"{found.splitlines()[-1]}. {_DAMAGED}")

    def new_id(self) -> str:
        while True:
            try:
                self.folder(session_id := secrets.token_hex(4)).mkdir()
            except FileExistsError:
                continue
            return session_id

    def folder(self, session_id: str) -> Path:
        return self.home / "sessions" / session_id

    def find(self, text: str, deleted: bool = False) -> str:
        """The session whose id starts with `text`. `last` is the newest that is not deleted, or that is."""
        if (wanted := text.strip().lower()) == "last":
            rows = self._query(
                "SELECT id FROM listing WHERE deleted = ? ORDER BY rowid DESC LIMIT 1", deleted
            )
        else:
            rows = self._query("SELECT id FROM sessions")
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
        with self._lock, self._explaining():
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
        try:
            EVENT.validate_json(data := event.model_dump_json())  # or its session could never be opened
        except ValueError as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(f"A value is nested too deeply, or cannot be kept as JSON: {cause}") from error
        row = (session_id, when or time.time(), event.kind, data)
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
        """Remove a session for good. Its files go first, since on a full disk that makes room to write."""
        for path in list(self.folder(session_id).iterdir()):
            discard(path)
        with suppress(OSError):  # NFS keeps the open lock file under another name
            self.folder(session_id).rmdir()
        with self.writing():
            self._db.execute("DELETE FROM events WHERE session = ?", (session_id,))
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

    def events(self, session_id: str, after: int = 0, kind: str = "%") -> list[Entry]:
        query = (
            "SELECT seq, time, kind, data FROM events "
            "WHERE session = ? AND seq > ? AND kind LIKE ? ORDER BY seq"
        )
        return self._entries(query, session_id, after, kind)

    def lessons(self, scope: str, count: int) -> list[str]:
        """The newest of this scope, from any session that is not deleted, oldest first."""
        query = (
            "SELECT json_extract(data, '$.lesson') FROM events WHERE kind = 'learned' "
            "AND session IN (SELECT id FROM listing WHERE NOT deleted) "
            "AND json_extract(data, '$.scope') = ? GROUP BY 1 ORDER BY max(seq) DESC LIMIT ?"
        )
        return [lesson for (lesson,) in reversed(self._query(query, scope, count))]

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
        query = (
            "SELECT summary FROM listing l JOIN sessions USING (id) WHERE deleted = ? ORDER BY l.rowid DESC"
        )
        rows = self._query(query, deleted)
        with self._parsing():
            return [self._brought_up_to_date(Summary.model_validate_json(text)) for (text,) in rows]

    def listing(self, deleted: bool = False) -> list[Listed]:
        """The same sessions as `summaries`, in a small part of the time."""
        query = f"SELECT {listing.COLUMNS} FROM listing WHERE deleted = ? ORDER BY rowid DESC"
        rows = map(Listed._make, self._query(query, deleted))
        return [self._if_held(row) if row.status == "running" else row for row in rows]

    def _if_held(self, running: Listed) -> Listed:
        if lock.is_held(self.folder(running.id)):
            return running
        # Read again, since a controller writes its last event and then lets go.
        ended = self._query("SELECT status FROM listing WHERE id = ? AND status != 'running'", running.id)
        return running._replace(status=ended[0][0] if ended else "interrupted")

    def _brought_up_to_date(self, kept: Summary) -> Summary:
        kept = kept.kept_in(self.folder(kept.id))
        return self.summary(kept.id) if kept.status == "running" and not lock.is_held(kept.folder) else kept

    def _entries(self, query: str, *parameters: object) -> list[Entry]:
        rows = self._query(query, *parameters)
        with self._parsing():
            entries = [(seq, when, EVENT.validate_json(data)) for seq, when, _, data in rows]
        # A damaged kind would pass for a feature's, and be ignored.
        if [event.kind for *_, event in entries] != [kind for _, _, kind, _ in rows]:
            raise self._failure(f"a record is not of the kind that it is filed under. {_DAMAGED}")
        return entries

    def _query(self, query: str, *parameters: object) -> list[tuple]:
        with self._lock, self._explaining():
            return self._db.execute(query, parameters).fetchall()
