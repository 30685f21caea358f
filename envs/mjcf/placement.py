"""Where objects and targets start: the ranges that their poses are drawn from, and each episode's draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from p2p.envs.arm import Arm, has_arm
from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.mjcf.anatomy import MjcfAnatomy
from p2p.envs.mjcf.doubts import holder_of
from p2p.envs.mjcf.setup import GIVEN, Keyframe, Placement, restore
from p2p.envs.robot import Robot

if TYPE_CHECKING:  # an export runs this module without pydantic
    from p2p.envs.mjcf.overrides import PlaceTable

LOAD_SPREAD, TARGET_SPREAD = (0.12, 0.12), (0.12, 0.28)
"""Either way along x and y, in robot sizes."""
APART = 0.2
"""In robot sizes: a load starts at least so far from its target, if their ranges leave room for that."""
TRIES, SLACK = 40, 0.002
"""Draws for one episode, and in m how much deeper an object may start in another than it does as drawn."""
REACHED = 0.01, 0.25
"""In m and rad."""


def make_movable(spec: mujoco.MjSpec, model: mujoco.MjModel, names: Sequence[str]) -> None:
    """Each of these that is fixed to the world becomes a mocap body, or is given one."""
    data, before = mujoco.MjData(model), model.nmocap
    mujoco.mj_kinematics(model, data)
    keys = [
        (model.key_mpos[key].reshape(-1, 3), model.key_mquat[key].reshape(-1, 4)) for key in range(model.nkey)
    ]
    mocaps = [model.body(body).name for body in np.flatnonzero(model.body_mocapid >= 0)]
    for name in names:
        if body := spec.body(name):
            body.mocap = body.mocap or (body.parent == spec.worldbody and not model.body(name).jntnum[0])
        elif (shape := spec.site(name) or spec.geom(name)) and shape.parent == spec.worldbody:
            is_site = isinstance(shape, mujoco.MjsSite)
            built, posed = (
                (model.site(name), data.site(name)) if is_site else (model.geom(name), data.geom(name))
            )
            fields = {"name": name, "type": shape.type, "size": built.size, "rgba": built.rgba}
            fields |= {"material": shape.material, "group": shape.group, "quat": np.zeros(4)}
            mujoco.mju_mat2Quat(fields["quat"], posed.xmat)
            fields |= {} if is_site else {"contype": shape.contype, "conaffinity": shape.conaffinity}
            spec.delete(shape)
            body = spec.worldbody.add_body(name=name, mocap=True, pos=posed.xpos)
            (body.add_site if is_site else body.add_geom)(**fields)
    bodies = [body for body in spec.bodies if body.mocap]
    for key, (places, quats) in zip(spec.keys, keys, strict=False) if len(bodies) > before else ():
        rows = [mocaps.index(body.name) if body.name in mocaps else None for body in bodies]
        drawn = [data.body(body.name) if body.name in _bodies(model) else None for body in bodies]
        poses = [
            (places[row], quats[row])
            if row is not None
            else (own.xpos, own.xquat)
            if own
            else (body.pos, body.quat)
            for body, row, own in zip(bodies, rows, drawn, strict=True)
        ]
        key.mpos, key.mquat = (np.concatenate(side) for side in zip(*poses, strict=True))


def _bodies(model: mujoco.MjModel) -> list[str]:
    return [model.body(body).name for body in range(model.nbody)]


def placements(
    anatomy: MjcfAnatomy, robot: Robot, asked: Mapping[str, "PlaceTable"], usual: bool
) -> tuple[list[Placement], list[str]]:
    """Those asked for, and with `usual` those that suit an arm's scene; and a note for each."""
    given = {robot.aliases.get(name, name): table for name, table in asked.items()}
    found = [_given(anatomy, name, table) for name, table in given.items()]
    found = [placement for placement in found if placement.ranges]
    inferred = [p for p in _usual(anatomy, robot, found) if p.body not in given] if usual else []
    notes = [
        f"{p.body} starts at {p.in_words()} ({GIVEN if p in found else 'inferred'})."
        for p in found + inferred
    ]
    return found + inferred, notes


