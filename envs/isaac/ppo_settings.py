"""Reads a task's own PPO settings, from whichever library it has a configuration for."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import torch

from p2p.envs.isaac.loader import configure
from p2p.envs.isaac.tasks import GPU_MB_PER_ENV, MOST_ENVS, TaskOptions
from p2p.envs.robot import Agent

CPU_FREEDOMS = 4096
"""On a CPU, about this many degrees of freedom in all cost twice the fixed overhead of a step."""

# Those of NVIDIA's locomotion tasks, for a task that has none.
_USUAL: dict[str, Any] = {
    **{"n_steps": 24, "minibatches": 4, "n_epochs": 5, "learning_rate": 1e-3, "desired_kl": 0.01},
    **{"gamma": 0.99, "gae_lambda": 0.95, "clip_range": 0.2, "ent_coef": 0.005, "vf_coef": 1.0},
    **{"max_grad_norm": 1.0, "std": 1.0, "net_arch": (128, 128, 128)},
}


def _rsl_rl(cfg: Any, envs: int) -> dict[str, Any]:
    ppo, actor = cfg["algorithm"], cfg["actor"] if isinstance(cfg.get("actor"), dict) else cfg["policy"]
    names = {"minibatches": "num_mini_batches", "n_epochs": "num_learning_epochs", "gae_lambda": "lam"}
    names |= {"clip_range": "clip_param", "ent_coef": "entropy_coef", "vf_coef": "value_loss_coef"}
    return _renamed(ppo, names) | {
        "n_steps": cfg["num_steps_per_env"],
        "desired_kl": ppo["desired_kl"] if ppo["schedule"] == "adaptive" else None,
        "std": (actor.get("distribution_cfg") or {}).get("init_std", actor.get("init_noise_std", 1.0)),
        "net_arch": actor.get("hidden_dims") or actor["actor_hidden_dims"],
    }


def _rl_games(cfg: Any, envs: int) -> dict[str, Any]:
    ppo, network = cfg["params"]["config"], cfg["params"]["network"]
    names = {"n_steps": "horizon_length", "n_epochs": "mini_epochs", "gae_lambda": "tau"}
    names |= {"clip_range": "e_clip", "ent_coef": "entropy_coef", "max_grad_norm": "grad_norm"}
    return _renamed(ppo, names) | {
        "minibatches": envs * ppo["horizon_length"] // ppo["minibatch_size"],
        "desired_kl": ppo["kl_threshold"] if ppo.get("lr_schedule") == "adaptive" else None,
        "vf_coef": ppo["critic_coef"] / 2,  # it halves the value loss
        "std": math.exp(network["space"]["continuous"]["sigma_init"]["val"]),
        "net_arch": network["mlp"]["units"],
    }


def _skrl(cfg: Any, envs: int) -> dict[str, Any]:
    ppo, policy = cfg["agent"], cfg["models"]["policy"]
    names = {"n_steps": "rollouts", "minibatches": "mini_batches", "n_epochs": "learning_epochs"}
    names |= {"gamma": "discount_factor", "gae_lambda": "lambda", "clip_range": "ratio_clip"}
    names |= {
        "ent_coef": "entropy_loss_scale",
        "vf_coef": "value_loss_scale",
        "max_grad_norm": "grad_norm_clip",
    }
    return _renamed(ppo, names) | {
        "desired_kl": (ppo.get("learning_rate_scheduler_kwargs") or {}).get("kl_threshold"),
        "std": math.exp(policy["initial_log_std"]),
        "net_arch": policy["network"][-1]["layers"],
    }


def _sb3(cfg: Any, envs: int) -> dict[str, Any]:
    policy = cfg.get("policy_kwargs", {})
    widths = policy.get("net_arch", (64, 64))
    return _renamed(cfg, {}) | {
        "minibatches": cfg.get("n_minibatches") or envs * cfg["n_steps"] // cfg["batch_size"],
        "desired_kl": None,
        "std": math.exp(policy.get("log_std_init", 0)),
        "net_arch": widths["pi"] if isinstance(widths, dict) else widths,
    }


def _renamed(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {ours: values[names.get(ours, ours)] for ours in _USUAL if names.get(ours, ours) in values}


# Isaac Lab's own benchmarks use the first.
READERS: dict[str, Callable[[Any, int], dict[str, Any]]] = {
    "rsl_rl": _rsl_rl,
    "rl_games": _rl_games,
    "skrl": _skrl,
    "sb3": _sb3,
}


def own_settings(id: str, kwargs: Mapping[str, Any], library: str | None = None) -> tuple[str, int, Any]:
    """The library, the number of envs that its configuration is meant for, and that configuration."""
    offered = [name for name in READERS if f"{name}_cfg_entry_point" in gymnasium.spec(id).kwargs]
    library = library or next(iter(offered), "")
    cfg, agent = configure(id, kwargs, f"{library}_cfg_entry_point" if library else None)
    return library, cfg.scene.num_envs, agent.to_dict() if hasattr(agent, "to_dict") else agent or {}


def observation_groups(cfg: Mapping[str, Any]) -> list[str]:
    groups = cfg["obs_groups"] if isinstance(cfg.get("obs_groups"), dict) else {}
    return list(groups.get("actor") or groups.get("policy") or ["policy"])


def read_agent(library: str, own_envs: int, cfg: Any, kwargs: Mapping[str, Any], freedoms: int) -> Agent:
    values = _USUAL | (READERS[library](cfg, own_envs) if library else {})
    values |= {
        # YAML reads 5e-4 as text, and SB3's configurations may name a schedule before it.
        "learning_rate": float(str(values["learning_rate"]).removeprefix("lin_")),
        "minibatches": max(values["minibatches"], 1),
        "net_arch": tuple(values["net_arch"]),
    }
    if torch.cuda.is_available():
        device, room = "cuda", torch.cuda.get_device_properties(0).total_memory / 2**20 / 4 / GPU_MB_PER_ENV
    else:
        device, room = "cpu", min(max(CPU_FREEDOMS / freedoms, 64), 512)
    fitted = TaskOptions.of(kwargs).num_envs or min(own_envs, 2 ** int(math.log2(room)), MOST_ENVS)
    return Agent(library, own_envs, fitted, device, **values)
