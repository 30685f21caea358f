import pytest

from tests.console.helpers import be_patient, console_context, unpack_balancer
from tests.console.robots import copy_joystick_dog


@pytest.fixture
def ctx(tmp_path, monkeypatch):
    """Of a trained session in a store of its own. It draws nothing."""
    monkeypatch.setenv("P2P_HOME", str(unpack_balancer(tmp_path / "home")))
    monkeypatch.setenv("MUJOCO_GL", "disable")
    be_patient(monkeypatch)
    with console_context() as ctx:
        yield ctx


@pytest.fixture
def dog(tmp_path, tmp_path_factory, monkeypatch):
    """Likewise, of a deployable policy that follows commands."""
    monkeypatch.setenv("MUJOCO_GL", "disable")
    monkeypatch.setenv("P2P_HOME", str(copy_joystick_dog(tmp_path_factory, tmp_path / "home")))
    be_patient(monkeypatch)
    with console_context() as ctx:
        yield ctx
