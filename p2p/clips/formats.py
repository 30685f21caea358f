"""Reads a clip's file, which is told by its contents: an npz, a csv or a BVH."""

import csv
import json
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
from bs4 import UnicodeDammit

from p2p.clips.bvh import read_bvh
from p2p.clips.recording import MAX_NUMBERS, BadClip, Recording, Window, frames_of, plain_name, sound

ARRAYS = ("qpos", "dt", "fps", "length", "robot", "joint_pos", "joint_names", "body_pos_w", "body_quat_w")
DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
USUAL_FPS = 30.0
RATE_IN_NAME = re.compile(r"(?i)(?<![\d.])(\d+)[ _-]?(?:hz|fps)")
NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)\s*", re.I | re.ASCII)
TIME, COUNTER = "(t|time|timestamp|seconds?)s?", "|frames?|index|step"
ROOT = [
    *(f"(root|base|pelvis)?(pos|position|p)?{axis}m?" for axis in "xyz"),
    *(f"(root|base|pelvis)?(q|quat|rot){axis}" for axis in "wxyz"),
]
"""These three match a header's `plain_name`s."""
MOST_COLUMNS, LINES_ABOVE = 512, 20
KINDS = "Give an npz, a csv or a BVH file."


def read_clip(file: Path, fps: float | None = None, window: Window | None = None) -> Recording:
    """Raises `BadClip`. `fps` goes over the file's own."""
    data = file.read_bytes()
    if data.startswith(b"PK"):
        return _of_arrays(_arrays(file), fps, window)
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if not text or "\0" in text:
        raise BadClip(f"is neither text nor an npz. {KINDS}")
    if text.lstrip()[:9].upper() == "HIERARCHY":
        return read_bvh(text, fps, window)
    return _of_table(text, file.name, fps, window)


def _arrays(file: Path) -> dict[str, np.ndarray]:
    """A header may claim any size, so each is read before its array."""
    arrays = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for name in (name for name in ARRAYS if f"{name}.npy" in archive.namelist()):
                with archive.open(f"{name}.npy") as member:
                    first = np.lib.format.read_magic(member) == (1, 0)
                    read = (
                        np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
                    )
                    shape, _, kind = read(member)
                    if math.prod(shape) * kind.itemsize > 8 * MAX_NUMBERS:
                        raise BadClip(f"has over {MAX_NUMBERS:,} numbers in {name}. Save a shorter part.")
                    member.seek(0)
                    arrays[name] = np.lib.format.read_array(member)
    except DAMAGE as error:
        raise BadClip(f"cannot be read ({str(error)[:100]}). Save plain arrays, with numpy.savez.") from error
    return arrays


def _of_arrays(arrays: Mapping[str, np.ndarray], fps: float | None, window: Window | None) -> Recording:
    if "qpos" not in arrays and not {"joint_pos", "body_pos_w", "body_quat_w"} <= arrays.keys():
        raise BadClip("has neither qpos and dt, nor joint_pos, body_pos_w, body_quat_w and fps. Save either.")
    dt, names = _own_robot(arrays)
    dt = _number(arrays, "dt") or dt
    if not (fps := fps or _number(arrays, "fps") or (dt and 1 / dt)):
        raise BadClip("has no dt and no fps. Save one, or give the rate with --motion-fps.")
    if "qpos" in arrays:
        qpos, notes = arrays["qpos"], []
        if qpos.ndim == 3 and len(qpos):  # p2p's own. An export has a row for each step, and a store one more
            steps = _number({"length": arrays.get("length", np.zeros(1)).ravel()[:1]}, "length")
            notes = [f"The first of its {len(qpos)} episodes is taken."] * (len(qpos) > 1)
            qpos = qpos[0, : int(steps) + ("robot" in arrays) if steps else None]
        _require_shape("qpos", qpos, 2, "(steps, nq)")
        qpos = sound(qpos[frames_of(len(qpos), fps, window)], "qpos")
        return Recording(fps, qpos=qpos, joint_names=names, notes=notes)
    joints, places, quats = (arrays[name] for name in ("joint_pos", "body_pos_w", "body_quat_w"))
    _require_shape("joint_pos", joints, 2, "(steps, joints)")
    for name, array, last in (("body_pos_w", places, 3), ("body_quat_w", quats, 4)):
        _require_shape(
            name, array, 3, f"({len(joints)}, bodies, {last})", array.shape[::2] == (len(joints), last)
        )
    kept, named = frames_of(len(joints), fps, window), arrays.get("joint_names", np.array([], str))
    return Recording(
        fps,
        joints=sound(joints[kept], "joint_pos"),
        joint_names=tuple(map(str, named.ravel()[:MOST_COLUMNS].tolist())),
        root=np.hstack([sound(places[kept, 0], "body_pos_w"), sound(quats[kept, 0], "body_quat_w")]),
        body_quats=sound(quats[kept], "body_quat_w"),
    )


