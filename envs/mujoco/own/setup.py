"""All that was inferred or overridden for a robot. It is packed with the model, so it never shifts."""

import json
from dataclasses import asdict, dataclass

import mujoco

from p2p.envs.errors import EnvError

FORMAT_VERSION = 1
TEXT = "p2p_setup"
"""The name of the model's custom text that holds it."""


@dataclass(frozen=True)
class Control:
    """The actuator's control is `offset + scale * action`, for an action from -1 to 1."""

    name: str
    kind: str
    offset: float
    scale: float
    strength: float
    """N·m or N at an action of 1."""


@dataclass(frozen=True)
class Randomisation:
    mass: tuple[float, float] = (1.0, 1.0)
    friction: tuple[float, float] = (1.0, 1.0)
    push: float = 0.0
    push_every: float = 4.0


@dataclass(frozen=True)
class Setup:
    root: str
    home: list[float]
    """The standing pose, as qpos."""
    feet: list[str]
    roles: dict[str, list[str]]
    controls: list[Control]
    substeps: int
    quick_substeps: int
    episode_seconds: float
    starts: list[list[float]]
    """Each as qpos, then qvel."""
    joint_noise: float
    velocity_noise: float
    randomisation: Randomisation
    notes: list[str]
    """Where each choice came from, in words."""
    format_version: int = FORMAT_VERSION

    def write_into(self, spec: mujoco.MjSpec) -> None:
        spec.add_text(name=TEXT, data=json.dumps(asdict(self)))

    @classmethod
    def stored_in(cls, spec: mujoco.MjSpec) -> "Setup | None":
        if (text := spec.text(TEXT)) is None:
            return None
        data = json.loads(text.data)
        if data["format_version"] > FORMAT_VERSION:
            raise EnvError("This robot was packed by a newer p2p. Upgrade p2p to use it.")
        data["controls"] = [Control(**control) for control in data["controls"]]
        return cls(**data | {"randomisation": Randomisation(**data["randomisation"])})
