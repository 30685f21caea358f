"""What a reward pays at each step of stored episodes. It is replayed in a confined job."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from p2p.training.results import JobResult
from p2p.workers.client import JobClient
from p2p.workers.errors import JobFailed


class Names(JobResult):
    names: list[str]


@dataclass(frozen=True)
class StepRewards:
    """Of one trajectory."""

    terms: dict[str, np.ndarray]
    """(episodes, steps) each."""
    counted: np.ndarray
    """(episodes, steps) bool: the steps that training would have seen, up to the reward's own termination."""
    length: np.ndarray
    """(episodes,): how many steps each has."""

    def returns(self, steps: int | None = None) -> dict[str, float]:
        """Each term's mean sum per episode, over the first `steps` if given."""
        return {name: float((v * self.counted)[:, :steps].sum(1).mean()) for name, v in self.terms.items()}


def step_rewards(jobs: JobClient, reward: str, trajectories: Sequence[Path]) -> list[StepRewards]:
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        spec, folder = {"reward": reward, "trajectories": trajectories}, Path(scratch)
        names = jobs.run(Names, "p2p.workers.reward:step_rewards", spec, folder, trajectories, cores=0).names
        return [
            _read(folder / f"{index}.safetensors", names, path) for index, path in enumerate(trajectories)
        ]


def _read(file: Path, names: list[str], trajectory: Path) -> StepRewards:
    """The reward could have written this file, so it is checked like any input."""
    with np.load(trajectory) as stored:
        length = stored["length"]
    shape = len(length), max(int(length.max()), 1)
    try:
        arrays = load_file(file)
        terms, counted = arrays["terms"], arrays["counted"]
        if terms.shape != (len(names), *shape) or counted.shape != shape or not np.isfinite(terms).all():
            raise ValueError("they have the wrong shape, or are not finite")
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise JobFailed("code", f"The reward's terms cannot be read: {error}") from error
    return StepRewards(dict(zip(names, terms.astype(float), strict=True)), counted.astype(bool), length)
