"""The policy as a Stable-Baselines3 zip that `PPO.load` opens without p2p."""

from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO

from p2p.envs.rollout import action_bounds
from p2p.exports.policy import BestPolicy
from p2p.training.ppo import sb3_arguments
from p2p.training.tensors import section


def write_sb3(best: BestPolicy, out: Path) -> None:
    """The normaliser is folded into the first layers, so there is no VecNormalize file to forget."""
    actor = best.actor()
    shell: gymnasium.Env = gymnasium.Env()
    shell.observation_space = spaces.Box(-np.inf, np.inf, actor.mean.shape, np.float64)
    shell.action_space = spaces.Box(*action_bounds(best.env.describe()))
    settings = best.checkpoint.header.ppo
    arguments = sb3_arguments(settings)
    arguments["n_steps"] = settings.steps_per_update  # for one environment
    model, weights = (
        PPO("MlpPolicy", shell, device="cpu", **arguments),
        section(best.checkpoint.arrays, "policy"),
    )
    for first in ("mlp_extractor.policy_net.0", "mlp_extractor.value_net.0"):
        weights[f"{first}.weight"] = best.widen(weights[f"{first}.weight"]) / actor.scale
        weights[f"{first}.bias"] = weights[f"{first}.bias"] - weights[f"{first}.weight"] @ actor.mean
    model.policy.load_state_dict({name: torch.from_numpy(array).float() for name, array in weights.items()})
    with out.open("wb") as file:
        model.save(file)
