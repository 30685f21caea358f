"""States that training episodes may start from, in place of the environment's own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from p2p.envs.simulator import Simulator

SHARE = 0.25
"""Of the episodes. The judge uses the environment's own starts, so most of training must too."""


@dataclass(frozen=True)
class Starts:
    qpos: np.ndarray
    qvel: np.ndarray
    time: np.ndarray
    angles: np.ndarray | None = None
    """Roll, pitch and yaw, unwrapped, which qpos may not tell."""

    @classmethod
    def load(cls, path: Path) -> "Starts":
        with np.load(path) as file:
            return cls(file["qpos"], file["qvel"], file["time"], file.get("angles"))

    def mix_in(
        self, sim: Simulator, ids: np.ndarray, skipped: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Moves some of the episodes just begun. Returns how many steps into its episode each one now is."""
        moved, skipped = rng.random(len(ids)) < SHARE, skipped.copy()
        if moved.any():
            rows = rng.integers(len(self.time), size=moved.sum())
            skipped[moved] = np.round(self.time[rows] / sim.robot.dt)
            angles = None if self.angles is None else self.angles[rows]
            sim.start_from(
                ids[moved], self.qpos[rows], self.qvel[rows], skipped[moved] * sim.robot.dt, angles
            )
        return skipped
