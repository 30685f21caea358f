"""Keeps tests away from the person's store, keys and core slots. In CI, a skipped test fails the run."""

import os
from contextlib import nullcontext

import pytest
from hypothesis import settings

from p2p.scheduler.local.scheduler import LocalScheduler

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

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
