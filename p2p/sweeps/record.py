"""A sweep's folder in the store: its plan, and a log that is only ever added to."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from p2p.errors import InputError, first_problem
from p2p.settings import Settings
from p2p.store import lock
from p2p.sweeps.entries import ENTRY, SETTLED, AnyEntry, Began, Ended, Reached, Result, Revised, Sized
from p2p.sweeps.plan import Controls, Plan

FORMAT_VERSION = 1
PLAN, LOG, STOP = "plan.json", "log.jsonl", "stop"


class UnknownSweep(InputError):
    """No sweep has that id."""


class SweepBusy(InputError):
    """Another process is running the sweep."""


class Header(BaseModel):
    format: int = FORMAT_VERSION


class Kept(Header):
    plan: Plan


def home() -> Path:
    return Settings().home / "sweeps"


def folders() -> list[Path]:
    """Newest first."""
    plans = sorted(home().glob(f"*/{PLAN}"), key=lambda plan: -plan.stat().st_mtime_ns)
    return [plan.parent for plan in plans]


def find(text: str) -> Path:
    """The folder of the sweep whose id starts with `text`; `last` is the newest."""
    wanted, known = text.strip().lower(), folders()
    found = known[:1] if wanted == "last" else [it for it in known if wanted and it.name.startswith(wanted)]
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found[:8])
        raise InputError(f"{text!r} could be any of {names}. Give more of the id.")
    if not found:
        raise UnknownSweep(f"There is no sweep {text!r} in {home().parent}. `p2p sweeps list` shows them.")
    return found[0]


def replace(file: Path, content: bytes) -> None:
    """A reader, or a kill, finds the old file or the new one."""
    (draft := file.with_name(f".{file.name}.{os.getpid()}")).write_bytes(content)
    draft.replace(file)


class Record:
    """Thread-safe. Only the holder of the lock adds to it."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self.id, self.plan = folder, folder.name, plan
        self.results = {
            case.number: Result(
                case=case.number, reference="not_run" if case.intent.has_reference else "none"
            )
            for case in plan.cases
        }
        self.sittings: list[Began] = []
        self.worked: list[Began] = []
        """The sittings in which a session ran."""
        self.ended: Ended | None = None
        self.started: dict[int, float] = {}
        """When each case last began to run."""
        self.settled_at: dict[int, float] = {}
        self.revised: dict[int, Result] = {}
        """As last seen, for the cases that an overrule has changed since their result."""
        self.lanes, self.seconds, self.last_time, self.size = 1, 0.0, 0.0, 0
        self._lock = threading.Lock()

    @classmethod
    def create(cls, plan: Plan) -> Self:
        (folder := home() / secrets.token_hex(4)).mkdir(parents=True)
        (folder / LOG).touch()
        replace(folder / PLAN, Kept(plan=plan).model_dump_json().encode())
        return cls(folder, plan)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            text = (folder / PLAN).read_bytes()
            if Header.model_validate_json(text).format > FORMAT_VERSION:
                raise InputError(f"Sweep {folder.name} was written by a newer p2p. Upgrade p2p to open it.")
            record = cls(folder, Kept.model_validate_json(text).plan)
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
        return self.sittings[-1].controls if self.sittings else Controls()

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

    def note(self, result: Result) -> None:
        self.add(Reached(result=result))

    def _apply(self, entry: AnyEntry) -> None:
        if isinstance(entry, Revised):  # no running time has passed
            self.revised[entry.result.case] = entry.result
            return
        if not isinstance(entry, Began):
            self.seconds += entry.time - self.last_time
        self.last_time = entry.time
        match entry:
            case Began():
                self.sittings.append(entry)
                self.ended = None
                for number, result in self.results.items():
                    if result.status not in SETTLED:
                        self.results[number] = result.model_copy(update={"status": "pending", "reason": ""})
            case Sized():
                self.lanes = entry.lanes
            case Reached(result=result):
                if self.results[result.case].status != "running":
                    self.started[result.case] = entry.time - (result.seconds or 0.0)
                if result.status == "running" and self.worked[-1:] != self.sittings[-1:]:
                    self.worked.append(self.sittings[-1])
                if result.status in SETTLED:
                    self.settled_at.setdefault(result.case, entry.time)
                self.results[result.case] = result
                self.revised.pop(result.case, None)
            case Ended():
                self.ended = entry


@contextmanager
def hold(folder: Path) -> Iterator[int]:
    """Yields the lock's file descriptor. The kernel lets go for a holder that dies."""
    with ExitStack() as stack:
        try:
            held = stack.enter_context(lock.hold(folder))
        except lock.SessionBusy:
            raise SweepBusy(
                f"Sweep {folder.name} is running elsewhere. `p2p sweeps stop {folder.name}` stops it."
            ) from None
        yield held
