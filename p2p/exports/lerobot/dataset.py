"""Writes the dataset's folder: a table and a video per camera for each episode, and the metadata."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from p2p.console.backlog import Report
from p2p.console.cameras import CAMERAS, FILM_SIZE
from p2p.console.jobs.filming import step_rate
from p2p.console.kit import Kit
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.exports.lerobot import statistics
from p2p.exports.lerobot.clips import Clip, Selection, counting_from, finished, gather
from p2p.runner.recording import BY_POLICY, actuator_names

INFO, MARK = "meta/info.json", "meta/p2p.json"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
CHUNK_FILES = 1000
VIDEO_KEYS = {camera: f"observation.images.{camera}" for camera in CAMERAS}
VERDICTS = {True: "pass", False: "fail", None: ""}


def write_dataset(kit: Kit, asked: Selection, out: Path, report: Report = lambda drawn: None) -> Selection:
    """`out` must not exist yet. Returns what it holds."""
    selection = finished(kit, asked, report)
    report = counting_from(asked.pictures - selection.pictures, report)
    task, rows, tables, first = selection.task, [], [], 0
    pictures: dict[str, list[np.ndarray]] = {key: [] for key in VIDEO_KEYS.values()}
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        for index, clip in enumerate(gather(kit, selection, Path(scratch), report)):
            robot, place = clip.episode.robot, _place(index)
            tables.append(columns := _columns(clip, index, first))
            _write(out / DATA_PATH.format(**place), pa.table({k: _array(v) for k, v in columns.items()}))
            for camera, key in VIDEO_KEYS.items():
                shutil.copyfile(clip.videos[camera], _made(out / VIDEO_PATH.format(video_key=key, **place)))
                pictures[key].append(statistics.sample_pictures(clip.videos[camera]))
            stats = _statistics([columns], {key: sampled[-1:] for key, sampled in pictures.items()})
            rows.append(_episode_row(clip, index, first, task, stats))
            first += len(clip.reward)
    if not rows:
        raise InputError("Every episode diverged at its first step, so there is nothing to export.")
    _write(out / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(rows))
    _write(out / "meta/tasks.parquet", _tasks(task))
    documents = {
        "meta/stats.json": _statistics(tables, pictures),
        INFO: _info(robot, tables[0], len(rows), first),
        MARK: {"session": kit.session.id},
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


def _columns(clip: Clip, index: int, first: int) -> dict[str, np.ndarray]:
    ep, steps, human = clip.episode, np.arange(len(clip.reward)), clip.segment != BY_POLICY
    numbers = {
        "observation.state": clip.state,
        "action": ep.action[1:],
        "policy_action": clip.policy_action,
        "qpos": ep.arrays["qpos"][:-1],
        "qvel": ep.arrays["qvel"][:-1],
        "next.reward": clip.reward,
        "timestamp": steps / float(step_rate(ep.dt)),
    }
    return {name: values.astype(np.float32) for name, values in numbers.items()} | {
        "next.done": steps == steps[-1],
        "intervention": human,
        "intervention_segment_index": clip.segment.astype(np.int64),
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
) -> dict[str, statistics.Statistics]:
    numeric = [name for name, values in tables[0].items() if values.dtype.kind != "U"]
    found = {name: statistics.of_rows(np.concatenate([table[name] for table in tables])) for name in numeric}
    return found | {key: statistics.of_pictures(np.concatenate(some)) for key, some in pictures.items()}


def _episode_row(
    clip: Clip, index: int, first: int, task: str, stats: dict[str, statistics.Statistics]
) -> dict[str, Any]:
    steps, row = len(clip.reward), {"episode_index": index, "tasks": [task], "length": len(clip.reward)}
    row |= {"dataset_from_index": first, "dataset_to_index": first + steps}
    row |= {f"data/{name}": value for name, value in _place(index).items()}
    span = {"from_timestamp": 0.0, "to_timestamp": steps / float(step_rate(clip.episode.dt))}
    for key in VIDEO_KEYS.values():
        row |= {f"videos/{key}/{name}": value for name, value in (_place(index) | span).items()}
    row |= {f"meta/episodes/{name}": value for name, value in _place(0).items()}
    row |= {"qc_verdict": VERDICTS[clip.verdicts.passed], "qc_note": clip.verdicts.note}
    row |= {"judge_verdict": VERDICTS[clip.verdicts.judge_passed], "origin": clip.origin, "seed": clip.seed}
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
