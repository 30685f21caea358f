"""Which of a session's files a page may show, and the poster image of a video."""

import io
from functools import lru_cache
from pathlib import Path

import av

from p2p.errors import InputError

# Nothing here is a type that a browser would run: reward code writes to a trial's folder.
MEDIA_TYPES = {
    ".mp4": "video/mp4",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".json": "application/json",
    ".jsonl": "text/plain",
    ".log": "text/plain",
    ".md": "text/plain",
    ".npz": "application/octet-stream",
    ".safetensors": "application/octet-stream",
}
RENDERED = "/evaluations/*/episode-*/video.mp4"
FILMED = "/episodes/*/film/*.mp4"
POSTER_SECONDS, POSTER_SIZE = 0.8, (320, 240)


class UnknownArtefact(InputError):
    """The session has no such file, or none that may be shown."""


def own_file(folder: Path, path: str) -> Path:
    """A plain file of a known type that lies within the session's folder, once links are followed."""
    try:
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.suffix in MEDIA_TYPES and file.is_file():
            return file
    except (OSError, ValueError, RuntimeError):  # too long a name, a null byte, a loop of links
        pass
    raise UnknownArtefact(f"Session {folder.name} has no artefact {path!r}.")


def poster_jpeg(folder: Path, path: str) -> bytes:
    """Only the renderer's videos are decoded: reward code could have written any other."""
    file = own_file(folder, path)
    if not any(map(Path("/", file.relative_to(folder.resolve())).match, (RENDERED, FILMED))):
        raise UnknownArtefact(f"{path!r} is not the video of an episode.")
    try:
        return _still(file, file.stat().st_mtime)
    except (av.FFmpegError, IndexError) as error:
        raise UnknownArtefact(f"The video {path!r} cannot be read.") from error


@lru_cache(512)
def _still(file: Path, modified: float) -> bytes:
    frames = []
    with av.open(file, format="mp4") as container:
        for frame in container.decode(video=0):
            frames = [frame]
            if frame.time >= POSTER_SECONDS:
                break
    image, jpeg = frames[0].to_image(), io.BytesIO()
    image.thumbnail(POSTER_SIZE)
    image.save(jpeg, "JPEG", quality=82)
    return jpeg.getvalue()
