"""Keeps tests away from the person's store, keys and core slots. In CI, a skipped test fails the run."""

import os
from contextlib import nullcontext

import pytest
from hypothesis import settings

from p2p.scheduler.local.scheduler import LocalScheduler

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

# The CSV of `nvidia-smi --query-gpu`, with no header and no units.
A, B = "GPU-0a1b2c3d-1111-2222-3333-444455556666", "GPU-9f8e7d6c-1111-2222-3333-444455556666"
TWO_GPUS = f"0, {A}, NVIDIA GeForce RTX 4090, 24564, 5000, 87\n1, {B}, NVIDIA RTX A4000, 16376, 7000, 0\n"
PROVIDERS = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "GOOGLE_GEMINI_BASE_URL",
)


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [*PROVIDERS, *(name for name in os.environ if name.startswith("P2P_"))]:
            patch.delenv(name, raising=False)
        patch.setenv("P2P_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("P2P_ISAAC_PYTHON", "none")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("slots")))
        yield


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    """As `nvidia-smi` lists them. Nothing can compute on them."""
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\nprintf '%s' '{TWO_GPUS}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="session", autouse=True)
def one_scheduler(isolated):
    """Sessions in this process share their launchers, each of which takes seconds to import torch."""
    with LocalScheduler() as scheduler, pytest.MonkeyPatch.context() as patch:
        patch.setattr("p2p.api.controller.LocalScheduler", lambda: nullcontext(scheduler))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = (
            "failed",
            f"CI has every part, so nothing may be skipped: {report.longrepr}",
        )
    return report
