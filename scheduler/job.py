"""What to run, under which limits, and how it ended."""

import json
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

Status = Literal["done", "error", "timeout", "out_of_memory", "crashed", "cancelled"]


@dataclass(frozen=True)
class Profile:
    """What a job may use beyond its own folder and the installed libraries."""

    read: tuple[Path, ...] = ()
    """Extra read-only files and folders."""
    memory_mb: int = 4096
    """Resident memory of all the job's processes together, preloaded libraries included."""
    seconds: float | None = None
    """Wall-clock limit, counted from the job's start, not from its submission."""
    stall_seconds: float | None = None
    """The job is killed if it neither emits nor beats for this long."""
    gl: bool = False
    """Grants GPU devices and the display, for rendering. Such a job must run no generated code."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Extra variables, set after the preload and before the entry is imported. PYTHONPATH is honoured."""
    gpu_mb: int = 0
    """GPU memory to book. The job sees the GPU with most to spare, or none if none has that much."""
    waits_for_gpu: bool = False
    """Rather than go without, it waits while other jobs hold the GPUs."""


@dataclass(frozen=True)
class Job:
    folder: Path
    """The only place the job can write. Files of an earlier run are kept."""
    entry: str
    """`module:function`. The function takes a `JobContext` and returns a JSON object."""
    spec: Mapping[str, Any]
    """The job's input, as JSON."""
    profile: Profile = Profile()
    cores: int = 1
    """Slots to hold while it runs. With 0 it starts at once."""
    preload: tuple[str, ...] = ()
    """Trusted modules, imported once and unconfined for all jobs that name the same tuple."""
    portable: bool = False
    """It may run on another machine, and again if that one is lost. The files in `profile.read` go with
    it, and their paths in `spec` and `profile.env` are rewritten. It may get fewer cores than it asks for."""
    checkpoints: tuple[str, ...] = ()
    """Files in its folder that a portable job goes on from, and replaces by renaming. No other file of the
    folder goes with it. These come back as it runs, and the rest when it ends."""
    label: str = ""
    """What the machine's bookings call it. By default, its folder."""
    runtime: str = ""
    """For a job that needs another interpreter: a trusted `module:function`, called on the machine that runs
    the job. It returns that interpreter and its variables, or raises ValueError to say why there is none."""
    prepare: str = ""
    """A trusted `module:function`, called in the worker before it is confined, with a scratch folder, the
    spec and a function that beats. It returns more paths to grant, and must start no thread."""

    def to_json(self) -> str:
        """Another interpreter may not read this one's pickles."""
        profile = vars(self.profile) | {"env": dict(self.profile.env)}
        return json.dumps(vars(self) | {"profile": profile}, default=str)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Job":
        data: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()
        }
        profile = Profile(**data["profile"] | {"read": tuple(map(Path, data["profile"]["read"]))})
        data.update(folder=Path(data["folder"]), profile=profile)
        return cls(**data)


@dataclass(frozen=True)
class StackFrame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Outcome:
    status: Status
    result: dict[str, Any] | None = None
    """What the entry returned, if the status is `done`."""
    error_type: str = ""
    """The exception's class name, if there was one."""
    message: str = ""
    stack: tuple[StackFrame, ...] = ()
    """Where the job was, outermost first. The frames of forked children follow their parent's."""
    seconds: float = 0.0
    peak_memory_mb: float = 0.0


OnMetric = Callable[[dict[str, Any]], None]

NEVER_STARTED = Outcome("cancelled", message="The job was cancelled before it started")


class Pending:
    """A submitted job. Thread-safe; `stop` and `cancel` may also be called from `on_metric`."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._cancelled = threading.Event()
        self._future: Future[Outcome] = Future()

    def result(self, timeout: float | None = None) -> Outcome:
        """Wait until the job's processes are gone and its metrics delivered.

        Raises TimeoutError after `timeout` seconds, and the job goes on. If `on_metric` raised, the job was
        killed and that error is raised here.
        """
        return self._future.result(timeout)

    def done(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        """Wait as `result` does, without raising the error of `on_metric`."""
        self._future.exception()

    def stop(self) -> None:
        """Ask the job to finish early. One that still waits for a slot is cancelled."""
        self._stopped.set()

    def cancel(self) -> None:
        """Have the job's processes killed. `result` returns once they are gone."""
        self._cancelled.set()
        self._stopped.set()


class Scheduler(Protocol):
    @property
    def cores(self) -> int:
        """How many one-core jobs can run at once."""

    @property
    def widest(self) -> int:
        """The most cores that one job can have."""

    def submit(self, job: Job, on_metric: OnMetric | None = None) -> Pending: ...

    def warm(self, preload: tuple[str, ...]) -> None: ...

    def cancel_all(self) -> None: ...

    def close(self) -> None: ...
