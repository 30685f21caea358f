"""What a clip's file holds, before it is put on a robot, and the limits on that."""

import re
from dataclasses import dataclass, field

import numpy as np

MAX_CLIP_BYTES, MAX_NUMBERS = 50_000_000, 20_000_000
SHORTEST, LONGEST = 0.3, 30.0
"""In seconds, of the part that is imitated."""
LEAST_FPS, MOST_FPS = 5, 2000
LARGEST_VALUE = 1e7

Window = tuple[float, float]


class BadClip(Exception):
    """Its message goes on from "The clip FILE", and names the fix."""


@dataclass(frozen=True)
class Recording:
    """A row for each frame. It has `qpos`, or `joints`, or a person's `skeleton`."""

    fps: float
    qpos: np.ndarray | None = None
    joints: np.ndarray | None = None
    joint_names: tuple[str, ...] = ()
    """Without them, the joints are in the model's order, or in one that `body_quats` bears out."""
    root: np.ndarray | None = None
    """With `joints`: its position, and a quaternion in `order`."""
    order: str = "wxyz"
    body_quats: np.ndarray | None = None
    skeleton: np.ndarray | None = None
    """(frames, joints, 3): positions in any unit."""
    parents: tuple[int, ...] = ()
    notes: list[str] = field(default_factory=list)
    """What was assumed in reading it."""


def frames_of(count: int, fps: float, window: Window | None) -> slice:
    """Those to imitate."""
    if not LEAST_FPS <= fps <= MOST_FPS:
        raise BadClip(
            f"has {fps:g} frames a second, outside {LEAST_FPS} to {MOST_FPS}. Correct it with --motion-fps."
        )
    seconds = (count - 1) / fps
    start, end = window or (0.0, seconds)
    if window and not 0 <= start < min(end, seconds):
        raise BadClip(f"lasts {seconds:.3g} s, so --motion-window {start:g}:{end:g} holds none of it.")
    if not SHORTEST <= (length := min(end, seconds) - start) <= LONGEST:
        fix = "Give a longer one" if length < SHORTEST else "Choose a part, as with --motion-window 10:20"
        raise BadClip(f"gives {max(length, 0):.3g} s of motion, outside {SHORTEST} to {LONGEST:g} s. {fix}.")
    return slice(round(start * fps), round(min(end, seconds) * fps) + 1)


def plain_name(name: str) -> str:
    """As names of columns and joints are compared."""
    return re.sub(r"[\W_]", "", name).lower()


def sound(values: np.ndarray, what: str) -> np.ndarray:
    if values.dtype.kind not in "fiu" or not (np.abs(values) < LARGEST_VALUE).all():
        raise BadClip(f"has {what} that are not all finite numbers of a likely size. Export it again.")
    return values.astype(float)
