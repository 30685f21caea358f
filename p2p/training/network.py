"""Stable-Baselines3's Gaussian MLP policy, with PPO's gradient derived by hand, and its optimizer.

For nets this small, autograd's bookkeeping costs as much as the arithmetic. A test holds the results to
Stable-Baselines3's own. Weights have its names and order, and are views of one tensor.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor
from torch.optim.adam import adam

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
HIDDEN = {"actor": "mlp_extractor.policy_net", "critic": "mlp_extractor.value_net"}
HEADS = {"actor": "action_net", "critic": "value_net"}
GAINS = {"action_net.weight": 0.01, "value_net.weight": 1.0}
"""Of the orthogonal initialisation. Hidden layers have √2."""
MOST_THREADS = 4
"""The networks are too small to share among more."""


@contextmanager
def quick_products(threads: int) -> Iterator[None]:
    """For matrix products on the CPU.

    MKL leaves AVX-512 unused on AMD's cores, where oneDNN is twice as quick. This switch is the way to it.
    It costs no precision on a core without AMX, for which oneDNN keeps to its single-precision kernels.
    """
    core, matmul = torch.cpu.get_capabilities(), torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    precision = matmul.fp32_precision
    if core.get("avx512_bf16") and not core.get("amx_bf16"):
        matmul.fp32_precision = "bf16"
    torch.set_num_threads(min(threads, MOST_THREADS))
    try:
        yield
    finally:
        matmul.fp32_precision = precision
        torch.set_num_threads(1)


class Mlp:
    """Linear layers with tanh between them."""

    def __init__(self, names: list[str], weights: dict[str, Tensor], grads: dict[str, Tensor]) -> None:
        self._layers, self._grads = (
            [(table[f"{name}.weight"], table[f"{name}.bias"]) for name in names] for table in (weights, grads)
        )
        self._minus_one = weights["log_std"].new_full((), -1.0)
        self._inputs: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        self._inputs = [x]
        for weight, bias in self._layers[:-1]:
            # tanh(z) = 2 sigmoid(2z) - 1, and torch's sigmoid is several times quicker than its tanh.
            doubled = torch.addmm(bias, self._inputs[-1], weight.T, beta=2, alpha=2)
            self._inputs.append(torch.add(self._minus_one, doubled.sigmoid_(), alpha=2, out=doubled))
        weight, bias = self._layers[-1]
        return torch.addmm(bias, self._inputs[-1], weight.T)

    def backward(self, grad: Tensor) -> None:
        """Sets its weights' gradients, from that of the last call's output."""
        for index in reversed(range(len(self._layers))):
            x, (weight, bias) = self._inputs[index], self._grads[index]
            torch.mm(grad.T, x, out=weight)
            torch.sum(grad, 0, out=bias)
            if index:
                grad = torch.ops.aten.tanh_backward(grad @ self._layers[index][0], x)


class ActorCritic:
    def __init__(
        self, inputs: int, actions: int, widths: Sequence[int], log_std: float, privileged: int = 0
    ) -> None:
        """Weights come from torch's generator. The actor's stay 0 for the last `privileged` inputs."""
        self._unseen = f"{HIDDEN['actor']}.0.weight", slice(inputs - privileged, None)
        self._names = {net: [f"{HIDDEN[net]}.{2 * i}" for i in range(len(widths))] for net in HIDDEN}
        sizes = {
            n: size
            for names in self._names.values()
            for n, size in zip(names, pairwise((inputs, *widths)), strict=True)
        }
        sizes |= {HEADS["actor"]: (widths[-1], actions), HEADS["critic"]: (widths[-1], 1)}
        self._shapes: dict[str, tuple[int, ...]] = {"log_std": (actions,)}
        for name, (columns, rows) in sizes.items():
            self._shapes |= {f"{name}.weight": (rows, columns), f"{name}.bias": (rows,)}
        self.flat = torch.zeros(sum(map(math.prod, self._shapes.values())))
        for name, weight in self.named(self.flat).items():
            if name.endswith("weight"):
                torch.nn.init.orthogonal_(weight, GAINS.get(name, math.sqrt(2)))
        self.move_to(self.flat.device)
        self.log_std.fill_(log_std)
        self._blind(self.weights)

    def _blind(self, tensors: dict[str, Tensor]) -> None:
        name, columns = self._unseen
        tensors[name][:, columns].zero_()

    def move_to(self, device: torch.device | str) -> None:
        self.flat = self.flat.to(device)
        self.grad = torch.zeros_like(self.flat)
        self.weights, self.grads = self.named(self.flat), self.named(self.grad)
        self.log_std = self.weights["log_std"]
        self.actor, self.critic = (
            Mlp([*self._names[net], HEADS[net]], self.weights, self.grads) for net in HEADS
        )

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of anything that has a number for each weight."""
        parts = flat.split([math.prod(shape) for shape in self._shapes.values()])
        return {
            name: part.view(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)
        }

    def log_prob(self, noise: Tensor) -> Tensor:
        """Of actions that lie `noise` standard deviations from the mean."""
        return -0.5 * noise.square().sum(-1) - (self.log_std + LOG_SQRT_2PI).sum()

    def policy_gradient(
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
        self._blind(self.grads)
        self.grads["log_std"].copy_((by_noise * noise).sum(0) - by_log_prob.sum() - ent_coef)
        change = ratio - 1
        return torch.stack([-torch.min(plain, clipped), change - log_ratio, change.abs() > clip]).mean(1)

    def add_smoothness_gradient(self, triples: Tensor, coef: float) -> None:
        """Of `coef` times the mean action's squared second difference. `triples` is (3, N, inputs).

        A reward for smoothness would mostly punish exploration, which this leaves alone.
        """
        before, now, after = self.actor(triples.flatten(0, 1)).chunk(3)
        by_bend, others = (before - 2 * now + after) * (2 * coef / len(now)), self.grad.clone()
        self.grad.zero_()
        self.actor.backward(torch.cat([by_bend, -2 * by_bend, by_bend]))
        self._blind(self.grads)
        self.grad += others

    def value_gradient(self, obs: Tensor, returns: Tensor, vf_coef: float) -> Tensor:
        """Returns the loss."""
        error = self.critic(obs) - returns.unsqueeze(1)
        self.critic.backward(error * (2 * vf_coef / len(obs)))
        return error.square().mean()


class Adam:
    """torch's own update. Its optimizer class imports the compiler, which adds a second to every start."""

    def __init__(self, network: ActorCritic) -> None:
        self._network, flat = network, network.flat
        self.state = {
            "exp_avg": torch.zeros_like(flat),
            "exp_avg_sq": torch.zeros_like(flat),
            "step": flat.new_zeros(()),
        }

    def step(self, rate: float, max_grad_norm: float) -> None:
        grad = self._network.grad
        grad /= ((grad.norm() + 1e-6) / max_grad_norm).clamp_(min=1)
        self.apply(rate)

    def apply(self, rate: float) -> None:
        flat, grad = self._network.flat, self._network.grad
        self.state = {name: value.to(flat.device) for name, value in self.state.items()}
        mean, square, step = ([value] for value in self.state.values())
        options = {
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-5,
            "weight_decay": 0.0,
            "amsgrad": False,
            "maximize": False,
        }
        adam([flat], [grad], mean, square, [], step, fused=True, lr=rate, **options)  # type: ignore[arg-type]
