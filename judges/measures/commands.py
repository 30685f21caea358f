"""Measures of how well commands are followed."""

import numpy as np

from p2p.envs.robot import VELOCITY
from p2p.envs.trajectory import Episode
from p2p.judges.measures.registry import measure, summary

NEW_COMMAND = 0.05
"""A smaller change in one step is the same command, drifting."""
SHORTEST_SECONDS = 0.5


def _errors(ep: Episode, settle: float) -> np.ndarray:
    """A row for each command: its mean velocity less the mean asked for, once it has had time to change."""
    asked, moves, yaw = ep.command(VELOCITY)[:-1], np.diff(ep.com_pos[:, :2], axis=0), ep.yaw[1:]
    own = (moves[:, 0] + 1j * moves[:, 1]) * np.exp(-1j * yaw)
    errors = np.column_stack([own.real, own.imag, np.diff(ep.yaw)]) / ep.dt - asked
    changes = 1 + np.flatnonzero(np.abs(np.diff(asked, axis=0)).max(1) > NEW_COMMAND)
    spans = (span[round(settle / ep.dt) :] for span in np.split(errors, changes))
    return np.array([span.mean(0) for span in spans if len(span) * ep.dt >= SHORTEST_SECONDS]).reshape(-1, 3)


@measure("m/s")
def velocity_error(ep: Episode, settle: float = 1.0, stat: str = "max") -> float | None:
    """How far its mean velocity is from each base_velocity command, from `settle` s after that is given."""
    errors = _errors(ep, settle)
    return summary(np.linalg.norm(errors[:, :2], axis=1), stat) if len(errors) else None


@measure("rad/s")
def turn_rate_error(ep: Episode, settle: float = 1.0, stat: str = "max") -> float | None:
    """The same for the command's rate of turn."""
    errors = _errors(ep, settle)
    return summary(np.abs(errors[:, 2]), stat) if len(errors) else None
