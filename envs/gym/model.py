"""The packed model of a person's Gymnasium environment. Reading it runs none of their code."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from p2p.envs.arrays import Array
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mujoco.model import LoadedModel, quiet
from p2p.envs.mujoco.stock import MujocoTask
from p2p.envs.robot import Robot
from p2p.envs.user_code import CodeError

TEXT = "p2p_environment"


@dataclass(frozen=True)
class Description:
    """What was learned by running the environment. It is kept as a custom text in the model."""

    robot: str
    """As JSON."""
    root: str
    home: dict[str, list[float]]
    terrain: list[str]
    edits: dict[str, list[float]]
    """The arrays of the model that the environment changed after loading its file."""
    observation_size: int
    terms: list[str]
    """The keys of `info` that add up to the reward, if any do."""
    format_version: int = 3
    """Of `Setup`, by which its anatomy is read."""

    def store_in(self, spec: mujoco.MjSpec) -> None:
        spec.add_text(name=TEXT, data=json.dumps(asdict(self)))


class GymTask(MujocoTask):
    sees = "the environment's own observation, as its code computes it"

    def observe(self) -> Array:
        raise CodeError("Its observation is computed by the environment's own code, which cannot be traced.")


@dataclass(frozen=True)
class LoadedGym(LoadedModel):
    source: mujoco.MjSpec
    description: Description

    def spec(self) -> mujoco.MjSpec:
        return self.source.copy()


def compile_with(spec: mujoco.MjSpec, edits: dict[str, list[float]]) -> mujoco.MjModel:
    with quiet():
        model = spec.compile()
    for name, values in edits.items():
        getattr(model, name).flat = values
    return model


def load_gym(packed: Path) -> LoadedGym:
    try:
        with quiet():
            spec = mujoco.MjSpec.from_file(str(packed))
        found = Description(**json.loads(spec.text(TEXT).data))
    except (ValueError, AttributeError, TypeError) as error:
        raise EnvError(f"{packed} is not the packed model of a Gymnasium environment: {error}") from error
    model, robot = compile_with(spec, found.edits), Robot.from_json(found.robot)
    anatomy = MjcfAnatomy(model, found.root, found.home, None, found.terrain, found.format_version)
    env: Any = SimpleNamespace(model=model, np_random=np.random.default_rng(0))
    return LoadedGym(env, GymTask, anatomy, robot, spec, found)
