"""Exports of a policy that has a PD law, and a motion to follow."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3 import PPO

import p2p
from p2p.console.jobs import Networks
from p2p.exports.policy import BestPolicy
from p2p.store.database import Store
from p2p.store.session import Session
from tests.exports.conftest import PLAIN, train
from tests.mjcf.models import MOTOR, write_dog

REPLAY = """
import numpy as np
import policy_obs

env, stored = policy_obs.make_env(), np.load("episodes.npz")
for name in ("policy.onnx", "policy.zip"):
    policy, (obs, _), rows = policy_obs.load_policy(name), env.reset(seed=int(stored["seed"][0])), []
    for _ in range(stored["length"][0]):
        rows.append([*env.unwrapped.data.qpos, *policy(obs)])
        obs = env.step(policy(obs))[0]
    expected = np.concatenate([stored["qpos"][0], stored["action"][0]], axis=1)
    np.testing.assert_allclose(rows, expected, atol=2e-3)
"""


def export(summary, folder):
    for format, name in (("onnx", "policy.onnx"), ("sb3", "policy.zip"), ("trajectory", "episodes.npz")):
        p2p.export(summary.id, format=format, out=folder / name)


def test_a_guided_policy_with_stages_repeats_its_evaluation_and_trains_on(guided, tmp_path, without_p2p):
    export(guided, tmp_path)
    without_p2p(f"""{REPLAY}
from stable_baselines3 import PPO

model = PPO.load("policy.zip", env, device="cpu", learning_rate=1e-4)
before = model.predict(obs, deterministic=True)[0]
model.learn(1)
assert np.abs(model.predict(obs, deterministic=True)[0] - before).max() < 0.3
""")
    layout = json.loads((tmp_path / "policy_layout.json").read_text())

    assert layout["obs"][-1] == {"name": "controller/action", "start": layout["size"] - 3, "size": 3}
    assert "stage" in [entry["name"] for entry in layout["obs"]]
    assert np.load(tmp_path / layout["controller"])["feedforward"].std(0).min() > 0.01


@pytest.mark.parametrize("robot", ["Ant-v5", "own"])
def test_a_pd_policy_repeats_its_evaluation(robot, tmp_path_factory, tmp_path, without_p2p):
    """Ant's policy skips columns of the observation, which lie before the controller's."""
    env = str(write_dog(tmp_path, actuator=MOTOR)) if robot == "own" else robot
    export(train(tmp_path_factory, env, PLAIN + 'ACTIONS = "pd"\n', 512), tmp_path)
    without_p2p(REPLAY)


def test_the_residual_is_exact_where_the_normaliser_clips_and_the_critic_is_kept(guided, tmp_path):
    export(guided, tmp_path)
    with Store() as store:
        best = BestPolicy.of(Session(store, guided.id))
    actor, rng = best.actor(), np.random.default_rng(0)
    obs = (actor.mean + actor.scale * rng.normal(0, 8, (300, len(actor.mean)))).astype(np.float32)
    obs[:, -3:] = rng.uniform(-3, 3, (300, 3))
    model, expected = PPO.load(tmp_path / "policy.zip", device="cpu"), actor(obs).clip(-1, 1)
    [action] = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["action"], {"obs": obs})
    values = model.policy.predict_values(torch.from_numpy(obs)).detach()
    critic = Networks(best.checkpoint, best.env.describe(), best.reward)._critic

    assert 0.1 < (np.abs(expected) < 1).mean() < 0.9
    np.testing.assert_allclose(action, expected, atol=1e-4)
    np.testing.assert_allclose(model.predict(obs, deterministic=True)[0], expected, atol=1e-4)
    np.testing.assert_allclose(values, critic(obs), atol=1e-4)
