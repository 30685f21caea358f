"""Loads a Gymnasium robot, and generates the simulator-neutral `Robot` from any model's anatomy."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import gymnasium
import mujoco
import numpy as np

from p2p.envs.conditions import Conditions, Randomisation
from p2p.envs.errors import EnvError
from p2p.envs.mujoco.anatomy import Anatomy, ModelPart
from p2p.envs.mujoco.stock import TASKS, MujocoTask
from p2p.envs.robot import Actuator, Joint, Part, Robot, capsule
from p2p.envs.simulator import SimOptions


@dataclass(frozen=True)
class LoadedModel:
    env: Any
    """A real Gymnasium environment: the source of start states and of the stock reward's weights."""
    task: type[MujocoTask]
    anatomy: Anatomy
    robot: Robot
    randomisation: Randomisation = field(default=Randomisation(), kw_only=True)
    """The robot's own, for training. A deployable robot is judged under it too."""
    conditions: Conditions = field(default_factory=Conditions, kw_only=True)

    def under(self, conditions: Conditions) -> Self:
        return replace(self, robot=conditions.applied_to(self.robot), conditions=conditions)

    def randomised(self, options: SimOptions) -> Randomisation:
        own = self.randomisation if options.training or self.robot.deployable else Randomisation()
        return Randomisation() if options.nominal else own.changed(self.conditions.randomise)

    def spec(self) -> mujoco.MjSpec:
        with quiet():
            return mujoco.MjSpec.from_file(self.env.fullpath)

    def appearance(self) -> mujoco.MjSpec:
        """The model to draw. Its bodies and joints are those of `spec`, but its geoms may not be."""
        return self.spec()


