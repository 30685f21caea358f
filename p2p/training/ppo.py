"""PPO as Stable-Baselines3 has it, for small nets and many environments, on the environment's device.

It departs in one thing. An episode that times out is valued by its last observation and not by the one after,
as in rsl_rl, which saves observing every environment twice.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from p2p.training.checkpoint import PRIVILEGED
from p2p.training.network import LOG_SQRT_2PI, ActorCritic, Adam
from p2p.training.normaliser import Normaliser
from p2p.training.presets import PPOSettings
from p2p.training.vec_env import BatchVecEnv

WORTH_A_GPU_SECONDS = 0.15
"""A quicker update on the CPU could not win back the seconds that CUDA takes to start."""


@dataclass
class RolloutBuffer:
    """Each is (steps, envs, ...). Observations and rewards are normalised."""

    observations: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor
    dones: Tensor
    values: Tensor
    last_values: Tensor
    """(envs,), after the last step."""

    def estimate_advantages(self, gamma: float, gae_lambda: float) -> None:
        carried = gamma * ~self.dones
        self.advantages = (
            self.rewards + carried * torch.cat([self.values[1:], self.last_values[None]]) - self.values
        )
        for step in reversed(range(len(carried) - 1)):
            self.advantages[step].addcmul_(carried[step], self.advantages[step + 1], value=gae_lambda)
        self.returns = self.advantages + self.values


class PPO:
    def __init__(self, env: BatchVecEnv, settings: PPOSettings) -> None:
        self.env, self.settings, self.gamma, self.gae_lambda = (
            env,
            settings,
            settings.gamma,
            settings.gae_lambda,
        )
        self.network = ActorCritic(
            env.num_inputs,
            len(env.bounds[0]),
            settings.net_arch,
            settings.log_std_init,
            env.input_sizes.get(PRIVILEGED, 0),
        )
        self.network.move_to(env.device)
        self.optimizer, self.normaliser = (
            Adam(self.network),
            Normaliser(env.num_envs, env.input_spreads()),
        )
        self.generator = torch.Generator(env.device)
        self.reset()

    def reset(self) -> None:
        self.observation = self.normaliser.observe(self.env.reset())
        self.normaliser.returns.zero_()

    def collect(self, on_step: Callable[[], None] = lambda: None) -> RolloutBuffer:
        """Only the actor runs per step. The critic then runs once, on everything."""
        env, network, steps = self.env, self.network, []
        shape = (self.settings.n_steps, env.num_envs, len(network.log_std))
        noise = torch.randn(shape, generator=self.generator, device=env.device)
        for offset in noise * network.log_std.exp():
            action = network.actor(self.observation).add_(offset)
            observation, *outcome = env.step(action.clamp(*env.bounds))
            steps.append((self.observation, action, *outcome))
            self.observation = self.normaliser.observe(observation)
            on_step()
        observations, actions, rewards, dones, timed_out = map(torch.stack, zip(*steps, strict=True))
        values = network.critic(observations.flatten(0, 1)).view_as(rewards)
        rewards = self.normaliser.rewards(rewards, dones, self.gamma) + self.gamma * values * timed_out
        last_values = network.critic(self.observation)[:, 0]
        buffer = RolloutBuffer(
            observations, actions, network.log_prob(noise), rewards, dones, values, last_values
        )
        buffer.estimate_advantages(self.gamma, self.gae_lambda)
        return buffer

    def _triples(self, buffer: RolloutBuffer, count: int) -> Tensor:
        """Observations three steps in a row. Where an episode ended among them, all are the middle one."""
        steps, envs = buffer.dones.shape
        rows = torch.randint(
            envs, envs * max(steps - 1, 2), (count,), generator=self.generator, device=self.env.device
        )
        dones = buffer.dones.flatten()
        apart = envs * (~(dones[rows - envs] | dones[rows]) & (steps > 2))
        picked = buffer.observations.flatten(0, 1)[torch.stack([rows - apart, rows, rows + apart])]
        return picked.to(self.network.flat.device)

    def learn(self, buffer: RolloutBuffer, rate: float) -> dict[str, float]:
        """On whichever device the network is. Only `target_kl` makes it wait for that before the end."""
        network, settings, device = self.network, self.settings, self.network.flat.device
        fields = (buffer.observations, buffer.actions, buffer.log_probs, buffer.advantages, buffer.returns)
        data = [field.flatten(0, 1).to(device) for field in fields]
        too_far, value_losses = False, []
        policy_stats: list[Tensor] = []
        for _ in range(settings.n_epochs):
            order = torch.randperm(len(data[0]), generator=self.generator, device=self.env.device).to(device)
            epoch_start = len(policy_stats)
            shuffled = (field.index_select(0, order).split(settings.batch_size) for field in data)
            for x, *sample, target in zip(*shuffled, strict=True):
                action, log_prob, advantage = sample
                policy_stats.append(
                    network.policy_gradient(
                        x, action, log_prob, advantage, settings.clip_range, settings.ent_coef
                    )
                )
                if settings.smoothness:
                    network.add_smoothness_gradient(
                        self._triples(buffer, len(x) // 4 + 1), settings.smoothness
                    )
                value_losses.append(network.value_gradient(x, target, settings.vf_coef))
                if too_far := bool(settings.target_kl and policy_stats[-1][1] > 1.5 * settings.target_kl):
                    break
                self.optimizer.step(rate, settings.max_grad_norm)
            if too_far:
                break
        stats, (advantages, returns) = torch.stack(policy_stats), data[-2:]
        metrics = {
            "policy_gradient_loss": stats[:, 0].mean(),
            "approx_kl": stats[epoch_start:, 1].mean(),
            "clip_fraction": stats[:, 2].mean(),
            "value_loss": torch.stack(value_losses).mean(),
            "entropy_loss": -(network.log_std + 0.5 + LOG_SQRT_2PI).sum(),
            "explained_variance": 1 - advantages.var() / returns.var(),
            "std": network.log_std.exp().mean(),
        }
        return dict(zip(metrics, torch.stack([*metrics.values()]).tolist(), strict=True)) | {
            "learning_rate": rate
        }


class UpdateDevice:
    """Where the update runs if the physics is on the CPU.

    Under "auto", it times two updates on each device, the first as a warm-up, and keeps the quicker.
    """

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
    def update_of(self, network: ActorCritic) -> Iterator[None]:
        if network.flat.device.type != "cpu":  # it is beside the physics
            yield
            return
        device, started = self.choose(), time.perf_counter()
        network.move_to(device)
        yield
        network.move_to("cpu")
        if len(self.timings[device]) < 2:
            self.timings[device].append(time.perf_counter() - started)
