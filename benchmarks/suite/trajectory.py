"""Reads a trajectory file as `Motion`s.

For a MuJoCo robot only the engine's own state and the commands are taken from the file: every pose and gap
is computed again, on Gymnasium's model or the session's robot.mjz, so that a fault in `State` cannot mislead
the judge and the check alike. Isaac Lab's models do not load in this interpreter, so there the recorded
fields are used.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import least_squares

from p2p.benchmarks.suite.motion import TOUCH, Motion
from p2p.benchmarks.suite.paths import GO1, PANDA, QUADRUPED
from p2p.envs.mujoco.model import quiet

GEOM, STATE = mujoco.mjtGeom, mujoco.mjtState.mjSTATE_INTEGRATION


@dataclass(frozen=True)
class Build:
    """What a viewer knows of a robot. A part is a geom or a body. Meshes are left out."""

    standing: float = 0.0
    feet: tuple[str, ...] = ()
    trunk: tuple[str, ...] = ()
    reach: tuple[str, str] | None = None
    """The bodies of the hand and of what it reaches for."""
    drawn_supine: bool = False
    pads: tuple[str, ...] = ()
    """The geoms with which two fingers grip."""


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
    QUADRUPED: Build(0.285, ("FL_shin", "FR_shin", "RL_shin", "RR_shin"), ("trunk",)),
    GO1: Build(0.28, ("FL", "FR", "RL", "RR"), ("trunk",)),
    PANDA: Build(reach=("hand", "box"), pads=("left_finger_pad", "right_finger_pad")),
}
FILES = {
    "suite/quadruped.urdf": QUADRUPED,
    "unitree_go1/scene.xml": GO1,
    "franka_emika_panda/mjx_single_cube.xml": PANDA,
}
"""What `--env` takes for a robot, by its id in a recording."""
SUPINE = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])
"""Forward, left and up, as columns, in the frame of a torso that is drawn lying on its back."""


@dataclass(frozen=True)
class RecordedEpisodes:
    env_id: str
    dt: float
    seconds: float
    """The horizon. An episode is shorter only if its simulation ended early."""
    episodes: list[Motion]


@dataclass(frozen=True)
class Scene:
    """A robot in its surroundings, in plain MuJoCo."""

    model: mujoco.MjModel
    build: Build
    dt: float


def read(path: Path, packed: Path | None = None) -> RecordedEpisodes:
    """`packed` is the session's robot.mjz, if it has one."""
    with np.load(path) as file:
        robot = json.loads(str(file["robot"]))
        env_id = _env_id(robot["id"])
        if env_id not in BUILDS:
            whole = _from_fields(robot, file)
            episodes = [motion[: steps + 1] for motion, steps in zip(whole, file["length"], strict=True)]
            return RecordedEpisodes(env_id, whole[0].dt, whole[0].seconds, episodes)
        if env_id == robot["id"]:
            scene = gymnasium_scene(env_id)
        elif packed:
            with quiet():
                scene = Scene(mujoco.MjSpec.from_file(str(packed)).compile(), BUILDS[env_id], robot["dt"])
        else:
            raise ValueError(f"{path} is of {robot['id']}, so it needs its session's robot.mjz.")
        # A packed robot's body may be randomised, so its steps cannot be taken again to find pushes.
        qpos, pushed = file["qpos"], bool(robot.get("push")) and env_id == robot["id"]
        states = file["sim_state"] if pushed or scene.model.nmocap else None
        commands = _velocity_commands(robot, file)
        episodes = []
        for index, frames in enumerate(file["length"] + 1):
            state = None if states is None else states[index, :frames]
            motion = from_qpos(scene, qpos[index, :frames], state)
            if commands is not None:
                motion = replace(motion, commands=commands[index, :frames])
            if pushed and state is not None:
                motion = replace(motion, pushes=_pushes(scene, state))
            episodes.append(motion)
    return RecordedEpisodes(env_id, scene.dt, (qpos.shape[1] - 1) * scene.dt, episodes)


