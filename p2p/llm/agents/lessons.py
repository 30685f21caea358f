"""Notes that a model leaves about a robot, for later sessions with the same robot and provider."""

import hashlib
import zipfile
from pathlib import Path

from p2p.envs.catalog import Env
from p2p.llm.settings import load_settings
from p2p.store.events import Learned
from p2p.store.session import Session

MOST_LESSONS = 8


def recall(session: Session) -> list[str]:
    if not session.history.request.search.lessons:
        return []
    return session.store.lessons(_scope(session), MOST_LESSONS)


def note(session: Session, lesson: str) -> None:
    request = session.history.request
    if request.search.lessons:
        session.emit(Learned(env=request.env, lesson=" ".join(lesson.split()), scope=_scope(session)))


def _scope(session: Session) -> str:
    """Names the robot and the provider. A digest, since a server's address can hold a password."""
    parts = _robot(session.env), _provider(session.history.request.model)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _robot(env: Env) -> object:
    """Identify a robot by the contents of its files, not their names."""
    kwargs = sorted(
        (key, value) for key, value in env.kwargs.items() if not (env.files and key == "xml_file")
    )
    return "" if env.is_own else env.id, kwargs, [_contents(file) for file in env.files]


def _contents(file: Path) -> list[str]:
    if file.is_dir():
        return sorted(digest for each in file.rglob("*.py") for digest in _contents(each))
    if not zipfile.is_zipfile(file):
        return [hashlib.sha256(file.read_bytes()).hexdigest()]
    with zipfile.ZipFile(file) as archive:  # its own bytes hold the time when it was packed
        return sorted(hashlib.sha256(archive.read(entry)).hexdigest() for entry in archive.infolist())


def _provider(model: str) -> object:
    """On the person's own server the model counts too: a gateway may send each to another company."""
    name, settings = model.partition(":")[0], load_settings()
    server = settings.openai_base_url if name == "openai" else settings.google_gemini_base_url
    return (model, str(server).rstrip("/")) if server else name
