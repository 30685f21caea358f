"""A checkpoint: one safetensors file with a JSON header. It is data, and is never unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from p2p.errors import DamagedFile, InputError
from p2p.scheduler.files import write_atomically
from p2p.training.controller import BASE_ACTION, INPUT_PREFIX, Controller
from p2p.training.presets import PPOSettings
from p2p.training.tensors import section

FORMAT_VERSION = 1
# VecNormalize's defaults, which every consumer of a checkpoint must repeat.
CLIP_OBS, CLIP_REWARD, EPSILON = 10.0, 10.0, 1e-8


PRIVILEGED = "critic/state"
"""A deployable policy's last input. Its actor has no weights for it."""


class CheckpointHeader(BaseModel):
    format_version: int = FORMAT_VERSION
    steps: int
    seconds: float
    ppo: PPOSettings
    own_columns: int
    """How many leading columns of the environment's own observation the policy reads."""
    inputs: dict[str, int]
    """The names and widths of what `observe`, and then a controller, add after them."""
    warp: str = ""
    """The kind of device, if its episodes were running on MuJoCo Warp."""

    @property
    def observes(self) -> bool:
        """Some inputs come from the reward file."""
        return any(not name.startswith(INPUT_PREFIX) for name in self.inputs if name != PRIVILEGED)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[CheckpointHeader, Any]]:
    try:
        Path(path).open("rb").close()  # safetensors reports any file that it cannot open as missing
        with safe_open(path, "numpy") as file:
            header = CheckpointHeader.model_validate_json((file.metadata() or {}).get("header", ""))
            if header.format_version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer p2p. Upgrade p2p to read it.")
            yield header, file
    except (FileNotFoundError, SafetensorError) as error:
        raise DamagedFile(path, error) from error
    except ValidationError as error:
        raise DamagedFile(path, "its header makes no sense") from error


def stored_steps(path: Path) -> int | None:
    """How far the checkpoint at `path` was trained. None if it is missing or damaged."""
    with suppress(DamagedFile), _opened(path) as (header, _):
        return header.steps
    return None


@dataclass(frozen=True)
class Checkpoint:
    header: CheckpointHeader
    arrays: dict[str, np.ndarray]

    def save(self, path: Path) -> None:
        write_atomically(path, save(self.arrays, {"header": self.header.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        with _opened(path) as (header, file):
            return cls(header, {key: file.get_tensor(key).copy() for key in file.keys()})  # noqa: SIM118

    def controller(self) -> Controller | None:
        arrays = section(self.arrays, "controller")
        return Controller.from_arrays(arrays) if arrays else None

    def _layers(self, hidden: str, head: str) -> list[tuple[np.ndarray, np.ndarray]]:
        weights = section(self.arrays, "policy")
        names = [f"mlp_extractor.{hidden}.{2 * i}" for i in range(len(self.header.ppo.net_arch))]
        return [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in [*names, head]]

    def _moments(self, columns: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        return self.arrays["obs_rms/mean"][columns], np.sqrt(self.arrays["obs_rms/var"][columns] + EPSILON)

    def critic(self) -> "Actor":
        """It takes any `PRIVILEGED` input too, and gives the normalised value."""
        return Actor(*self._moments(), self._layers("value_net", "value_net"))

    def actor(self) -> "Actor":
        (weight, bias), *later = self._layers("policy_net", "action_net")
        seen = slice(weight.shape[1] - self.header.inputs.get(PRIVILEGED, 0))
        layers = [(weight[:, seen], bias), *later]
        if residual := BASE_ACTION in self.header.inputs:
            (weight, bias), scale = layers[-1], self.arrays["controller/scale"].astype(np.float32)
            layers[-1] = scale[:, None] * weight, scale * bias
        return Actor(*self._moments(seen), layers, residual)


@dataclass(frozen=True)
class Actor:
    """The policy's mean action, before it is clipped to the action bounds."""

    mean: np.ndarray
    scale: np.ndarray
    layers: list[tuple[np.ndarray, np.ndarray]]
    residual: bool = False
    """The last inputs are a controller's action, which the network's output is added to."""

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        observation = observation[..., : len(self.mean)]
        x = np.clip((observation - self.mean) / self.scale, -CLIP_OBS, CLIP_OBS).astype(np.float32)
        for weight, bias in self.layers[:-1]:
            x = np.tanh(x @ weight.T + bias)
        weight, bias = self.layers[-1]
        return x @ weight.T + bias + (observation[..., -len(bias) :] if self.residual else 0)
