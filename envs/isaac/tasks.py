"""The tasks in Isaac Lab's registry, and which of them a person means."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from p2p.envs.errors import EnvError
from p2p.envs.isaac import cache, install

LISTING = "tasks.json"
# Beyond hyphens, versions and the move to IsaacContrib, this is how 3.0 renamed tasks.
_RENAMED = {
    "reposecube": "reorientcube",
    "rgbcamera": "camera",
    "cartpolergb": "cartpolecamera",
    "shadowvision": "shadowcamera",
    "frankacabinetdirect": "opendrawerfrankadirect",
    "cartdoublependulum": "pendulummarl",
}


@dataclass(frozen=True)
class Task:
    id: str
    workflow: str
    """`manager-based` or `direct`. Empty if its configuration cannot be read."""
    problem: str
    """Why p2p cannot drive it, to follow its id in a sentence. Empty if nothing speaks against it."""


def tasks() -> list[Task]:
    """Empty on a machine that has no Isaac Lab."""
    if not install.configured():
        return []
    folder = cache.answer("discover", notice="Reading Isaac Lab's registry, which takes a while once.")
    return [Task(**task) for task in json.loads((folder / LISTING).read_text())]


def may_name_a_task(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)isaac\w*-[\w.-]+", name) or (install.task_modules() and "/" not in name))


def resolve(name: str) -> str | None:
    """The id of a task that p2p can drive. None if `name` is not meant for Isaac Lab at all.

    Without Isaac Lab a name stays as it is, and fails when the task is first needed.
    """
    if not may_name_a_task(name):
        return None
    is_isaacs = name.lower().startswith("isaac")
    if not install.configured():
        return name if is_isaacs else None
    known = {task.id: task for task in tasks()}
    found = match(name, known)
    if found is None and is_isaacs:
        close = difflib.get_close_matches(_plain(name), {_plain(id) for id in known}, n=1)
        hint = f" Did you mean {match(close[0], known)}?" if close else ""
        raise EnvError(f"Isaac Lab has no task {name!r}.{hint} `p2p envs` lists its tasks.")
    if found and known[found].problem:
        raise EnvError(f"{found} {known[found].problem}.")
    return found


def match(name: str, ids: Iterable[str]) -> str | None:
    """In any letter case, and in the spelling of Isaac Lab 2 too."""
    exact = {id.lower(): id for id in ids}
    loose = {_plain(id): id for id in sorted(exact.values(), key=len, reverse=True)}  # the shortest wins
    return exact.get(name.lower()) or loose.get(_plain(name))


def _plain(name: str) -> str:
    text = re.sub(r"(-play)?(-v\d+)?$", "", name.lower()).replace("isaaccontrib", "isaac").replace("-", "")
    for old, new in _RENAMED.items():
        text = text.replace(old, new)
    return text
