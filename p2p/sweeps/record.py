"""A sweep's folder in the store: its plan, and an append-only log of what happened to its cases."""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from p2p.errors import InputError, first_problem
from p2p.settings import Settings
from p2p.store import lock
from p2p.sweeps.plan import Controls, Frozen, SweepPlan

FORMAT_VERSION = 1
PLAN, LOG, STOP = "plan.json", "log.jsonl", "stop"
DELETED = "deleted"
SweepStatus = Literal["planned", "running", "finished", "gated", "capped", "stopped", "interrupted"]
CaseStatus = Literal[
    "passed",
    "not_passed",
    "refused",
    "crashed",
    "unavailable",
    "gated",
    "capped",
    "interrupted",
    "running",
    "pending",
]
ReferenceStatus = Literal["passed", "failed", "not_run", "error", "outdated", "none"]
SETTLED = ("passed", "not_passed", "refused")
"""A resume runs every other case again."""
ATTEMPTED = (*SETTLED, "crashed")
"""The cases that rates are taken over."""
OPEN = ("interrupted", "running", "pending")


class LogEntry(Frozen):
    time: float = Field(default_factory=time.time)


class Began(LogEntry):
    """A process started or resumed the sweep."""

    kind: Literal["began"] = "began"
    controls: Controls
    machine: str
    versions: dict[str, str]


class Sized(LogEntry):
    """How many cases run at once."""

    kind: Literal["sized"] = "sized"
    lanes: int


class Ended(LogEntry):
    kind: Literal["ended"] = "ended"
    status: SweepStatus
    reason: str = ""


class CaseResult(Frozen):
    """A case's status and figures. A figure that was never measured is None."""

    case: int
    status: CaseStatus = "pending"
    """`passed` and `not_passed` are the session's own verdict."""
    reason: str = ""
    reference: ReferenceStatus = "none"
    """`not_run`: there is a check, but no policy for it. `error`: the check itself broke.
    `outdated`: it checked another policy than the one that an overrule has made the best."""
    reference_episodes: int | None = None
    reference_passes: int | None = None
    reference_reasons: tuple[str, ...] = ()
    score: float | None = None
    seconds: float | None = None
    env_steps: int | None = None
    cost_usd: float | None = None
    iterations: int | None = None
    session: str | None = None
    video: str | None = None
    """Relative to the session's folder."""
    evaluation: str | None = None
    """The evaluation whose policy the reference check read."""
    steered: bool = False
    """A person affected this result: a correction, an edit, another budget or an overrule."""
    later: Literal["continued", "deleted"] | None = None
    """What became of its session once the case was settled. Neither changes the result."""

    @property
    def settled(self) -> bool:
        return self.status in SETTLED and self.reference not in ("error", "outdated")


class CaseChanged(LogEntry):
    """A case's new result, which replaces its last."""

    kind: Literal["reached"] = "reached"
    result: CaseResult


class Revised(LogEntry):
    """A settled case after an overrule, kept here because its session may be deleted."""

    kind: Literal["revised"] = "revised"
    result: CaseResult


AnyEntry = Began | Sized | CaseChanged | Revised | Ended
ENTRY: TypeAdapter[AnyEntry] = TypeAdapter(Annotated[AnyEntry, Field(discriminator="kind")])


class UnknownSweep(InputError):
    """No sweep has that id."""


class SweepBusy(InputError):
    """Another process is running the sweep."""


class Versioned(BaseModel):
    format: int = FORMAT_VERSION


class StoredPlan(Versioned):
    plan: SweepPlan


def home() -> Path:
    return Settings().home / "sweeps"


def folders(deleted: bool = False) -> list[Path]:
    """Newest first: those that are not deleted, or those that are."""
    plans = sorted(
        (home() / DELETED if deleted else home()).glob(f"*/{PLAN}"), key=lambda plan: -plan.stat().st_mtime_ns
    )
    return [plan.parent for plan in plans]


def find(text: str, deleted: bool = False) -> Path:
    """The folder of the sweep whose id starts with `text`; `last` is the newest."""
    wanted, known = text.strip().lower(), folders(deleted)
    found = known[:1] if wanted == "last" else [it for it in known if wanted and it.name.startswith(wanted)]
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found[:8])
        raise InputError(f"{text!r} could be any of {names}. Give more of the id.")
    if not found:
        kind, command = ("deleted sweep", "list --deleted") if deleted else ("sweep", "list")
        raise UnknownSweep(
            f"There is no {kind} {text!r} in {home().parent}. `p2p sweeps {command}` shows them."
        )
    return found[0]


