"""What a prompt or a tool's result is made of (text, images and video), its size, and the size limits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from p2p.llm.errors import ModelError

MAX_FPS = 24.0  # the highest rate at which Gemini samples a video
_IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg"}


@dataclass(frozen=True)
class Image:
    """A PNG or JPEG file."""

    path: Path

    def __post_init__(self) -> None:
        if self.path.suffix.lower() not in _IMAGE_TYPES:
            raise ValueError(f"Cannot show {self.path} to a model. Images are: {', '.join(_IMAGE_TYPES)}.")

    @property
    def media_type(self) -> str:
        return _IMAGE_TYPES[self.path.suffix.lower()]

    def __str__(self) -> str:
        return f"[image: {self.path}]"


@dataclass(frozen=True)
class Video:
    """An MP4 file, or a stretch of one.

    Attributes:
        fps: Frames that the model sees per second of video; a rate above `MAX_FPS` is lowered to it.
        start: Seconds into the file at which the stretch begins, or None for its beginning.
        end: Seconds into the file at which it ends, or None for its end.
    """

    path: Path
    fps: float
    start: float | None = None
    end: float | None = None

    def __post_init__(self) -> None:
        if self.path.suffix.lower() != ".mp4":
            raise ValueError(f"Cannot show {self.path} to a model. Videos are: .mp4.")
        if not self.fps > 0:
            raise ValueError(f"A video's fps must be positive, not {self.fps}.")
        start = self.start or 0.0
        if not start >= 0 or (self.end is not None and not self.end > start):
            raise ValueError(f"A video needs 0 <= start < end, not start={self.start}, end={self.end}.")
        object.__setattr__(self, "fps", min(self.fps, MAX_FPS))

    def __str__(self) -> str:
        start = "" if self.start is None else f", from {self.start:g} s"
        end = "" if self.end is None else f", to {self.end:g} s"
        return f"[video: {self.path}, {self.fps:g} fps{start}{end}]"


Content = str | Image | Video


def describe(content: Iterable[Content]) -> str:
    """Return content as readable text, with media named by path."""
    return "\n\n".join(map(str, content))


# Rough, and on the high side, so that a cost cap errs on stopping early.
BYTES_PER_TOKEN = 3
TOKENS_PER_IMAGE = 2500
TOKENS_PER_VIDEO_FRAME = 300


def estimate_tokens(content: Iterable[Content]) -> int:
    """Return about how many tokens content holds, before any server has counted them."""
    return math.ceil(sum(map(_tokens, content)))


def _tokens(item: Content) -> float:
    if isinstance(item, Image):
        return TOKENS_PER_IMAGE
    if isinstance(item, Video):
        return _seconds(item) * item.fps * TOKENS_PER_VIDEO_FRAME
    digits = sum(map(str.isdigit, item))  # many tokenizers give each a token of its own
    return digits + (len(item.encode()) - digits) / BYTES_PER_TOKEN


def _seconds(video: Video) -> float:
    import av  # slow to import

    with av.open(video.path) as container:
        length = (container.duration or 0) / av.time_base
    return max(0.0, min(length, video.end or length) - (video.start or 0.0))


MEGABYTE = 1_000_000


@dataclass(frozen=True)
class SizeLimits:
    """What a provider takes in one request, which carries the whole conversation so far."""

    megabytes: int
    images: int
    videos: int

    def enforce(self, model: str, content: Sequence[Content]) -> None:
        """Raise `ModelError("too_large")` unless a request that holds this content fits."""
        images = sum(isinstance(item, Image) for item in content)
        videos = sum(isinstance(item, Video) for item in content)
        if videos and not self.videos:
            raise TypeError(f"{model} takes no video. Check `takes_video`, and send frames.")
        for amount, limit, unit in (
            (images, self.images, "images"),
            (videos, self.videos, "videos"),
            (sum(map(_encoded_bytes, content)) / MEGABYTE, self.megabytes, "MB"),
        ):
            if amount > limit:
                raise ModelError(
                    "too_large",
                    f"The request holds {round(amount, 1):g} {unit}, and {model} takes at most {limit}. "
                    "Use fewer or smaller images, or a shorter video.",
                )


# Both providers have raised their limits over time; these are the lower figures.
LIMITS = {
    "gemini": SizeLimits(megabytes=20, images=3000, videos=10),
    "openai": SizeLimits(megabytes=50, images=500, videos=0),
}


def _encoded_bytes(item: Content) -> float:
    # Media travel as base64, and a stretch of a video still sends the whole file.
    return len(item.encode()) if isinstance(item, str) else item.path.stat().st_size * 4 / 3
