"""The nodes that a person has added: a JSON file and a log for each, in `$P2P_HOME/nodes`."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import ValidationError

from p2p.errors import InputError, as_machine_errors, first_problem
from p2p.nodes.node import FORMAT_VERSION, LOCAL, Node
from p2p.scheduler.files import read_tail
from p2p.settings import Settings
from p2p.store.database import make_private

LOG_BYTES = 1 << 20
"""A log keeps between one and two of these."""
_NAME = re.compile(r"[\w\[][\w.@:\[\]-]{0,79}", re.ASCII)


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
