"""Which environments exist, and how to open one. A simulator is imported only when used."""

import difflib
import os
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from p2p.envs.errors import EnvError
from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.envs.simulator import Renderer, Simulator
from p2p.envs.trajectory import Episode

if TYPE_CHECKING:
    from p2p.envs.mujoco.model import Loaded

ENV_IDS = (
    "Ant-v5",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Humanoid-v5",
    "HumanoidStandup-v5",
    "InvertedDoublePendulum-v5",
    "InvertedPendulum-v5",
    "Pusher-v5",
    "Reacher-v5",
    "Swimmer-v5",
    "Walker2d-v5",
)

MODEL_FILES = (".xml", ".mjcf", ".mjz")
PACKED = "robot.mjz"
"""A session's copy of a person's own robot."""


@dataclass(frozen=True)
class Env:
    """An environment's id, with the keyword arguments of its constructor."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, kwargs: dict[str, Any] | None = None) -> "Env":
        """The environment that a person means by `name`, in any letter case and with or without `-v5`."""
        if name.strip().lower().endswith(MODEL_FILES):
            return cls._of_file(Path(name.strip()), kwargs)
        known = {key.lower(): id for id in ENV_IDS for key in (id, id.removesuffix("-v5"))}
        wanted = name.strip().lower()
        if wanted not in known:
            from p2p.envs.isaac.options import Options
            from p2p.envs.isaac.tasks import resolve

            if task := resolve(name.strip()):
                Options.of(kwargs or {})
                return cls(task, dict(kwargs or {}))
            close = difflib.get_close_matches(wanted, known, n=1)
            hint = f" Did you mean {known[close[0]]}?" if close else ""
            raise EnvError(
                f"Unknown environment {name!r}.{hint} Known: {', '.join(ENV_IDS)}, "
                "an Isaac Lab task, or an MJCF file's path."
            )
        kwargs = dict(kwargs or {})
        # Workers run in another folder.
        if "xml_file" in kwargs and (file := Path(str(kwargs["xml_file"])).expanduser()).is_file():
            kwargs["xml_file"] = str(file.resolve())
        return cls(known[wanted], kwargs)

    @classmethod
    def _of_file(cls, path: Path, kwargs: dict[str, Any] | None) -> "Env":
        """Its id has the folder's name too, as so many models are called scene.xml."""
        file = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises on ~nobody)
        if kwargs:
            raise EnvError(
                f"--env-kwargs is for Gymnasium ids. Set up this robot in {file.with_suffix('.toml')}."
            )
        if not file.is_file():
            raise EnvError(f"The robot {str(path)!r} is not a file. Give the path of its MJCF file.")
        return cls(f"{file.parent.resolve().name}/{file.name}", {"xml_file": str(file)})

    @property
    def simulator(self) -> Literal["mujoco", "isaac"]:
        return "mujoco" if self.id in ENV_IDS or self.is_own else "isaac"

    @property
    def is_own(self) -> bool:
        """A person's MJCF file, which `kwargs["xml_file"]` names, and not a Gymnasium task."""
        return self.id.lower().endswith(MODEL_FILES)

    def keep(self, folder: Path) -> "Env":
        """Packs a person's robot, with its assets and overrides, into `folder`. Returns that copy."""
        if self.is_own:
            from p2p.envs.mjcf.packing import pack, read

            pack(read(self.files[0]), folder / PACKED)
        return self.kept_in(folder)

    def kept_in(self, folder: Path) -> "Env":
        return Env(self.id, {"xml_file": str(folder / PACKED)}) if self.is_own else self

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's files that a worker must be able to read to build it."""
        file = Path(str(self.kwargs.get("xml_file", "")))
        return (file,) if file.is_absolute() else ()

    def describe(self) -> Robot:
        if self.simulator == "isaac":
            from p2p.envs.isaac.task_info import TaskInfo, task_folder

            return TaskInfo.load(task_folder(self.id, self.kwargs)).robot
        return self._loaded().robot

    def open(
        self,
        num_envs: int,
        seed: int = 0,
        threads: int = 1,
        stock: bool = False,
        state: bool = True,
        quick: bool = False,
        training: bool = False,
    ) -> Simulator:
        """With `stock`, steps also give the environment's own reward, termination and full observation.

        Without `state`, no `State` field can be read, and a step is up to a fifth quicker.
        With `quick`, a cheaper integrator stands in for a dear one: other physics, never to be judged on.
        With `training`, the randomisation that a person's robot asks for applies, and an Isaac Lab task
        runs on the GPU if there is one. Such a task opens only in a job of Isaac Lab's interpreter.
        """
        if self.simulator == "isaac":
            return _in_isaac().open_task(self.id, self.kwargs, num_envs, seed, stock, state, training)
        from p2p.envs.mujoco.simulator import MujocoSimulator

        return MujocoSimulator(self._loaded(), num_envs, seed, threads, stock, state, quick, training)

    def renderer(self, ep: Episode, shot: Shot) -> Renderer:
        if self.simulator == "isaac":
            return _in_isaac().renderer(self.id, self.kwargs, ep, shot)
        from p2p.envs.mujoco.render import MujocoRenderer

        return MujocoRenderer(self._loaded(), ep, shot)

    def _loaded(self) -> "Loaded":
        if self.is_own:
            from p2p.envs.mjcf.model import load_own

            return load_own(self.id, self.files[0])
        from p2p.envs.mujoco.model import load

        return load(self.id, self.kwargs)


def _in_isaac() -> Any:
    if not find_spec("isaaclab"):
        raise EnvError("An Isaac Lab task can be simulated only in Isaac Lab's interpreter, not in this one.")
    return import_module("p2p.envs.isaac.worker")
