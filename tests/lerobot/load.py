"""Run by LeRobot's own interpreter: loads each dataset as training would, and writes down what it got."""

import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.compute_stats import aggregate_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset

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
    np.savez(root.with_suffix(".npz"), **found)
