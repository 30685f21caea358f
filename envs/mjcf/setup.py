"""What was inferred or overridden for a robot, and the cheaper forms of its model that are simulated.

A `Setup` is packed with the model, so later changes to the inference leave a stored robot as it was.
"""

import copy
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import mujoco
import numpy as np

from p2p.envs.arrays import Array, namespace
from p2p.envs.conditions import Conditions, Randomisation
from p2p.envs.errors import EnvError
from p2p.envs.mujoco.stock import lengthen_substeps

FORMAT_VERSION = 4
GIVEN = "from the TOML file"
TEXT = "p2p_setup"
"""The name of the model's custom text that holds it."""

Keyframe = dict[str, list[float]]
"""MjData's fields by name, flattened. One that is left out has the model's default."""


def restore(data: mujoco.MjData, keyframe: Keyframe) -> None:
    for name, values in keyframe.items():
        getattr(data, name).flat = values


@dataclass(frozen=True)
class ActionScale:
    """The actuator's control is `offset + scale * action`, for an action from -1 to 1."""

    name: str
    kind: str
    offset: float
    scale: float
    strength: float
    """N·m or N at an action of 1."""
    negative_scale: float | None = None
    """Takes the place of `scale` for an action below 0."""
    low: float = -1.0
    high: float = 1.0
    """With one scale for both ways, a joint's stop may come before an action of 1."""


class ActionMap:
    """All of a robot's `ActionScale`s at once, in both directions."""

    def __init__(self, controls: list[ActionScale]) -> None:
        columns = [(c.offset, c.scale, c.negative_scale or c.scale) for c in controls]
        self._offsets, self._above, self._below = np.array(columns).T

    def ctrl(self, action: Array) -> Array:
        return self._offsets + namespace(action).where(action < 0, self._below, self._above) * action

    def action(self, ctrl: Array) -> Array:
        return (ctrl - self._offsets) / namespace(ctrl).where(ctrl < self._offsets, self._below, self._above)


@dataclass(frozen=True)
class StartState:
    state: Keyframe
    grounded: bool
    """It rests on the ground, and is set down again after each episode's noise."""


@dataclass(frozen=True)
class Placement:
    """How an object's start pose is drawn."""

    body: str
    ranges: dict[str, list[float]]
    """The least and the most of any of x, y and z (m), yaw (rad) and joint (rad or m)."""

    def in_words(self) -> str:
        words = []
        for key, span in self.ranges.items():
            ends = " to ".join(dict.fromkeys(f"{end + 0.0:g}" for end in span))
            words.append(f"{key} {ends}" + {"yaw": " rad", "joint": ""}.get(key, " m"))
        return ", ".join(words)


@dataclass(frozen=True)
class Setup:
    root: str
    home: Keyframe
    """The standing pose."""
    feet: list[str]
    roles: dict[str, list[str]]
    controls: list[ActionScale]
    substeps: int
    quick_substeps: int
    episode_seconds: float
    starts: list[StartState]
    joint_noise: float
    velocity_noise: float
    randomisation: Randomisation
    notes: list[str]
    """Where each choice came from, in words."""
    terrain: list[str]
    """The geoms of the ground, unless that is one level floor."""
    terrain_kind: str = ""
    """If that ground was generated."""
    sensors: list[str] = field(default_factory=list)
    history: int = 1
    max_speeds: dict[str, float] = field(default_factory=dict)
    """These three are for a deployable robot. The speeds are by joint."""
    placements: list[Placement] = field(default_factory=list)
    end_effectors: list[str] = field(default_factory=list)
    """The tips that have end-effector actions."""
    format_version: int = FORMAT_VERSION
    """Policies and criteria were made for what an earlier format meant, so it keeps that. In 1, start states
    may be in the ground, and a body without mass is wherever MuJoCo's `xipos` has it. Up to 3, a second arm
    is an object, there are no things, and an object is in contact on the floor too."""

    def require_made_for(self, conditions: Conditions) -> None:
        if (conditions.deployable and not self.sensors) or conditions.terrain not in ("", self.terrain_kind):
            raise EnvError(
                "This robot was packed for a session without this --deployable or --terrain, and stays as it "
                "is. Give --env the file that it was packed from."
            )
        if conditions.end_effector and not self.end_effectors:
            raise EnvError(
                "This robot was packed with its joints' own actions, and stays as it is. For end-effector "
                "actions, give --env the file that it was packed from."
            )

    def write_into(self, spec: mujoco.MjSpec) -> None:
        spec.add_text(name=TEXT, data=json.dumps(asdict(self)))

    @classmethod
    def stored_in(cls, spec: mujoco.MjSpec) -> "Setup | None":
        if (text := spec.text(TEXT)) is None:
            return None
        data = json.loads(text.data)
        if data["format_version"] > FORMAT_VERSION:
            raise EnvError("This robot was packed by a newer p2p. Upgrade p2p to use it.")
        if data["format_version"] == 1:
            data |= _from_format_1(data)
        data["controls"] = [ActionScale(**control) for control in data["controls"]]
        data["starts"] = [StartState(**start) for start in data["starts"]]
        data["placements"] = [Placement(**placement) for placement in data.get("placements", ())]
        return cls(**data | {"randomisation": Randomisation().changed(data["randomisation"])})


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    """There, home is a qpos and a start is a qpos and a qvel."""
    nq, ctrl = len(data["home"]), [control["offset"] for control in data["controls"]]
    states = [{"qpos": start[:nq], "qvel": start[nq:], "ctrl": ctrl} for start in data["starts"]]
    starts = [{"state": state, "grounded": False} for state in states]
    return {"home": {"qpos": data["home"], "ctrl": ctrl}, "starts": starts, "terrain": []}


QUICK_TIMESTEP, QUICK_FACTOR = 0.005, 2.5
SHAKE_STEPS = 100


def without_visuals(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """A copy with the same dynamics, which loads no texture and no mesh that never collides."""
    spec = spec.copy()
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    # A geom that something refers to is kept, and a plain shape may be a target, or all there is of a body.
    shapes = [geom.name for geom in spec.geoms if geom.type != mujoco.mjtGeom.mjGEOM_MESH]
    holders = [
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_GEOM, objname=name)
        for name in shapes
    ]
    spec.discard_visual()
    for holder in holders:
        spec.delete(holder)
    return spec


def quick_substeps(model: mujoco.MjModel, home: Keyframe, controls: list[ActionScale], substeps: int) -> int:
    """How few substeps can stand in for these in training: as many, if a shaking blows the model up."""
    longest = min(QUICK_TIMESTEP, QUICK_FACTOR * model.opt.timestep)
    fewer = min(math.ceil(substeps * model.opt.timestep / longest - 1e-6), substeps)
    model, rng = copy.copy(model), np.random.default_rng(0)
    lengthen_substeps(model, substeps, fewer)
    data = mujoco.MjData(model)
    restore(data, home)
    actions = ActionMap(controls)
    for _ in range(SHAKE_STEPS):
        data.ctrl = actions.ctrl(rng.uniform(-1, 1, len(controls)))
        mujoco.mj_step(model, data, nstep=fewer)
    return substeps if data.warning.number.any() else fewer
