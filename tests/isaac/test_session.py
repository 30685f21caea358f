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
from p2p.envs.catalog import Env
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.training.presets import PPOSettings
from p2p.triage_agent.probes import PROBES
from p2p.triage_agent.records import ProbeInput, ProbeResults
from p2p.workers.client import JobClient, Training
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


def test_every_probe_runs_or_says_why_it_cannot():
    settings = PPOSettings(n_envs=8, n_steps=16, batch_size=64)
    names = [name for name, probe in PROBES.items() if not probe.measure.__module__.endswith("incentives")]
    spec = Training(WITH_INPUTS.replace("0.2", "5"), settings, seed=0).spec()
    with LocalScheduler() as scheduler:
        jobs, readings = JobClient(scheduler, Env("Isaac-Cartpole-Direct")), []
        while left := names[len(readings) :]:
            asked = spec | {"brief": ProbeInput(preset=settings).model_dump(), "probes": left}
            readings += jobs.run(ProbeResults, "p2p.triage_agent.job:main", asked, learns=True).readings
    refused = {reading.probe for reading in readings if "Isaac Lab" in reading.finding}
    assert refused == {"time_step", "friction", "free_motion"}
    plumbing = ("action_path", "observation_path", "normaliser_round_trip", "finite_values")
    assert {reading.status for reading in readings if reading.probe in plumbing} == {"normal"}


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
