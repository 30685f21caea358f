"""Contact forces by part and by pair. A batch cannot read the contact list, so they come from sensors."""

import mujoco
import numpy as np

from p2p.envs.arrays import Array, namespace
from p2p.envs.mujoco.anatomy import Anatomy

OBJECT = mujoco.mjtObj
FORCE_ONLY, NET_FORCE = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3


def sides_of(anatomy: Anatomy) -> list[int]:
    """For each geom, the body that stands for it as the other side of a contact.

    That is the top of its tree, or its own body if it is an object's and the scene has named things.
    """
    model = anatomy.model
    own = np.isin(model.geom_bodyid, anatomy.objects) & bool(anatomy.things)
    return np.where(own, model.geom_bodyid, model.body_rootid[model.geom_bodyid]).tolist()


def contact_pairs(anatomy: Anatomy) -> np.ndarray:
    """(pairs, 2): each geom that is not the world's, with each of `sides_of` that it could touch."""
    model, sides = anatomy.model, sides_of(anatomy)
    trees = model.body_rootid[model.geom_bodyid]
    solid = [geom for geom in range(model.ngeom) if anatomy.collides(geom)]
    listed = {frozenset(pair) for pair in zip(model.pair_geom1, model.pair_geom2, strict=True)}

    def can_touch(a: int, b: int) -> bool:
        types, affinities = model.geom_contype, model.geom_conaffinity
        return bool(types[a] & affinities[b] or types[b] & affinities[a] or frozenset((a, b)) in listed)

    pairs = {
        (a, sides[b]) for a in solid if trees[a] for b in solid if trees[a] != trees[b] and can_touch(a, b)
    }
    return np.array(sorted(pairs), int).reshape(-1, 2)


def add_contact_sensors(spec: mujoco.MjSpec, anatomy: Anatomy) -> np.ndarray:
    """A force sensor for each of `contact_pairs`, which it returns. They leave the physics unchanged.

    `spec` has the bodies of the anatomy's model, and may have visual geoms besides.
    """
    model, pairs = anatomy.model, contact_pairs(anatomy)
    for kind, elements in (("geom", spec.geoms), ("body", spec.bodies)):
        for index, element in enumerate(elements):
            element.name = element.name or f"p2p_{kind}_{index}"
    for geom, side in pairs.tolist():
        alone = not side or (anatomy.things and side in anatomy.objects)
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=OBJECT.mjOBJ_BODY if alone else OBJECT.mjOBJ_XBODY,
            objname=model.body(side).name or f"p2p_body_{side}",
            reftype=OBJECT.mjOBJ_GEOM,  # the force is on this side
            refname=model.geom(geom).name or f"p2p_geom_{geom}",
            intprm=[FORCE_ONLY, NET_FORCE, 1],
        )
    return pairs


class ContactSensors:
    """Adds up the readings of `add_contact_sensors`. `pressed` is 0 in each of their columns that read no
    force in any substep."""

    def __init__(self, anatomy: Anatomy, pairs: np.ndarray) -> None:
        (geoms, sides), things = pairs.T, anatomy.thing_names()
        owners = np.array([np.isin(geoms, piece.geoms) for piece in anatomy.pieces], float).T
        of_robot = np.isin(anatomy.model.geom_bodyid[geoms], anatomy.bodies) | np.isin(sides, anatomy.bodies)
        self._owners = owners * (of_robot | (not things))[:, None]
        self._column_owners = self._owners.repeat(3, 0)
        by_thing = np.array([[anatomy.things[side] == name for name in things] for side in sides], float)
        self.shape = len(anatomy.pieces), len(things)
        self._pairs = owners[:, :, None] * by_thing.reshape(len(sides), 1, len(things))
        self._pairs = self._pairs.reshape(len(sides), len(anatomy.pieces) * len(things))

    def forces(self, readings: Array) -> Array:
        squares = readings * readings
        return namespace(readings).sqrt(squares[:, 0::3] + squares[:, 1::3] + squares[:, 2::3]) @ self._owners

    def touched(self, pressed: Array) -> Array:
        return pressed @ self._column_owners > 0

    def pair_forces(self, readings: Array) -> Array:
        axes = [readings[:, axis::3] @ self._pairs for axis in range(3)]
        return namespace(readings).stack(axes, axis=-1).reshape(len(readings), *self.shape, 3)