def _own_robot(arrays: Mapping[str, np.ndarray]) -> tuple[float, tuple[str, ...]]:
    """The step and the joints of the robot that a stored episode names."""
    try:
        robot = json.loads(str(arrays["robot"]))
        return float(robot["dt"]), tuple(str(joint["name"]) for joint in robot["joints"])
    except (KeyError, TypeError, ValueError):  # it is not p2p's
        return 0.0, ()


def _number(arrays: Mapping[str, np.ndarray], name: str) -> float:
    """0 if it is absent."""
    if name in arrays and arrays[name].size != 1:
        raise BadClip(f"has {arrays[name].size} numbers in {name}. Save one.")
    return sound(arrays[name], name).item() if name in arrays else 0.0


def _require_shape(name: str, array: np.ndarray, axes: int, wanted: str, fits: bool = True) -> None:
    if not (array.ndim == axes and array.size and fits):
        raise BadClip(f"has {name} of shape {array.shape}. Save it as {wanted}.")


def _of_table(text: str, name: str, fps: float | None, window: Window | None) -> Recording:
    """The root's position, its quaternion, and the joints. A header may add a time, and name the rest."""
    lines = [line for line in text.splitlines() if line.strip(' \t,;"')]
    delimiter = next((mark for mark in ";\t," if lines and mark in lines[len(lines) // 2]), " ")
    above = [_cells(line, delimiter) for line in lines[:LINES_ABOVE]]
    numeric = (n for n, row in enumerate(above) if len(row) > 7 and 2 * sum(map(_is_number, row)) > len(row))
    if (first := next(numeric, None)) is None:
        raise BadClip(f"has no rows of a position, a quaternion and joints, as plain numbers. {KINDS}")
    width, rows = len(above[first]), lines[first:]
    header = next(([plain_name(cell) for cell in row] for row in above[:first] if len(row) == width), [])

    def numbers(chosen: list[str]) -> np.ndarray:
        table = [_cells(line, delimiter) for line in chosen]
        for line, row in zip(chosen, table, strict=True):
            if len(row) != width or not all(map(_is_number, row)):
                odd = next((f"{cell[:40]!r}" for cell in row if not _is_number(cell)), f"{len(row)} cells")
                raise BadClip(f"has a row that is not {width} numbers, with {odd}: {line[:40]!r}. Mend it.")
        return sound(np.char.replace(table, ",", ".").astype(float), "values")

    times, notes = _columns(header, TIME), []
    if not fps and times and (seconds := np.ptp(numbers([rows[0], rows[-1]])[:, times[0]])):
        fps = (len(rows) - 1) / seconds
    if not fps:
        fps = float(stated[1]) if (stated := RATE_IN_NAME.search(name)) else USUAL_FPS
        notes = [f"It states no frame rate, so {fps:g} a second is taken. Give another with --motion-fps."]
    rest = [column for column in range(width) if column not in times + _columns(header, COUNTER)]
    root, order = [column for pattern in ROOT for column in _columns(header, pattern)], "wxyz"
    if len(root) != len(ROOT):
        root, order = rest[:7], "wxyz" if header and rest[3:] and header[rest[3]].endswith("w") else "xyzw"
    values, joints = numbers(rows[frames_of(len(rows), fps, window)]), [c for c in rest if c not in root]
    names = tuple(header[column] for column in joints if header)
    return Recording(
        fps, joints=values[:, joints], joint_names=names, root=values[:, root], order=order, notes=notes
    )


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        row = next(
            csv.reader([line.strip(" ").rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error:
        return []
    return row if len(row) <= MOST_COLUMNS else []


def _is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(NUMBER.fullmatch(cell))


def _columns(header: list[str], pattern: str) -> list[int]:
    return [column for column, name in enumerate(header) if re.fullmatch(pattern, name)]
