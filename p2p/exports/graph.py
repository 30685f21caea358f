"""A whole policy as one ONNX graph: its readings, `observe`, the stages, the PD law, and their memory.

The same code that trains on a GPU is traced, since that never branches on a value. It runs the reward's
code, so it belongs in a confined job.
"""

import io
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import mujoco
import numpy as np
import onnx
import torch
from torch import Tensor

from p2p.envs import rotation
from p2p.envs.arrays import beside, moved
from p2p.envs.mujoco.contacts import ContactSensors
from p2p.envs.mujoco.kinematics import BOUND, Kinematics
from p2p.envs.mujoco.model import LoadedModel
from p2p.envs.mujoco.stepping import ANGLES
from p2p.envs.readings import SCAN_AHEAD, SCAN_LEFT
from p2p.envs.rollout import action_bounds
from p2p.envs.sensors import Sensors
from p2p.envs.state import State
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.device import branchless
from p2p.reward_templates.memory import Memory
from p2p.training.checkpoint import CLIP_OBS, Checkpoint

OPSET = 17
OUTPUTS = ("action", "ctrl", "next_memory")
STEPPED = "stepped_"
"""Before the name of a field of MjData: as `mj_step` left it."""
STATE = ("qpos", "qvel", "act", "mocap_pos", "mocap_quat")
OWN = "policy/"
"""Before what the graph itself keeps, in the memory that it shares with `observe`."""
Inputs = dict[str, Tensor]
Sense = Callable[[Inputs, Memory], tuple[Tensor, Callable[[str], Tensor]]]
"""Gives the environment's observation, and a way to read a `State` field."""


class Untraceable(Exception):
    """The message says why."""


class _Batch:
    """The graph's inputs, where a task and `Kinematics` expect a batch."""

    nsim = 1

    def __init__(self, model: mujoco.MjModel, read: Callable[[str], Tensor]) -> None:
        self.model, self.bind = model, read

    def __getattr__(self, name: str) -> Tensor:
        return self.bind(name)


class FromMjData:
    """For a policy that reads the simulator. The inputs are fields of MjData, of the `exported` model."""

    def __init__(self, loaded: LoadedModel, exported: mujoco.MjModel, sensor_pairs: np.ndarray) -> None:
        self._loaded, self._columns, model = loaded, 3 * len(sensor_pairs), loaded.anatomy.model
        self._contacts = moved(ContactSensors(loaded.anatomy, sensor_pairs), torch.zeros(0))
        named = (model.geom(geom).name for geom in range(model.ngeom))  # it may have visual geoms besides
        self._geoms = [exported.geom(name).id if name else geom for geom, name in enumerate(named)]
        mujoco.mj_forward(exported, data := mujoco.MjData(exported))
        stepped = (*loaded.task.derived, "ctrl", "cfrc_ext", "sensordata", "qfrc_actuator")
        arrays = {name: getattr(data, name) for name in (*STATE, *BOUND)}
        arrays |= {STEPPED + name: getattr(data, name) for name in stepped}
        arrays |= dict.fromkeys(("pressed", "mean_sensordata"), data.sensordata)
        arrays["commands"] = np.zeros(sum(command.size for command in loaded.robot.commands))
        if loaded.robot.on_terrain:
            arrays["height_scan"] = np.ones(len(SCAN_AHEAD) * len(SCAN_LEFT))
        self.examples = {name: torch.tensor(values[None]).float() for name, values in arrays.items()}

    def __call__(self, inputs: Inputs, mem: Memory) -> tuple[Tensor, Callable[[str], Tensor]]:
        loaded, model, stepped = self._loaded, self._loaded.anatomy.model, self._stepped(inputs)
        poses = _Batch(model, lambda name: inputs[name][:, self._geoms] if "geom" in name else inputs[name])
        task, kinematics = loaded.task(loaded.env, stepped), Kinematics(loaded.anatomy, stepped, poses)
        task.forces, begun = stepped.cfrc_ext, mem.get(OWN + "step") > 0
        angles = rotation.euler(matrix := kinematics.root_matrix())
        turned = rotation.unwrap(
            mem.get(OWN + "angles", angles), matrix, kinematics.root_ang_vel(), loaded.robot.dt
        )
        mem[OWN + "angles"] = angles = torch.where(begun[:, None], turned, angles)

        def contacts(name: str) -> Tensor:
            return inputs[name][:, inputs[name].shape[1] - self._columns :]

        def read(field: str) -> Tensor:
            match field:
                case "commands" | "height_scan":
                    return inputs[field]
                case "contact_force":
                    return self._contacts.forces(contacts(STEPPED + "sensordata"))
                case "contact":
                    return read("contact_force") > 0
                case "grazed":
                    return self._contacts.touched(contacts("pressed")) & ~read("contact")
                case "pair_force":
                    return self._contacts.pair_forces(contacts("mean_sensordata"))
                case "joint_torque":
                    return stepped.qfrc_actuator[:, model.jnt_dofadr[loaded.anatomy.joints].tolist()] * begun
                case "ground" | "part_clearance" if loaded.robot.on_terrain:
                    raise Untraceable("It reads heights above terrain, other than s.height_scan.")
            return angles[:, ANGLES.index(field)] if field in ANGLES else getattr(kinematics, field)()

        return task.observe(), read

    def controls(self, inputs: Inputs, action: Tensor) -> Tensor:
        return self._loaded.task(self._loaded.env, self._stepped(inputs)).controls(action)

    def _stepped(self, inputs: Inputs) -> _Batch:
        return _Batch(
            self._loaded.anatomy.model, lambda name: inputs[name if name in STATE else STEPPED + name]
        )


