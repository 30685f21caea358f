"""What the controller knows of Isaac Lab's tasks: their names, their options and their descriptions."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.envs.robot import Robot

LISTING = "tasks.json"
NOT_PHYSX = "which p2p cannot drive: it reads shapes and contacts from Newton"
# Beyond hyphens, versions and the move to IsaacContrib, this is how 3.0 renamed tasks.
_RENAMED = {
    "reposecube": "reorientcube",
    "shadowvision": "shadowcamera",
    "frankacabinetdirect": "opendrawerfrankadirect",
    "cartdoublependulum": "pendulummarl",
    "dexsuitekukaallegro(lift|reorient)": r"\1kukaallegro",
    "liftteddybearfrankaikabs": "liftsoftfranka",
    "cartpole(rgb|depth|albedo|simpleshading).*?(?=direct|$)": "cartpolecamera",
    "camerapresets": "camera",
}
# These tasks of 2.x became presets of another: its id, and the preset's name.
_PRESETS = {
    "isaac-reach-franka-ik-rel": ("Isaac-Reach-Franka", "diffik"),
    "isaac-reach-franka-ik-abs": ("Isaac-Reach-Franka", "diffik_abs"),
    r"isaac-cartpole-(camera-)?showcase-(\w+)-(\w+)-direct": (r"Isaac-Cartpole-\1Showcase-Direct", r"\2_\3"),
}


@dataclass(frozen=True)
class RegisteredTask:
    id: str
    workflow: str
    """`manager-based` or `direct`. Empty if its configuration cannot be read."""
    problem: str
    """Why p2p cannot drive it, to follow its id in a sentence. Empty if there is no known reason."""


def tasks() -> list[RegisteredTask]:
    """Empty on a machine that has no Isaac Lab."""
    if not install.configured():
        return []
    folder = install.cached_setup(
        "discover", notice="Reading Isaac Lab's registry, which takes a while once."
    )
    return [RegisteredTask(**task) for task in json.loads((folder / LISTING).read_text())]


def may_name_a_task(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)isaac\w*-[\w.-]+", name) or (install.task_modules() and "/" not in name))


def resolve(name: str, kwargs: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The id and the options of a task that p2p can drive. None if `name` is not meant for Isaac Lab at all.

    Without Isaac Lab a name stays as it is, and fails when the task is first needed.
    """
    if not may_name_a_task(name):
        return None
    options = dict(kwargs)
    for old, new in _PRESETS.items():
        if former := re.fullmatch(old, _bare(name)):
            name, preset = map(former.expand, new)
            options["presets"] = f"{preset},{options['presets']}" if options.get("presets") else preset
    if not (id := _find(name)):
        return None
    TaskOptions.of(options)
    return id, options


def _find(name: str) -> str | None:
    is_isaacs = name.lower().startswith("isaac")
    if not install.configured():
        return name if is_isaacs else None
    known = {task.id: task for task in tasks()}
    found = match(name, known)
    if found is None and is_isaacs:
        close = difflib.get_close_matches(_normalised(name), {_normalised(id) for id in known}, n=1)
        hint = f" Did you mean {match(close[0], known)}?" if close else ""
        raise EnvError(f"Isaac Lab has no task {name!r}.{hint} `p2p envs` lists its tasks.")
    if found and known[found].problem:
        raise EnvError(f"{found} {known[found].problem}.")
    return found


def match(name: str, ids: Iterable[str]) -> str | None:
    """In any letter case, and in the spelling of Isaac Lab 2 too."""
    exact = {id.lower(): id for id in ids}
    loose = {_normalised(id): id for id in sorted(exact.values(), key=len, reverse=True)}  # the shortest wins
    return exact.get(name.lower()) or loose.get(_normalised(name))


def _bare(name: str) -> str:
    return re.sub(r"(-play)?(-v\d+)?$", "", name.lower()).replace("isaaccontrib", "isaac")


