"""Stable-Baselines3's `VecNormalize`, in torch."""

import numpy as np
import torch
from torch import Tensor

from p2p.training.checkpoint import CLIP_OBS, CLIP_REWARD, EPSILON


class RunningMoments:
    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.mean = torch.zeros(shape, dtype=torch.float64, device=device)
        self.var, self.count = torch.ones_like(self.mean), 1e-4

    def arrays(self) -> dict[str, Tensor | float]:
        return dict(vars(self))

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.mean.copy_(torch.tensor(arrays["mean"]))
        self.var.copy_(torch.tensor(arrays["var"]))
        self.count = float(arrays["count"])


class Normaliser:
    def __init__(self, num_envs: int, spreads: Tensor) -> None:
        """Each input is brought to its spread, by way of the variance that is kept for it."""
        device, self._inflation = spreads.device, spreads.double() ** -2
        self.obs_rms, self.ret_rms = RunningMoments(spreads.shape, device), RunningMoments((), device)
        self.returns = torch.zeros(num_envs, dtype=torch.float64, device=device)

    def observe(self, observation: Tensor) -> Tensor:
        """Takes the batch into its moments, and returns it normalised."""
        moments, offsets = self.obs_rms, observation.double() - self.obs_rms.mean
        moments.count += len(observation)
        shift = offsets.sum(0).div_(moments.count)
        moments.var.lerp_((offsets * offsets).mean(0).mul_(self._inflation), len(observation) / moments.count)
        moments.var.addcmul_(shift, shift * self._inflation, value=-1)
        moments.mean += shift
        return self.normalised(observation)

    def normalised(self, observation: Tensor) -> Tensor:
        scale = (self.obs_rms.var + EPSILON).rsqrt_().float()
        return (observation - self.obs_rms.mean.float()).mul_(scale).clamp_(-CLIP_OBS, CLIP_OBS)

    def rewards(self, rewards: Tensor, dones: Tensor, gamma: float) -> Tensor:
        """A rollout's, (steps, N). Each is divided by the spread of the discounted returns up to its step."""
        moments, returns = self.ret_rms, rewards.double()
        for paid, going in zip(returns, ~dones, strict=True):
            self.returns = paid.add_(self.returns, alpha=gamma) * going
        counts = moments.count + torch.full_like(returns[:, 0], returns.shape[1]).cumsum(0)
        offsets = returns - moments.mean
        shifts = offsets.sum(1).cumsum(0) / counts
        variances = (
            moments.count * moments.var + offsets.square().sum(1).cumsum(0)
        ) / counts - shifts.square()
        moments.mean, moments.var = moments.mean + shifts[-1], variances[-1]
        moments.count += rewards.numel()
        return (rewards * (variances + EPSILON).rsqrt().float()[:, None]).clamp(-CLIP_REWARD, CLIP_REWARD)
