"""What the pages show of a sweep: the cases that their filters leave, and the sides of a comparison."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Clip:
    video: str
    poster: str
