"""All that p2p has learned of one task: made once by trusted code, and read by the controller and by jobs."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from p2p.envs.robot import Robot

FILE, ASSETS = "dossier.json", "assets"
VARIABLE = "P2P_ISAAC_DOSSIER"
"""In a job: the dossier's folder, which has travelled with it."""


@dataclass(frozen=True)
class Layout:
    """Where the parts are in the scene. They come in the order of `assets`, then of `targets`."""

    assets: list[str]
    """The scene's names for the robot, then for each object."""
    contact_paths: list[str]
    """For each, the prims that a contact sensor must watch."""
    targets: list[str]
    """The commands that are poses."""
    root: int
    """The part that counts as the root."""
    home: list[list[float]]
    """Each body's orientation in the standing pose, wxyz."""
    hulls: list[list[list[float]]]
    """For each body, balls (x, y, z, radius) in its frame that reach as far as it does."""
    floor: float
    groups: list[str]
    """The groups of the observation that the policy reads."""


@dataclass(frozen=True)
class TaskInfo:
    id: str
    kwargs: dict[str, Any]
    robot: Robot
    layout: Layout
    stand_in: str
    """What the robot's model is, if it is not the task's own."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "TaskInfo":
        data = json.loads(text)
        parts = {"robot": Robot.from_json(json.dumps(data["robot"])), "layout": Layout(**data["layout"])}
        return cls(**data | parts)

    @classmethod
    def load(cls, folder: Path) -> "TaskInfo":
        return cls.from_json((folder / FILE).read_text())


def task_folder(id: str, kwargs: Mapping[str, Any]) -> Path:
    """The first call for a task fetches its assets, builds it and compiles its kernels."""
    if given := os.environ.get(VARIABLE):
        return Path(given)
    from p2p.envs.isaac.cache import answer
    from p2p.envs.isaac.options import Options

    Options.of(kwargs)
    notice = f"Preparing {id}: fetching its assets and compiling its kernels can take minutes, once."
    return answer("describe", id, json.dumps(kwargs, sort_keys=True), notice=notice)
