"""What training, evaluation and rendering need of a simulator back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from p2p.envs.robot import Robot


@dataclass(frozen=True)
class Step:
    """What a step gave, besides the new state."""

    diverged: np.ndarray
    """(N,) bool. The state of such an environment means nothing until it is reset."""
    terms: dict[str, np.ndarray]
    """The environment's own reward, by term. Empty unless the simulator was opened as `stock`."""
    terminated: np.ndarray
    """(N,) bool: the environment's own termination, likewise."""


class Simulator(Protocol):
    """`num_envs` copies of one environment. None resets by itself."""

    robot: Robot
    num_envs: int
    observation: np.ndarray
    """(N, n): the environment's own observation if `stock`, else its leading, kinematic, columns."""

    def reset(self, ids: np.ndarray, seeds: Sequence[int] | None = None, clock: Any = 0.0) -> None:
        """Start new episodes, with their clocks at `clock` seconds."""

    def start_from(
        self,
        ids: np.ndarray,
        qpos: np.ndarray,
        qvel: np.ndarray,
        clock: Any = 0.0,
        angles: np.ndarray | None = None,
    ) -> None:
        """Start new episodes in these states, as `read` gives them.

        `angles` is (len(ids), 3): the unwrapped roll, pitch and yaw.
        """

    def step(self, action: np.ndarray) -> Step: ...

    def read(self, field: str) -> Any:
        """A fresh copy of a `State` field, or of `qpos`, `qvel` or `sim_state`."""

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on exactly from here."""

    def restore(self, snapshot: dict[str, np.ndarray]) -> None: ...


@runtime_checkable
class OnDevice(Protocol):
    """A simulator whose `State` need not pass through the host's memory."""

    device: Any
    """A torch device."""

    def tensor(self, field: str) -> Any:
        """As `read`, as a tensor there."""


class RobotNotVisible(Exception):
    """A renderer's pictures do not show the robot, so they must not be judged."""


class Renderer(Protocol):
    """Draws one episode in one shot."""

    def draw(self, frame: int) -> np.ndarray:
        """(height, width, 3) bytes."""

    def close(self) -> None: ...
