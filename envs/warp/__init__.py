"""MuJoCo Warp: the robots of `envs/mujoco` on a GPU, for training. Importing this does not import it."""

from p2p.envs.errors import EnvError

WARP = "mujoco-warp"
INSTALL_WARP = "Install it with `pip install '.[gpu]'` in p2p's folder."


class Unsupported(EnvError):
    """The robot uses a feature of MuJoCo that Warp lacks."""


class ContactOverflow(EnvError):
    """There were more contacts or constraints than Warp had room for."""
