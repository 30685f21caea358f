"""How much a provider takes and gives in one request. Each request carries the whole conversation so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from p2p.llm.content import Content, Image, Video
from p2p.llm.errors import ModelError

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
            raise TypeError(f"{model} takes no video. Check Client.takes_video, and send frames.")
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
