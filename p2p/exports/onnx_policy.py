"""The policy as an ONNX graph: `obs` to `action`, with normalisation and action bounds inside."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from p2p.envs.rollout import action_bounds
from p2p.exports.policy import BestPolicy
from p2p.training.checkpoint import CLIP_OBS

BASE_ACTION = "base_action"
# Old enough for the runtimes on robots, and it has every operator needed.
OPSET, IR_VERSION = 13, 7


def write_onnx(best: BestPolicy, out: Path) -> None:
    actor, (low, high) = best.actor(), action_bounds(best.env.describe())
    steps: list[tuple] = [("Sub", actor.mean), ("Div", actor.scale), ("Clip", -CLIP_OBS, CLIP_OBS)]
    for weight, bias in actor.layers:
        steps += [("Gemm", weight.T, bias), ("Tanh",)]
    steps[-1:] = [*[("Add", BASE_ACTION)] * actor.residual, ("Max", low), ("Min", high)]
    values = ["obs", *(f"x{index}" for index in range(1, len(steps))), "action"]
    nodes, constants = [], []
    if actor.residual:
        constants.append(numpy_helper.from_array(np.arange(len(actor.mean))[-len(low) :], "last_inputs"))
        nodes.append(helper.make_node("Gather", ["obs", "last_inputs"], [BASE_ACTION], axis=1))
    for index, (operator, *operands) in enumerate(steps):
        names = [a if isinstance(a, str) else f"c{index}_{n}" for n, a in enumerate(operands)]
        nodes.append(helper.make_node(operator, [values[index], *names], [values[index + 1]]))
        constants += [
            numpy_helper.from_array(np.asarray(a, np.float32), name)
            for a, name in zip(operands, names, strict=True)
            if not isinstance(a, str)
        ]
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", len(actor.mean)])],
        [helper.make_tensor_value_info("action", TensorProto.FLOAT, ["batch", len(low)])],
        constants,
    )
    model = helper.make_model(
        graph, producer_name="p2p", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    helper.set_model_props(model, {"env": best.env.id, "inputs": json.dumps(best.inputs)})
    onnx.checker.check_model(model, full_check=True)
    out.write_bytes(model.SerializeToString())
