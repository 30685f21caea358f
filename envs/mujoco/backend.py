"""MuJoCo on the CPU as a simulator back end. Importing this does not import MuJoCo."""

from typing import TYPE_CHECKING

from p2p.envs.robot import Robot
from p2p.envs.shot import Shot
from p2p.envs.simulator import Renderer, SimOptions, Simulator
from p2p.envs.trajectory import Episode

if TYPE_CHECKING:
    from p2p.envs.catalog import Env


class MujocoBackend:
    """See `p2p.envs.simulator.Backend`."""

    name, title = "mujoco", "MuJoCo"
    external, exact, opengl = False, True, True

    def versions(self) -> dict[str, str]:
        return {}

    def describe(self, env: "Env") -> Robot:
        return env.load_model().robot

    def open(self, env: "Env", options: SimOptions) -> Simulator:
        from p2p.envs.mujoco.simulator import MujocoSimulator

        return MujocoSimulator(env.load_model(), options)

    def renderer(self, env: "Env", ep: Episode, shot: Shot) -> Renderer:
        from p2p.envs.mujoco.render import MujocoRenderer

        return MujocoRenderer(env.load_model(), ep, shot)
