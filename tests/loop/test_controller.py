from p2p.envs.isaac import install
from p2p.loop.controller import resuming, versions
from p2p.store.events import Started
from p2p.store.history import History
from p2p.store.request import Request


def test_isaac_labs_version_is_recorded_only_for_its_own_tasks(monkeypatch):
    monkeypatch.setattr(install, "version", lambda: "3.0.0")
    history = History()
    history.apply(Started(request=Request(kind="run", env="Isaac-Cartpole"), versions={}), 0)
    assert resuming(history).versions == versions() | {"isaaclab": "3.0.0"}
    assert "isaaclab" not in versions("Hopper-v5", "robots/mine.xml")
