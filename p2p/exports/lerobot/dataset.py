"""Writes the dataset's folder: a table and a video per camera for each episode, metadata and statistics."""

import json
import shutil
import tempfile
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from p2p.console.clients import CAMERAS, FILM_SIZE
from p2p.console.context import ConsoleContext
from p2p.console.jobs import step_rate
from p2p.console.task_queue import OnDrawn
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.exports.lerobot.episodes import DatasetEpisode, Selection, counting_from, finish_saved, gather
from p2p.runner.episodes import BY_POLICY, actuator_names
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.store.session import Session
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed

INFO, MARK = "meta/info.json", "meta/p2p.json"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
CHUNK_FILES = 1000
VIDEO_KEYS = {camera: f"observation.images.{camera}" for camera in CAMERAS}
VERDICTS = {True: "pass", False: "fail", None: ""}
OWN_FOLDERS = {"data", "meta", "videos"}
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
SAMPLED_PICTURES, PIXEL_STRIDE = 12, 8

Statistics = dict[str, list]
"""By which LeRobot normalises a feature."""


def export_dataset(
    session: Session,
    out: Path,
    episodes: str | None,
    scheduler: Callable[[], AbstractContextManager[LocalScheduler]],
    on_progress: Callable[[int, int], None],
) -> Path:
    """Put a dataset at `out` once it is whole, replacing only an earlier export.

    `on_progress` is told how many pictures have been drawn, and how many there are to draw.
    """
    selection = Selection.of(session, episodes)
    out, total = out.resolve(), selection.pictures
    _require_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".p2p-") as staging, scheduler() as local:
        ctx = ConsoleContext.of(session, JobClient(local, session.env))
        try:
            write_dataset(ctx, selection, Path(staging, "new"), lambda drawn: on_progress(drawn, total))
        except JobFailed as error:
            raise InputError(f"The dataset cannot be made. {error}") from error
        _require_replaceable(out)
        if out.exists():
            out.rename(Path(staging, "old"))
        return Path(staging, "new").rename(out)


def _require_replaceable(out: Path) -> None:
    """An empty folder is, and so is an earlier export to which nothing has been added beside it."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. A LeRobot dataset is a folder: give --out the path of a new one.")
    if out == Path.cwd():
        raise InputError(f"{out} is the current folder. Give --out the path of a new one.")
    inside = {path.name for path in out.iterdir()}
    if inside and not (inside <= OWN_FOLDERS and (out / MARK).is_file()):
        raise InputError(f"{out} holds other files than an earlier export's. Give --out a new folder.")


def write_dataset(
    ctx: ConsoleContext, asked: Selection, out: Path, report: OnDrawn = lambda drawn: None
) -> Selection:
    """`out` must not exist yet. Returns what it holds."""
    selection = finish_saved(ctx, asked, report)
    report = counting_from(asked.pictures - selection.pictures, report)
    task, rows, tables, first = selection.task, [], [], 0
    pictures: dict[str, list[np.ndarray]] = {key: [] for key in VIDEO_KEYS.values()}
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        for index, item in enumerate(gather(ctx, selection, Path(scratch), report)):
            robot, place = item.episode.robot, _place(index)
            tables.append(columns := _columns(item, index, first))
            _write(out / DATA_PATH.format(**place), pa.table({k: _array(v) for k, v in columns.items()}))
            for camera, key in VIDEO_KEYS.items():
                shutil.copyfile(item.videos[camera], _made(out / VIDEO_PATH.format(video_key=key, **place)))
                pictures[key].append(_sample_pictures(item.videos[camera]))
            stats = _statistics([columns], {key: sampled[-1:] for key, sampled in pictures.items()})
            rows.append(_episode_row(item, index, first, task, stats))
            first += len(item.reward)
    if not rows:
        raise InputError("Every episode diverged at its first step, so there is nothing to export.")
    _write(out / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(rows))
    _write(out / "meta/tasks.parquet", _tasks(task))
    documents = {
        "meta/stats.json": _statistics(tables, pictures),
        INFO: _info(robot, tables[0], len(rows), first),
        MARK: {"session": ctx.session.id},
    }
    for name, document in documents.items():
        (out / name).write_text(json.dumps(document, indent=2) + "\n")
    return selection


def _place(index: int) -> dict[str, int]:
    return {"chunk_index": index // CHUNK_FILES, "file_index": index % CHUNK_FILES}


def _made(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _write(file: Path, table: pa.Table) -> None:
    pq.write_table(table, _made(file))


def _columns(item: DatasetEpisode, index: int, first: int) -> dict[str, np.ndarray]:
    ep, steps, human = item.episode, np.arange(len(item.reward)), item.segment != BY_POLICY
    numbers = {
        "observation.state": item.state,
        "action": ep.action[1:],
        "policy_action": item.policy_action,
        "qpos": ep.arrays["qpos"][:-1],
        "qvel": ep.arrays["qvel"][:-1],
        "next.reward": item.reward,
        "timestamp": steps / float(step_rate(ep.dt)),
    }
    if ep.robot.commands:
        numbers["observation.commands"] = ep.commands[:-1]
    return {name: values.astype(np.float32) for name, values in numbers.items()} | {
        "next.done": steps == steps[-1],
        "intervention": human,
        "intervention_segment_index": item.segment.astype(np.int64),
        "control_source": np.where(human, "human", "policy"),
        "frame_index": steps,
        "episode_index": np.full_like(steps, index),
        "index": first + steps,
        "task_index": np.zeros_like(steps),
    }


def _array(values: np.ndarray) -> pa.Array:
    """LeRobot keeps a vector of one number as that number."""
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _statistics(
    tables: list[dict[str, np.ndarray]], pictures: dict[str, list[np.ndarray]]
) -> dict[str, Statistics]:
    numeric = [name for name, values in tables[0].items() if values.dtype.kind != "U"]
    found = {name: _row_statistics(np.concatenate([table[name] for table in tables])) for name in numeric}
    return found | {key: _picture_statistics(np.concatenate(some)) for key, some in pictures.items()}


def _episode_row(
    item: DatasetEpisode, index: int, first: int, task: str, stats: dict[str, Statistics]
) -> dict[str, Any]:
    steps, row = len(item.reward), {"episode_index": index, "tasks": [task], "length": len(item.reward)}
    row |= {"dataset_from_index": first, "dataset_to_index": first + steps}
    row |= {f"data/{name}": value for name, value in _place(index).items()}
    span = {"from_timestamp": 0.0, "to_timestamp": steps / float(step_rate(item.episode.dt))}
    for key in VIDEO_KEYS.values():
        row |= {f"videos/{key}/{name}": value for name, value in (_place(index) | span).items()}
    row |= {f"meta/episodes/{name}": value for name, value in _place(0).items()}
    row |= {"qc_verdict": VERDICTS[item.verdicts.passed], "qc_note": item.verdicts.note}
    row |= {"judge_verdict": VERDICTS[item.verdicts.judge_passed], "origin": item.origin, "seed": item.seed}
    return row | {f"stats/{key}/{name}": v for key, found in stats.items() for name, v in found.items()}


def _tasks(task: str) -> pa.Table:
    """LeRobot reads it with pandas, and expects the text to be the index."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(pandas)})


