"""One PPO run of one reward from one seed, which can stop at any update and go on exactly."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.training.checkpoint import CLIP_OBS, EPSILON, Checkpoint, CheckpointHeader
from p2p.training.curriculum import Curriculum
from p2p.training.guide import Guide, controller_for
from p2p.training.ppo import FastPPO, UpdateDevice, sb3_arguments
from p2p.training.presets import PPOSettings
from p2p.training.tensors import nest, section
from p2p.training.vec_env import BatchVecEnv

RATE_CHANGE, LEAST_RATE_SHARE = 1.5, 0.02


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
    ) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)  # a reward may draw random numbers from its first call
        self.settings, self.seconds = settings, 0.0
        own = reward is not None
        quick, tumbling = own and settings.quick_physics, bool(guide and guide.tumbles)
        sim = env.open(settings.n_envs, seed, threads, not own, own, quick, training=True, tumbling=tumbling)
        self.env = BatchVecEnv(sim, reward, seed, controller=controller_for(sim, reward, guide))
        if reward and reward.has_curriculum:
            self.env.curriculum = Curriculum(reward)
        self.normaliser = VecNormalize(self.env, gamma=settings.gamma, clip_obs=CLIP_OBS, epsilon=EPSILON)
        self.model = FastPPO("MlpPolicy", self.normaliser, seed=seed, device="cpu", **sb3_arguments(settings))
        if controller := self.env.controller:  # see `BASE_ACTION`
            for name, weight in self.model.policy.state_dict().items():
                if name.endswith("_net.0.weight"):
                    weight[:, -len(controller.scale) :] = 0
        self.model.set_logger(Logger(None, []))
        self._placement, self._rate_share = UpdateDevice(settings.device), np.ones(1)
        self.model.lr_schedule = self.learning_rate

        def go_on(*_: object) -> bool:
            on_step()
            return True

        _, self._callback = self.model._setup_learn(0, ConvertCallback(go_on))

    @property
    def steps(self) -> int:
        """Of the environment, whatever the policy's rate."""
        return self.model.num_timesteps * self.env.repeat

    def update(self) -> dict[str, Any]:
        """Collect one rollout and learn from it. Returns its statistics."""
        started, model = time.perf_counter(), self.model
        model.collect_rollouts(self.normaliser, self._callback, model.rollout_buffer, model.n_steps)
        with self._placement.update_of(model.policy):
            model.train()
        self.seconds += time.perf_counter() - started
        if not all(parameter.isfinite().all() for parameter in model.policy.parameters()):
            raise LearnerDiverged(f"The network's weights stopped being finite at step {self.steps}.")
        logged = model.logger.name_to_value.items()
        ppo = {key.removeprefix("train/"): value for key, value in logged if math.isfinite(value)}
        self._adapt_learning_rate(ppo.get("approx_kl"))
        report = {"steps": self.steps, "seconds": self.seconds, "ppo": ppo, **self.env.tally.drain()}
        if curriculum := self.env.curriculum:
            curriculum.update()
            report["lesson"] = curriculum.level
        return report

    def learning_rate(self, _progress: float = 0.0) -> float:
        return self.settings.learning_rate * float(self._rate_share[0])

    def _adapt_learning_rate(self, kl: float | None) -> None:
        """How far one step moves the policy depends on the reward, and grows as the noise shrinks."""
        if self.settings.desired_kl and kl:
            change = np.clip((self.settings.desired_kl / kl) ** 0.5, 1 / RATE_CHANGE, RATE_CHANGE)
            self._rate_share = np.clip(self._rate_share * change, LEAST_RATE_SHARE, 1.0)

    def start_from(self, parent: Checkpoint) -> None:
        """Take over another trial's actor, to train it on this reward."""
        inherit(parent, self._header(), self.model.policy, self.normaliser)
        self.model._last_obs = self.normaliser.reset()
        if self.settings.desired_kl:  # a fresh optimizer at the full rate undoes the policy in one update
            self._rate_share = np.full(1, LEAST_RATE_SHARE)

    def _header(self) -> CheckpointHeader:
        return CheckpointHeader(
            steps=self.steps,
            seconds=self.seconds,
            ppo=self.settings,
            own_columns=self.env.sim.observation.shape[1],
            inputs=self.env.input_sizes,
        )

    def checkpoint(self) -> Checkpoint:
        model, normaliser = self.model, self.normaliser
        moments = model.policy.optimizer.state_dict()["state"]
        _, keys, position, *_ = np.random.get_state()
        arrays = nest(
            policy=model.policy.state_dict(),
            optimizer={f"{index}/{name}": v for index, state in moments.items() for name, v in state.items()},
            obs_rms=vars(normaliser.obs_rms),
            ret_rms=vars(normaliser.ret_rms),
            rollout={
                "obs": model._last_obs,
                "starts": model._last_episode_starts,
                "returns": normaliser.returns,
                "rate_share": self._rate_share,
            },
            rng={"torch": torch.get_rng_state(), "numpy_keys": keys, "numpy_position": position},
            env=self.env.snapshot(),
            controller=self.env.controller.arrays() if self.env.controller else {},
        )
        return Checkpoint(self._header(), arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        model, normaliser = self.model, self.normaliser
        arrays = {name: array.copy() for name, array in checkpoint.arrays.items()}  # training writes to them

        def tensors(prefix: str) -> dict[str, torch.Tensor]:
            return {name: torch.from_numpy(array) for name, array in section(arrays, prefix).items()}

        model.policy.load_state_dict(tensors("policy"))
        optimizer = model.policy.optimizer.state_dict()
        moments = {index: tensors(f"optimizer/{index}") for index in optimizer["param_groups"][0]["params"]}
        model.policy.optimizer.load_state_dict(optimizer | {"state": {i: m for i, m in moments.items() if m}})
        vars(normaliser.obs_rms).update(section(arrays, "obs_rms"))
        vars(normaliser.ret_rms).update(section(arrays, "ret_rms"))
        model._last_obs, model._last_episode_starts = arrays["rollout/obs"], arrays["rollout/starts"]
        normaliser.returns = arrays["rollout/returns"]
        self._rate_share = arrays.get("rollout/rate_share", self._rate_share)
        torch.set_rng_state(tensors("rng")["torch"])
        np.random.set_state(("MT19937", arrays["rng/numpy_keys"], int(arrays["rng/numpy_position"]), 0, 0.0))
        self.env.restore(section(arrays, "env"))
        self.env.controller = checkpoint.controller()
        model.num_timesteps = checkpoint.header.steps // self.env.repeat
        self.seconds = checkpoint.header.seconds


# A converged policy hardly explores. It restarts no further than this below the preset's log std.
LEAST_EXPLORATION = 0.7
# The old normaliser weighs as much as this many samples: enough to keep the actor's inputs steady.
NORMALISER_COUNT = 50_000.0


def columns(header: CheckpointHeader) -> list[tuple[str, int]]:
    """A name for each of the policy's inputs."""
    groups = [("", header.own_columns), *header.inputs.items()]
    return [(name, index) for name, width in groups for index in range(width)]


def inherit(
    parent: Checkpoint, header: CheckpointHeader, policy: ActorCriticPolicy, normaliser: VecNormalize
) -> None:
    """Inputs are matched by name: a new one starts with no weight, and a dropped one reads as its mean.

    The critic's last layer stays fresh, because it predicted the returns of another reward.
    """
    old = {column: index for index, column in enumerate(columns(parent.header))}
    pairs = [(index, old[column]) for index, column in enumerate(columns(header)) if column in old]
    here, there = (list(side) for side in zip(*pairs, strict=True))
    weights = policy.state_dict()
    for name, array in section(parent.arrays, "policy").items():
        if name.endswith("_net.0.weight"):
            weights[name].zero_()[:, here] = torch.from_numpy(array[:, there])
        elif name == "log_std":
            weights[name].copy_(
                torch.from_numpy(np.maximum(array, header.ppo.log_std_init - LEAST_EXPLORATION))
            )
        elif not name.startswith("value_net"):
            weights[name].copy_(torch.from_numpy(array))
    moments = normaliser.obs_rms
    assert isinstance(moments, RunningMeanStd)
    moments.mean[:], moments.var[:], moments.count = 0.0, 1.0, NORMALISER_COUNT
    moments.mean[here] = parent.arrays["obs_rms/mean"][there]
    moments.var[here] = parent.arrays["obs_rms/var"][there]
