"""Run by LeRobot's own interpreter: loads each dataset as training would, and writes down what it got."""

import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets import dataset_tools
from lerobot.datasets.compute_stats import aggregate_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def edited(dataset, folder):
    """Its last episode, merged with a copy, cut out of the shared video again, and encoded anew."""
    name, earlier = "local/edited", list(range(dataset.num_episodes - 1))
    last = dataset_tools.delete_episodes(dataset, earlier, folder / "last", name)
    twice = dataset_tools.merge_datasets([last, last], name, folder / "twice")
    once = dataset_tools.delete_episodes(twice, [0], folder / "once", name)
    dataset_tools.reencode_dataset(once, RGBEncoderConfig(vcodec="h264", crf=10, preset="ultrafast"))
    return LeRobotDataset(name, root=folder / "once", video_backend="pyav")


for root in map(Path, sys.argv[1:]):
    dataset = LeRobotDataset("local/export", root=root, video_backend="pyav")
    [batch] = torch.utils.data.DataLoader(dataset, batch_size=len(dataset))
    found = {name: np.asarray(values) for name, values in batch.items()}
    found |= {
        f"episodes/{name}": np.array(dataset.meta.episodes[name][:])
        for name in ("qc_verdict", "qc_note", "judge_verdict", "seed")
    }
    found["action_mean"] = aggregate_stats([dataset.meta.stats])["action"]["mean"]
    ahead = {"action": [0, 1 / dataset.fps], "observation.images.main": [0, 1 / dataset.fps]}
    last = LeRobotDataset(
        "local/export",
        root=root,
        episodes=[dataset.num_episodes - 1],
        delta_timestamps=ahead,
        video_backend="pyav",
    )
    found |= {f"last/{name}": np.asarray(last[0][name]) for name in ahead}
    again = edited(dataset, root.with_suffix(".edited"))
    found["edited"] = np.array([again[row]["observation.images.main"] for row in range(len(again))])
    np.savez(root.with_suffix(".npz"), **found)
