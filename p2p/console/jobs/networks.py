"""A checkpoint's actor and critic, for one frame at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from p2p.training.checkpoint import EPSILON, Checkpoint
from p2p.training.tensors import section


class Networks:
    def __init__(self, path: Path) -> None:
        checkpoint = Checkpoint.load(path)
        self.header, self._actor = checkpoint.header, checkpoint.actor()
        weights = section(checkpoint.arrays, "policy")
        names = [f"mlp_extractor.value_net.{2 * i}" for i in range(len(self.header.ppo.net_arch))]
        layers = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in [*names, "value_net"]]
        self._critic = replace(self._actor, layers=layers)
        # The critic learned on rewards that the normaliser had divided by this.
        self._scale = float(np.sqrt(checkpoint.arrays["ret_rms/var"] + EPSILON).item())

    def __call__(self, observation: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
        """The mean action, then the value in the reward's own units. `extra` is what `observe` gave."""
        inputs = observation[:, : self.header.own_columns]
        if extra is not None:
            inputs = np.concatenate([inputs, extra], axis=1)
        return np.append(self._actor(inputs), self._critic(inputs) * self._scale).astype(np.float32)
