"""One whole session, and all that is done with it afterwards."""

import json
import os
import subprocess

import av
import httpx
import numpy as np
import onnxruntime
import pytest
from stable_baselines3 import PPO

import p2p
from tests.dashboard.conftest import BEARER, serving

WITH_INPUTS = """
EPISODE_SECONDS = 0.2
def reward(s, p, mem): return {"up": -s.tilt("poles")}
def observe(s, p, mem): return {"clock": s.time, "tip": s.pos("pole")}
"""


@pytest.fixture(scope="module")
def balanced():
    return p2p.run("keep the pole upright", env="isaac-cartpole-v0", model="builtin", iterations=1, cores=1)


def test_the_pole_is_kept_upright_with_a_video_that_shows_it(balanced):
    assert (balanced.status, balanced.env) == ("passed", "Isaac-Cartpole")
    with av.open(balanced.video) as video:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]
    assert len(frames) == 301
    assert all((frame[..., 0] > frame[..., 2] + 30).sum() > 500 for frame in frames[::30])
    assert not list(balanced.folder.rglob(".scratch"))


def test_its_exports_act_as_the_judged_policy_did(balanced, tmp_path):
    for format in ("onnx", "sb3", "trajectory"):
        p2p.export(balanced.id, format=format, out=tmp_path / format)
    stored = np.load(tmp_path / "trajectory")
    obs = np.concatenate([stored["qpos"][0], stored["qvel"][0]], axis=1)  # what this task observes
    [action] = onnxruntime.InferenceSession(tmp_path / "onnx").run(["action"], {"obs": obs})
    np.testing.assert_allclose(action, stored["action"][0], atol=1e-3)
    with (tmp_path / "sb3").open("rb") as file:
        np.testing.assert_allclose(PPO.load(file).predict(obs, deterministic=True)[0], action, atol=1e-3)


def test_its_evidence_replays_and_says_so_when_it_cannot(balanced, tmp_path, monkeypatch):
    p2p.export(balanced.id, format="evidence", out=tmp_path / "evidence.zip")
    checks = p2p.verify(tmp_path / "evidence.zip").checks
    assert {check.status for check in checks} == {"ok"}
    assert "repeats its 32 episodes" in checks[-1].detail
    monkeypatch.setenv("P2P_ISAAC_PYTHON", "none")
    last = p2p.verify(tmp_path / "evidence.zip").checks[-1]
    assert (last.status, "make isaac" in last.detail) == ("not_run", True)


def test_triage_holds_a_healthy_session(balanced):
    assert p2p.triage(balanced.id).decision == "hold"


def test_the_dashboard_shows_it(balanced):
    with serving() as url:
        page = httpx.get(f"{url}/sessions/{balanced.id}", headers=BEARER)
    assert page.status_code == 200
    assert "Isaac-Cartpole" in page.text
    assert "video.mp4" in page.text


def test_triage_names_a_flipped_term_without_a_planner(tmp_path):
    (tmp_path / "reward.py").write_text(WITH_INPUTS.replace("0.2", "2").replace("-s.tilt", "s.tilt"))
    trained = p2p.train(env="Isaac-Cartpole", reward=tmp_path / "reward.py", steps=1)
    [round] = p2p.triage(trained.id, intent="keep the pole upright", max_probes=1).chain.rounds
    facts = {fact.id: fact.value for fact in round.examined.facts}
    assert (facts["term.up.agreement"] < 0, "plan.reach" in facts) == (True, False)
    assert [(reading.measured, "crashes" in reading.finding) for reading in round.readings] == [(True, False)]


def test_an_exported_script_repeats_an_episode_without_p2p(tmp_path):
    (tmp_path / "reward.py").write_text(WITH_INPUTS)
    trained = p2p.train(
        env="Isaac-Cartpole-Direct", reward=tmp_path / "reward.py", steps=1, ppo={"n_envs": 8}
    )
    p2p.export(trained.id, format="sb3", out=tmp_path / "policy.zip")
    p2p.export(trained.id, format="trajectory", out=tmp_path / "stored.npz")
    stored = np.load(tmp_path / "stored.npz")
    code = f"""
import json, sys, policy_obs as script
env, policy = script.make_env(), script.load_policy("policy.zip")
obs, _ = env.reset(seed={stored["seed"][0]})
for _ in range(5): obs = env.step(policy(obs))[0]
assert "p2p" not in sys.modules
print(json.dumps(env.unwrapped.data.qpos.tolist()))"""
    kernels = {"WARP_CACHE_PATH": f"{os.environ['P2P_ISAAC_CACHE']}/kernels"}
    command = [os.environ["P2P_ISAAC_PYTHON"], "-c", code]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | kernels, text=True)
    [line] = [line for line in output.splitlines() if line.endswith("]") and line[1] in "-0123456789"]
    np.testing.assert_allclose(json.loads(line), stored["qpos"][0, 5], atol=1e-3)
