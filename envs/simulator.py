"""What training, evaluation and rendering need of a simulator back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from p2p.envs.arrays import Array
from p2p.envs.robot import Robot

if TYPE_CHECKING:
    from p2p.envs.catalog import Env
    from p2p.envs.shot import CameraPath, Shot
    from p2p.envs.trajectory import Episode


Read = Callable[[str], Array]
"""Gives a `State` field of every environment."""
Law = Callable[[Read], Array]
"""Gives the actions for a step, from the `joint_pos` and `joint_vel` before it."""
States = dict[str, Array]
"""A simulator's own record of some moments, with a row for each."""


@dataclass(frozen=True)
class StepResult:
    """What a step gave, besides the new state."""

    diverged: Array
    """(N,) bool. The state of such an environment means nothing until it is reset."""
    terms: dict[str, Array]
    """The environment's own reward, by term. Empty unless the simulator was opened as `stock`."""
    terminated: Array
    """(N,) bool: the environment's own termination, likewise."""


class Simulator(Protocol):
    """`num_envs` copies of one environment. None resets by itself."""

    robot: Robot
    num_envs: int

    @property
    def observation(self) -> np.ndarray:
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

    def qpos_of(self, shift: np.ndarray, angles: np.ndarray, joint_pos: np.ndarray) -> np.ndarray:
        """A `qpos` for each row, however many. Task objects are as they are in the first environment.

        The root is `shift` m from where it stands, at this roll, pitch and yaw, as far as it is free to be.
        """

    def qvel_between(self, before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
        """The `qvel` that takes each row of one `qpos` to that of the other in this time."""

    def step(self, action: np.ndarray) -> StepResult: ...

    def follow(self, law: Law, steps: int) -> StepResult:
        """Several steps, read as one: `grazed` covers them all, and `prev_action` is from before them."""

    def push(self, force: Array, torque: Array) -> None:
        """On each root, in N and N·m about the world axes, until the next call or its reset. Each (N, 3)."""

    def read(self, field: str) -> Any:
        """A fresh copy of a `State` field, or of `qpos`, `qvel` or `sim_state`."""

    def snapshot(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on exactly from here."""

    def restore(self, snapshot: dict[str, np.ndarray]) -> None: ...


@runtime_checkable
class OnDevice(Protocol):
    """A simulator that trains without the host: `follow` and `push` take and give tensors on its device."""

    device: Any
    """A torch device."""

    def tensor(self, field: str) -> Any:
        """A fresh copy of a `State` field, or of the `observation`."""

    def check(self) -> None:
        """Raises for any fault of the steps since the last call. It may wait for the device."""


@runtime_checkable
class LoadsStates(Protocol):
    """A simulator that starts episodes from states worked out beforehand, at the cost of a copy."""

    def store(self, count: int, seed: int, place: Callable[[Simulator, np.ndarray], None]) -> States:
        """The states in which `place` puts the environments, whose ids it is given, of a spare simulator."""

    def load(self, mask: Array, states: States, rows: Array, clock: Array = None) -> None:
        """Those environments start from those rows. All three have an entry for each environment."""


@runtime_checkable
class EasesTerrain(Protocol):
    def ease_terrain(self, mask: Array, level: float) -> None:
        """Those environments, which have just started, get generated terrain of this share of its height."""


class RobotNotVisible(Exception):
    """A renderer's pictures do not show the robot, so they must not be judged."""


class Renderer(Protocol):
    """Draws one episode in one shot."""

    def draw(self, frame: int) -> np.ndarray:
        """(height, width, 3) bytes."""

    def close(self) -> None: ...


@runtime_checkable
class Follows(Renderer, Protocol):
    def follow(self, ep: "Episode", path: "CameraPath") -> None:
        """Draw this episode of the same robot from now on, along `path`."""


@dataclass(frozen=True)
class SimOptions:
    """See `Env.open`."""

    num_envs: int
    seed: int
    threads: int
    stock: bool
    state: bool
    quick: bool
    training: bool
    nominal: bool = False
    tumbling: bool = False
    warp: float = 0.0


class Backend(Protocol):
    """A physics engine. Code outside `envs` asks what it can do, and not which one it is."""

    name: str
    title: str
    """Its name in messages."""
    external: bool
    """It runs in a Python interpreter of its own, so only a job can open it."""
    exact: bool
    """Restoring a snapshot or a stored `sim_state` repeats the same steps exactly."""
    opengl: bool
    """Its renderer needs an OpenGL back end."""

    def versions(self) -> dict[str, str]:
        """Of the packages that it needs beyond p2p's own dependencies."""

    def describe(self, env: "Env") -> Robot: ...

    def open(self, env: "Env", options: SimOptions) -> Simulator: ...

    def renderer(self, env: "Env", ep: "Episode", shot: "Shot") -> Renderer: ...
