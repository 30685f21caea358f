"""Builds the observation that an outside model expects, from lines of `its key = our key`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from p2p.console.clients import CAMERAS
from p2p.console.policies import SetupError
from p2p.runner.episodes import Frame

PICTURE_SIZE = (224, 224)
# Our keys are a dataset's, so that a model that was trained on one is mapped by the same names.
VECTORS = {
    "observation.state": "observation",
    "observation.commands": "commands",
    "qpos": "qpos",
    "qvel": "qvel",
}
PICTURES = {f"observation.images.{camera}": camera for camera in CAMERAS}
PROMPT = "prompt"
SOURCE = re.compile(r"(?P<name>[^\s\[]+)\s*(\[\s*(?P<start>\d*)\s*:\s*(?P<end>\d*)\s*\]|(?P<chw>\sCHW))?")

DEFAULT_MAPPING = """\
observation/state = observation.state
observation/image = observation.images.main
prompt = prompt"""
PRESETS = {
    "Default": DEFAULT_MAPPING,
    "LIBERO": """\
observation/state = observation.state
observation/image = observation.images.main
observation/wrist_image = observation.images.second
prompt = prompt""",
    "DROID": """\
observation/joint_position = qpos[0:7]
observation/gripper_position = qpos[7:8]
observation/exterior_image_1_left = observation.images.main
observation/wrist_image_left = observation.images.second
prompt = prompt""",
    "ALOHA": """\
state = qpos[0:14]
images > cam_high = observation.images.main CHW
prompt = prompt""",
}
"""The keys that openpi's input transforms of these names read."""


@dataclass(frozen=True)
class _Line:
    number: int
    path: tuple[str, ...]
    source: str
    start: int
    end: int | None
    channels_first: bool


def _refusal(number: int, cause: str) -> SetupError:
    return SetupError(f"Line {number} of the model's keys {cause}", "mapping")


def _parse(number: int, text: str) -> _Line:
    key, equals, source = text.partition("=")
    path, found = tuple(part.strip() for part in key.split(">")), SOURCE.fullmatch(source.strip())
    if not (equals and all(path) and found):
        raise _refusal(number, "cannot be read. Write it like `observation/joints = qpos[0:7]`.")
    name, known = found["name"], (*VECTORS, *PICTURES, PROMPT)
    if name not in known:
        raise _refusal(number, f"asks for `{name}`, which is none of: {', '.join(known)}.")
    if found["start"] is not None and name not in VECTORS:
        raise _refusal(number, f"takes a part of `{name}`, which is not a vector.")
    if found["chw"] and name not in PICTURES:
        raise _refusal(number, f"puts the channels of `{name}` first, which is not a picture.")
    end = int(found["end"]) if found["end"] else None
    return _Line(number, path, name, int(found["start"] or 0), end, bool(found["chw"]))


class KeyMapping:
    """An empty text is `DEFAULT_MAPPING`."""

    def __init__(self, text: str) -> None:
        rows = enumerate((text if text.strip() else DEFAULT_MAPPING).splitlines(), 1)
        self._lines = [_parse(number, row) for number, row in rows if row.strip()]
        for index, line in enumerate(self._lines):
            for other in self._lines[:index]:
                if line.path[: len(other.path)] == other.path[: len(line.path)]:
                    raise _refusal(line.number, f"sets a key that line {other.number} has set.")

    @property
    def sends_state(self) -> bool:
        """Whether the model gets the environment's whole observation."""
        whole = ("observation.state", 0, None)
        return any((line.source, line.start, line.end) == whole for line in self._lines)

    def observation(
        self, frame: Frame, prompt: str, draw: Callable[[str], Image.Image] | None
    ) -> dict[str, Any]:
        """`draw` gives a camera's picture. Without it, the keys of pictures are left out."""
        observation: dict[str, Any] = {}
        for line in self._lines:
            value: str | np.ndarray = prompt
            if line.source in VECTORS:
                value = _vector(line, frame)
            elif line.source in PICTURES:
                if draw is None:
                    continue
                value = np.asarray(ImageOps.pad(draw(PICTURES[line.source]), PICTURE_SIZE))
                value = value.transpose(2, 0, 1) if line.channels_first else value
            inner = observation
            for key in line.path[:-1]:
                inner = inner.setdefault(key, {})
            inner[line.path[-1]] = value
        return observation


def _vector(line: _Line, frame: Frame) -> np.ndarray:
    if (rows := frame.get(VECTORS[line.source])) is None:
        raise _refusal(line.number, f"asks for `{line.source}`, which this robot does not have.")
    size = rows.shape[1]
    end = size if line.end is None else line.end
    if not line.start < end <= size:
        raise _refusal(line.number, f"takes [{line.start}:{end}] of `{line.source}`, whose size is {size}.")
    return rows[0, line.start : end].astype(np.float32)
