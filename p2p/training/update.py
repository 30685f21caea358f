"""PPO's minibatch gradient for Stable-Baselines3's Gaussian MLP policy, derived by hand.

For nets this small, autograd's bookkeeping costs as much as the arithmetic. A test holds the
result to Stable-Baselines3's own.
"""

import math

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
MINUS_ONE = torch.tensor(-1.0)


class Network:
    """Linear layers with tanh between them."""

    def __init__(self, hidden: nn.Sequential, head: nn.Module) -> None:
        self.layers = [layer for layer in (*hidden, head) if isinstance(layer, nn.Linear)]
        self._inputs: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        self._inputs = [x]
        for layer in self.layers[:-1]:
            # tanh(z) = 2 sigmoid(2z) - 1, and torch's sigmoid is three times quicker than its tanh.
            doubled = torch.addmm(layer.bias, self._inputs[-1], layer.weight.T, beta=2, alpha=2)
            self._inputs.append(torch.add(MINUS_ONE, doubled.sigmoid_(), alpha=2, out=doubled))
        return torch.addmm(self.layers[-1].bias, self._inputs[-1], self.layers[-1].weight.T)

    def backward(self, grad: Tensor) -> None:
        """Set each parameter's `.grad` from the gradient of the last call's output."""
        for layer, x in zip(reversed(self.layers), reversed(self._inputs), strict=True):
            layer.weight.grad, layer.bias.grad = grad.T @ x, grad.sum(0)
            if layer is not self.layers[0]:
                grad = torch.ops.aten.tanh_backward(grad @ layer.weight, x)


class Gradient:
    """Call under `torch.no_grad()`."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self.actor = Network(policy.mlp_extractor.policy_net, policy.action_net)
        self.critic = Network(policy.mlp_extractor.value_net, policy.value_net)
        self.log_std = policy.log_std

    def log_prob(self, noise: Tensor) -> Tensor:
        """Of actions that lie `noise` standard deviations from the mean."""
        return -0.5 * noise.square().sum(-1) - (self.log_std + LOG_SQRT_2PI).sum()

    def of_policy(
        self,
        obs: Tensor,
        actions: Tensor,
        old_log_prob: Tensor,
        advantages: Tensor,
        clip: float,
        ent_coef: float,
    ) -> Tensor:
        """Returns the loss, the approximate KL and the clip fraction."""
        if len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        inverse_std = (-self.log_std).exp()
        noise = (actions - self.actor(obs)) * inverse_std
        log_ratio = self.log_prob(noise) - old_log_prob
        ratio = log_ratio.exp()
        plain, clipped = advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)
        by_log_prob = (plain * (plain <= clipped) / -len(obs)).unsqueeze(1)
        by_noise = by_log_prob * noise
        self.actor.backward(by_noise * inverse_std)
        self.log_std.grad = (by_noise * noise).sum(0) - by_log_prob.sum() - ent_coef
        return torch.stack(
            [-torch.min(plain, clipped), ratio - 1 - log_ratio, (ratio - 1).abs() > clip]
        ).mean(1)

    def of_value(self, obs: Tensor, returns: Tensor, vf_coef: float) -> Tensor:
        """Returns the loss."""
        error = self.critic(obs) - returns.unsqueeze(1)
        self.critic.backward(error * (2 * vf_coef / len(obs)))
        return error.square().mean()