def _info(robot: Robot, columns: dict[str, np.ndarray], episodes: int, frames: int) -> dict[str, Any]:
    rate, (width, height) = step_rate(robot.dt), FILM_SIZE
    fps = rate.numerator if rate.denominator == 1 else float(rate)
    features: dict[str, dict[str, Any]] = {}
    for name, values in columns.items():
        names = (
            [f"{name.rpartition('.')[2]}_{i}" for i in range(values.shape[1])] if values.ndim == 2 else None
        )
        features[name] = {
            "dtype": "string" if values.dtype.kind == "U" else values.dtype.name,
            "shape": list(values.shape[1:] or (1,)),
            "names": actuator_names(robot) if name.endswith("action") else names,
        }
    video = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p", "fps": fps}
    about = {f"video.{key}": v for key, v in (video | {"is_depth_map": False, "channels": 3}).items()}
    for key in VIDEO_KEYS.values():
        features[key] = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": about | {"has_audio": False},
        }
    return {
        "codebase_version": "v3.0",
        "robot_type": robot.id,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": CHUNK_FILES,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }


def _row_statistics(rows: np.ndarray) -> Statistics:
    """Of each column. Rewards that are not known are left out."""
    rows = rows.reshape(len(rows), -1).astype(float)
    with warnings.catch_warnings(action="ignore"):  # for a column with nothing known
        found = {"min": np.nanmin(rows, 0), "max": np.nanmax(rows, 0)}
        found |= {"mean": np.nanmean(rows, 0), "std": np.nanstd(rows, 0)}
        found |= dict(zip(QUANTILES, np.nanquantile(rows, list(QUANTILES.values()), 0), strict=True))
    return {name: np.nan_to_num(values).tolist() for name, values in found.items()} | {"count": [len(rows)]}


def _picture_statistics(pictures: np.ndarray) -> Statistics:
    """Of each colour from 0 to 1, in the shape (3, 1, 1)."""
    found = _row_statistics(pictures.reshape(-1, 3) / 255)
    return {name: [[[value]] for value in values] for name, values in found.items()} | {
        "count": [len(pictures)]
    }


def _sample_pictures(video: Path) -> np.ndarray:
    """A few small ones, spread over the video."""
    with av.open(video, format="mp4") as container:
        stream = container.streams.video[0]
        stream.codec_context.skip_frame = "NONKEY"
        stride = slice(None, None, PIXEL_STRIDE)
        small = [
            frame.to_ndarray(format="rgb24")[stride, stride].copy() for frame in container.decode(stream)
        ]
    return np.array(small[:: max(len(small) // SAMPLED_PICTURES, 1)])
