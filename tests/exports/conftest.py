"""Short trainings, shared by every export test."""

import os
import subprocess
import sys

import pytest

import p2p
from tests.training.controlled import EVERYTHING

SMALL = {"n_envs": 8, "n_steps": 32, "batch_size": 64, "learning_rate": 3e-3}

PLAIN = """
EPISODE_SECONDS = 0.5

def reward(s, p, mem):
    return {"forward": s.com_vel[:, 0]}
"""

OBSERVING = r"""
'''Coût ≤ 5 €, 後ろ: "double", it\'s $HOME and ${reward}, C:\\new\\table. Written for p2p.'''
from p2p.reward_templates import terms  # a remark

EPISODE_SECONDS = 0.6

def reward(s, p, mem):
    return {"forward": s.com_vel[:, 0], "it's \\ $5": -terms.effort(s)}

def observe(s, p, mem):
    mem["touches"] = mem.get("touches", 0.0) + s.touching("feet")
    return {
        "clock": terms.clock(s, 0.4),
        "touches": mem["touches"],
        "force": s.force("feet") / 100,
        "élan": terms.best(mem, "speed", s.com_vel[:, 0]),
    }
"""


def train(folders, env, source, steps, **ppo):
    reward = "stock"
    if source:
        reward = folders.mktemp("reward") / "reward.py"
        reward.write_text(source, "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUJOCO_GL", "disable")
        summary = p2p.train(env=env, reward=reward, steps=steps, cores=1, ppo=SMALL | ppo)
    assert summary.status == "trained", summary.reason
    return summary


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """Its episodes end early, and at different steps."""
    return train(tmp_path_factory, "InvertedDoublePendulum-v5", None, 1024)


@pytest.fixture(scope="session")
def ant(tmp_path_factory):
    """Its policy skips the contact forces in the environment's observation."""
    return train(tmp_path_factory, "Ant-v5", PLAIN, 512)


@pytest.fixture(scope="session")
def observing(tmp_path_factory):
    return train(tmp_path_factory, "Hopper-v5", OBSERVING, 1024)


@pytest.fixture(scope="session")
def guided(tmp_path_factory):
    """With stages, a PD law and a sketch to follow."""
    return train(tmp_path_factory, "Hopper-v5", EVERYTHING, 4096, net_arch=[24, 40, 8])


@pytest.fixture
def without_p2p(tmp_path):
    """Runs Python source in `tmp_path`, unable to import p2p or what only p2p needs."""

    def run(source):
        barred = "import sys; sys.modules.update(dict.fromkeys(['p2p', 'pydantic', 'safetensors', 'av']))\n"
        done = subprocess.run(
            [sys.executable, "-c", barred + source],
            cwd=tmp_path,
            env=os.environ | {"MUJOCO_GL": "disable"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
