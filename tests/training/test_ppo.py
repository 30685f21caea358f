import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from p2p.envs.catalog import Env
from p2p.training.ppo import FastPPO, sb3_arguments
from p2p.training.presets import PPOSettings
from p2p.training.vec_env import BatchVecEnv

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


def collected(kind, env, **settings):
    """A model that has filled its buffer once."""
    model = kind("MlpPolicy", env, seed=0, device="cpu", **sb3_arguments(PPOSettings(**settings)))
    model.set_logger(Logger(None, []))
    _, callback = model._setup_learn(0)
    assert model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    return model


def hoppers(count):
    """Within 32 steps, some fall and some time out."""
    env = Env("Hopper-v5", {"max_episode_steps": 20})
    return BatchVecEnv(env.open(count, stock=True), None)


@pytest.mark.parametrize(
    ("changes", "epochs"),
    [
        pytest.param({}, 5, id="plain"),
        pytest.param({"ent_coef": 0.05, "vf_coef": 2.0}, 5, id="entropy bonus"),
        pytest.param({"batch_size": 50}, 5, id="ragged last minibatch"),
        pytest.param({"batch_size": 127}, 5, id="last minibatch of one"),
        pytest.param({"max_grad_norm": 1e6, "net_arch": (8, 16, 8)}, 5, id="deeper and unclipped"),
        pytest.param({"target_kl": 0.004}, None, id="stopped by target_kl"),
    ],
)
def test_an_update_matches_sb3s_own(changes, epochs):
    settings = {"n_envs": 4, "n_steps": 32, "batch_size": 32, "learning_rate": 2e-3} | changes
    ours, theirs = (collected(kind, hoppers(4), **settings) for kind in (FastPPO, PPO))
    ours.rollout_buffer = copy.deepcopy(theirs.rollout_buffer)
    before = copy.deepcopy(ours.policy.state_dict())
    for model in (ours, theirs):
        np.random.seed(1)
        model.train()

    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.state_dict(), rtol=0, atol=2e-5)
    assert all((before[name] - new).abs().max() > 1e-3 for name, new in ours.policy.state_dict().items())
    assert ours._n_updates == theirs._n_updates
    assert ours._n_updates == epochs if epochs else ours._n_updates < 5
    logged, expected = dict(ours.logger.name_to_value), theirs.logger.name_to_value
    # Ours is the entropy once the update is over, and SB3's is its mean during the update.
    entropy = torch.distributions.Normal(0, theirs.policy.log_std.detach().exp()).entropy().sum()
    assert logged.pop("train/entropy_loss") == pytest.approx(-float(entropy), abs=1e-4)
    assert logged == pytest.approx({name: expected[name] for name in logged}, rel=1e-3, abs=1e-5)
    assert {"train/approx_kl", "train/clip_fraction", "train/explained_variance"} <= set(logged)


def test_the_buffer_fills_as_sb3_fills_it():
    settings = {"n_envs": 4, "n_steps": 32, "log_std_init": 0.0}
    ours, theirs = (collected(kind, hoppers(4), **settings) for kind in (FastPPO, PPO))

    assert ours.num_timesteps == theirs.num_timesteps == 128
    assert 0 < ours.env.tally.drain()["terminated_share"] < 1
    assert np.abs(ours.rollout_buffer.actions).max() > 1, "actions are stored before they are clipped"
    for field in ("observations", "actions", "episode_starts", "log_probs", "values", "rewards", "returns"):
        mine, sb3s = (getattr(model.rollout_buffer, field) for model in (ours, theirs))
        np.testing.assert_allclose(mine, sb3s, atol=2e-4, err_msg=field)


class Counter(gymnasium.Env):
    """Observes its step count and pays 1. Its second step is a time-out or a fall."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, falls):
        self.falls = falls

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count = self.count + 1
        over = self.count[0] == 2
        return self.count, 1.0, over and self.falls, over and not self.falls, {}


def test_a_time_out_bootstraps_from_its_last_observation_and_a_fall_does_not():
    env = DummyVecEnv([lambda: Counter(falls=False), lambda: Counter(falls=True)])
    model = collected(FastPPO, env, n_envs=2, n_steps=3, gamma=0.5, gae_lambda=1.0)
    _, one, two = model.policy.predict_values(torch.arange(3.0)[:, None]).flatten().tolist()
    timed_out, fell = model.rollout_buffer.returns.T

    assert abs(two) > 0.05, "the value after the reset is 0, and this one must differ"
    assert timed_out == pytest.approx([1 + 0.5 * (1 + 0.5 * two), 1 + 0.5 * two, 1 + 0.5 * one], abs=1e-5)
    assert fell == pytest.approx([1.5, 1, 1 + 0.5 * one], abs=1e-5)
