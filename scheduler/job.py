"""What to run, under which limits, and how it ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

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


@dataclass(frozen=True)
class Frame:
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
    stack: tuple[Frame, ...] = ()
    """Where the job was, outermost first. The frames of forked children follow their parent's."""
    seconds: float = 0.0
    peak_memory_mb: float = 0.0
