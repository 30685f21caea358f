"""The learner against Stable-Baselines3's, on the same numbers."""

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from p2p.envs.catalog import Env
from p2p.training.network import ActorCritic, quick_products
from p2p.training.ppo import PPO
from p2p.training.presets import PPOSettings, sb3_arguments
from p2p.training.vec_env import BatchVecEnv

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
HOPPERS = Env("Hopper-v5", {"max_episode_steps": 20})
"""Within 32 steps, some fall and some time out."""


class Replayed(gymnasium.Env):
    """One environment's column of a rollout. It calls no ending a time-out, which we value otherwise."""

    def __init__(self, column, first, steps, bounds):
        self.observation_space = spaces.Box(-np.inf, np.inf, first.shape[1:])
        self.action_space = spaces.Box(*(bound.numpy() for bound in bounds))
        self._seen, self._steps = first[column].numpy(), ([part[column].numpy() for part in s] for s in steps)

    def reset(self, *, seed=None, options=None):
        return self._seen, {}

    def step(self, action):
        observation, reward, done, _ = next(self._steps)
        self._seen = observation
        return observation, float(reward), bool(done), False, {}


def both(env, settings, monkeypatch):
    """Our learner with its rollout, and SB3's with the same weights, noise and steps."""
    torch.manual_seed(0)
    steps, firsts, step, reset = [], [], env.step, env.reset
    env.step = lambda actions: steps.append(step(actions)) or steps[-1]
    env.reset = lambda: firsts.append(reset()) or firsts[-1]
    ours = PPO(env, settings)
    ours.generator.manual_seed(1)
    buffer = ours.collect()

    replayed = DummyVecEnv(
        [lambda i=i: Replayed(i, firsts[0], steps, env.bounds) for i in range(env.num_envs)]
    )
    theirs = sb3.PPO(
        "MlpPolicy", VecNormalize(replayed, gamma=settings.gamma), device="cpu", **sb3_arguments(settings)
    )
    assert list(dict(theirs.policy.named_parameters())) == list(ours.network.weights)
    theirs.policy.load_state_dict(ours.network.weights)
    theirs.set_logger(Logger(None, []))
    noise = iter(torch.randn(buffer.actions.shape, generator=torch.Generator().manual_seed(1)))
    monkeypatch.setattr(
        torch.distributions.Normal, "rsample", lambda self: self.loc + self.scale * next(noise)
    )
    _, callback = theirs._setup_learn(0)
    theirs.collect_rollouts(theirs.env, callback, sb3s := theirs.rollout_buffer, theirs.n_steps)
    sb3s.rewards += settings.gamma * sb3s.values * np.array([one.timed_out.numpy() for one in steps])
    sb3s.compute_returns_and_advantage(
        theirs.policy.predict_values(torch.tensor(theirs._last_obs)).detach(), theirs._last_episode_starts
    )
    return ours, buffer, theirs


def assert_same_rollout(buffer, theirs):
    sb3s = theirs.rollout_buffer
    for field in ("observations", "actions", "log_probs", "values", "rewards", "advantages", "returns"):
        np.testing.assert_allclose(getattr(buffer, field), getattr(sb3s, field), atol=1e-3, err_msg=field)
    np.testing.assert_array_equal(buffer.dones[:-1], sb3s.episode_starts[1:])


def assert_same_update(ours, buffer, theirs, monkeypatch):
    steps, envs = buffer.rewards.shape
    for field in ("observations", "actions", "log_probs", "values", "advantages", "returns"):
        getattr(theirs.rollout_buffer, field)[:] = getattr(buffer, field)
    orders = torch.Generator().set_state(ours.generator.get_state())

    def same_order(count):  # SB3 flattens by environment, and we by step
        order = torch.randperm(count, generator=orders).numpy()
        return order % envs * steps + order // envs

    monkeypatch.setattr(np.random, "permutation", same_order)
    before = {name: weight.clone() for name, weight in ours.network.weights.items()}
    theirs.train()
    with quick_products(1):
        logged = ours.learn(buffer, ours.settings.learning_rate)

    torch.testing.assert_close(ours.network.weights, dict(theirs.policy.state_dict()), rtol=0, atol=2e-5)
    assert all((before[name] - new).abs().max() > 1e-3 for name, new in ours.network.weights.items())
    # Ours is the entropy once the update is over, and SB3's is its mean during the update.
    entropy = torch.distributions.Normal(0, theirs.policy.log_std.detach().exp()).entropy().sum()
    assert logged.pop("entropy_loss") == pytest.approx(-float(entropy), abs=1e-4)
    expected = {name: theirs.logger.name_to_value[f"train/{name}"] for name in logged}
    assert logged == pytest.approx(expected, rel=1e-3, abs=1e-5)


