"""A set of cases: healthy trainings, and each fault as a change that a person might make to one of them."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Edit(_Strict):
    file: str
    old: str
    new: str


class Fault(_Strict):
    base: str
    """The healthy training that it breaks."""
    story: str
    area: Literal["reward", "robot", "settings"]
    edits: list[Edit] = []
    set: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    terms: list[str] = []
    """If there are any, a right diagnosis names one of these reward terms."""
    causes: list[str] = []
    """A right diagnosis is one of these."""


class Training(_Strict):
    """The arguments of `p2p train`, and the goal that `p2p triage` is given. Files are named in the set."""

    env: str
    reward: str
    steps: int
    seed: int = 0
    set: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    intent: str | None = None
    criteria: str | None = None


class CaseSet(_Strict):
    files: dict[str, str]
    healthy: dict[str, Training]
    faults: dict[str, Fault] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**tomllib.loads(path.read_text("utf-8")))

    def write(self, name: str, folder: Path) -> Training:
        """Puts the case's files in `folder`, and returns its training with their paths."""
        fault, files = self.faults.get(name), dict(self.files)
        training = self.healthy[fault.base if fault else name]
        changes: dict[str, Any] = {}
        if fault:
            changes = {"set": training.set | fault.set, "env_kwargs": training.env_kwargs | fault.env_kwargs}
            for edit in fault.edits:
                if edit.old not in (text := files.get(edit.file, "")):
                    raise ValueError(f"The fault {name} edits {edit.old!r}, which is not in {edit.file}.")
                files[edit.file] = text.replace(edit.old, edit.new)
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
        named = {key: getattr(training, key) for key in ("env", "reward", "criteria")}
        changes |= {key: str(folder / file) for key, file in named.items() if file in files}
        return training.model_copy(update=changes)