class FromSensors:
    """For a deployable policy. The input `obs` is one reading of its sensors, and then its commands."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._sensors = Sensors(loaded.robot, torch.zeros(0))
        commands = sum(command.size for command in loaded.robot.commands)
        self.examples = {"obs": torch.zeros(1, self._sensors.size + commands)}

    def __call__(self, inputs: Inputs, mem: Memory) -> tuple[Tensor, Callable[[str], Tensor]]:
        sensors = self._sensors
        frame, commands = inputs["obs"][:, : sensors.size], inputs["obs"][:, sensors.size :]
        mem[OWN + "history"] = history = sensors.after(mem.get(OWN + "history", sensors.first(frame)), frame)
        return history, {"commands": commands}.__getitem__


class _WholePolicy(torch.nn.Module):
    def __init__(self, loaded: LoadedModel, checkpoint: Checkpoint, source: str | None, sense: Sense) -> None:
        super().__init__()
        self._robot, self._sense, like = loaded.robot, sense, torch.zeros(0)
        self._own, self._actor = checkpoint.header.own_columns, checkpoint.actor()
        self._reward = Reward(source or "") if checkpoint.header.observes else None
        self._controller = checkpoint.controller()
        self._low, self._high = (beside(like, bound) for bound in action_bounds(self._robot))

    def step(self, inputs: Inputs, mem: Memory) -> tuple[Tensor, Tensor]:
        step, nothing = mem.get(OWN + "step"), 0 * self._low[None]
        action, before = mem.get(OWN + "action", nothing), mem.get(OWN + "prev_action", nothing)
        observation, sensed = self._sense(inputs, mem)
        known = {"time": step * self._robot.dt, "action": action, "prev_action": before}
        read = cache(lambda field: known[field] if field in known else sensed(field))
        columns = [observation[:, : self._own]]
        if self._reward:
            state = State(self._robot, 1, lambda field: read(field).clone())
            columns.append(self._reward.observe(state, mem, observation))
        if self._controller:  # as `HeldInputs` does
            *held, base = self._controller.on(self._robot, step).inputs(read).values()
            now, tick = torch.cat([*columns, *held], dim=1), step % int(self._controller.repeat) == 0
            mem[OWN + "held"] = torch.where(tick[:, None], now, mem.get(OWN + "held", now))
            columns = [mem[OWN + "held"], base]
        chosen = self._network(torch.cat(columns, dim=1)).maximum(self._low).minimum(self._high)
        mem[OWN + "step"], mem[OWN + "prev_action"], mem[OWN + "action"] = step + 1, action, chosen
        if self._robot.end_effectors:  # which no deployable robot has
            return chosen, cast(FromMjData, self._sense).controls(inputs, chosen)
        return chosen, self._controls(chosen)

    def _network(self, inputs: Tensor) -> Tensor:
        actor = self._actor
        x = ((inputs - beside(inputs, actor.mean)) / beside(inputs, actor.scale)).clamp(-CLIP_OBS, CLIP_OBS)
        for index, (weight, bias) in enumerate(actor.layers):
            x = torch.addmm(beside(x, bias), x.tanh() if index else x, beside(x, weight.T))
        return x + inputs[:, -len(self._low) :] if actor.residual else x

    def _controls(self, action: Tensor) -> Tensor:
        rows = [(a.offset, a.scale, a.negative_scale or a.scale) for a in self._robot.actuators]
        offset, above, below = beside(action, np.array(rows, float).T)
        return offset + torch.where(action < 0, below, above) * action


def _copysign(graph: Any, size: Any, sign: Any) -> Any:
    negative = graph.op("Less", sign, graph.op("Constant", value_t=torch.tensor(0.0)))
    size = graph.op("Abs", size)
    return graph.op("Where", negative, graph.op("Neg", size), size)


MISSING_OPERATORS: dict[str, Callable[..., Any]] = {
    "aten::__ior_": lambda graph, a, b: graph.op("Or", a, b),
    "aten::__iand_": lambda graph, a, b: graph.op("And", a, b),
    "aten::copysign": _copysign,
    "aten::rad2deg": lambda graph, a: graph.op(
        "Mul", a, graph.op("Constant", value_t=torch.tensor(180 / math.pi))
    ),
    "aten::deg2rad": lambda graph, a: graph.op(
        "Mul", a, graph.op("Constant", value_t=torch.tensor(math.pi / 180))
    ),
}
"""Common in rewards, and not in torch's exporter."""


