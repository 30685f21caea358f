"""The networks of a chained trial, one for each stage, as one ordinary checkpoint. NumPy alone.

Each is a block of one wide network. Outside its stage, large weights on the `stage` input saturate its first
layer, so its output is a constant, which a gate unit cancels. The networks' own checkpoints are kept inside.
"""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from p2p.training.checkpoint import CLIP_OBS, EPSILON, Checkpoint, CheckpointHeader
from p2p.training.tensors import nest, section

SATURATED = 20.0
"""The tanh of this is 1 in float32."""
CONSTANT_BELOW = 1e-7
"""An input with less variance never changed in training, so its weights mean nothing."""

Layer = tuple[np.ndarray, np.ndarray]


def join(parts: Mapping[str, Checkpoint]) -> Checkpoint:
    """`parts` holds every stage's, by name, in the order of the `stage` input."""
    each = list(parts.values())
    first = each[0].header
    start = first.own_columns + sum([*first.inputs.values()][: [*first.inputs].index("stage")])
    one_hot = slice(start, start + len(each))
    # The one normaliser clips an input only where each of theirs would.
    means, scales = (np.array([getattr(part.actor(), name) for part in each]) for name in ("mean", "scale"))
    low, high = (means - CLIP_OBS * scales).min(0), (means + CLIP_OBS * scales).max(0)
    mean, scale = (low + high) / 2, (high - low) / (2 * CLIP_OBS)
    mean[one_hot], scale[one_hot] = 0.0, 1.0

    policy = {"log_std": np.mean([part.arrays["policy/log_std"] for part in each], axis=0)}
    for net, head in (("policy_net", "action_net"), ("value_net", "value_net")):
        names = [*(f"mlp_extractor.{net}.{2 * i}" for i in range(len(first.ppo.net_arch))), head]
        blocks = []
        for index, part in enumerate(each):
            layers = [(part.arrays[f"policy/{n}.weight"], part.arrays[f"policy/{n}.bias"]) for n in names]
            if head == "value_net":  # each critic learned on returns of its own scale
                unit = np.sqrt(part.arrays["ret_rms/var"] + EPSILON)
                layers[-1] = unit * layers[-1][0], unit * layers[-1][1]
            layers[0] = _renormalised(layers[0], part, mean, scale, one_hot, index)
            blocks.append(_gated(layers, one_hot, index))
        for name, (weight, bias) in zip(names, _side_by_side(blocks), strict=True):
            policy |= {f"{name}.weight": weight.astype(np.float32), f"{name}.bias": bias.astype(np.float32)}

    headers = json.dumps({name: part.header.model_dump() for name, part in parts.items()})
    arrays = nest(
        policy=policy,
        obs_rms={"mean": mean, "var": np.square(scale) - EPSILON},
        ret_rms={"var": 1.0},
        controller=section(each[0].arrays, "controller"),
        stages={"headers": np.frombuffer(headers.encode(), np.uint8)},
        **{f"stages/{index}": part.arrays for index, part in enumerate(each)},
    )
    totals = {name: sum(getattr(part.header, name) for part in each) for name in ("steps", "seconds")}
    ppo = first.ppo.changed({"net_arch": joined_widths(first.ppo.net_arch, len(each))})
    return Checkpoint(first.model_copy(update=totals | {"ppo": ppo}), arrays)


def joined_widths(net_arch: Sequence[int], stages: int) -> list[int]:
    return [stages * (width + 1) for width in net_arch]


def parts_of(checkpoint: Checkpoint) -> dict[str, Checkpoint]:
    """What `join` was given. Empty for any other checkpoint."""
    if "stages/headers" not in checkpoint.arrays:
        return {}
    headers = json.loads(checkpoint.arrays["stages/headers"].tobytes())
    return {
        name: Checkpoint(CheckpointHeader(**header), section(checkpoint.arrays, f"stages/{index}"))
        for index, (name, header) in enumerate(headers.items())
    }


def _renormalised(
    layer: Layer, part: Checkpoint, mean: np.ndarray, scale: np.ndarray, one_hot: slice, index: int
) -> Layer:
    """For inputs with that mean and scale. In its own stage the one-hot is a constant: it joins the bias."""
    own, (weight, bias) = part.actor(), layer
    factor, offset = scale / own.scale, (mean - own.mean) / own.scale
    factor[one_hot] = 0
    offset[one_hot.start + index] += 1 / own.scale[one_hot.start + index]
    offset[one_hot] = offset[one_hot].clip(-CLIP_OBS, CLIP_OBS)
    weight = weight * (part.arrays["obs_rms/var"] > CONSTANT_BELOW)
    return weight * factor, bias + weight @ offset


def _gated(layers: list[Layer], one_hot: slice, index: int) -> list[Layer]:
    """The same function in that stage, and 0 in any other. Each hidden layer gains a unit: 1 in those."""
    (weight, bias), *hidden, (last, last_bias) = layers
    weight, bias = np.vstack([weight, 0 * weight[:1]]), np.append(bias, 0)
    others = np.delete(np.arange(one_hot.start, one_hot.stop), index)
    weight[:, others] = (CLIP_OBS * np.abs(weight).sum(1) + np.abs(bias) + SATURATED)[:, None]
    gated, idle = [(weight, bias)], np.ones(len(bias) - 1)
    for weight, bias in hidden:
        gated.append((_block_diag(weight, SATURATED), np.append(bias, 0)))
        idle = np.tanh(weight @ idle + bias)
    return [*gated, (np.column_stack([last, -(last @ idle + last_bias)]), last_bias)]


def _side_by_side(networks: list[list[Layer]]) -> list[Layer]:
    """One network whose output is the sum of theirs."""
    first, *hidden, last = (tuple(zip(*layers, strict=True)) for layers in zip(*networks, strict=True))
    return [
        (np.vstack(first[0]), np.concatenate(first[1])),
        *((_block_diag(*weights), np.concatenate(biases)) for weights, biases in hidden),
        (np.hstack(last[0]), np.sum(last[1], axis=0)),
    ]


def _block_diag(*blocks: np.ndarray | float) -> np.ndarray:
    from scipy.linalg import block_diag  # every session imports this file, and few join a chain

    return block_diag(*blocks)
