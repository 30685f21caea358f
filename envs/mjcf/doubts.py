"""Signs that what was inferred of a person's robot is wrong, which they should hear before any training."""

from collections.abc import Iterator, Mapping, Sequence

import mujoco
import numpy as np

from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.setup import Keyframe, restore

STANDING_SECONDS, SUNK = 1.5, 0.6
"""A robot that is then below this share of its height has not held its home pose."""


def doubts(anatomy: MjcfAnatomy, roles: Mapping[str, Sequence[str]], home: Keyframe) -> Iterator[str]:
    """Each names its fix."""
    model = anatomy.model
    if "z" in anatomy.freedoms and not anatomy.feet and model.opt.gravity[2] < 0 and not model.opt.density:
        yield (
            "It floats, but no feet were found, so it cannot be asked to walk. If it has some, name them in "
            "`feet`, or give a home pose that stands on them."
        )
    if len(anatomy.feet) > 2 and _sinks(anatomy, home):
        yield (
            "With an action of 0 it sinks out of its home pose, so a policy must first learn to stand. "
            "Stiffer servos, or another pose in [home], would help."
        )
    for name in roles.get("target", ()):
        if holder := holder_of(anatomy, name):
            yield (
                f"The target {name} is inside {holder}, where nothing can reach it. Move it in the model "
                "or in [place], or name another in [roles]."
            )


def _sinks(anatomy: MjcfAnatomy, home: Keyframe) -> bool:
    data = mujoco.MjData(model := anatomy.model)
    restore(data, home)
    mujoco.mj_step(model, data, nstep=round(STANDING_SECONDS / model.opt.timestep))
    return bool(
        anatomy.home.xpos[anatomy.root, 2] - data.xpos[anatomy.root, 2]
        > (1 - SUNK) * anatomy.standing_height()
    )


def holder_of(anatomy: MjcfAnatomy, name: str) -> str | None:
    """The fixed body of the robot that has this part's centre within the box of one of its shapes."""
    model, home = anatomy.model, anatomy.home
    [piece] = (piece for piece in anatomy.pieces if piece.name == name)
    centre = anatomy.home_centre(piece)
    for body in (body for body in anatomy.bodies if not model.body_weldid[body]):
        for geom in anatomy.geoms_of(body):
            within = (centre - home.geom_xpos[geom]) @ home.geom_xmat[geom].reshape(3, 3)
            if (np.abs(within - model.geom_aabb[geom, :3]) <= model.geom_aabb[geom, 3:] + 1e-6).all():
                return anatomy.body_name(body)
    return None
