"""Clusters that belong to others, and clusters that fail."""

import signal
import subprocess
import sys

import pytest
from distributed import LocalCluster

from p2p.benchmarks.cluster import counting
from p2p.benchmarks.cluster.hosts import free_port, wait_until
from p2p.scheduler.remote.cluster.engine import ClusterScheduler
from p2p.scheduler.remote.cluster.terms import Terms
from p2p.scheduler.remote.host import LOCAL, Host
from tests.scheduler.conftest import PATIENCE, gone, start
from tests.scheduler.hosts import needs_sshd, portable, ssh_hosts

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
CONTROLLER = """
import pathlib, sys
from p2p.benchmarks.cluster.counting import make_job
from p2p.scheduler.remote.cluster.engine import ClusterScheduler, Host, LocalScheduler, Terms
where = sys.argv[1] if ":" in sys.argv[1] else [Host("a", "a", sys.executable)]
cluster = ClusterScheduler(LocalScheduler(), where, Terms(lease=3))
cluster.submit(make_job(pathlib.Path("job"), 10_000), lambda metric: print(metric["pid"], flush=True)).wait()
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with LocalCluster(n_workers=1, threads_per_worker=1, local_directory=folder, **LOOPBACK) as cluster:
        yield cluster


def kill_controller(where, folder):
    """Returns the pid of the job that it was running."""
    with subprocess.Popen(
        [sys.executable, "-c", CONTROLLER, where], cwd=folder, stdout=subprocess.PIPE
    ) as it:
        pid = int(it.stdout.readline())
        it.send_signal(signal.SIGKILL)
    return pid


@needs_sshd
def test_a_killed_controller_leaves_nothing_on_its_host(tmp_path):
    with ssh_hosts(tmp_path, "a") as hosts:
        kill_controller("a", tmp_path)
        wait_until(lambda: not hosts["a"].processes() and not hosts["a"].sessions(), 30)
        assert not list(hosts["a"].scratch.glob("p2p-*"))


def test_an_existing_cluster_drops_a_dead_controllers_job_and_serves_the_next(theirs, scheduler, tmp_path):
    pid = kill_controller(theirs.scheduler_address, tmp_path)
    wait_until(lambda: gone(pid), 30)
    with ClusterScheduler(scheduler, theirs.scheduler_address) as cluster:
        assert cluster.submit(counting.make_job(tmp_path / "next", 2)).result(PATIENCE).status == "done"
        assert cluster.cores == 1
    assert counting.taken(tmp_path / "next") == [0, 1]
    assert len(theirs.scheduler.workers) == 1


def test_a_worker_of_another_version_gets_no_job(theirs, scheduler, tmp_path):
    terms = Terms(patience=1.5)
    terms.versions["distributed"] = "1.0"
    with ClusterScheduler(scheduler, theirs.scheduler_address, terms) as cluster:
        handle = cluster.submit(counting.make_job(tmp_path / "job", 1))
        cluster.wait_for_hosts(PATIENCE)
        assert "there and 1.0 here" in str(cluster.journal.troubles)
        assert handle.result(PATIENCE).error_type == "HostLost"
    assert not (tmp_path / "job").exists()


def test_one_bad_host_does_not_stop_this_machine(scheduler, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    hosts = [Host("down", f"127.0.0.1:{free_port()}"), Host(LOCAL, LOCAL)]
    with ClusterScheduler(scheduler, hosts) as cluster:
        cluster.wait_for_hosts(PATIENCE)
        assert cluster.hosts == {LOCAL: 2}
        assert "Connection refused" in cluster.journal.troubles["down"]
        handle, metric = start(cluster, counting.make_job(tmp_path / "job", 10_000))
        assert [booking.label for booking in scheduler.running()] == [str(tmp_path / "job")]
    assert handle.result(0).status == "cancelled"
    assert gone(metric["pid"])


def test_a_job_that_every_host_loses_ends_with_the_cause(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr("p2p.scheduler.remote.cluster.dispatch.MOST_LOSSES_WITHOUT_PROGRESS", 2)
    job = portable(tmp_path, "evaluate", {"code": "os.kill(os.getpid(), 9)"})
    with ClusterScheduler(scheduler, [Host(LOCAL, LOCAL)], Terms(lease=1.5)) as cluster:
        outcome = cluster.submit(job).result(PATIENCE)
    assert (outcome.status, outcome.error_type) == ("crashed", "HostLost")
    assert "lost 2 times" in outcome.message


def test_jobs_end_when_an_existing_clusters_scheduler_goes_away(scheduler, tmp_path):
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        ClusterScheduler(scheduler, empty.scheduler_address, Terms(lease=1.5, patience=None)) as cluster,
    ):
        handle = cluster.submit(counting.make_job(tmp_path, 1))
        wait_until(lambda: empty.scheduler.adaptive_target() > 0)
        empty.close()
        assert handle.result(PATIENCE).error_type == "HostLost"
