"""The policy as a Stable-Baselines3 zip that `PPO.load` opens without p2p."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from torch.nn import Sequential

from p2p.envs.rollout import action_bounds
from p2p.exports.policy import BestPolicy
from p2p.training.checkpoint import CLIP_OBS, Actor
from p2p.training.presets import sb3_arguments
from p2p.training.tensors import section

NEAR_ZERO = 2.0**-13
"""At this scale tanh is the identity, to float32's precision."""


def write_sb3(best: BestPolicy, out: Path) -> None:
    """The normaliser is the policy's features extractor, so there is no VecNormalize file to forget."""
    actor, settings = best.actor(), best.checkpoint.header.ppo
    size, bounds = len(actor.mean), action_bounds(best.env.describe())
    shell: gymnasium.Env = gymnasium.Env()
    shell.observation_space = spaces.Box(
        -np.inf, np.inf, (size,), np.float32 if best.needs_script else np.float64
    )
    shell.action_space = spaces.Box(*bounds)
    weights = section(best.checkpoint.arrays, "policy")
    for first in ("mlp_extractor.policy_net.0.weight", "mlp_extractor.value_net.0.weight"):
        weights[first] = best.widen(weights[first])[:, :size]  # privileged inputs read as their means
    features = np.diag(1 / actor.scale), -actor.mean / actor.scale
    arguments = sb3_arguments(settings)
    arguments["n_steps"] = settings.steps_per_update  # for one environment
    if controller := best.checkpoint.controller():
        limit, width = np.abs(bounds).max(0), max(settings.net_arch) + len(controller.scale)
        # In units of the action limit, it stays inside the normaliser's clip.
        base = np.eye(size)[-len(limit) :] / limit[:, None]
        features = np.vstack([features[0], base]), np.pad(features[1], (0, len(limit)))
        weights = _with_residual(weights, actor, limit, width)
        weights["log_std"] = weights["log_std"] + np.log(controller.scale)
        scales = np.where(np.arange(width) < width - len(limit), 1, NEAR_ZERO)
        activation = Sequential(_linear(np.diag(scales)), torch.nn.Tanh(), _linear(np.diag(1 / scales)))
        arguments["policy_kwargs"] |= {
            "net_arch": [width] * len(settings.net_arch),
            "activation_fn": partial({0: activation}.get, 0),
        }
    normaliser: Any = Sequential(_linear(*features), torch.nn.Hardtanh(-CLIP_OBS, CLIP_OBS))
    normaliser.features_dim = len(features[0])
    # SB3 calls this with the observation space. A class of ours would be pickled as bytecode, which only
    # this version of Python could load, so it is built from the standard library and torch alone.
    arguments["policy_kwargs"] |= {
        "features_extractor_class": partial({0: normaliser}.get, 0),
        "ortho_init": False,  # or SB3 would overwrite the fixed layers
    }
    model = PPO("MlpPolicy", shell, device="cpu", **arguments)
    trained = {name: torch.from_numpy(array).float() for name, array in weights.items()}
    model.policy.load_state_dict(model.policy.state_dict() | trained)
    with out.open("wb") as file:
        model.save(file)


def _linear(weight: np.ndarray, bias: np.ndarray | float = 0.0) -> torch.nn.Linear:
    """A fixed layer, which `learn` leaves alone."""
    layer = torch.nn.Linear(*weight.shape[::-1]).requires_grad_(False)
    layer.weight[:], layer.bias[:] = torch.as_tensor(weight), torch.as_tensor(bias)
    return layer


def _with_residual(
    weights: dict[str, np.ndarray], actor: Actor, limit: np.ndarray, width: int
) -> dict[str, np.ndarray]:
    """SB3's MLP has no skip connection, so each layer's last units carry the controller's action.

    One activation serves every layer and keeps those units linear, so all are padded to one `width`.
    """
    count, depth = len(limit), len(actor.layers) - 1
    weights = weights | dict(zip(("action_net.weight", "action_net.bias"), actor.layers[-1], strict=True))
    for network, head in (("policy_net", "action_net"), ("value_net", "value_net")):
        columns = len(actor.mean) + count
        for name in [*(f"mlp_extractor.{network}.{2 * i}" for i in range(depth)), head]:
            weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            more = (0, 0 if name == head else width - len(bias))
            weight, columns = np.pad(weight, (more, (0, columns - weight.shape[1]))), width
            if network == "policy_net":
                weight[-count:, -count:] = np.diag(limit) if name == head else np.eye(count)
            weights |= {f"{name}.weight": weight, f"{name}.bias": np.pad(bias, more)}
    return weights
