"""A reward with stages, a curriculum and a sketch, from training to an export."""

import json
import os
import subprocess

import numpy as np

import p2p
from p2p.scheduler.files import METRICS
from p2p.triage_agent.facts import read_updates

CROUCH = """
import torch
from p2p.reward_templates import terms

EPISODE_SECONDS = 0.4
PARAMS, CURRICULUM = {"depth": 0.05}, {"depth": (0.0, 0.05)}
SKETCH = [{"time": 0.1}, {"time": 0.4, "joints": {"*thigh*": 60, "*calf*": -115}}]
STAGES = [{"name": "stand", "seconds": 0.1}, {"name": "crouch"}]

def reward(s, p, mem):
    low = terms.near(terms.height(s), 1 - p["depth"], 0.2)
    return {"low": s.stage("crouch") * low, "up": terms.upright(s)}

def assist(s, p, mem):
    return torch.tensor([0.0, 0.0, 0.2]).expand(s.num_envs, 3)
"""


def test_it_trains_along_the_sketch_and_its_export_repeats_the_evaluation(tmp_path):
    (tmp_path / "reward.py").write_text(CROUCH)
    ppo = {"n_envs": 16, "n_steps": 16, "net_arch": [16, 16]}
    # One copy of the task draws other noise, masses and friction than a batch does.
    alike = dict.fromkeys(f"events.{name}" for name in ("add_base_mass", "base_com", "physics_material"))
    alike["observations.policy.enable_corruption"] = False
    task = {"env": "Isaac-Velocity-Flat-UnitreeGo2", "env_kwargs": alike}
    trained = p2p.train(**task, reward=tmp_path / "reward.py", steps=2500, ppo=ppo, cores=1)
    assert trained.status == "trained", trained.reason
    last = read_updates(trained.folder / "trials" / "1.1" / METRICS)[-1]
    assert last.terms["track_joints"].mean > 0 and last.terms["low"].max > 0 and 0 < last.lesson < 1

    p2p.export(trained.id, format="sb3", out=tmp_path / "policy.zip")
    p2p.export(trained.id, format="trajectory", out=tmp_path / "stored.npz")
    stored = np.load(tmp_path / "stored.npz")
    code = f"""
import json, sys, policy_obs as script
env, policy = script.make_env(), script.load_policy("policy.zip")
(obs, _), actions = env.reset(seed={stored["seed"][0]}), []
for _ in range({stored["length"][0]}):
    actions.append(policy(obs).tolist())
    obs = env.step(policy(obs))[0]
assert "p2p" not in sys.modules
json.dump(actions, open("actions.json", "w"))"""
    kernels = {"WARP_CACHE_PATH": f"{os.environ['P2P_ISAAC_CACHE']}/kernels"}
    subprocess.check_call(
        [os.environ["P2P_ISAAC_PYTHON"], "-c", code], cwd=tmp_path, env=os.environ | kernels
    )
    assert np.ptp(stored["action"][0], axis=0).max() > 0.5, "the legs follow the sketch"
    np.testing.assert_allclose(
        json.loads((tmp_path / "actions.json").read_text()), stored["action"][0], atol=0.01
    )