def _given(anatomy: MjcfAnatomy, name: str, table: "PlaceTable") -> Placement:
    model = anatomy.model
    if name not in (objects := [anatomy.body_name(body) for body in anatomy.objects]):
        raise UnknownName("object to place", name, "The model", objects or ["none"])
    body, ranges = model.body(name), table.model_dump(exclude_none=True)
    jointed = body.jntnum[0] == 1 == body.dofnum[0]
    if ranges.keys() - {"joint"} and not (body.dofnum[0] == 6 or body.mocapid[0] >= 0):
        fix = "Give only `joint`" if jointed else "Place the body that it hangs from"
        raise EnvError(f"place.{name} is neither free nor fixed to the world, so it cannot be moved. {fix}.")
    if "joint" in ranges:
        if not jointed:
            raise EnvError(f"place.{name} has `joint`, but that body does not have one hinge or slide.")
        joint = model.joint(body.jntadr[0])
        (low, high), (least, most) = ranges["joint"], joint.range
        if joint.limited[0] and not least <= low <= high <= most:
            raise EnvError(f"place.{name}.joint must be within {least:g} to {most:g}, its range in rad or m.")
    return Placement(name, {key: list(span) for key, span in ranges.items()})


def _usual(anatomy: MjcfAnatomy, robot: Robot, given: list[Placement]) -> list[Placement]:
    """A gripper's load lies anywhere near where it is drawn, and so does a target left in the base."""
    roles, model, found = robot.roles, anatomy.model, []
    if "tip" not in roles or not has_arm(robot, "tip"):
        return []
    load = roles["load"][0] if "load" in roles and roles["load"][0] in robot.loose else None
    if (
        load
        and "grippers" in roles
        and (spans := _within_reach(robot, anatomy.home.body(load).xpos, LOAD_SPREAD))
    ):
        found.append(Placement(load, {"x": spans[0], "y": spans[1], "yaw": [-3.14, 3.14]}))
    target = roles["target"][0] if "target" in roles else None
    if target in _bodies(model) and model.body(target).mocapid[0] >= 0 and _left_unplaced(anatomy, target):
        near = np.array(robot.part(load or "tip").home)
        for placement in (p for p in (*found, *given) if p.body == load):
            near[:2] = [np.mean(placement.ranges.get(axis, at)) for axis, at in zip("xy", near, strict=False)]
        if spans := _within_reach(robot, near, TARGET_SPREAD):
            rise = np.array([-1, 1]) * (0 if load else LOAD_SPREAD[0] * robot.size)
            found.append(
                Placement(target, {"x": spans[0], "y": spans[1], "z": (near[2] + rise).round(3).tolist()})
            )
    return found


def _left_unplaced(anatomy: MjcfAnatomy, target: str) -> bool:
    """As in a scene whose own code moves it."""
    place = anatomy.home.body(target).xpos
    return bool(not place.any() or holder_of(anatomy, target))


def _within_reach(robot: Robot, centre: np.ndarray, spread: tuple[float, float]) -> list[list[float]] | None:
    """Ranges of x and y around it, moved toward the base as far as it takes to reach all their corners."""
    arm, half = Arm(robot, "tip"), robot.size * np.array(spread)
    corners = np.array([(x, y, 0) for x in (-half[0], half[0]) for y in (-half[1], half[1])])
    base = np.array([*robot.part(robot.lineage(robot.part("tip").name)[-1]).home[:2], centre[2]])
    for shrink in (1.0, 0.5):
        middles = centre + np.linspace(0, 0.4, 9)[:, None] * (base - centre)
        places = (middles[:, None] + shrink * corners).reshape(-1, 3)
        turns = np.tile(np.eye(3), (len(places), 1, 1))
        gaps = np.linalg.norm(arm.gap(arm.solved(places, turns), places, turns).reshape(-1, 4, 2, 3), axis=3)
        limits = REACHED if len(arm.home) >= 6 else (2 * REACHED[0], np.pi)
        for middle in middles[(gaps < limits).all((1, 2))]:
            return np.round([middle[:2] - shrink * half, middle[:2] + shrink * half], 2).T.tolist()
    return None


