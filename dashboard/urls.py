"""The addresses of a session's files, its videos' posters and the robots' portraits."""

from pathlib import Path
from urllib.parse import quote

PORTRAITS = Path(__file__).parent / "static" / "robots"
_PORTRAIT_FILES = {file.name for file in PORTRAITS.glob("*.webp")}


def file_url(session_id: str, path: str) -> str:
    return f"/api/sessions/{session_id}/files/{quote(path)}"


def poster_url(session_id: str, video: str) -> str:
    return f"/api/sessions/{session_id}/posters/{quote(video)}"


def portrait_url(env: str) -> str:
    return f"/static/robots/{env}.webp" if f"{env}.webp" in _PORTRAIT_FILES else "/static/logo.svg"
