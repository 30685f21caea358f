"""A machine that accepts a connection and never answers must not hold up a pause, a cancel or a stop."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import LocalCluster

import p2p
from p2p import nodes
from p2p.benchmarks.sweep.runner import run_sweep
from p2p.errors import InputError
from p2p.nodes import registry
from p2p.runner.control import Control
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote.cluster import ClusterScheduler
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.events import Started, Stopped
from p2p.store.request import Request
from p2p.store.session import Session
from p2p.store.steering import Requested
from p2p.sweeps.plan import Controls
from p2p.sweeps.record import STOP, Began
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled
from tests.scheduler.conftest import PATIENCE, wait_until
from tests.scheduler.test_cluster_ends import LOOPBACK
from tests.sweeps.conftest import ENV, made_up_sweep

PROMPTLY = 8.0
"""The shortest wait for such a machine is 15 s."""


@pytest.fixture
def silent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        yield server


def placed_on(server, kind):
    address = f"127.0.0.1:{server.getsockname()[1]}"
    if kind == "cluster":
        return {"cluster": f"tcp://{address}"}
    registry.save(nodes.Node(name="silent", destination=address))
    return {"nodes": ["silent"]} if kind == "named node" else {}


def stop_while_it_waits(server, work, stop, checks=0):
    """`checks` connections only see whether the port is open."""
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        for _ in range(checks):
            server.accept()[0].close()
        with server.accept()[0]:
            asked = time.monotonic()
            stop()
            result = working.result(PATIENCE)
            assert time.monotonic() - asked < PROMPTLY
    return result


@pytest.mark.parametrize(
    ("kind", "action", "status"), [("node", p2p.pause, "paused"), ("cluster", p2p.cancel, "cancelled")]
)
def test_a_session_stops_before_its_machines_have_joined(silent, kind, action, status):
    where = placed_on(silent, kind)
    summary = stop_while_it_waits(
        silent,
        lambda: p2p.train(env=ENV, reward="stock", steps=1, **where),
        lambda: action(p2p.sessions()[0].id, wait=False),
        checks=kind == "cluster",
    )
    assert (summary.status, summary.env_steps) == (status, 0)


@pytest.mark.parametrize(("kind", "parallel"), [("cluster", None), ("named node", 1)])
def test_a_sweep_stops_while_it_counts_cores_or_a_case_checks_its_nodes(silent, kind, parallel):
    record = made_up_sweep(["pending"], texts=["balance the pole"], ended=None)
    record.add(
        Began(controls=Controls(parallel=parallel, **placed_on(silent, kind)), machine="", versions={})
    )
    sweep = stop_while_it_waits(silent, lambda: run_sweep(record), (record.folder / STOP).touch)
    assert (sweep.status, record.results[1].status) == ("stopped", "pending")


@pytest.mark.parametrize("go_on", [p2p.resume, partial(p2p.steer, text="smoother")])
def test_a_session_is_free_to_go_on_elsewhere_while_its_node_is_checked(silent, go_on):
    request = Request(kind="run", env=ENV, intent="balance the pole", **placed_on(silent, "named node"))
    with Store() as store, ThreadPoolExecutor(1) as pool:
        session = Session(store, store.new_id())
        session.emit(Started(request=request, versions={}), Stopped(status="cancelled", reason=""))
        going_on = pool.submit(go_on, session.id)
        with silent.accept()[0]:
            assert not lock.is_held(session.folder)
        with pytest.raises(InputError, match="SSH"):
            going_on.result(PATIENCE)


def test_a_pause_ends_a_plan_that_waits_for_a_worker(tmp_path):
    with (
        ThreadPoolExecutor(1) as pool,
        Store() as store,
        LocalScheduler(tmp_path / "slots") as local,
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        ClusterScheduler(local, empty.scheduler_address) as cluster,
    ):
        session = Session(store, store.new_id())
        session.emit(Started(request=Request(kind="train", env=ENV), versions={}))
        with Control(session, jobs := JobClient(cluster, session.env)):
            planning = pool.submit(jobs.plan, tmp_path / "plan", "", 0, search=True)
            wait_until(lambda: empty.scheduler.adaptive_target() > 0)
            session.emit(Requested(action="pause"))
            with pytest.raises(JobCancelled):
                planning.result(PROMPTLY)
