"""The nodes that a person has added: a JSON file and a log for each, in `$P2P_HOME/nodes`."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from p2p.envs.isaac.install import SETTING
from p2p.envs.warp import WARP
from p2p.errors import InputError, as_machine_errors, first_problem
from p2p.scheduler.files import read_tail
from p2p.scheduler.local.bookings import Booking
from p2p.scheduler.remote.host import LOCAL, Host
from p2p.scheduler.survey import Machine, Software
from p2p.settings import Settings
from p2p.store.database import make_private

FORMAT_VERSION = 1
SIMULATORS = ("mujoco", WARP, "isaaclab")
ISAAC_LAB = "p2p.envs.isaac.install:versions"
# A host with an older p2p is asked for these too, so the name in ISAAC_LAB must not change.
# torch may differ, so that each host can have the build for its driver.
SOFTWARE = Software(
    packages=("scheduler", "workers", "training", "envs", "reward_templates", "judges"),
    libraries=("dask", "distributed", "mujoco", "gymnasium"),
    reported=("mujoco", WARP, ISAAC_LAB, "torch", "tensorboard"),
)
_TRIAL_FOLDER = re.compile(r"/sessions/([^/]+)/trials/([^/]+)$")
LOG_BYTES = 1 << 20
"""A log keeps between one and two of these."""
_NAME = re.compile(r"[\w\[][\w.@:\[\]-]{0,79}", re.ASCII)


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


@as_machine_errors()
def registered() -> list[Node]:
    """As they were last seen. No host is contacted."""
    return [_load(name) for name in _names()]


def named(names: Sequence[str] | None) -> list[Node]:
    """With None, every registered node. `local` needs no registering."""
    if names is None:
        return registered()
    given = [names] if isinstance(names, str) else names
    wanted = dict.fromkeys(part.strip().lower() for name in given for part in name.split(",") if part.strip())
    return [
        Node(name=LOCAL, destination=LOCAL) if name == LOCAL and name not in _names() else _load(_known(name))
        for name in wanted
    ]


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a node. Give a --name of at most 80 letters, digits, dots and dashes."
        )


def save(node: Node) -> None:
    """What runs there is left out, as it would soon be untrue."""
    machine = node.machine and replace(node.machine, running=[])
    text = node.model_copy(update={"machine": machine, "live": False}).model_dump_json(
        indent=2, include=set(Node.model_fields)
    )
    path = _path(node.name, ".json")
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        make_private(path.parents[1])
        draft.write_text(text, "utf-8")
        draft.replace(path)
    except OSError as error:
        raise InputError(f"The node cannot be saved in {path.parent}: {error.strerror}.") from error


def update(node: Node) -> None:
    """Unless it has been removed meanwhile."""
    if _path(node.name, ".json").exists():
        save(node)


@as_machine_errors()
def remove(name: str) -> None:
    """Forget a node. Running sessions keep it, and nothing on the host is deleted."""
    known = _known(name)
    for suffix in (".json", ".log", ".old"):
        _path(known, suffix).unlink(missing_ok=True)


@as_machine_errors()
def log(name: str, lines: int = 200) -> list[str]:
    """The latest lines about a node: installs, connections, jobs taken and lost, and its worker's errors."""
    known = LOCAL if name.strip().lower() == LOCAL else _known(name)
    text = b"".join(read_tail(_path(known, suffix), LOG_BYTES * 2) for suffix in (".old", ".log"))
    return text.decode(errors="replace").splitlines()[-lines:] if lines > 0 else []


def record(name: str, line: str) -> None:
    """Several processes may append at once."""
    path = _path(name, ".log")
    with suppress(OSError):  # a full disk should not cost a running trial its host
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line[:2000]}\n")
        if path.stat().st_size > LOG_BYTES:
            path.replace(_path(name, ".old"))


def _folder() -> Path:
    return Settings().home / "nodes"


def _path(name: str, suffix: str) -> Path:
    return _folder() / (quote(name.lower(), safe="@:[]") + suffix)


def _names() -> list[str]:
    return sorted(unquote(path.stem) for path in _folder().glob("*.json") if not path.name.startswith("."))


def _known(name: str) -> str:
    if (wanted := name.strip().lower()) not in (names := _names()):
        others = f"There are: {', '.join(names)}." if names else "None has been added."
        raise InputError(f"No node is named {name!r}. {others} Add one with `p2p nodes add HOST`.")
    return wanted


def _load(name: str) -> Node:
    path = _path(name, ".json")
    try:
        node = Node.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except (OSError, ValidationError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error.strerror
        raise InputError(
            f"{path} cannot be read ({cause}). Run `p2p nodes remove {name}`, and add the node again."
        ) from error
    if node.format_version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer p2p. Upgrade p2p to read it.")
    return node