def _env_id(robot_id: str) -> str:
    """A Gymnasium robot that was rebuilt, for terrain or to be deployable, is `Ant-v5/ant.xml`."""
    folder = robot_id.partition("/")[0]
    return folder if folder in BUILDS else FILES.get(robot_id, robot_id)


def _velocity_commands(robot: dict[str, Any], file: Mapping[str, np.ndarray]) -> np.ndarray | None:
    first = 0
    for command in robot.get("commands", ()):
        if command["name"] == "base_velocity":
            return file["commands"][..., first : first + 3]
        first += command["size"]
    return None


@cache
def gymnasium_scene(env_id: str) -> Scene:
    with quiet():
        env: Any = gymnasium.make(env_id).unwrapped
    return Scene(env.model, BUILDS[env_id], env.dt)


def from_qpos(scene: Scene, qpos: np.ndarray, states: np.ndarray | None = None) -> Motion:
    """Of MuJoCo's `states`, only the mocap poses count: they place a target, or the terrain."""
    model, build, data, count = scene.model, scene.build, mujoco.MjData(scene.model), len(qpos)
    root = model.body_rootid[model.jnt_bodyid[0]]
    solid = np.flatnonzero(model.geom_type != GEOM.mjGEOM_MESH)
    arm = [solid[model.geom_bodyid[solid] == model.body(name).id] for name in build.reach or ()]
    centres, turns = np.empty((count, model.ngeom, 3)), np.empty((count, model.ngeom, 3, 3))
    torso, axes, reach = np.empty((count, 3)), np.empty((count, 9)), np.full(count, np.nan)
    pinched, pads = np.zeros(count, bool), [model.geom(name).id for name in build.pads]
    for frame, positions in enumerate(qpos):
        if states is not None:
            mujoco.mj_setState(model, data, states[frame].astype(float), STATE)
        data.qpos = positions
        mujoco.mj_kinematics(model, data)
        centres[frame], turns[frame] = data.geom_xpos, data.geom_xmat.reshape(-1, 3, 3)
        torso[frame], axes[frame] = data.xpos[root], data.xmat[root]
        if arm:
            hand, (thing,) = arm
            reach[frame] = min(
                mujoco.mj_geomDistance(model, data, g, thing, 10.0, None) for g in (*hand, *pads)
            )
            pinched[frame] = bool(pads) and _pinches(model, data, pads, thing)
    floor = int(next(iter(np.flatnonzero(model.geom_type == GEOM.mjGEOM_HFIELD)), 0))

    def ground(points: np.ndarray) -> np.ndarray:
        return _ground(model, floor, centres[:, floor], points)

    # A margin holds a resting part that far off the floor.
    lowest = _lowest_points(model, centres, turns)
    clear = lowest[..., 2] - ground(lowest) - model.geom_margin - model.geom_margin[floor]
    owners = {g: model.body(model.geom_bodyid[g]).name for g in solid}
    geoms = {model.geom(g).name or owner: g for g, owner in owners.items()}
    own = {name: g for name, g in geoms.items() if model.body_rootid[model.geom_bodyid[g]] == root}
    gaps = {body: clear[:, [g for g in owners if owners[g] == body]].min(1) for body in owners.values()}
    joints = qpos[:, model.jnt_qposadr]
    return Motion(
        dt=scene.dt,
        standing=build.standing,
        feet=build.feet,
        trunk=build.trunk,
        body=tuple(own),
        height=torso[:, 2] - ground(centres[:, list(own.values())]).mean(1),
        axes=axes.reshape(-1, 3, 3) @ (SUPINE if build.drawn_supine else np.eye(3)),
        places={name: centres[:, g] for g, name in owners.items()}
        | {name: centres[:, g] for name, g in geoms.items()},
        gaps=gaps | {name: clear[:, g] for name, g in geoms.items()},
        hinges=np.degrees(joints[:, model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]),
        slides=joints[:, model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE],
        reach=reach,
        pinched=pinched,
        ground=ground(torso[:, None])[:, 0],
        commands=np.full((count, 3), np.nan),
        pushes=np.zeros(count),
    )


