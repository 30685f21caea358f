"""The store for a reader that stays open: it never replays a log that it need not."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from p2p.store import lock
from p2p.store.database import Entry, Store, UnknownSession
from p2p.store.summary import Summary

KEPT_SUMMARIES = 4096


@lru_cache(KEPT_SUMMARIES)
def _parsed(text: str) -> Summary:
    return Summary.model_validate_json(text)


class Feed(Store):
    """Only summaries that changed are parsed again, so callers share them and must not alter them."""

    def summary(self, session_id: str) -> Summary:
        """As its last writer left it."""
        folder = self.folder(session_id)
        held = lock.is_held(folder)
        if not (rows := self._query("SELECT summary FROM sessions WHERE id = ?", session_id)):
            raise UnknownSession(f"There is no session {session_id!r}.")
        with self._parsing():
            return _parsed(rows[0][0]).kept_in(folder).as_seen(held)

    def summaries_of(self, session_ids: Iterable[str]) -> list[Summary]:
        found = []
        for session_id in session_ids:
            with suppress(UnknownSession):  # it has been purged since it was listed
                found.append(self.summary(session_id))
        return found

    def latest(self) -> int:
        """The sequence number of the newest event of any session."""
        return self._query("SELECT coalesce(max(seq), 0) FROM events")[0][0]

    def changed(self, after: int, until: int) -> list[str]:
        """The sessions that have had more than training progress in between."""
        query = "SELECT DISTINCT session FROM events WHERE seq > ? AND seq <= ? AND kind != 'progressed'"
        return [session for (session,) in self._query(query, after, until)]

    def forks(self, session_id: str) -> list[Summary]:
        query = "SELECT id FROM listing WHERE forked_from = ? AND NOT deleted ORDER BY rowid"
        return self.summaries_of(id for (id,) in self._query(query, session_id))

    def batch(self, session_id: str, after: int, most: int) -> list[Entry]:
        query = "SELECT seq, time, kind, data FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return self._entries(query, session_id, after, most)

    def outline(self, session_id: str, after: int) -> list[Entry]:
        """The events, less the progress reports of iterations that are over: nine tenths of a long log."""
        query = """
            SELECT seq, time, kind, data FROM events WHERE session = ?1 AND seq > ?2 AND (
                kind != 'progressed' OR seq > coalesce((
                    SELECT seq FROM events WHERE session = ?1 AND seq > ?2 AND kind = 'proposed'
                    ORDER BY seq DESC LIMIT 1
                ), 0)
            ) ORDER BY seq
        """
        return self._entries(query, session_id, after)

    def _parse(self, text: str) -> Summary:
        return _parsed(text)
