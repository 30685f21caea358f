import time

import pytest

from p2p.api import controller
from p2p.envs.isaac import install
from p2p.loop.driver import resuming, versions
from p2p.runner.control import POLL_SECONDS, Control
from p2p.store.database import Store
from p2p.store.events import Started
from p2p.store.history import History
from p2p.store.request import Request
from p2p.store.session import Session
from p2p.store.steering import Requested
from p2p.workers.client import JobClient
from tests.scheduler.conftest import wait_until
from tests.store.test_store import locked, write_a_session


def test_isaac_labs_version_is_recorded_only_for_its_own_tasks(monkeypatch):
    monkeypatch.setattr(install, "version", lambda: "3.0.0")
    history = History()
    history.apply(Started(request=Request(kind="run", env="Isaac-Cartpole"), versions={}), 0)
    assert resuming(history).versions == versions() | {"isaaclab": "3.0.0"}
    assert "isaaclab" not in versions("Hopper-v5", "robots/mine.xml")


@pytest.mark.parametrize("error", [RuntimeError("a slip in on_event"), SystemExit(1)])
def test_the_stop_monitor_outlives_a_listener_that_raises(tmp_path, error):
    def listener(session, event):
        heard.append(event)
        raise error

    heard = []
    with Store(tmp_path) as store, controller.local_scheduler() as scheduler:
        elsewhere = Session(store, write_a_session(tmp_path))
        session = Session(store, elsewhere.id, listener)
        with Control(session, JobClient(scheduler, session.env)) as control:
            elsewhere.notice("News")
            wait_until(lambda: heard)
            elsewhere.emit(Requested(action="pause"))
            wait_until(lambda: control.halted)


def test_the_stop_monitor_outlives_a_locked_store(tmp_path, monkeypatch):
    monkeypatch.setattr("p2p.store.database.BUSY_SECONDS", 0.01)
    with Store(tmp_path) as store, controller.local_scheduler() as scheduler:
        session = Session(store, write_a_session(tmp_path))
        with Control(session, JobClient(scheduler, session.env)) as control:
            with locked(tmp_path):
                time.sleep(3 * POLL_SECONDS)
            Session(store, session.id).emit(Requested(action="pause"))
            wait_until(lambda: control.halted)
