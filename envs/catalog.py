"""Which environments exist, and how to open one. A simulator is imported only when used."""

import difflib
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from p2p.envs.clip import CLIP
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.gym.backend import NO_WARP, GymBackend
from p2p.envs.gym.code import Manifest, keep_code
from p2p.envs.mujoco.backend import MujocoBackend
from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.envs.simulator import Backend, Renderer, SimOptions, Simulator
from p2p.envs.trajectory import Episode
from p2p.envs.warp import Unsupported

if TYPE_CHECKING:
    from p2p.envs.mujoco.model import LoadedModel

MODEL_OF = {
    "Ant-v5": "ant.xml",
    "HalfCheetah-v5": "half_cheetah.xml",
    "Hopper-v5": "hopper.xml",
    "Humanoid-v5": "humanoid.xml",
    "HumanoidStandup-v5": "humanoidstandup.xml",
    "InvertedDoublePendulum-v5": "inverted_double_pendulum.xml",
    "InvertedPendulum-v5": "inverted_pendulum.xml",
    "Pusher-v5": "pusher_v5.xml",
    "Reacher-v5": "reacher.xml",
    "Swimmer-v5": "swimmer.xml",
    "Walker2d-v5": "walker2d_v5.xml",
}
ENV_IDS = tuple(MODEL_OF)

MODEL_FILES = (".xml", ".mjcf", ".mjz", ".urdf", ".xacro")
MENAGERIE = "menagerie:"
PACKED = "robot.mjz"
"""A session's copy of a person's own robot."""
CODE = "environment"
"""Its copy of the code and data of a `module:Id`."""
MODULE_ID = re.compile(r"[^\W\d]\w*(\.\w+)*:([\w.-]+/)?\w[\w.-]*")


