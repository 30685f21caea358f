"""A machine that trains, as it was last seen."""

import re
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field, computed_field

from p2p.envs.isaac.install import SETTING
from p2p.scheduler.local.bookings import Booking
from p2p.scheduler.remote.host import LOCAL, Host
from p2p.scheduler.remote.survey import Machine, Software

__all__ = ["FORMAT_VERSION", "ISAAC_LAB", "LOCAL", "SOFTWARE", "Node", "RunningTrial"]

FORMAT_VERSION = 1
SIMULATORS = ("mujoco", "isaaclab")
ISAAC_LAB = "p2p.envs.isaac.install:versions"
# torch may differ, so that each host can have the build for its driver.
SOFTWARE = Software(
    packages=("scheduler", "jobs", "training", "envs", "reward_templates", "judges"),
    libraries=("dask", "distributed", "mujoco", "gymnasium", "stable-baselines3"),
    reported=("mujoco", ISAAC_LAB, "torch", "tensorboard"),
)
_TRIAL_FOLDER = re.compile(r"/sessions/([^/]+)/trials/([^/]+)$")


class RunningTrial(BaseModel):
    model_config = ConfigDict(frozen=True)

    session: str
    """It may be in another store, or on another controller."""
    trial: str
    cores: int
    gpu: int | None
    """As nvidia-smi counts them."""
    since: datetime


class Node(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    name: str
    destination: str
    """What SSH is given, or `local`."""
    python: str | None = None
    """None for the venv that p2p keeps there."""
    isaac_python: str | None = None
    """The interpreter of its Isaac Lab, if it has one."""
    cores: int | None = Field(None, ge=1)
    """A limit on its slots."""
    machine: Machine | None = None
    """Cores, memory, GPUs and their use, and libraries, at `seen`."""
    seen: datetime | None = None
    problem: str | None = None
    """Why it could not be used when it was last asked, and the fix."""
    live: bool = False
    """It has answered just now. Otherwise, what runs there is not known."""

    @property
    def host(self) -> Host:
        variables = ((SETTING, self.isaac_python),) if self.isaac_python else ()
        return Host(self.name, self.destination, self.python, self.cores, variables)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def slots(self) -> int:
        """How many one-core trials it runs at once."""
        return min(self.cores or self.machine.cores, self.machine.cores) if self.machine else 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def slots_in_use(self) -> int | None:
        """By all of this user's sessions, from any controller."""
        return sum(booking.cores for booking in self._bookings) if self.live else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trials(self) -> list[RunningTrial]:
        indices = {gpu.uuid: gpu.index for gpu in self.machine.gpus} if self.machine else {}
        return [
            RunningTrial(
                session=found[1],
                trial=found[2],
                cores=booking.cores,
                gpu=indices.get(booking.gpu or ""),
                since=datetime.fromtimestamp(booking.since, UTC),
            )
            for booking in self._bookings
            if (found := _TRIAL_FOLDER.search(booking.label))
        ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def simulators(self) -> dict[str, str]:
        """Their versions, by name."""
        libraries = self.machine.libraries if self.machine else {}
        return {name: libraries[name] for name in SIMULATORS if name in libraries}

    @property
    def _bookings(self) -> list[Booking]:
        return self.machine.running if self.machine else []
