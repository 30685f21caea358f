"""Loads a Gymnasium robot: its reference environment, its model and its description."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium
import mujoco
import numpy as np

from p2p.envs.errors import EnvError
from p2p.envs.mujoco.anatomy import Anatomy
from p2p.envs.mujoco.describe import describe
from p2p.envs.mujoco.stock import TASKS, Task
from p2p.envs.robot import Robot

OBJECT = mujoco.mjtObj
FORCE_ONLY, NET_FORCE = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3


@dataclass(frozen=True)
class Loaded:
    env: Any
    """A real Gymnasium environment: the source of start states and of the stock reward's weights."""
    task: type[Task]
    anatomy: Anatomy
    robot: Robot

    def spec(self) -> mujoco.MjSpec:
        with quiet():
            return mujoco.MjSpec.from_file(self.env.fullpath)

    def appearance(self) -> mujoco.MjSpec:
        """The model to draw. Its bodies and joints are those of `spec`, but its geoms may not be."""
        return self.spec()

    def with_contact_sensors(self) -> tuple[mujoco.MjModel, np.ndarray]:
        """The model plus a force sensor for each geom and each other thing that it could touch, and each
        sensor's geom. A batch cannot read the contact list, and sensors leave the physics unchanged."""
        spec, anatomy = self.spec(), self.anatomy
        for kind, elements in (("geom", spec.geoms), ("body", spec.bodies)):
            for index, element in enumerate(elements):
                element.name = element.name or f"p2p_{kind}_{index}"
        with quiet():
            named = spec.compile()
        trees = named.body_rootid[named.geom_bodyid]
        solid = [geom for geom in range(named.ngeom) if anatomy.collides(geom)]
        pairs = [(g, tree) for g in solid if trees[g] for tree in sorted(set(trees[solid]) - {trees[g]})]
        for geom, tree in pairs:
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=OBJECT.mjOBJ_GEOM,
                objname=named.geom(geom).name,
                reftype=OBJECT.mjOBJ_XBODY if tree else OBJECT.mjOBJ_BODY,
                refname=named.body(tree).name,
                intprm=[FORCE_ONLY, NET_FORCE, 1],
            )
        with quiet():
            return spec.compile(), np.array([geom for geom, _ in pairs], int)


@contextmanager
def quiet() -> Iterator[None]:
    """Gymnasium's models use attributes that MuJoCo 4 deprecates, which a user can do nothing about."""
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        mujoco.set_mju_user_warning(previous)


def load(env_id: str, kwargs: dict[str, Any]) -> Loaded:
    try:
        with quiet():
            wrapped = gymnasium.make(env_id, **kwargs)
            wrapped.reset(seed=0)
            wrapped.step(np.zeros_like(wrapped.action_space.sample()))
    except Exception as error:  # Gymnasium checks few arguments, so a bad one can raise anything
        raise EnvError(f"{env_id} cannot be built with the arguments {kwargs}: {error}") from error
    env: Any = wrapped.unwrapped
    env.spec = wrapped.spec
    task = TASKS[env_id]
    anatomy = Anatomy(env.model, task.upright)
    return Loaded(env, task, anatomy, describe(env_id, env, task, anatomy))
