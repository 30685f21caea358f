"""The interface of a policy or critic, and its implementations for a session's own checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError

from p2p.console.clients import Pipe
from p2p.console.jobs import Networks
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.runner.episodes import Frame
from p2p.scheduler.job import Profile
from p2p.settings import Settings
from p2p.training.checkpoint import Checkpoint
from p2p.workers.client import WITH_TORCH, JobClient
from p2p.workers.errors import JobFailed

SHOWN_ERRORS = (InputError, JobFailed)
"""What a policy, a critic or the renderer raises. The page shows the message, and the console carries on."""

OnWait = Callable[[str, float], None]
"""Is told again and again which server has yet to answer, and for how many seconds. It may raise, to end
the wait. The question then stays open, and a prediction for the same frame takes its answer."""


def keep_waiting(server: str, seconds: float) -> None:
    """The `OnWait` that never ends a wait."""


class SetupError(InputError):
    """A setting of an episode cannot be used. `field` names it, as `EpisodeSetup` does."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Prediction:
    action: np.ndarray | None
    value: float | None


class ActorCritic(Protocol):
    def predict(self, frames: Sequence[Frame]) -> Prediction:
        """For the last of an episode's frames so far. They need not follow from those of the last call."""

    def close(self) -> None:
        """Release any process or connection. The next prediction opens another."""


def load_policy(jobs: JobClient, robot: Robot, policy: Path, reward: str | None) -> ActorCritic:
    try:
        checkpoint = Checkpoint.load(policy)
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"The policy at {policy} cannot be read ({error}). Choose another iteration."
        ) from error
    if checkpoint.header.observes:
        return ConfinedPolicy(jobs, robot, policy, reward)
    return LocalPolicy(Networks(checkpoint, robot))


def _prediction(numbers: np.ndarray) -> Prediction:
    """A frame from a robot lacks the true state, so the critic has no value for it."""
    if not np.isfinite(numbers[:-1]).all():
        raise JobFailed("code", "The policy's action is not finite.")
    return Prediction(numbers[:-1], float(numbers[-1]) if np.isfinite(numbers[-1]) else None)


class LocalPolicy:
    """Weights and a controller are data, so they run in this process."""

    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def predict(self, frames: Sequence[Frame]) -> Prediction:
        return _prediction(self._networks(frames[-1]))

    def close(self) -> None:
        """It holds nothing but memory."""


class ConfinedPolicy:
    """`observe` is generated code: a confined job gets copies of the frames, and returns only numbers."""

    def __init__(self, jobs: JobClient, robot: Robot, policy: Path, reward: str | None) -> None:
        settings, spec = Settings(), {"policy": policy, "reward": reward, "robot": robot.to_json()}
        profile = Profile((policy,), settings.job_memory_mb, stall_seconds=settings.stall_seconds)
        self._pipe = Pipe(jobs, "p2p.console.jobs:serve_policy", spec, profile, WITH_TORCH)
        self._size = 4 * (len(robot.actuators) + 1)
        self._seen: list[Frame] = []

    def predict(self, frames: Sequence[Frame]) -> Prediction:
        # `observe` has a memory, so it is shown every frame since the last that both episodes share.
        seen, self._seen = self._seen, []
        shared = min(len(seen), len(frames) - 1)
        while shared and seen[shared - 1] is not frames[shared - 1]:
            shared -= 1
        for index in range(shared, len(frames)):
            reply = self._pipe.ask(frames[index] | {"index": np.array([index])}, self._size)
        seen[shared:] = frames[shared:]
        self._seen = seen
        return _prediction(np.frombuffer(reply, np.float32))

    def close(self) -> None:
        self._pipe.close()
        self._seen = []
