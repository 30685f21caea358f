"""The confined job that writes a deploy folder, and replays it in plain MuJoCo."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnx

from p2p.envs.catalog import PACKED, Env
from p2p.envs.mujoco.contacts import add_contact_sensors
from p2p.envs.mujoco.model import LoadedModel, quiet
from p2p.envs.mujoco.stock import START_FIELDS
from p2p.envs.readings import SCAN_AHEAD, SCAN_LEFT, fields_of
from p2p.envs.rollout import action_bounds
from p2p.envs.sensors import Sensors
from p2p.envs.user_code import CodeError
from p2p.exports import CONFIG, POLICY, play
from p2p.exports.graph import STEPPED, FromMjData, FromSensors, Untraceable, trace
from p2p.exports.inputs import command_input
from p2p.scheduler.sandbox.context import JobContext
from p2p.training.checkpoint import Checkpoint
from p2p.training.policy import CheckpointPolicy

GROUND_GROUP = 5
METADATA = (
    *("joint_names", "joint_stiffness", "joint_damping", "default_joint_pos", "action_scale"),
    *("observation_names", "command_names"),
)
"""What deployment stacks read from an ONNX file, each with commas between its entries."""
AGREEMENT, AGREEING_STEPS = 0.01, 0.98
"""As a share of the action's range. Rounding can put a threshold in `observe` a step early or late."""
MEANINGS = {
    "memory": "zeros as an episode begins, and then the last step's next_memory",
    "obs": "the terms that `obs` lists, in a row",
    "commands": "the numbers that `command_names` and `command_ranges` list",
    "height_scan": "m of the base above the ground, at the points that `scan` lists",
    "pressed": "the sum of abs(MjData.sensordata) over the last step's substeps",
    "mean_sensordata": "the mean of MjData.sensordata over them; at a reset, MjData.sensordata",
}


