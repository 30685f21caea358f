"""The addresses of a session's files, its videos' posters and the robots' portraits."""

from pathlib import Path
from urllib.parse import quote

from p2p.envs.catalog import MODEL_OF

PORTRAITS = Path(__file__).parent / "static" / "robots"
_PORTRAIT_FILES = {file.name for file in PORTRAITS.glob("*.webp")}


def file_url(session_id: str, path: str) -> str:
    return f"/api/sessions/{session_id}/files/{quote(path)}"


def poster_url(session_id: str, video: str) -> str:
    return f"/api/sessions/{session_id}/posters/{quote(video)}"


def stock_id(env: str) -> str | None:
    """To be deployable or on terrain, a Gymnasium robot is rebuilt from its file, as "Ant-v5/ant.xml"."""
    name, _, file = env.partition("/")
    return name if MODEL_OF.get(name) == file else None


def portrait_url(env: str) -> str:
    file = f"{stock_id(env) or env}.webp"
    return f"/static/robots/{file}" if file in _PORTRAIT_FILES else "/static/logo.svg"
