"""A record that the live episode has moved, so that the next server can say what became of it."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from p2p.console.messages import EpisodeSetup
from p2p.store.session import Session


class Unsaved(BaseModel):
    setup: EpisodeSetup
    saved_as: int | None = None
    """Its number, if the server saved it as it stopped."""
    open_takeover: bool = False

    @classmethod
    def take(cls, session: Session) -> "Unsaved | None":
        """The one that an earlier server left. It is told once."""
        try:
            return cls.model_validate_json(_file(session).read_bytes())
        except (OSError, ValidationError):
            return None
        finally:
            cls.clear(session)

    def write(self, session: Session) -> None:
        with suppress(OSError):  # a full disk must not stop the episode
            _file(session).write_text(self.model_dump_json())

    @staticmethod
    def clear(session: Session) -> None:
        with suppress(OSError):
            _file(session).unlink()

    @property
    def notice(self) -> str:
        if self.saved_as is None:
            return "The server stopped during an episode, which is lost. Its settings are above."
        without = ", without the takeover that was still open" * self.open_takeover
        return f"The server stopped during an episode, and saved it as episode {self.saved_as}{without}."


def _file(session: Session) -> Path:
    return session.folder / "unsaved-episode.json"
