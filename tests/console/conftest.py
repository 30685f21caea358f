import pytest

from tests.console.helpers import be_patient, console_context, unpack_balancer


@pytest.fixture
def ctx(tmp_path, monkeypatch):
    """Of a trained session in a store of its own. It draws nothing."""
    monkeypatch.setenv("P2P_HOME", str(unpack_balancer(tmp_path / "home")))
    monkeypatch.setenv("MUJOCO_GL", "disable")
    be_patient(monkeypatch)
    with console_context() as ctx:
        yield ctx