_LOADING = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Gymnasium's models use attributes that MuJoCo 4 deprecates, which a user can do nothing about.

    One thread at a time: the handler is the whole process's, and MuJoCo crashes or hangs if it is replaced
    while another thread's model is warning through it.
    """
    with _LOADING, warnings.catch_warnings(action="ignore"):
        previous = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda message: None)
        try:
            yield
        finally:
            mujoco.set_mju_user_warning(previous)


def load(env_id: str, kwargs: dict[str, Any]) -> LoadedModel:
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
    return LoadedModel(env, task, anatomy, describe(env_id, env, task, anatomy))


def describe(env_id: str, env: Any, task: type[MujocoTask], anatomy: Anatomy) -> Robot:
    robot = describe_body(env_id, anatomy, env.dt, env.spec.max_episode_steps * env.dt, task.sees)
    motors = zip(anatomy.driven, anatomy.model.actuator_ctrlrange, anatomy.model.actuator_gear, strict=True)
    return replace(
        robot,
        starts_upright=task.upright == MujocoTask.upright,
        actuators=tuple(
            Actuator(_joint(joint, anatomy).name, float(low), float(high), float(gear[0]))
            for joint, (low, high), gear in motors
        ),
        roles=robot.roles | task.roles,
    )


def describe_body(
    env_id: str, anatomy: Anatomy, dt: float, episode_seconds: float, observation: str
) -> Robot:
    """All but the actuators, and what only a task can say."""
    model = anatomy.model
    return Robot(
        id=env_id,
        dt=round(dt, 9),
        episode_seconds=round(episode_seconds, 9),
        mass=float(model.body_subtreemass[anatomy.root]),
        standing_height=round(anatomy.standing_height(), 3) if anatomy.feet else 0.0,
        size=anatomy.size(),
        freedoms=anatomy.freedoms,
        swims=bool(model.opt.density > 0 and not anatomy.feet),
        starts_upright=True,
        parts=tuple(_part(piece, anatomy) for piece in anatomy.pieces),
        joints=tuple(_joint(joint, anatomy) for joint in anatomy.joints),
        actuators=(),
        roles=_roles(anatomy),
        aliases=anatomy.aliases,
        objects=tuple(piece.name for piece in anatomy.pieces if piece.body not in anatomy.bodies),
        observation=observation,
        on_terrain=bool(anatomy.terrain),
        gravity=0.0 - float(model.opt.gravity[2]),
        fields=(
            "joint_torque",
            *["height_scan"] * bool(anatomy.terrain),
            *["pair_force"] * bool(anatomy.things),
            *["object_joint_pos", "object_joint_vel"] * bool(anatomy.object_joints),
        ),
        things=anatomy.thing_names(),
        object_joints=tuple(_joint(joint, anatomy) for joint in anatomy.object_joints),
        loose=tuple(anatomy.body_name(body) for body in anatomy.objects if model.body_dofnum[body] == 6),
    )


def _triple(values: np.ndarray) -> tuple[float, float, float]:
    x, y, z = (round(float(value), 4) for value in values)
    return x, y, z


def _part(piece: ModelPart, anatomy: Anatomy) -> Part:
    parent = int(anatomy.model.body_parentid[piece.id]) if piece.kind == "body" else piece.body
    collides = any(anatomy.collides(geom) for geom in piece.geoms)
    parent_name = anatomy.body_name(parent) if parent else ""
    return Part(
        piece.name,
        piece.kind,
        parent_name,
        _triple(anatomy.home_centre(piece)),
        collides,
        *_shape(piece, anatomy),
        quat=tuple(anatomy.home.xquat[piece.body].round(5).tolist()),
        sides=_sides(piece, anatomy),
    )


def _shape(piece: ModelPart, anatomy: Anatomy) -> tuple[tuple[float, ...], float]:
    """Measured along the axes of its largest geom."""
    if not (geoms := list(piece.geoms)):
        return (), 0.0
    axes = anatomy.home.geom_xmat[geoms[anatomy.model.geom_rbound[geoms].argmax()]].reshape(3, 3).T
    return capsule(axes, *_box(geoms, axes, anatomy))


def _sides(piece: ModelPart, anatomy: Anatomy) -> tuple[float, ...]:
    if not piece.geoms:
        return ()
    low, high = _box(list(piece.geoms), anatomy.home.xmat[piece.body].reshape(3, 3).T, anatomy)
    return _triple(high - low)


def _box(geoms: list[int], axes: np.ndarray, anatomy: Anatomy) -> tuple[np.ndarray, np.ndarray]:
    """From where to where they reach along the rows of `axes`."""
    centres = anatomy.home.geom_xpos @ axes.T
    turned = (axes @ anatomy.home.geom_xmat.reshape(-1, 3, 3)).reshape(-1, 9)
    down, up = (
        np.stack([anatomy.shapes.reach(way * turned, a) for a in range(3)], axis=1) for way in (1, -1)
    )
    return (centres - down)[geoms].min(0), (centres + up)[geoms].max(0)


def _joint(joint: int, anatomy: Anatomy) -> Joint:
    model = anatomy.model
    low, high = model.jnt_range[joint]
    return Joint(
        name=model.joint(joint).name or f"joint_{joint}",
        kind="hinge" if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE else "slide",
        moves=anatomy.body_name(int(model.jnt_bodyid[joint])),
        axis=_triple(anatomy.home.xaxis[joint]),
        limits=(float(low), float(high)) if model.jnt_limited[joint] else None,
        home=float(anatomy.home.qpos[model.jnt_qposadr[joint]]),
        anchor=_triple(anatomy.home.xanchor[joint]),
        inertia=float(model.dof_M0[model.jnt_dofadr[joint]]),
    )


def _roles(anatomy: Anatomy) -> dict[str, tuple[str, ...]]:
    def bodies(ids: list[int]) -> tuple[str, ...]:
        return tuple(anatomy.body_name(body) for body in ids)

    def feet(side: str = "") -> tuple[str, ...]:
        return tuple(anatomy.foot_name(foot) for foot in anatomy.feet if side in ("", *anatomy.sides[foot]))

    def named(word: str) -> tuple[str, ...]:
        return tuple(piece.name for piece in anatomy.pieces if word in piece.name.lower().split("_"))

    passive = [int(anatomy.model.jnt_bodyid[j]) for j in anatomy.joints if j not in anatomy.driven]
    roles = {
        "torso": bodies([anatomy.root]),
        "head": named("head"),
        "hands": named("hand"),
        "feet": feet(),
        **{f"{side}_feet": feet(side) for side in ("front", "back", "left", "right")},
        "non_feet": tuple(name for name in bodies(anatomy.bodies) if anatomy.feet and name not in feet()),
        "poles": () if anatomy.freedoms else bodies(passive),
        "whole_body": tuple(dict.fromkeys(bodies(anatomy.bodies) + feet())),
    }
    for root in anatomy.roots * (len(anatomy.roots) > 1):
        roles[anatomy.things[root]] = bodies(
            [b for b in anatomy.bodies if anatomy.model.body_rootid[b] == root]
        )
    return {role: names for role, names in roles.items() if names}
