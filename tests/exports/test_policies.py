import gymnasium
import numpy as np
import onnxruntime
import pytest
from stable_baselines3 import PPO

import p2p
from p2p.exports.policy import BestPolicy
from p2p.store.database import Store
from p2p.store.session import Session


def onnx_policy(summary, folder):
    [file] = p2p.export(summary.id, format="onnx", out=folder / "policy.onnx")
    session = onnxruntime.InferenceSession(file)
    return lambda obs: session.run(["action"], {"obs": np.asarray(obs, np.float32)})[0]


def episodes(summary, folder):
    [file] = p2p.export(summary.id, format="trajectory", out=folder / "episodes.npz")
    return dict(np.load(file))


def test_the_onnx_policy_scores_in_gymnasium_what_it_scored_here(stock, tmp_path):
    policy, env, total = onnx_policy(stock, tmp_path), gymnasium.make(stock.env), 0
    for seed in stock.evaluation_seeds:
        (obs, _), done = env.reset(seed=seed), False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy([obs])[0])
            total, done = total + reward, terminated or truncated

    assert total / len(stock.evaluation_seeds) == pytest.approx(stock.score, rel=1e-4)


def test_the_onnx_policy_maps_a_float32_batch_to_bounded_actions(stock, tmp_path, monkeypatch):
    with Store() as store:
        best = BestPolicy.of(Session(store, stock.id))
    best.checkpoint.arrays["policy/action_net.weight"] *= 10  # so that the bounds are reached
    monkeypatch.setattr(BestPolicy, "of", lambda *_: best)
    obs = np.random.default_rng(0).normal(0, 5, (200, 9)).astype(np.float32)
    actions = onnx_policy(stock, tmp_path)(obs)

    assert (actions.shape, actions.dtype, actions.min(), actions.max()) == ((200, 1), np.float32, -1, 1)
    np.testing.assert_allclose(actions, best.checkpoint.actor()(obs).clip(-1, 1), atol=1e-4)


def test_a_custom_rewards_policy_takes_the_environments_full_observation(ant, tmp_path):
    policy, stored, env = onnx_policy(ant, tmp_path), episodes(ant, tmp_path), gymnasium.make(ant.env)
    obs, _ = env.reset(seed=ant.evaluation_seeds[0])
    felt = False
    for action in stored["action"][0]:
        np.testing.assert_allclose(policy([obs])[0], action, atol=1e-5)
        obs, *_ = env.step(action)
        felt |= obs[27:].any()

    assert obs.shape == (105,) and felt


def test_the_sb3_zip_acts_the_same_and_trains_on_without_p2p(ant, tmp_path, without_p2p):
    p2p.export(ant.id, format="sb3", out=tmp_path / "policy.zip")
    expected = episodes(ant, tmp_path)["action"][0]
    without_p2p("""
import gymnasium, numpy as np
from stable_baselines3 import PPO

env, stored = gymnasium.make("Ant-v5"), np.load("episodes.npz")
model = PPO.load("policy.zip", env, device="cpu")
seen = [env.reset(seed=int(stored["seed"][0]))[0], *(env.step(a)[0] for a in stored["action"][0, :-1])]
np.save("actions.npy", model.predict(np.array(seen), deterministic=True)[0])
model.learn(1)
""")

    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(np.load(tmp_path / "actions.npy"), expected, atol=1e-4)


def test_the_sb3_zip_clips_an_input_far_outside_training_as_the_judged_policy_did(stock, tmp_path):
    [file] = p2p.export(stock.id, format="sb3", out=tmp_path / "policy.zip")
    obs = np.random.default_rng(0).normal(0, 50, (200, 9))
    actions = PPO.load(file, device="cpu").predict(obs, deterministic=True)[0]

    np.testing.assert_allclose(actions, onnx_policy(stock, tmp_path)(obs), atol=1e-4)


def test_the_trajectory_replays_in_gymnasium(stock, tmp_path):
    stored, env = episodes(stock, tmp_path), gymnasium.make(stock.env).unwrapped
    lengths = stored["length"]

    assert stored["qpos"].shape == stored["qvel"].shape == (10, lengths.max(), 3)
    assert stored["action"].shape == (10, lengths.max(), 1)
    assert stored["dt"] == env.dt and stored["seed"].tolist() == stock.evaluation_seeds
    assert lengths.min() < lengths.max()
    for episode, length in enumerate(lengths):
        env.reset(seed=stock.evaluation_seeds[episode])
        for step in range(length):
            np.testing.assert_allclose(env.data.qpos, stored["qpos"][episode, step], atol=1e-9)
            np.testing.assert_allclose(env.data.qvel, stored["qvel"][episode, step], atol=1e-9)
            assert env.step(stored["action"][episode, step])[2] == (step == length - 1)
        assert not any(stored[name][episode, length:].any() for name in ("qpos", "qvel", "action"))