@dataclass(frozen=True)
class Env:
    """An environment's id, with the keyword arguments of its constructor."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    folder: str = ""
    """Where a `module:Id` is kept. Without it, the code is found where the person has it."""

    def __post_init__(self) -> None:
        if isinstance(self.conditions, dict):  # from a job's spec
            object.__setattr__(self, "conditions", Conditions(**self.conditions))
        if self.conditions.randomise and self.is_module:
            raise EnvError(
                f"{self.id} is stepped by its own code, so p2p cannot randomise or push it, as RANDOMISE and "
                "a robustness report would. Randomise it in its reset_model or step."
            )

    @classmethod
    def named(cls, name: str, kwargs: dict[str, Any] | None = None) -> "Env":
        """The environment that a person means by `name`, in any letter case and with or without `-v5`."""
        if name.strip().lower().startswith(MENAGERIE):
            return cls._of_file(_from_menagerie(name.partition(":")[2].strip()), kwargs)
        if name.strip().lower().endswith(MODEL_FILES):
            return cls._of_file(Path(name.strip()), kwargs)
        known = {key.lower(): id for id in ENV_IDS for key in (id, id.removesuffix("-v5"))}
        wanted = name.strip().lower()
        if wanted not in known and not MODULE_ID.fullmatch(name.strip()):
            from p2p.envs.isaac.tasks import resolve

            if task := resolve(name.strip(), kwargs or {}):
                return cls(*task)
            close = difflib.get_close_matches(wanted, known, n=1)
            hint = f" Did you mean {known[close[0]]}?" if close else ""
            raise EnvError(
                f"Unknown environment {name!r}.{hint} Known: {', '.join(ENV_IDS)}, "
                "an Isaac Lab task, menagerie:NAME, the path of an MJCF or URDF file, or module:Id for your "
                "own Gymnasium environment."
            )
        kwargs = dict(kwargs or {})
        # Workers run in another folder.
        if "xml_file" in kwargs and (file := Path(str(kwargs["xml_file"])).expanduser()).is_file():
            kwargs["xml_file"] = str(file.resolve())
        return cls(known.get(wanted, name.strip()), kwargs)

    @classmethod
    def _of_file(cls, path: Path, kwargs: dict[str, Any] | None) -> "Env":
        """Its id has the folder's name too, as so many models are called scene.xml."""
        file = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises on ~nobody)
        if kwargs:
            raise EnvError(
                f"--env-kwargs is for Gymnasium ids. Set up this robot in {file.with_suffix('.toml')}."
            )
        if not file.is_file():
            raise EnvError(f"The robot {str(path)!r} is not a file. Give the path of its MJCF or URDF file.")
        return cls(f"{file.parent.resolve().name}/{file.name}", {"xml_file": str(file)})

    def under(self, conditions: Conditions) -> "Env":
        """To be deployable or on terrain, a Gymnasium robot is read from its file, as a person's own is."""
        rebuilt = conditions.deployable or conditions.terrain
        if conditions != Conditions() and self.backend.external:
            raise EnvError(
                f"{self.id} is an Isaac Lab task, which has its own terrain, commands and randomisation. "
                "Leave out --deployable, --terrain, COMMANDS and RANDOMISE."
            )
        if conditions.end_effector and not self.is_own:
            raise EnvError(
                f"{self.id} has actions of its own. End-effector actions are for an MJCF or URDF file."
            )
        if not rebuilt or self.is_own:
            return replace(self, conditions=conditions)
        if self.kwargs or self.id not in ENV_IDS:
            raise EnvError(
                "--deployable and --terrain rebuild the robot from its model file, without its Gymnasium "
                "code or --env-kwargs. Give --env that file."
            )
        if not self.describe().starts_upright:
            raise EnvError(f"{self.id} is drawn lying down, so it cannot be rebuilt. Choose one that stands.")
        file = Path(str(files("gymnasium.envs.mujoco") / "assets" / MODEL_OF[self.id]))
        return Env(f"{self.id}/{file.name}", {"xml_file": str(file)}, conditions)

    @property
    def backend(self) -> Backend:
        """What describes, judges and draws it."""
        if self.is_module:
            return GymBackend()
        if self.id in ENV_IDS or self.is_own:
            return MujocoBackend()
        from p2p.envs.isaac.backend import IsaacBackend

        return IsaacBackend()

    @property
    def is_own(self) -> bool:
        """A person's MJCF or URDF file, which `kwargs["xml_file"]` names, and not a Gymnasium task."""
        return self.id.lower().endswith(MODEL_FILES)

    @property
    def is_module(self) -> bool:
        """A person's own Gymnasium environment. Unless it has been kept, describing it runs their code."""
        return bool(MODULE_ID.fullmatch(self.id)) and not self.is_own

    @property
    def code(self) -> Path | None:
        return Path(self.folder, CODE) if self.folder else None

    @property
    def packed(self) -> Path:
        """The model of a person's robot or environment, once it has been kept."""
        return Path(self.folder, PACKED) if self.is_module else self.files[0]

    def keep(self, folder: Path) -> "Env":
        """Packs a person's robot, with its assets, overrides or code, into `folder`. Returns that copy."""
        if self.code:
            shutil.copytree(self.code, folder / CODE)
            shutil.copyfile(self.packed, folder / PACKED)
        elif self.is_module:
            keep_code(self.id, self.kwargs, folder / CODE, folder / PACKED)
        elif self.is_own:
            from p2p.envs.mjcf.pack import pack, read

            pack(read(self.files[0], self.conditions), folder / PACKED)
        if self.clip_file:
            shutil.copyfile(self.clip_file, folder / CLIP)
        return self.kept_in(folder)

    def kept_in(self, folder: Path) -> "Env":
        kept = self
        if clip := self.conditions.clip:
            moved = replace(clip, file=str(folder.absolute() / CLIP))
            kept = replace(self, conditions=replace(self.conditions, clip=moved))
        if self.is_module:
            return replace(kept, folder=str(folder.absolute()))
        return replace(kept, kwargs={"xml_file": str(folder / PACKED)}) if self.is_own else kept

    @property
    def clip_file(self) -> Path | None:
        """Once it has been kept."""
        clip = self.conditions.clip
        return Path(clip.file) if clip and clip.file else None

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's files that a worker must be able to read to build it."""
        if self.code:
            return (self.packed, self.code, *map(Path, Manifest.of(self.code).in_place))
        file = Path(str(self.kwargs.get("xml_file", "")))
        return (file,) if file.is_absolute() else ()

    def describe(self) -> Robot:
        return self.backend.describe(self)

    def open(
        self,
        num_envs: int,
        seed: int = 0,
        threads: int = 1,
        stock: bool = False,
        state: bool = True,
        quick: bool = False,
        training: bool = False,
        nominal: bool = False,
        tumbling: bool = False,
        warp: float = 0.0,
    ) -> Simulator:
        """With `stock`, steps also give the environment's own reward, termination and full observation.

        Without `state`, no `State` field can be read, and a step is up to a fifth quicker.
        With `quick`, a cheaper integrator is used. That changes the physics, so never judge with it.
        With `tumbling` too, a model's Runge-Kutta integrator stays: a cheaper one gains momentum in a fast
        tuck, and a flip would come to depend on that.
        With `training`, the randomisation that a person's robot asks for applies, as it always does to a
        deployable one, and a back end that can use a GPU does. An `external` back end opens only in a job.
        With `nominal`, every copy has the same body, even in a task that always randomises it.
        With `warp`, a MuJoCo robot runs on MuJoCo Warp, which can only be trained on. It has room for so many
        times the contacts that the robot makes in a fall.
        """
        options = SimOptions(num_envs, seed, threads, stock, state, quick, training, nominal, tumbling, warp)
        if warp and self.is_module:
            raise Unsupported(f"{self.id} {NO_WARP}")
        if warp:
            from p2p.envs.warp.simulator import WarpSimulator

            return cast(Simulator, WarpSimulator(self.load_model(), options))
        return self.backend.open(self, options)

    def renderer(self, ep: Episode, shot: Shot) -> Renderer:
        return self.backend.renderer(self, ep, shot)

    def load_model(self) -> "LoadedModel":
        """The MuJoCo model, task and description of a Gymnasium robot or an MJCF file."""
        if self.is_module and not self.folder:
            with tempfile.TemporaryDirectory(prefix="p2p-") as folder:
                return self.keep(Path(folder)).load_model()
        if self.is_module:
            from p2p.envs.gym.model import load_gym

            return load_gym(self.packed).under(self.conditions)
        if self.is_own:
            from p2p.envs.mjcf.env import load_mjcf

            return load_mjcf(self.id, self.files[0], self.conditions).under(self.conditions)
        from p2p.envs.mujoco.model import load

        return load(self.id, self.kwargs).under(self.conditions)


def _from_menagerie(name: str) -> Path:
    """`unitree_go2`, `go2` or `unitree_g1/scene_mjx`. Its first use downloads it to the user's cache."""
    import mujoco_menagerie as menagerie

    wanted, _, scene = name.lower().removesuffix(".xml").partition("/")
    names = list(menagerie.names())
    found = [wanted] if wanted in names else [other for other in names if other.endswith(f"_{wanted}")]
    if len(found) != 1:
        close = (
            found or [n for n in names if wanted in n] or difflib.get_close_matches(wanted, names) or names
        )
        raise EnvError(
            f"MuJoCo Menagerie has no one robot named {wanted!r}. Name one of: {', '.join(close)}."
        )
    try:
        robot = menagerie.get(found[0])
        return Path(robot.xml(scene or None))
    except (menagerie.MenagerieError, OSError) as error:
        raise EnvError(
            f"{MENAGERIE}{name} cannot be had: {error}. With no network, set MENAGERIE_ROOT to a clone of "
            "mujoco_menagerie."
        ) from error
