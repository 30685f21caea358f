"""A session's own files, and its exports."""

import io
import tempfile
import zipfile
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

import p2p
from p2p.api.controller import opened
from p2p.dashboard.common import SessionId, TheFeed, TheSession
from p2p.dashboard.portraits import labelled_jpeg
from p2p.exports import FORMATS
from p2p.web.artefacts import MEDIA_TYPES, own_file, poster_jpeg

api = APIRouter(prefix="/sessions/{id}", tags=["Files"])

EXPORT_NAMES = {name: format.file for name, format in FORMATS.items()}
KEPT_PICTURES = 32


@api.head("/files/{path:path}", include_in_schema=False)
@api.get("/files/{path:path}", response_class=FileResponse)
def file(feed: TheFeed, session_id: SessionId, path: str) -> FileResponse:
    """An artefact, by its path in the session's folder. Takes range requests."""
    found = own_file(feed.folder(session_id), path)
    return FileResponse(found, media_type=MEDIA_TYPES[found.suffix])


@api.get("/posters/{path:path}", response_class=Response)
def poster(feed: TheFeed, session_id: SessionId, path: str) -> Response:
    """A still of an episode's video, as JPEG."""
    jpeg = poster_jpeg(feed.folder(session_id), path)
    return Response(jpeg, media_type="image/jpeg")


@api.get("/robot-picture", response_class=Response)
def robot_picture(session: TheSession) -> Response:
    """Its robot as an episode starts, with the roles labelled, as JPEG."""
    return Response(_robot_jpeg(session.summary.folder), media_type="image/jpeg")


@lru_cache(KEPT_PICTURES)
def _robot_jpeg(folder: Path) -> bytes:
    """A session's robot never changes."""
    with opened(folder.name) as session:
        return labelled_jpeg(session.env)


@api.get("/exports/{format}", response_class=Response)
def export(session_id: SessionId, format: str) -> Response:
    """The best policy in a format of `p2p export`. An export of several files comes as one zip."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
        files = p2p.export(
            session_id, format=format, out=Path(folder, EXPORT_NAMES.get(format.lower(), "export"))
        )
        if len(files) == 1 and files[0].is_file():
            name, content = files[0].name, files[0].read_bytes()
        else:
            name, content = f"{format.lower()}.zip", _zipped(files)
    headers = {"Content-Disposition": f'attachment; filename="{session_id}-{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


def _zipped(files: list[Path]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            for member in sorted(path.rglob("*")) if path.is_dir() else [path]:
                archive.write(member, member.relative_to(path.parent))
    return content.getvalue()