def centred(placed: Sequence[Placement]) -> list[Placement]:
    """Each at the middle of its ranges."""
    return [
        replace(p, ranges={key: [float(np.mean(span))] * 2 for key, span in p.ranges.items()}) for p in placed
    ]


def put(data: mujoco.MjData, placed: Sequence[Placement], rng: np.random.Generator) -> None:
    """Moves them in `data`, whatever they then overlap. A yaw turns a body from how it is there."""
    for placement in placed:
        body = data.model.body(placement.body)
        values = {key: rng.uniform(low, high) for key, (low, high) in placement.ranges.items()}
        if body.mocapid[0] >= 0:
            place, quat = data.mocap_pos[body.mocapid[0]], data.mocap_quat[body.mocapid[0]]
        else:
            qpos = data.qpos[data.model.jnt_qposadr[body.jntadr[0]] :]
            place, quat, qpos[0] = qpos[:3], qpos[3:7], values.get("joint", qpos[0])
        for index, axis in enumerate("xyz"):
            if axis in values:
                place[index] = values[axis]
        if half := values.get("yaw", 0.0) / 2:
            mujoco.mju_mulQuat(quat, np.array([math.cos(half), 0, 0, math.sin(half)]), quat.copy())


class ObjectPlacer:
    """Draws poses in which no object is in anything else, or off what it lay on."""

    def __init__(
        self, anatomy: MjcfAnatomy, placed: Sequence[Placement], roles: Mapping[str, Sequence[str]]
    ) -> None:
        self._model, self._placed, self._apart = anatomy.model, placed, APART * anatomy.size()
        bodies = [self._model.body(placement.body).id for placement in placed]
        self._geoms = np.append(np.isin(self._model.body_rootid[self._model.geom_bodyid], bodies), False)
        self._lying = [
            body
            for body, placement in zip(bodies, placed, strict=True)
            if self._model.body_dofnum[body] == 6 and "z" not in placement.ranges
        ]
        self._solid = np.array([anatomy.collides(geom) for geom in range(self._model.ngeom)])
        ends = [name for role in ("load", "target") for name in roles.get(role, ())[:1]]
        self._ends = [
            piece.body for name in ends for piece in anatomy.pieces if piece.name == name and piece.body
        ]

    def draw(self, data: mujoco.MjData, rng: np.random.Generator) -> bool:
        """False, and nothing is moved, if no draw will do."""
        before: Keyframe = {
            name: getattr(data, name).ravel().tolist() for name in ("qpos", "mocap_pos", "mocap_quat")
        }
        depth, drops = self._measure(data)
        for tries_left in reversed(range(TRIES)):
            put(data, self._placed, rng)
            deeper, below = self._measure(data)
            gap = math.dist(*data.xpos[self._ends]) if len(self._ends) == 2 else math.inf
            room = gap > self._apart or tries_left < TRIES // 2
            if room and deeper <= depth + SLACK and np.allclose(below, drops, atol=SLACK):
                return True
            restore(data, before)
        return False

    def _measure(self, data: mujoco.MjData) -> tuple[float, list[float]]:
        """How deep they are in anything, and how far the centre of each that lies is above what bears it."""
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        depth = -data.contact.dist[self._geoms[data.contact.geom].any(1)].min(initial=0.0)
        return depth, [self._drop(data, body) for body in self._lying]

    def _drop(self, data: mujoco.MjData, body: int) -> float:
        model, down = self._model, np.array([0.0, 0.0, -1.0])
        fixed = self._solid & (model.body_weldid[model.geom_bodyid] == 0) & (model.geom_dataid < 0)
        drops = (
            mujoco.mju_rayGeom(
                data.geom_xpos[g],
                data.geom_xmat[g],
                model.geom_size[g],
                data.xipos[body],
                down,
                model.geom_type[g],
            )
            for g in np.flatnonzero(fixed)
        )
        return min((drop for drop in drops if drop >= 0), default=-1.0)
