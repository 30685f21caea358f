"""Isaac Lab as a simulator back end. Its tasks can be described anywhere, but run only in its interpreter."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from p2p.envs.errors import EnvError
from p2p.envs.isaac import install
from p2p.envs.isaac.tasks import TaskInfo, task_folder
from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.envs.simulator import Renderer, SimOptions, Simulator
from p2p.envs.trajectory import Episode

if TYPE_CHECKING:
    from p2p.envs.catalog import Env


class IsaacBackend:
    """See `p2p.envs.simulator.Backend`."""

    name, title = "isaac", "Isaac Lab"
    external, exact, opengl = True, False, False

    def versions(self) -> dict[str, str]:
        return install.versions()

    def describe(self, env: "Env") -> Robot:
        return TaskInfo.load(task_folder(env.id, env.kwargs)).robot

    def open(self, env: "Env", options: SimOptions) -> Simulator:
        return _worker().open_task(env.id, env.kwargs, options)

    def renderer(self, env: "Env", ep: Episode, shot: Shot) -> Renderer:
        return _worker().renderer(env.id, env.kwargs, ep, shot)


def _worker() -> Any:
    """Imported by name, so that a MuJoCo robot's exported script does not carry all of this package."""
    if not find_spec("isaaclab"):
        raise EnvError("An Isaac Lab task can be simulated only in Isaac Lab's interpreter, not in this one.")
    return import_module("p2p.envs.isaac.worker")
