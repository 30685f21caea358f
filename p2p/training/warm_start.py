"""Starts a trial from the actor of an earlier one, whose reward and inputs may have been different."""

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from p2p.training.checkpoint import Checkpoint, CheckpointHeader
from p2p.training.tensors import section

# A converged policy hardly explores. It restarts no further than this below the preset's log std.
LEAST_EXPLORATION = 0.7
# The old normaliser weighs as much as this many samples: enough to keep the actor's inputs steady.
NORMALISER_COUNT = 50_000.0


def columns(header: CheckpointHeader) -> list[tuple[str, int]]:
    """A name for each of the policy's inputs."""
    groups = [("", header.own_columns), *header.inputs.items()]
    return [(name, index) for name, width in groups for index in range(width)]


def inherit(
    parent: Checkpoint, header: CheckpointHeader, policy: ActorCriticPolicy, normaliser: VecNormalize
) -> None:
    """Inputs are matched by name: a new one starts with no weight, and a dropped one reads as its mean.

    The critic's last layer stays fresh, because it predicted the returns of another reward.
    """
    old = {column: index for index, column in enumerate(columns(parent.header))}
    pairs = [(index, old[column]) for index, column in enumerate(columns(header)) if column in old]
    here, there = (list(side) for side in zip(*pairs, strict=True))
    weights = policy.state_dict()
    for name, array in section(parent.arrays, "policy").items():
        if name.endswith("_net.0.weight"):
            weights[name].zero_()[:, here] = torch.from_numpy(array[:, there])
        elif name == "log_std":
            weights[name].copy_(
                torch.from_numpy(np.maximum(array, header.ppo.log_std_init - LEAST_EXPLORATION))
            )
        elif not name.startswith("value_net"):
            weights[name].copy_(torch.from_numpy(array))
    moments = normaliser.obs_rms
    assert isinstance(moments, RunningMeanStd)
    moments.mean[:], moments.var[:], moments.count = 0.0, 1.0, NORMALISER_COUNT
    moments.mean[here] = parent.arrays["obs_rms/mean"][there]
    moments.var[here] = parent.arrays["obs_rms/var"][there]
