"""The policy as a Stable-Baselines3 zip that `PPO.load` opens without p2p."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO

from p2p.envs.rollout import action_bounds
from p2p.exports.policy import BestPolicy
from p2p.training.checkpoint import CLIP_OBS
from p2p.training.ppo import sb3_arguments
from p2p.training.tensors import section


def write_sb3(best: BestPolicy, out: Path) -> None:
    """The normaliser is the policy's features extractor, so there is no VecNormalize file to forget."""
    actor, settings = best.actor(), best.checkpoint.header.ppo
    size = len(actor.mean)
    shell: gymnasium.Env = gymnasium.Env()
    shell.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)
    shell.action_space = spaces.Box(*action_bounds(best.env.describe()))
    normaliser: Any = torch.nn.Sequential(torch.nn.Linear(size, size), torch.nn.Hardtanh(-CLIP_OBS, CLIP_OBS))
    normaliser.features_dim = size
    arguments = sb3_arguments(settings)
    arguments["n_steps"] = settings.steps_per_update  # for one environment
    # SB3 calls this with the observation space. A class of ours would be pickled as bytecode, which only
    # this version of Python could load, so it is built from the standard library and torch alone.
    arguments["policy_kwargs"]["features_extractor_class"] = partial(
        {0: normaliser.requires_grad_(False)}.get, 0
    )
    model = PPO("MlpPolicy", shell, device="cpu", **arguments)
    weights = section(best.checkpoint.arrays, "policy")
    for first in ("mlp_extractor.policy_net.0.weight", "mlp_extractor.value_net.0.weight"):
        weights[first] = best.widen(weights[first])
    for shared in ("features_extractor.0", "pi_features_extractor.0", "vf_features_extractor.0"):
        weights |= {f"{shared}.weight": np.diag(1 / actor.scale), f"{shared}.bias": -actor.mean / actor.scale}
    model.policy.load_state_dict({name: torch.from_numpy(array).float() for name, array in weights.items()})
    with out.open("wb") as file:
        model.save(file)
