"""Names and units for every column of a policy's `obs`."""

import ast
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from p2p.envs.catalog import Env
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.readings import FIELDS, SOME_FIELDS
from p2p.envs.robot import VELOCITY, Input, Robot
from p2p.envs.sensors import Sensors

ADDED = {
    "stage": "1 for the running stage, and 0 for the others",
    "stage_time": "tanh of the stage's time over its length, or over 2 s",
    "stage_repeats": "the share of the repeats that are done",
    "controller/phase": "progress through the reference from 0 to 1, then four sines and four cosines of it",
    "controller/motion": "the reference's velocity (m/s) and angular velocity (rad/s), in world axes",
    "controller/orientation_error": "rad: the rotation vector to the reference, in the root's frame",
    "controller/height_error": "m: the reference's centre of mass above the robot's",
    "controller/velocity_error": "m/s: the reference's less the robot's",
    "controller/joints_error": "rad or m: the reference's joints less the robot's",
    "controller/base": "the PD law's action at the network's last step",
    "controller/action": "the PD law's action now, for a network output of 0",
}
"""What the stages and the controller give the policy."""
JOINT = mujoco.mjtJoint


def command_input(robot: Robot) -> Input:
    parts = {VELOCITY: ("forward (m/s)", "left (m/s)", "turn left (rad/s)")}
    columns = (f"{c.name} {part}" for c in robot.commands for part in parts.get(c.name, range(c.size)))
    return Input("commands", "as the reward reads them", tuple(columns))


def own_inputs(env: Env, size: int) -> list[Input]:
    """The environment's own observation, of that many columns."""
    robot = env.describe()
    if robot.deployable:
        return [
            Input(f"{each.name}, {age} steps ago" if age else each.name, each.unit, each.columns)
            for age in range(robot.history)
            for each in Sensors(robot).inputs
        ]
    names = [] if env.backend.external else _observed_columns(env.load_model())
    if len(names) != size:
        return [Input(f"{env.id} observation", robot.observation, tuple(map(str, range(size))))]
    return [Input(f"{env.id} observation", "SI, as each column says", tuple(names))]


def added_inputs(sizes: dict[str, int], reward: str | None) -> list[Input]:
    """Only its code says what unit an input of `observe` has, unless that is a plain reading."""
    code, fields = _returned_by_observe(reward or ""), FIELDS | SOME_FIELDS

    def unit(name: str) -> str:
        if name not in code:
            return ADDED.get(name, "as observe() computes it")
        field = fields.get(code[name].removeprefix("s."), "").partition(") ")[2]
        return f"{code[name]}: {field}" if field else f"as observe() computes it: {code[name]}"

    return [Input(name, unit(name), tuple(map(str, range(size)))) for name, size in sizes.items()]


def _returned_by_observe(reward: str) -> dict[str, str]:
    functions = (f for f in ast.parse(reward).body if isinstance(f, ast.FunctionDef) and f.name == "observe")
    tables = (n.value for f in functions for n in ast.walk(f) if isinstance(n, ast.Return))
    return {
        str(key.value): ast.unparse(value)
        for table in tables
        if isinstance(table, ast.Dict)
        for key, value in zip(table.keys, table.values, strict=True)
        if isinstance(key, ast.Constant)
    }


def _observed_columns(loaded: LoadedModel) -> list[str]:
    """The task observes a state whose numbers all differ, so each column's value says where it is from."""
    model, rng, data = loaded.anatomy.model, np.random.default_rng(0), mujoco.MjData(loaded.anatomy.model)
    fields = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "cfrc_ext", *loaded.task.derived)
    arrays = {name: rng.uniform(0.1, 0.9, (1, *getattr(data, name).shape)) for name in fields}
    batch = SimpleNamespace(model=model, nsim=1, bind=arrays.__getitem__, **arrays)
    task = loaded.task(loaded.env, batch)
    task.forces, known = arrays["cfrc_ext"], dict[float, str]()
    for name, values in arrays.items():
        known |= dict(zip(values.ravel().tolist(), _names(model, name, values.shape[1:]), strict=True))
    for value, name in zip(arrays["qpos"][0], _names(model, "qpos", ()), strict=True):
        known |= {float(np.sin(value)): f"sin of {name}", float(np.cos(value)): f"cos of {name}"}
    controls = [f"last action of {actuator.joint}" for actuator in loaded.robot.actuators]
    if loaded.robot.end_effectors:
        controls = [f"target of {model.actuator(index).name} (-1 to 1)" for index in range(model.nu)]
    known |= dict(zip(task.action()[0].tolist(), controls, strict=True))
    for first, second in np.ndindex(model.nbody, model.nbody) if "xpos" in arrays else ():
        gaps, (a, b) = arrays["xpos"][0, first] - arrays["xpos"][0, second], map(model.body, (first, second))
        known |= {gap: f"{a.name} less {b.name}, {axis} (m)" for axis, gap in zip("xyz", gaps, strict=True)}
    return [known.get(value, "computed by the environment") for value in task.observe()[0].tolist()]


def _names(model: mujoco.MjModel, field: str, shape: tuple[int, ...]) -> list[str]:
    """Of a field's numbers, flattened."""
    if field in ("act", "ctrl") or len(shape) == 2:
        unit = {"xpos": "m", "xipos": "m", "site_xpos": "m", "mocap_pos": "m", "cfrc_ext": "N·m, then N"}.get(
            field, "SI"
        )
        return [f"{field}{list(index)} ({unit})" for index in np.ndindex(shape)]
    names: list[str] = []
    for joint in map(model.joint, range(model.njnt)):
        slides, turns = _coordinates(joint.type[0], field)
        length, angle = {"qpos": ("m", "rad"), "qvel": ("m/s", "rad/s")}.get(field, ("N", "N·m"))
        parts = [(part, length) for part in slides] + [
            (p, "quaternion" if "q" in p else angle) for p in turns
        ]
        names += [" ".join(filter(None, [field, joint.name or str(joint.id), p, f"({u})"])) for p, u in parts]
    return names


def _coordinates(kind: Any, field: str) -> tuple[list[str], list[str]]:
    """A joint's, along and about its axes."""
    turns = ["qw", "qx", "qy", "qz"] if field == "qpos" else [f"about own {axis}" for axis in "xyz"]
    by_kind = {
        JOINT.mjJNT_FREE: (list("xyz"), turns),
        JOINT.mjJNT_BALL: ([], turns),
        JOINT.mjJNT_SLIDE: ([""], []),
    }
    return by_kind.get(JOINT(kind), ([], [""]))