def hoppers():
    return BatchVecEnv(HOPPERS.open(4, stock=True), None)


@pytest.mark.parametrize(
    ("changes", "stops"),
    [
        pytest.param({}, False, id="plain"),
        pytest.param({"ent_coef": 0.05, "vf_coef": 2.0}, False, id="entropy bonus"),
        pytest.param({"batch_size": 50}, False, id="ragged last minibatch"),
        pytest.param({"batch_size": 127}, False, id="last minibatch of one"),
        pytest.param({"max_grad_norm": 1e6, "net_arch": (8, 16, 8)}, False, id="deeper and unclipped"),
        pytest.param({"batch_size": 128, "net_arch": (256, 256), "n_epochs": 2}, False, id="large products"),
        pytest.param({"target_kl": 0.004}, True, id="stopped by target_kl"),
    ],
)
def test_an_update_matches_sb3s_own(changes, stops, monkeypatch):
    settings = PPOSettings(n_envs=4, n_steps=32, batch_size=32, learning_rate=2e-3).changed(changes)
    ours, buffer, theirs = both(hoppers(), settings, monkeypatch)

    assert_same_update(ours, buffer, theirs, monkeypatch)
    assert (theirs._n_updates < settings.n_epochs) == stops


def test_the_buffer_and_the_normaliser_fill_as_sb3s_do(monkeypatch):
    ours, buffer, theirs = both(hoppers(), PPOSettings(n_envs=4, n_steps=32, log_std_init=0.0), monkeypatch)

    assert 0 < ours.env.report()["terminated_share"] < 1
    assert buffer.actions.abs().max() > 1, "actions are stored before they are clipped"
    assert_same_rollout(buffer, theirs)
    for name in ("obs_rms", "ret_rms"):
        for moment, value in getattr(ours.normaliser, name).arrays().items():
            np.testing.assert_allclose(
                value, getattr(getattr(theirs.env, name), moment), rtol=1e-4, atol=1e-6
            )


def test_a_time_out_is_valued_by_its_last_observation_and_a_fall_is_not():
    env, paid = hoppers(), []
    ppo = PPO(env, PPOSettings(n_envs=4, n_steps=64, gamma=0.5, log_std_init=0.0))
    step, ppo.normaliser.rewards = env.step, lambda rewards, *_: rewards
    env.step = lambda actions: paid.append(step(actions)) or paid[-1]
    buffer = ppo.collect()
    rewards, timed_out = (
        torch.stack([getattr(one, name) for one in paid]) for name in ("reward", "timed_out")
    )
    fell = buffer.dones & ~timed_out

    assert timed_out.any() and fell.any()
    torch.testing.assert_close(buffer.returns[timed_out], (rewards + 0.5 * buffer.values)[timed_out])
    torch.testing.assert_close(buffer.returns[fell], rewards[fell])


def test_the_smoothness_gradient_is_autograds_and_adds_to_what_is_there():
    torch.manual_seed(0)
    network, triples = ActorCritic(5, 2, (8, 8), 0.0, privileged=1), torch.randn(3, 16, 5)
    network.weights["action_net.weight"].normal_()
    weights = {name: weight.clone().requires_grad_() for name, weight in network.weights.items()}
    x = triples
    for name in ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net"):
        x = torch.nn.functional.linear(
            x if x is triples else x.tanh(), weights[f"{name}.weight"], weights[f"{name}.bias"]
        )
    (0.7 * x.diff(2, dim=0).square().sum(2).mean()).backward()
    weights["mlp_extractor.policy_net.0.weight"].grad[:, -1] = 0

    network.grad.fill_(1)
    network.add_smoothness_gradient(triples, 0.7)
    for name, weight in weights.items():
        torch.testing.assert_close(
            network.grads[name] - 1, 0 * weight if weight.grad is None else weight.grad, atol=1e-4, rtol=1e-4
        )