def _normalised(name: str) -> str:
    text = _bare(name).replace("-", "")
    for old, new in _RENAMED.items():
        text = re.sub(old, new, text)
    return text


MOST_ENVS = 8192
GPU_MB_PER_ENV = 1
"""A generous guess."""


@dataclass(frozen=True)
class TaskOptions:
    """What `--env-kwargs` may change in a task."""

    presets: tuple[str, ...]
    """As on Isaac Lab's command line: `physics=NAME` and `presets=NAMES`."""
    values: dict[str, Any]
    """By their dotted paths in the task's configuration."""
    num_envs: int | None

    @classmethod
    def of(cls, kwargs: Mapping[str, Any]) -> "TaskOptions":
        """Values are never text, which could name a function or a file: kwargs may come from a bundle."""
        values, presets = dict(kwargs), []
        for key in ("physics", "presets"):
            if (names := values.pop(key, None)) is not None:
                if not (isinstance(names, str) and re.fullmatch(r"\w+(,\w+)*", names)):
                    raise EnvError(f'{key} must be a preset\'s name, such as "newton_mjwarp", not {names!r}.')
                if "physx" in names:
                    raise EnvError(f'{names} is PhysX, {NOT_PHYSX}. Leave out "{key}" to run on Newton.')
                presets.append(f"{key}={names}")
        num_envs = values.pop("num_envs", None)
        if num_envs is not None and not (type(num_envs) is int and 1 <= num_envs <= MOST_ENVS):
            raise EnvError(f"num_envs must be a whole number from 1 to {MOST_ENVS}, not {num_envs!r}.")
        for path, value in values.items():
            if not (re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", path) and _is_literal(value)):
                raise EnvError(
                    f"{json.dumps({path: value}, default=str)} cannot be set. An Isaac Lab task takes "
                    'physics, presets, num_envs, and numbers, true, false or null by path: {"sim.dt": 0.01}.'
                )
        return cls(tuple(presets), values, num_envs)


def _is_literal(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return value is None or isinstance(value, int) or (isinstance(value, float) and abs(value) < float("inf"))


INFO_FILE, ASSETS = "task.json", "assets"
FOLDER_VARIABLE = "P2P_ISAAC_TASK_FOLDER"
"""In a job: the folder of its task's `TaskInfo` and assets, which has travelled with it."""


@dataclass(frozen=True)
class Layout:
    """Where the parts are in the scene. They come in the order of `assets`, then of `targets`."""

    assets: list[str]
    """The scene's names for the robot, then for each object."""
    things: list[int]
    """For each body, the one of `Robot.things` that it belongs to. The floor is 0, and the robot 1."""
    targets: list[str]
    """The commands that are poses."""
    root: int
    """The part that counts as the root."""
    home: list[list[float]]
    """Each body's orientation in the standing pose, wxyz."""
    floor: float
    groups: list[str]
    """The groups of the observation that the policy reads."""


@dataclass(frozen=True)
class TaskInfo:
    """A task's description. Trusted code writes it once, and the controller and jobs read it."""

    id: str
    kwargs: dict[str, Any]
    robot: Robot
    layout: Layout
    stand_in: str
    """What the robot's model is, if it is not the task's own."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "TaskInfo":
        data = json.loads(text)
        parts = {"robot": Robot.from_json(json.dumps(data["robot"])), "layout": Layout(**data["layout"])}
        return cls(**data | parts)

    @classmethod
    def load(cls, folder: Path) -> "TaskInfo":
        return cls.from_json((folder / INFO_FILE).read_text())


def task_folder(id: str, kwargs: Mapping[str, Any]) -> Path:
    """The first call for a task fetches its assets, builds it and compiles its kernels."""
    if given := os.environ.get(FOLDER_VARIABLE):
        return Path(given)
    TaskOptions.of(kwargs)
    notice = f"Preparing {id}: fetching its assets and compiling its kernels can take minutes, once."
    return install.cached_setup("describe", id, json.dumps(kwargs, sort_keys=True), notice=notice)
