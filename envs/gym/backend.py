"""A person's own Gymnasium environment as a back end. Importing this does not import MuJoCo."""

from typing import TYPE_CHECKING

from p2p.envs.mujoco.backend import MujocoBackend
from p2p.envs.simulator import SimOptions, Simulator

if TYPE_CHECKING:
    from p2p.envs.catalog import Env

NO_WARP = "is stepped by its own Python code, which MuJoCo Warp cannot run. Leave --sim out."


class GymBackend(MujocoBackend):
    """See `p2p.envs.simulator.Backend`. A stored `sim_state` lacks what the environment keeps in Python."""

    name, title = "gymnasium", "Gymnasium"
    exact = False

    def open(self, env: "Env", options: SimOptions) -> Simulator:
        from p2p.envs.gym.code import make
        from p2p.envs.gym.simulator import GymSimulator

        return GymSimulator(env.load_model(), options, make(env.id, env.kwargs, env.code, options.num_envs))
