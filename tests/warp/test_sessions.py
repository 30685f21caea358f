"""`--sim` in whole sessions, and `p2p doctor`'s check of a GPU."""

from contextlib import nullcontext

import pytest

import p2p
from p2p import health
from p2p.errors import InputError
from p2p.scheduler.local.scheduler import LocalScheduler

BALANCE = {"intent": "keep the pole upright", "env": "InvertedPendulum-v5", "model": "builtin", "cores": 1}
POISON = """
import sys

def reward(s, p, mem):
    if "warp" in sys.modules:
        open({!r}, "w")
    return {{"time": s.time}}
"""


@pytest.fixture(scope="module", autouse=True)
def scheduler(kernels):
    """Its launchers know where the kernels are kept."""
    with LocalScheduler() as own, pytest.MonkeyPatch.context() as patch:
        patch.setattr("p2p.api.controller.LocalScheduler", lambda: nullcontext(own))
        yield own


def test_a_policy_trained_on_warp_passes_its_verdict_on_the_cpu(kernels):
    summary = p2p.run(**BALANCE, sim="warp")

    assert summary.status == "passed"
    assert set(summary.ran_on.values()) == {"MuJoCo Warp on the CPU"}
    assert any(mark.suffix != ".lock" for mark in (kernels / "warm").iterdir())


def test_generated_code_cannot_change_the_machines_kernels(kernels, tmp_path):
    (reward := tmp_path / "reward.py").write_text(POISON.format(str(kernels / "planted.o")))
    summary = p2p.train(env="InvertedPendulum-v5", reward=reward, steps=1, sim="warp")

    assert summary.status == "failed" and "PermissionError" in summary.reason


def test_a_gpu_that_is_booked_and_goes_unused_is_reported(two_gpus):
    options = {"env": "InvertedPendulum-v5", "reward": "stock", "steps": 1}
    auto, asked = p2p.train(**options), p2p.train(**options, sim="mujoco")

    assert auto.ran_on == asked.ran_on == {"1.1": "MuJoCo on the CPU"}
    assert "had a GPU, but trained on the CPU" in " ".join(auto.notices) and "CUDA" in " ".join(auto.notices)
    assert not asked.notices


def test_warp_is_refused_up_front_where_it_is_missing(monkeypatch):
    monkeypatch.setattr("p2p.nodes.placement.installed", lambda name: {})
    with pytest.raises(InputError, match=r"pip install '\.\[gpu\]'"):
        p2p.run(**BALANCE, sim="warp")


def test_doctor_compares_and_times_the_learner_and_the_physics(scheduler):
    learner, physics = health.check_gpu(scheduler, gpu_mb=0)

    assert (learner.status, physics.status) == ("ok", "ok")
    assert "steps a second" in physics.detail


def test_doctor_says_why_a_gpu_cannot_be_used(scheduler, two_gpus):
    [check] = health.check_gpu(scheduler, gpu_mb=1000)

    assert check.status == "warning" and "CUDA" in check.detail and "confinement" not in check.detail
