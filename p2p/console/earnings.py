"""What a reward pays at each step of stored episodes. It is replayed in a confined job."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from p2p.jobs.faults import JobFailed
from p2p.jobs.lab import Lab
from p2p.jobs.results import Result


class Names(Result):
    names: list[str]


@dataclass(frozen=True)
class Earnings:
    """Of one trajectory."""

    terms: dict[str, np.ndarray]
    """(episodes, steps) each."""
    counted: np.ndarray
    """(episodes, steps) bool: the steps that training would have seen, up to the reward's own termination."""

    def returns(self, steps: int) -> dict[str, float]:
        """Each term's mean sum per episode, over the first `steps`."""
        return {name: float((v * self.counted)[:, :steps].sum(1).mean()) for name, v in self.terms.items()}


def earnings(lab: Lab, reward: str, trajectories: Sequence[Path]) -> list[Earnings]:
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch:
        spec, folder = {"reward": reward, "trajectories": trajectories}, Path(scratch)
        names = lab.run(Names, "piloting:earnings", spec, folder, trajectories, cores=0).names
        return [
            _read(folder / f"{index}.safetensors", names, path) for index, path in enumerate(trajectories)
        ]


def _read(file: Path, names: list[str], trajectory: Path) -> Earnings:
    """The reward could have written this file, so it is checked like any input."""
    with np.load(trajectory) as stored:
        shape = len(stored["length"]), max(int(stored["length"].max()), 1)
    try:
        arrays = load_file(file)
        terms, counted = arrays["terms"], arrays["counted"]
        if terms.shape != (len(names), *shape) or counted.shape != shape or not np.isfinite(terms).all():
            raise ValueError("they have the wrong shape, or are not finite")
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise JobFailed("code", f"The reward's terms cannot be read: {error}") from error
    return Earnings(dict(zip(names, terms.astype(float), strict=True)), counted.astype(bool))
