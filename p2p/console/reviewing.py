"""A person's verdicts on saved episodes, and the code judge's beside them."""

from p2p.errors import InputError
from p2p.store.episodes import EpisodeReviewed, SavedEpisode
from p2p.store.history import History
from p2p.store.session import Session


class UnknownEpisode(InputError):
    """The session has no saved episode of that number."""


def saved_episode(history: History, number: int) -> SavedEpisode:
    if number not in history.episodes.by_number:
        have = ", ".join(str(episode.number) for episode in history.episodes.kept) or "none"
        raise UnknownEpisode(f"There is no saved episode {number}. The session has: {have}.")
    return history.episodes.by_number[number]


def review(session: Session, number: int, passed: bool | None, note: str) -> None:
    saved_episode(session.history, number)
    version = session.history.version
    session.emit(EpisodeReviewed(number=number, version=version, passed=passed, note=note.strip()))