def main(job: JobContext) -> dict[str, Any]:
    """Returns how well the replay agreed, or else the `problem`."""
    env, checkpoint = Env(**job.spec["env"]), Checkpoint.load(Path(job.spec["policy"]))
    try:
        config = _write(job, env.load_model(), checkpoint)
        config["replay"] = _replay(job, env, checkpoint)
    except (Untraceable, CodeError) as error:
        return {"problem": str(error.__cause__ if isinstance(error.__cause__, Untraceable) else error)}
    (job.folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    return {}


def _write(job: JobContext, loaded: LoadedModel, checkpoint: Checkpoint) -> dict[str, Any]:
    spec = loaded.appearance()
    pairs = np.zeros((0, 2), int) if loaded.robot.deployable else add_contact_sensors(spec, loaded.anatomy)
    for geom in spec.geoms * loaded.robot.on_terrain:
        is_ground = geom.name in [loaded.anatomy.model.geom(each).name for each in loaded.anatomy.terrain]
        geom.group = GROUND_GROUP if is_ground else min(geom.group, GROUND_GROUP - 1)
    with quiet():
        spec.encode(str(job.folder / PACKED), model := spec.compile())
    job.beat()
    sense = FromSensors(loaded) if loaded.robot.deployable else FromMjData(loaded, model, pairs)
    graph, memory = trace(loaded, checkpoint, job.spec["reward"], sense)
    config: dict[str, Any] = _config(loaded) | {
        "memory_size": memory,
        "inputs": [_described(i) for i in graph.graph.input],
    }
    listed = {name: ",".join(map(str, config[name])) for name in METADATA if name in config}
    onnx.helper.set_model_props(graph, listed | {"env": loaded.robot.id, "p2p": json.dumps(config)})
    onnx.save(graph, job.folder / POLICY)
    (job.folder / CONFIG).write_text(json.dumps(config), "utf-8")
    return config


def _described(value: onnx.ValueInfoProto) -> dict[str, Any]:
    name = value.name.removeprefix(STEPPED)
    when = "as mj_step left it" if value.name.startswith(STEPPED) else "brought up to date after the step"
    shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    return {
        "name": value.name,
        "shape": shape,
        "is": MEANINGS.get(name, f"MjData.{name} in SI units, {when}"),
    }


def _config(loaded: LoadedModel) -> dict[str, Any]:
    robot, anatomy, env = loaded.robot, loaded.anatomy, loaded.env
    env.reset(seed=0)
    low, high = action_bounds(robot)
    config: dict[str, Any] = {
        "format_version": 1,
        "env": robot.id,
        "deployable": robot.deployable,
        "policy": POLICY,
        "robot": PACKED,
        "dt": robot.dt,
        "substeps": env.frame_skip,
        "base": anatomy.model.body(anatomy.root).name or f"p2p_body_{anatomy.root}",
        "upright": anatomy.home.xmat[anatomy.root].reshape(3, 3).T.round(9).tolist(),
        "turns_freely": len(anatomy.carrying) == 1,
        "start": {name: v.ravel().tolist() for name in START_FIELDS if (v := getattr(env.data, name)).size},
        "action_names": [actuator.joint for actuator in robot.actuators],
        "action_ranges": np.column_stack([low, high]).tolist(),
        "command_names": [command.name for command in robot.commands],
        "command_ranges": [span for c in robot.commands for span in zip(c.low, c.high, strict=True)],
    }
    if robot.on_terrain:
        points = [(x * robot.size, y * robot.size) for x in SCAN_AHEAD for y in SCAN_LEFT]
        config |= {"scan": points, "ground_group": GROUND_GROUP}
    if not robot.deployable:
        return config
    sensors = Sensors(robot)
    terms = [*sensors.inputs, *[command_input(robot)] * bool(robot.commands)]
    return config | {
        "obs": [asdict(term) for term in terms],
        "observation_names": [term.name for term in terms],
        "joint_names": [joint.name for joint in sensors.joints],
        "default_joint_pos": sensors.default.astype(float).round(6).tolist(),
        "joint_stiffness": [round(actuator.stiffness, 6) for actuator in robot.actuators],
        "joint_damping": [round(actuator.damping, 6) for actuator in robot.actuators],
        "action_offset": [round(actuator.offset, 6) for actuator in robot.actuators],
        "action_scale": [actuator.scale for actuator in robot.actuators],
        "joint_limits": [joint.limits for joint in sensors.joints],
        "max_torque": [joint.max_torque for joint in sensors.joints],
        "max_speed": [joint.max_speed for joint in sensors.joints],
    }


def _replay(job: JobContext, env: Env, checkpoint: Checkpoint) -> dict[str, float]:
    """Plays the folder as its user will. In every state, the judged policy must choose the same action."""
    sim: Any = env.open(1, stock=True, nominal=True)
    with quiet():
        player, robot, (low, high) = play.Player(job.folder), sim.robot, action_bounds(sim.robot)
    judged, differences = CheckpointPolicy(checkpoint, robot, job.spec["reward"], 1), []
    sim.reset(np.arange(1), [0])
    for _ in range(max(round(job.spec["seconds"] / robot.dt), 1)):
        fields = {name: sim.read(name) for name in fields_of(robot)}
        ctrl = player.act(fields["commands"][0].tolist() if robot.commands else [])
        differences.append(
            (abs(judged(sim.observation, fields).clip(low, high) - player.action) / (high - low)).max()
        )
        mujoco.mj_getState(player.model, player.data, sim.batch.state[0], mujoco.mjtState.mjSTATE_INTEGRATION)
        sim.step(player.action[None])
        player.step(ctrl)
        job.beat()
    if not np.mean(np.array(differences) <= AGREEMENT) >= AGREEING_STEPS:
        raise Untraceable(
            f"Replayed in plain MuJoCo, its graph's actions differ from the policy's by up to "
            f"{np.max(differences):.0%} of their range. Its observe() may draw random numbers, or turn a "
            "tensor into a Python number."
        )
    return {
        "seconds": round(len(differences) * robot.dt, 6),
        "largest_difference": float(np.max(differences)),
    }
