"""These tests use the Isaac Lab that `make test-isaac` names, as a person does."""

import os

import pytest

SETTINGS = {name: value for name, value in os.environ.items() if name.startswith("P2P_ISAAC_")}
collect_ignore_glob = ["inside"] if "P2P_ISAAC_PYTHON" in SETTINGS else ["*"]


@pytest.fixture(scope="session", autouse=True)
def isaac_lab(isolated):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SETTINGS.items():
            patch.setenv(name, value)
        yield
