"""Stable-Baselines3's PPO with its two hot loops rewritten for small nets and many environments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from p2p.training.presets import PPOSettings
from p2p.training.update import LOG_SQRT_2PI, Gradient


def sb3_arguments(settings: PPOSettings) -> dict[str, Any]:
    """The keyword arguments of `PPO` for these settings."""
    elsewhere = {"n_envs", "log_std_init", "net_arch", "desired_kl", "device", "quick_physics"}
    arguments = settings.model_dump(exclude=elsewhere)
    arguments["batch_size"] = min(settings.batch_size, settings.steps_per_update)
    arguments["policy_kwargs"] = {
        "log_std_init": settings.log_std_init,
        "net_arch": list(settings.net_arch),
        "optimizer_kwargs": {"fused": True, "eps": 1e-5},
    }
    return arguments


class FastPPO(PPO):
    """For `MlpPolicy` with continuous actions, and the settings that `PPOSettings` has."""

    @torch.no_grad()
    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Only the actor runs per step. The critic then runs once, on everything."""
        assert isinstance(self.action_space, spaces.Box)
        nets, buffer, std = Gradient(self.policy), rollout_buffer, self.policy.log_std.exp()
        noise = torch.empty(n_rollout_steps, env.num_envs, len(std))
        timeouts, final_obs = [], []
        buffer.reset()
        callback.on_rollout_start()
        for step in range(n_rollout_steps):
            buffer.observations[step], buffer.episode_starts[step] = self._last_obs, self._last_episode_starts
            mean = nets.actor(torch.from_numpy(buffer.observations[step]))
            actions = buffer.actions[step] = torch.addcmul(mean, noise[step].normal_(), std).numpy()
            obs, rewards, dones, infos = env.step(
                np.clip(actions, self.action_space.low, self.action_space.high)
            )
            buffer.rewards[step] = rewards
            for index in np.flatnonzero(dones):
                if infos[index].get("TimeLimit.truncated"):
                    timeouts.append((step, index))
                    final_obs.append(infos[index]["terminal_observation"])
            self._last_obs, self._last_episode_starts = obs, dones  # type: ignore[assignment]
            self.num_timesteps += env.num_envs
            if not callback.on_step():
                return False

        def value(observations: Any) -> torch.Tensor:
            return nets.critic(torch.as_tensor(observations).flatten(0, -2)).flatten()

        if timeouts:
            buffer.rewards[tuple(np.array(timeouts).T)] += self.gamma * value(np.array(final_obs)).numpy()
        buffer.values[:] = value(buffer.observations).view(n_rollout_steps, -1).numpy()
        buffer.log_probs[:] = nets.log_prob(noise).numpy()
        buffer.pos, buffer.full = n_rollout_steps, True
        buffer.compute_returns_and_advantage(last_values=value(obs), dones=dones)
        callback.on_rollout_end()
        return True

    @torch.no_grad()
    def train(self) -> None:
        """On whichever device the policy is."""
        self._update_learning_rate(self.policy.optimizer)
        clip = self.clip_range(self._current_progress_remaining)  # type: ignore[operator]
        buffer, gradient = self.rollout_buffer, Gradient(self.policy)
        fields = (buffer.observations, buffer.actions, buffer.log_probs, buffer.advantages, buffer.returns)
        tensor = partial(torch.as_tensor, device=self.policy.log_std.device)
        obs, actions, *columns = (tensor(buffer.swap_and_flatten(field)) for field in fields)
        data = (obs, actions, *(column.flatten() for column in columns))
        parameters, too_far, value_losses = list(self.policy.parameters()), False, []
        policy_stats: list[torch.Tensor] = []
        for _ in range(self.n_epochs):
            order, epoch_start = tensor(np.random.permutation(len(obs))), len(policy_stats)
            shuffled = (field.index_select(0, order).split(self.batch_size) for field in data)
            for x, action, log_prob, advantage, target in zip(*shuffled, strict=True):
                policy_stats.append(gradient.of_policy(x, action, log_prob, advantage, clip, self.ent_coef))
                value_losses.append(gradient.of_value(x, target, self.vf_coef))
                if too_far := self.target_kl is not None and bool(policy_stats[-1][1] > 1.5 * self.target_kl):
                    break
                _clip_norm([parameter.grad for parameter in parameters], self.max_grad_norm)
                self.policy.optimizer.step()
            self._n_updates += 1
            if too_far:
                break
        stats, log_std = torch.stack(policy_stats), self.policy.log_std
        metrics: dict[str, Any] = {
            "policy_gradient_loss": stats[:, 0].mean(),
            "approx_kl": stats[epoch_start:, 1].mean(),
            "clip_fraction": stats[:, 2].mean(),
            "value_loss": torch.stack(value_losses).mean(),
            "entropy_loss": -(log_std + 0.5 + LOG_SQRT_2PI).sum(),
            "explained_variance": explained_variance(buffer.values.flatten(), buffer.returns.flatten()),
            "std": log_std.exp().mean(),
        }
        for name, metric in metrics.items():
            self.logger.record(f"train/{name}", float(metric))


def _clip_norm(grads: list[Any], limit: float) -> None:
    norm = float(torch.cat([grad.flatten() for grad in grads]).norm())
    if norm + 1e-6 > limit:
        torch._foreach_mul_(grads, limit / (norm + 1e-6))


WORTH_A_GPU_SECONDS = 0.15
"""A quicker update on the CPU could not win back the seconds that CUDA takes to start."""


class UpdateDevice:
    """Under "auto", it times two updates on each device, the first as a warm-up, and keeps the quicker."""

    def __init__(self, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError("device=cuda was set, but torch finds no GPU. Leave it at auto.")
        self._fixed = None if device == "auto" else device
        self.timings: dict[str, list[float]] = {"cpu": [], "cuda": []}

    def choose(self) -> str:
        if self._fixed:
            return self._fixed
        cpu, cuda = self.timings.values()
        if len(cpu) < 2 or cpu[1] < WORTH_A_GPU_SECONDS or not torch.cuda.is_available():
            return "cpu"
        return "cuda" if len(cuda) < 2 or cuda[1] < cpu[1] else "cpu"

    @contextmanager
    def update_of(self, policy: ActorCriticPolicy) -> Iterator[None]:
        device, started = self.choose(), time.perf_counter()
        _move(policy, device)
        yield
        _move(policy, "cpu")
        if len(self.timings[device]) < 2:
            self.timings[device].append(time.perf_counter() - started)


def _move(policy: ActorCriticPolicy, device: str) -> None:
    if policy.log_std.device.type != device:
        policy.to(device)
        for moments in policy.optimizer.state.values():
            moments.update({name: tensor.to(device) for name, tensor in moments.items()})
