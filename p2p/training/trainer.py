"""One PPO run of one reward from one seed, which can stop at any update and go on exactly."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.training.checkpoint import Checkpoint, CheckpointHeader
from p2p.training.curriculum import Curriculum
from p2p.training.guide import Guide, controller_for
from p2p.training.network import Adam, quick_products
from p2p.training.ppo import PPO, UpdateDevice
from p2p.training.presets import PPOSettings
from p2p.training.tensors import nest, section
from p2p.training.vec_env import BatchVecEnv, seed_of

RATE_CHANGE, LEAST_RATE_SHARE = 1.5, 0.02
CLONING_STEPS, CLONING_BATCH, CLONING_RATE = 2000, 256, 3e-3
BLUR, OWN_BLUR = 0.1, 3.0
"""The noise on normalised inputs during cloning: those of `observe`, and the environment's own."""


class LearnerDiverged(Exception):
    """The network's weights are no longer finite."""


class Trainer:
    def __init__(
        self,
        env: Env,
        reward: Reward | None,
        settings: PPOSettings,
        seed: int,
        threads: int = 1,
        on_step: Callable[[], None] = lambda: None,
        guide: Guide | None = None,
        warp: bool = False,
    ) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)  # a reward may draw random numbers from its first call
        self.settings, self.seconds, self.steps = settings, 0.0, 0
        """Steps are the environment's, whatever the policy's rate."""
        self._threads, self._on_step, self.warp = threads, on_step, warp
        own = reward is not None
        quick, tumbling = own and settings.quick_physics, bool(guide and guide.tumbles)
        open_sim = partial(env.open, seed=seed, stock=not own, state=own, quick=quick, tumbling=tumbling)
        sim = open_sim(settings.n_envs, threads=threads, training=True, warp=warp * settings.warp_room)
        controller = controller_for(open_sim(1) if warp else sim, reward, guide)
        self.ppo = PPO(BatchVecEnv(sim, reward, seed, controller=controller), settings)
        if reward and (reward.has_curriculum or sim.robot.terrain):
            self.env.curriculum = Curriculum(reward, bool(sim.robot.terrain))
        if controller:  # see `BASE_ACTION`
            for name, weight in self.ppo.network.weights.items():
                if name.endswith("_net.0.weight"):
                    weight[:, -len(controller.scale) :] = 0
        self._placement, self._rate_share = UpdateDevice(settings.device), np.ones(1)

    @property
    def env(self) -> BatchVecEnv:
        return self.ppo.env

    def update(self) -> dict[str, Any]:
        """Collect one rollout and learn from it. Returns its statistics."""
        started, ppo = time.perf_counter(), self.ppo
        ppo.generator.manual_seed(seed_of(self.env.seed, self.steps, 2))
        with quick_products(1):  # the other threads step the physics
            buffer = ppo.collect(self._on_step)
        self.steps += self.settings.steps_per_update * self.env.repeat
        report = self.env.report()
        with self._placement.update_of(ppo.network), quick_products(self._threads):
            metrics = ppo.learn(buffer, self.learning_rate())
        self.seconds += time.perf_counter() - started
        if not ppo.network.flat.isfinite().all():
            raise LearnerDiverged(f"The network's weights stopped being finite at step {self.steps}.")
        metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self._adapt_learning_rate(metrics.get("approx_kl"))
        return {"steps": self.steps, "seconds": self.seconds, "ppo": metrics, **report}

    def learning_rate(self) -> float:
        return self.settings.learning_rate * float(self._rate_share[0])

    def _adapt_learning_rate(self, kl: float | None) -> None:
        """How far one step moves the policy depends on the reward, and grows as the noise shrinks."""
        if self.settings.desired_kl and kl and kl > 0:  # rounding can put a tiny one below 0
            change = np.clip((self.settings.desired_kl / kl) ** 0.5, 1 / RATE_CHANGE, RATE_CHANGE)
            self._rate_share = np.clip(self._rate_share * change, LEAST_RATE_SHARE, 1.0)

    def start_from(self, parent: Checkpoint) -> None:
        """Take over another trial's actor, to train it on this reward."""
        inherit(parent, self._header(), self.ppo)
        self._go_on_gently()

    def imitate(self) -> None:
        """Fits a new actor to the actions of the motions that episodes start along: behaviour cloning."""
        if not (shown := self.env.demonstrated()):
            return
        started, (inputs, actions), ppo = time.perf_counter(), shown, self.ppo
        ppo.normaliser.observe(inputs)
        ppo.normaliser.obs_rms.count = 10 * NORMALISER_COUNT
        inputs, optimizer = ppo.normaliser.normalised(inputs), Adam(ppo.network)
        ppo.generator.manual_seed(self.env.seed)
        # Shown its own speeds and targets, it would learn to repeat its last action and never begin another.
        blur = torch.full_like(inputs[0], BLUR)
        blur[: self.env.sim.observation.shape[1]] = (
            OWN_BLUR if self.env.reward and self.env.reward.observes else BLUR
        )
        for step in range(CLONING_STEPS):
            rows = torch.randint(len(inputs), (CLONING_BATCH,), generator=ppo.generator, device=inputs.device)
            x = inputs[rows] + blur * torch.randn_like(inputs[rows], generator=ppo.generator)
            x[:, -len(actions[0]) :] = 0  # see `BASE_ACTION`
            ppo.network.actor.backward((ppo.network.actor(x) - actions[rows]) / CLONING_BATCH)
            optimizer.step(CLONING_RATE * (1 - step / CLONING_STEPS), self.settings.max_grad_norm)
            self._on_step()
        ppo.network.log_std.sub_(LEAST_EXPLORATION)
        self._go_on_gently()
        self.seconds += time.perf_counter() - started

    def _go_on_gently(self) -> None:
        self.ppo.reset()
        if self.settings.desired_kl:  # a fresh optimizer at the full rate undoes the policy in one update
            self._rate_share = np.full(1, LEAST_RATE_SHARE)

    def _header(self) -> CheckpointHeader:
        return CheckpointHeader(
            steps=self.steps,
            seconds=self.seconds,
            ppo=self.settings,
            own_columns=self.env.sim.observation.shape[1],
            inputs=self.env.input_sizes,
            warp=self.env.device.type if self.warp else "",
        )

    def checkpoint(self) -> Checkpoint:
        ppo, normaliser, moments = self.ppo, self.ppo.normaliser, dict[str, torch.Tensor]()
        for kind, values in ppo.optimizer.state.items():  # by the weight's place, as torch has them
            parts = ppo.network.named(values).values() if values.ndim else [values] * len(ppo.network.weights)
            moments |= {f"{index}/{kind}": part for index, part in enumerate(parts)}
        arrays = nest(
            policy=ppo.network.weights,
            optimizer=moments,
            obs_rms=normaliser.obs_rms.arrays(),
            ret_rms=normaliser.ret_rms.arrays(),
            rollout={"obs": ppo.observation, "returns": normaliser.returns, "rate_share": self._rate_share},
            rng={"torch": torch.get_rng_state()},
            env=self.env.snapshot(),
            controller=self.env.controller.arrays() if self.env.controller else {},
        )
        return Checkpoint(self._header(), arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        """One from another simulator, or with another number of environments, goes on with new episodes."""
        ppo, normaliser, header = self.ppo, self.ppo.normaliser, checkpoint.header
        arrays = {name: array.copy() for name, array in checkpoint.arrays.items()}  # training writes to them
        for name, weight in ppo.network.weights.items():
            weight.copy_(torch.from_numpy(arrays[f"policy/{name}"]))
        for kind, values in ppo.optimizer.state.items():
            for index, part in enumerate(ppo.network.named(values).values() if values.ndim else [values]):
                part.copy_(torch.as_tensor(arrays.get(f"optimizer/{index}/{kind}", 0)))
        normaliser.obs_rms.restore(section(arrays, "obs_rms"))
        normaliser.ret_rms.restore(section(arrays, "ret_rms"))
        self._rate_share = arrays.get("rollout/rate_share", self._rate_share)
        self.steps, self.seconds, self.env.controller = header.steps, header.seconds, checkpoint.controller()
        torch.set_rng_state(torch.from_numpy(arrays["rng/torch"]))
        if (header.warp, header.ppo.n_envs) != (self._header().warp, self.settings.n_envs):
            self.env.restore_progress(section(arrays, "env"))
            ppo.reset()
            return
        self.env.restore(section(arrays, "env"))
        ppo.observation.copy_(torch.from_numpy(arrays["rollout/obs"]))
        normaliser.returns.copy_(torch.from_numpy(arrays["rollout/returns"]))


# A converged policy hardly explores. It restarts no further than this below the preset's log std.
LEAST_EXPLORATION = 0.7
# The old normaliser weighs as much as this many samples: enough to keep the actor's inputs steady.
NORMALISER_COUNT = 50_000.0


def columns(header: CheckpointHeader) -> list[tuple[str, int]]:
    """A name for each of the policy's inputs."""
    groups = [("", header.own_columns), *header.inputs.items()]
    return [(name, index) for name, width in groups for index in range(width)]


def inherit(parent: Checkpoint, header: CheckpointHeader, ppo: PPO) -> None:
    """Inputs are matched by name: a new one starts with no weight, and a dropped one reads as its mean.

    The critic's last layer stays fresh, because it predicted the returns of another reward.
    """
    old = {column: index for index, column in enumerate(columns(parent.header))}
    pairs = [(index, old[column]) for index, column in enumerate(columns(header)) if column in old]
    here, there = (list(side) for side in zip(*pairs, strict=True))

    def matched(values: np.ndarray, fill: float) -> np.ndarray:
        ours = np.full((*values.shape[:-1], ppo.env.num_inputs), fill, values.dtype)
        ours[..., here] = values[..., there]
        return ours

    for name, array in section(parent.arrays, "policy").items():
        if name.endswith("_net.0.weight"):
            array = matched(array, 0)
        elif name == "log_std":
            array = np.maximum(array, header.ppo.log_std_init - LEAST_EXPLORATION)
        if not name.startswith("value_net"):
            ppo.network.weights[name].copy_(torch.from_numpy(array))
    mean, var = matched(parent.arrays["obs_rms/mean"], 0), matched(parent.arrays["obs_rms/var"], 1)
    ppo.normaliser.obs_rms.restore({"mean": mean, "var": var, "count": np.array(NORMALISER_COUNT)})
