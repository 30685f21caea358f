"""The few columns that lists filter, sort and print, so that they need not parse every summary.

Triggers keep the table in step with the summaries, even if the writer is an earlier release that still runs.
"""

from typing import NamedTuple

from p2p.store.events import Status
from p2p.store.summary import heading_of


class Listed(NamedTuple):
    """As in `Summary`, but `created` is in ISO format, and `corrections` is their texts."""

    id: str
    status: Status
    deleted: bool
    kind: str
    env: str
    model: str
    score: float | None
    created: str
    title: str
    intent: str
    reading: str
    forked_from: str
    corrections: str

    @property
    def heading(self) -> str:
        return heading_of(self.title, self.intent, self.reading)


COLUMNS = ", ".join(Listed._fields)


def _values(row: str) -> str:
    def field(name: str, absent: str = "''") -> str:
        return f"coalesce(json_extract({row}.summary, '$.{name}'), {absent})"

    texts = "SELECT group_concat(json_extract(value, '$.text'), char(10))"
    special = {
        "id": f"{row}.id",
        "deleted": field("deleted", "0"),
        "score": field("score", "NULL"),
        "corrections": f"coalesce(({texts} FROM json_each({row}.summary, '$.corrections')), '')",
    }
    return ", ".join(special.get(name) or field(name) for name in Listed._fields)


TABLE = (
    f"CREATE TABLE IF NOT EXISTS listing ({COLUMNS}, PRIMARY KEY (id))",
    "DELETE FROM listing",
    f"INSERT INTO listing SELECT {_values('s')} FROM sessions s WHERE json_valid(summary) ORDER BY rowid",
    f"""CREATE TRIGGER IF NOT EXISTS listing_insert AFTER INSERT ON sessions BEGIN
    INSERT INTO listing VALUES ({_values("new")}); END""",
    f"""CREATE TRIGGER IF NOT EXISTS listing_update AFTER UPDATE ON sessions WHEN json_valid(new.summary)
    BEGIN UPDATE listing SET ({COLUMNS}) = ({_values("new")}) WHERE id = new.id; END""",
    """CREATE TRIGGER IF NOT EXISTS listing_delete AFTER DELETE ON sessions BEGIN
    DELETE FROM listing WHERE id = old.id; END""",
)