def trace(
    loaded: LoadedModel, checkpoint: Checkpoint, reward: str | None, sense: FromMjData | FromSensors
) -> tuple[onnx.ModelProto, int]:
    """The graph, and the size of its memory. It has only the inputs that the policy needs."""
    policy, names = _WholePolicy(loaded, checkpoint, reward, sense), list(sense.examples)

    def forward(memory: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
        mem = template.unpacked(memory)
        return (*policy.step(dict(zip(names, values, strict=True)), mem), mem.packed(template))

    with branchless(), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        template = Memory(1)
        file: Any = io.BytesIO()
        for _ in range(3):  # to meet every name that it keeps
            policy.step(sense.examples, template)
        memory = torch.zeros_like(template.packed(template))
        vars(policy)["forward"] = forward
        for name, operator in MISSING_OPERATORS.items():
            torch.onnx.register_custom_op_symbolic(name, operator, OPSET)
        options: dict[str, Any] = {
            "input_names": ["memory", *names],
            "output_names": OUTPUTS,
            "dynamo": False,
        }
        try:
            torch.onnx.export(
                policy, (memory, *sense.examples.values()), file, opset_version=OPSET, **options
            )
        except RuntimeError as error:
            raise Untraceable(
                f"ONNX cannot express its code: {str(error).splitlines()[0].rstrip('.')}."
            ) from error
    return _without_boolean_where(onnx.load_from_string(file.getvalue())), memory.shape[1]


def _without_boolean_where(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime has no such kernel."""
    typed, make = onnx.shape_inference.infer_shapes(model).graph.value_info, onnx.helper.make_node
    bools, nodes = {v.name for v in typed if v.type.tensor_type.elem_type == onnx.TensorProto.BOOL}, []
    for node in model.graph.node:
        if node.op_type == "Where" and (out := node.output[0]) in bools:
            when, yes, no = node.input
            nodes += [make("And", [when, yes], [f"{out} yes"]), make("Not", [when], [f"{out} else"])]
            nodes += [
                make("And", [f"{out} else", no], [f"{out} no"]),
                make("Or", [f"{out} yes", f"{out} no"], [out]),
            ]
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