def write_atomically(file: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, even if this process is killed."""
    (draft := file.with_name(f".{file.name}.{os.getpid()}")).write_bytes(content)
    draft.replace(file)


class SweepRecord:
    """A sweep's plan, and the state that its log leads to. Thread-safe. Only the lock's holder adds to it."""

    def __init__(self, folder: Path, plan: SweepPlan) -> None:
        self.folder, self.id, self.plan = folder, folder.name, plan
        self.results = {
            case.number: CaseResult(
                case=case.number, reference="not_run" if case.intent.has_reference else "none"
            )
            for case in plan.cases
        }
        self.starts: list[Began] = []
        self.working_starts: list[Began] = []
        """The starts and resumes after which a session ran."""
        self.ended: Ended | None = None
        self.started: dict[int, float] = {}
        """When each case last began to run."""
        self.settled_at: dict[int, float] = {}
        self.revised: dict[int, CaseResult] = {}
        """As last seen, for the cases that an overrule has changed since their result."""
        self.lanes, self.seconds, self.last_time, self.size = 1, 0.0, 0.0, 0
        self._lock = threading.Lock()

    @classmethod
    def create(cls, plan: SweepPlan) -> Self:
        (folder := home() / secrets.token_hex(4)).mkdir(parents=True)
        (folder / LOG).touch()
        write_atomically(folder / PLAN, StoredPlan(plan=plan).model_dump_json().encode())
        return cls(folder, plan)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            text = (folder / PLAN).read_bytes()
            if Versioned.model_validate_json(text).format > FORMAT_VERSION:
                raise InputError(f"Sweep {folder.name} was written by a newer p2p. Upgrade p2p to open it.")
            record = cls(folder, StoredPlan.model_validate_json(text).plan)
            record.catch_up()
        except (OSError, ValidationError) as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(
                f"The record of sweep {folder.name} is damaged: {cause}. "
                f"`p2p sweeps delete {folder.name}` removes it, and leaves its sessions."
            ) from error
        return record

    @property
    def controls(self) -> Controls:
        return self.starts[-1].controls if self.starts else Controls()

    def catch_up(self) -> None:
        """A last line with no end is still being written, or was cut off by a power failure."""
        for line in (self.folder / LOG).read_bytes()[self.size :].split(b"\n")[:-1]:
            self._apply(ENTRY.validate_json(line))
            self.size += len(line) + 1

    def add(self, entry: AnyEntry) -> None:
        line = entry.model_dump_json().encode() + b"\n"
        with self._lock, (self.folder / LOG).open("ab") as log:
            log.truncate(self.size)
            log.write(line)
            self._apply(entry)
            self.size += len(line)

    def note(self, result: CaseResult) -> None:
        self.add(CaseChanged(result=result))

    def _apply(self, entry: AnyEntry) -> None:
        if isinstance(entry, Revised):  # no running time has passed
            self.revised[entry.result.case] = entry.result
            return
        if not isinstance(entry, Began):
            self.seconds += entry.time - self.last_time
        self.last_time = entry.time
        match entry:
            case Began():
                self.starts.append(entry)
                self.ended = None
                for number, result in self.results.items():
                    if result.status not in SETTLED:
                        self.results[number] = result.model_copy(update={"status": "pending", "reason": ""})
            case Sized():
                self.lanes = entry.lanes
            case CaseChanged(result=result):
                if self.results[result.case].status != "running":
                    self.started[result.case] = entry.time - (result.seconds or 0.0)
                if result.status == "running" and self.working_starts[-1:] != self.starts[-1:]:
                    self.working_starts.append(self.starts[-1])
                if result.status in SETTLED:
                    self.settled_at.setdefault(result.case, entry.time)
                self.results[result.case] = result
                self.revised.pop(result.case, None)
            case Ended():
                self.ended = entry


@contextmanager
def hold(folder: Path) -> Iterator[int]:
    """Lock the sweep, and yield the lock's file descriptor. The kernel unlocks it if the holder dies."""
    with ExitStack() as stack:
        try:
            held = stack.enter_context(lock.hold(folder))
        except lock.SessionBusy:
            raise SweepBusy(
                f"Sweep {folder.name} is running elsewhere. `p2p sweeps stop {folder.name}` stops it."
            ) from None
        yield held
