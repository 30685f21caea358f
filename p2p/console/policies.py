"""What gives an action or a value for a frame. Here, the policies and critics that a session trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import SafetensorError

from p2p.console.jobs.networks import Networks
from p2p.console.pipe import Pipe
from p2p.envs.robot import Robot
from p2p.errors import InputError
from p2p.runner.recording import Frame
from p2p.scheduler.job import Profile
from p2p.settings import Settings
from p2p.workers.client import WITH_TORCH, JobClient
from p2p.workers.errors import JobFailed

FAULTS = (InputError, JobFailed)
"""What a mind or a camera raises for the person to read."""


@dataclass(frozen=True)
class Opinion:
    action: np.ndarray | None
    value: float | None


class Mind(Protocol):
    def opinion(self, frames: Sequence[Frame]) -> Opinion:
        """On the last of an episode's frames so far. They need not follow from those of the last call."""

    def close(self) -> None:
        """Lets go of any process or connection. The next opinion takes up another."""


def trained(jobs: JobClient, robot: Robot, policy: Path, reward: str | None) -> Mind:
    try:
        networks = Networks(policy)
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"The policy at {policy} cannot be read ({error}). Choose another iteration."
        ) from error
    return Observing(jobs, robot, policy, reward) if networks.header.inputs else Plain(networks)


def _opinion(numbers: np.ndarray) -> Opinion:
    if not np.isfinite(numbers).all():
        raise JobFailed("code", "The policy's action or the critic's value is not finite.")
    return Opinion(numbers[:-1], float(numbers[-1]))


class Plain:
    """Weights alone are data, so they run in this process."""

    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def opinion(self, frames: Sequence[Frame]) -> Opinion:
        return _opinion(self._networks(frames[-1]["observation"]))

    def close(self) -> None:
        """It holds nothing but memory."""


class Observing:
    """`observe` is generated code: a confined job gets copies of the frames, and returns only numbers."""

    def __init__(self, jobs: JobClient, robot: Robot, policy: Path, reward: str | None) -> None:
        settings, spec = Settings(), {"policy": policy, "reward": reward, "robot": robot.to_json()}
        profile = Profile((policy,), settings.job_memory_mb, stall_seconds=settings.stall_seconds)
        self._line = Pipe(jobs, "p2p.console.jobs.policy:opinions", spec, profile, WITH_TORCH)
        self._size = 4 * (len(robot.actuators) + 1)
        self._seen: list[Frame] = []

    def opinion(self, frames: Sequence[Frame]) -> Opinion:
        # `observe` has a memory, so it is shown every frame since the last that both episodes share.
        seen, self._seen = self._seen, []
        shared = min(len(seen), len(frames) - 1)
        while shared and seen[shared - 1] is not frames[shared - 1]:
            shared -= 1
        for index in range(shared, len(frames)):
            reply = self._line.ask(frames[index] | {"index": np.array([index])}, self._size)
        seen[shared:] = frames[shared:]
        self._seen = seen
        return _opinion(np.frombuffer(reply, np.float32))

    def close(self) -> None:
        self._line.close()
        self._seen = []
