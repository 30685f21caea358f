"""Generated terrain: rough ground, slopes or stairs, as one heightfield in place of the floor.

A level strip runs along y, on which episodes start. To the robot's right the terrain fades to nothing, so
moving the field along y makes it easier or new, and changes no start state.
"""

import mujoco
import numpy as np

from p2p.envs.conditions import STRIP
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.scene import GEOM, floors, obstacles
from p2p.envs.mujoco.terrain import GENERATED_GROUND, LANES

LENGTH = 24
"""Either way along x. This, and the next three, are in robot sizes."""
BUMP, TREAD, RAMP = 0.25, 0.45, 3.0
HEIGHT_SHARE, MOST_BUMP, MOST_RISE = 0.25, 0.08, 0.12
"""Bumps and steps are this share of the standing height, up to so many m."""
SLOPE = np.radians(15)
STEPS, LANDING, CELLS_PER_TREAD = 5, 3, 12
CONTACT = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin")


def add_terrain(spec: mujoco.MjSpec, anatomy: MjcfAnatomy, name: str, size: float, scale: float) -> str:
    """Returns a note. `size` is the robot's, and `scale` a factor on every height."""
    model = anatomy.model
    level = np.flatnonzero(floors(model, anatomy.home) & obstacles(model, anatomy.root))
    if "z" not in anatomy.freedoms:
        raise EnvError("This robot cannot move up and down, so it cannot cross terrain. Leave --terrain out.")
    if anatomy.terrain or len(level) != 1:
        raise EnvError("This robot's scene has ground of its own. Leave --terrain out, or use a flat scene.")
    heights, words = _heights(name, size, scale * HEIGHT_SHARE * anatomy.standing_height(), scale)
    across = np.linspace(*LANES.extent, len(heights))[:, None]
    heights *= np.interp(across, (LANES.easiest, LANES.full), (0, 1))
    top, half = heights.max(), np.ptp(LANES.extent) / 2 * size
    spec.add_hfield(
        name=GENERATED_GROUND,
        nrow=heights.shape[0],
        ncol=heights.shape[1],
        size=(LENGTH * size, half, top, size),
        userdata=(heights / top).ravel(),
    )
    # It takes the floor's name, which contact pairs may refer to.
    floor = spec.geom(floor_name := model.geom(level[0]).name)
    contact = {key: np.copy(value) if np.ndim(value := getattr(floor, key)) else value for key in CONTACT}
    floor.name = f"{GENERATED_GROUND}_floor"
    spec.delete(floor)
    spec.worldbody.add_body(name=GENERATED_GROUND, mocap=True).add_geom(
        name=floor_name,
        type=GEOM.mjGEOM_HFIELD,
        hfieldname=GENERATED_GROUND,
        pos=(0, np.mean(LANES.extent) * size, 0),
        **contact,
    )
    return f"Terrain: {words}, from {STRIP * size:.2g} m ahead and behind, out to {LENGTH * size:.0f} m."


def _heights(name: str, size: float, height: float, scale: float) -> tuple[np.ndarray, str]:
    """In m, with a row for each y and a column for each x; and the same in words."""
    cell = {"rough": BUMP, "slope": BUMP, "stairs": TREAD / CELLS_PER_TREAD}[name]
    out = np.abs(np.linspace(-LENGTH, LENGTH, 2 * round(LENGTH / cell) + 1)) - STRIP
    rows = round(np.ptp(LANES.extent) / (BUMP if name == "rough" else 2)) + 1
    if name == "rough":
        height = min(height, scale * MOST_BUMP)
        bumps = np.random.default_rng(0).random((rows, len(out))) * (out > BUMP / 2)
        return height * bumps, f"bumps up to {100 * height:.0f} cm high and {100 * BUMP * size:.0f} cm apart"
    if name == "slope":
        gradient = scale * np.tan(SLOPE)
        profile = gradient * size * _up_and_down(out, RAMP, RAMP / 3)
        words = f"slopes of {np.degrees(np.arctan(gradient)):.0f}°, up and down"
    else:
        height = min(height, scale * MOST_RISE)
        profile = height * np.ceil(_up_and_down(out / TREAD, STEPS, LANDING) - 1e-6)
        words = (
            f"{STEPS} steps up and down in turn, {100 * height:.0f} cm high, {100 * TREAD * size:.0f} cm deep"
        )
    return np.tile(profile, (rows, 1)), words


def _up_and_down(distance: np.ndarray, ramp: float, level: float) -> np.ndarray:
    """Rises by 1 for each unit of `ramp`, stays, falls as it rose, stays, and so on."""
    corners = np.cumsum([0, ramp, level, ramp, level])
    return np.interp(distance.clip(0) % corners[-1], corners, [0, ramp, ramp, 0, 0])
