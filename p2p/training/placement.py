"""Chooses where a PPO update runs. Rollouts stay on the CPU, beside the physics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from stable_baselines3.common.policies import ActorCriticPolicy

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
