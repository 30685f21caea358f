"""Reads a trajectory file as `Motion`s.

For a Gymnasium robot only `qpos` is taken from the file: every pose and gap is computed again on Gymnasium's
own model, so that a fault in `State` cannot mislead the judge and the check alike. Isaac Lab's models do not
load in this interpreter, so there the recorded fields are used.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from p2p.benchmarks.suite.motion import Motion
from p2p.envs.mujoco.model import quiet


@dataclass(frozen=True)
class Build:
    """What a viewer knows of a robot. A part is a geom, by its name or else by its body's."""

    standing: float = 0.0
    feet: tuple[str, ...] = ()
    trunk: tuple[str, ...] = ()
    reach: tuple[str, str] | None = None
    """The bodies of the hand and of what it reaches for."""
    drawn_supine: bool = False


ANT_FEET = ("left_ankle_geom", "right_ankle_geom", "third_ankle_geom", "fourth_ankle_geom")
HUMAN_FEET = ("left_foot", "right_foot")
HUMAN_TRUNK = ("head", "torso1", "butt", "left_thigh1", "right_thigh1", "left_hand", "right_hand")
BUILDS = {
    "Ant-v5": Build(0.55, ANT_FEET, ("torso_geom",)),
    "HalfCheetah-v5": Build(0.6, ("bfoot", "ffoot"), ("torso", "head")),
    "Hopper-v5": Build(1.21, ("foot_geom",), ("torso_geom", "thigh_geom")),
    "Humanoid-v5": Build(1.29, HUMAN_FEET, HUMAN_TRUNK),
    "HumanoidStandup-v5": Build(1.29, HUMAN_FEET, HUMAN_TRUNK, drawn_supine=True),
    "InvertedDoublePendulum-v5": Build(),
    "InvertedPendulum-v5": Build(),
    "Pusher-v5": Build(reach=("r_wrist_roll_link", "object")),
    "Reacher-v5": Build(reach=("fingertip", "target")),
    "Swimmer-v5": Build(),
    "Walker2d-v5": Build(
        1.21, ("foot_geom", "foot_left_geom"), ("torso_geom", "thigh_geom", "thigh_left_geom")
    ),
}
SUPINE = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])
"""Forward, left and up, as columns, in the frame of a torso that is drawn lying on its back."""


@dataclass(frozen=True)
class RecordedEpisodes:
    env_id: str
    dt: float
    seconds: float
    """The horizon. An episode is shorter only if its simulation ended early."""
    episodes: list[Motion]


def read(path: Path) -> RecordedEpisodes:
    with np.load(path) as file:
        robot = json.loads(str(file["robot"]))
        if robot["id"] in BUILDS:
            whole = [from_qpos(robot["id"], qpos) for qpos in file["qpos"]]
        else:
            whole = _from_fields(robot, file)
        episodes = [motion[: steps + 1] for motion, steps in zip(whole, file["length"], strict=True)]
    return RecordedEpisodes(robot["id"], whole[0].dt, whole[0].seconds, episodes)


@cache
def _environment(env_id: str) -> Any:
    with quiet():
        return gymnasium.make(env_id).unwrapped


def from_qpos(env_id: str, qpos: np.ndarray) -> Motion:
    build, env = BUILDS[env_id], _environment(env_id)
    model, data = env.model, mujoco.MjData(env.model)
    arm = [np.flatnonzero(model.geom_bodyid == model.body(name).id) for name in build.reach or ()]
    centres, turns = np.empty((len(qpos), model.ngeom, 3)), np.empty((len(qpos), model.ngeom, 9))
    torso, axes, reach = np.empty((len(qpos), 3)), np.empty((len(qpos), 9)), np.full(len(qpos), np.nan)
    for frame, positions in enumerate(qpos):
        data.qpos = positions
        mujoco.mj_kinematics(model, data)
        centres[frame], turns[frame] = data.geom_xpos, data.geom_xmat
        torso[frame], axes[frame] = data.xpos[1], data.xmat[1]
        if arm:
            hand, (thing,) = arm
            reach[frame] = min(mujoco.mj_geomDistance(model, data, g, thing, 10.0, None) for g in hand)
    # The robots with a floor are all spheres and capsules. A margin holds a resting part that far off it.
    radius, half_length = model.geom_size[:, 0], model.geom_size[:, 1]
    half_length = half_length * (model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE)
    margin = model.geom_margin + model.geom_margin[0]
    gaps = centres[..., 2] - radius - half_length * np.abs(turns[..., 8]) - margin
    geoms = {model.geom(g).name or model.body(body).name: g for g, body in enumerate(model.geom_bodyid)}
    joints = qpos[:, model.jnt_qposadr]
    return Motion(
        dt=env.dt,
        standing=build.standing,
        feet=build.feet,
        trunk=build.trunk,
        body=tuple(name for name, g in geoms.items() if model.body_rootid[model.geom_bodyid[g]] == 1),
        height=torso[:, 2],
        axes=axes.reshape(-1, 3, 3) @ (SUPINE if build.drawn_supine else np.eye(3)),
        places={name: centres[:, g] for name, g in geoms.items()},
        gaps={name: gaps[:, g] for name, g in geoms.items()},
        hinges=np.degrees(joints[:, model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]),
        slides=joints[:, model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE],
        reach=reach,
    )


def _from_fields(robot: dict[str, Any], file: Mapping[str, np.ndarray]) -> list[Motion]:
    names = [part["name"] for part in robot["parts"]]
    hinged = np.array([joint["kind"] == "hinge" for joint in robot["joints"]])
    gaps = np.where(file["contact"], 0.0, file["part_clearance"])
    episodes = zip(
        file["root_pos"], file["root_quat"], file["part_pos"], gaps, file["joint_pos"], strict=True
    )
    return [
        Motion(
            dt=robot["dt"],
            standing=robot["standing_height"],
            feet=tuple(robot["roles"].get("feet", ())),
            trunk=tuple(robot["roles"]["torso"]),
            body=tuple(name for name in names if name not in robot["objects"]),
            height=root[:, 2],
            axes=_matrices(quats),
            places=dict(zip(names, places.swapaxes(0, 1), strict=True)),
            gaps=dict(zip(names, gap.T, strict=True)),
            hinges=np.degrees(np.unwrap(joints[:, hinged], axis=0)),
            slides=joints[:, ~hinged],
            reach=np.full(len(root), np.nan),
        )
        for root, quats, places, gap, joints in episodes
    ]


def _matrices(quats: np.ndarray) -> np.ndarray:
    matrices = np.empty((len(quats), 9))
    for matrix, quat in zip(matrices, quats.astype(float), strict=True):
        mujoco.mju_quat2Mat(matrix, quat)
    return matrices.reshape(-1, 3, 3)
