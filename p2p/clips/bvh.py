"""Reads a BVH file into the positions of its skeleton's joints."""

import re
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from p2p.clips.recording import BadClip, Recording, Window, frames_of, sound

MOST_JOINTS, MOST_HEADER_CHARACTERS = 512, 500_000
MOTION = re.compile(r"(?im)^[ \t]*MOTION\s+Frames\s*:\s*(\d{1,9})\s+Frame\s+Time\s*:\s*(\S+)")
CHANNELS = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]
POSED_FRAMES, POSE_JUMP = 6, 6.0
"""Up to so many frames at the start leave a calibration pose, if their steps are so many usual ones."""


@dataclass
class Node:
    parent: int
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)
    channels: list[str] = field(default_factory=list)


def read_bvh(text: str, fps: float | None, window: Window | None) -> Recording:
    if not (motion := MOTION.search(text, 0, MOST_HEADER_CHARACTERS)):
        raise BadClip("has no MOTION section with Frames and Frame Time. Give a whole BVH file.")
    try:
        nodes, count = _hierarchy(text[: motion.start()]), int(motion[1])
        fps = fps or 1 / float(motion[2])
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise BadClip(f"has a damaged header ({error}). Give a whole BVH file.") from error
    rows = [line for line in text[motion.end() :].splitlines() if line.strip()]
    if len(rows) < count:
        raise BadClip(f"states {count} frames, but has {len(rows)}. Give a whole BVH file.")
    try:
        values = np.loadtxt(rows[frames_of(count, fps, window)], ndmin=2, comments=None)
    except ValueError as error:
        raise BadClip(f"has a damaged frame ({str(error)[:100]}). Give a whole BVH file.") from error
    if values.shape[1] != (channels := sum(len(node.channels) for node in nodes)):
        raise BadClip(f"has {values.shape[1]} numbers a frame for {channels} channels. Export it again.")
    places = _places(nodes, sound(values, "channels"))
    posed = _posed_frames(places)
    notes = ["Its first pose is not part of the motion, and is left out."] * bool(posed)
    return Recording(fps, skeleton=places[posed:], parents=tuple(n.parent for n in nodes), notes=notes)


def _hierarchy(text: str) -> list[Node]:
    """Names are skipped: they differ from one source to the next, and some have spaces."""
    nodes: list[Node] = []
    inside = [-1]
    for line in re.sub("([{}])", r"\n\1\n", text.lower()).splitlines():
        match line.split():
            case ["{"]:
                nodes.append(Node(inside[-1]))
                inside.append(len(nodes) - 1)
            case ["}"] if len(inside) > 1:
                inside.pop()
            case ["offset", x, y, z] if len(inside) > 1:
                nodes[inside[-1]].offset = tuple(sound(np.array([x, y, z], float), "offsets"))
            case ["channels", count, *names] if len(inside) > 1 and len({*names} & {*CHANNELS}) == int(count):
                nodes[inside[-1]].channels = names[: int(count)]
            case [] | ["hierarchy" | "root" | "joint" | "end", *_]:
                pass
            case _:
                raise ValueError(f"at {line.strip()[:40]!r}")
        if len(nodes) > MOST_JOINTS:
            raise BadClip(f"has over {MOST_JOINTS} joints. Export the body without its face or cloth.")
    if len(inside) != 1 or any(name not in CHANNELS for node in nodes for name in node.channels):
        raise ValueError("its braces or channels do not match")
    if (roots := sum(node.parent < 0 for node in nodes)) != 1:
        raise BadClip(f"has {roots} skeletons. Export one person.")
    return nodes


def _places(nodes: list[Node], values: np.ndarray) -> np.ndarray:
    """A position channel takes the place of the offset along its axis."""
    places, turns, columns = np.zeros((len(values), len(nodes), 3)), list[Rotation](), iter(values.T)
    for index, node in enumerate(nodes):
        local, axes, angles = np.tile(node.offset, (len(values), 1)), "", list[np.ndarray]()
        for name, column in zip(node.channels, columns, strict=False):
            if name.endswith("position"):
                local[:, "xyz".index(name[0])] = column
            else:
                axes, angles = axes + name[0].upper(), [*angles, column]
        turn = (
            Rotation.from_euler(axes, np.column_stack(angles), degrees=True)
            if axes
            else Rotation.identity(len(values))
        )
        above = node.parent
        places[:, index] = local if above < 0 else places[:, above] + turns[above].apply(local)
        turns.append(turn if above < 0 else turns[above] * turn)
    return places


def _posed_frames(places: np.ndarray) -> int:
    """It is one frame, or a few if the file has been smoothed."""
    steps = np.linalg.norm(np.diff(places[: 4 * POSED_FRAMES], axis=0), axis=2).max(1)
    usual = max(np.median(steps), 0.005 * np.ptp(places[0], axis=0).max())
    return int(np.cumprod(steps[:POSED_FRAMES] > POSE_JUMP * usual).sum())