def _lowest_points(model: mujoco.MjModel, centres: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(T, geoms, 3), of spheres, capsules, cylinders and boxes."""
    up, size = turns[..., 2, :], model.geom_size
    box, capsule, cylinder = (
        (model.geom_type == kind)[:, None]
        for kind in (GEOM.mjGEOM_BOX, GEOM.mjGEOM_CAPSULE, GEOM.mjGEOM_CYLINDER)
    )
    rim = up * (1, 1, 0) / np.linalg.norm(up[..., :2], axis=-1, keepdims=True).clip(1e-9)
    end = np.sign(up) * (0, 0, 1) * size[:, 1:2] * (capsule | cylinder)
    highest = np.where(box, np.sign(up) * size, end + size[:, :1] * np.where(cylinder, rim, up))
    return centres - np.einsum("tgij,tgj->tgi", turns, highest)


def _ground(model: mujoco.MjModel, floor: int, centre: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The height under (T, n, 3) points, of a floor at z = 0 or a heightfield with this (T, 3) centre."""
    if model.geom_type[floor] != GEOM.mjGEOM_HFIELD:
        return np.zeros(points.shape[:2])
    field = model.hfield(model.geom_dataid[floor])
    across = ((points - centre[:, None])[..., :2] / field.size[:2] + 1) / 2
    cells = np.moveaxis(across[..., ::-1] * (np.array(field.data.shape) - 1), -1, 0)
    return centre[:, 2:] + field.size[2] * map_coordinates(field.data, cells, order=1)


def _pinches(model: mujoco.MjModel, data: mujoco.MjData, pads: list[int], box: int) -> bool:
    """A box that only rests on both pads, or is pushed by both, has them on one side."""
    if max(mujoco.mj_geomDistance(model, data, pad, box, 1.0, None) for pad in pads) > TOUCH / 2:
        return False
    centres = (data.geom_xpos[pads] - data.geom_xpos[box]) @ data.geom_xmat[box].reshape(3, 3)
    first, second = centres - centres.clip(-model.geom_size[box], model.geom_size[box])
    return bool(first @ second < -0.3 * np.linalg.norm(first) * np.linalg.norm(second))


def _pushes(scene: Scene, states: np.ndarray) -> np.ndarray:
    """Takes each step again with the same controls. If it ends differently, finds the kick to explain it."""
    model, pushes = scene.model, np.zeros(len(states))
    data, after = mujoco.MjData(model), mujoco.MjData(model)

    def unexplained(kick: np.ndarray, before: np.ndarray) -> np.ndarray:
        mujoco.mj_setState(model, data, before, STATE)
        data.ctrl = after.ctrl
        data.qvel[:2] += kick
        mujoco.mj_step(model, data, round(scene.dt / model.opt.timestep))
        return (after.qpos - data.qpos)[:2] / scene.dt

    for frame, (before, state) in enumerate(pairwise(states.astype(float)), 1):
        mujoco.mj_setState(model, after, state, STATE)
        if np.linalg.norm(guess := unexplained(np.zeros(2), before)) > 0.01:
            pushes[frame] = np.linalg.norm(least_squares(unexplained, guess, args=(before,), max_nfev=10).x)
    return pushes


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
            pinched=np.zeros(len(root), bool),
            ground=np.zeros(len(root)),
            commands=np.full((len(root), 3), np.nan),
            pushes=np.zeros(len(root)),
        )
        for root, quats, places, gap, joints in episodes
    ]


def _matrices(quats: np.ndarray) -> np.ndarray:
    matrices = np.empty((len(quats), 9))
    for matrix, quat in zip(matrices, quats.astype(float), strict=True):
        mujoco.mju_quat2Mat(matrix, quat)
    return matrices.reshape(-1, 3, 3)
