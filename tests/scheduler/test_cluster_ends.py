"""Clusters that belong to others, and clusters that fail."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from distributed import LocalCluster

from p2p.scheduler.remote import service
from p2p.scheduler.remote.cluster import ClusterScheduler
from p2p.scheduler.remote.host import LOCAL, ClusterSettings, Host
from tests.scheduler.conftest import PATIENCE, TESTS, gone, start, wait_until
from tests.scheduler.entries import steps_taken
from tests.scheduler.hosts import counting, free_port, needs_sshd, portable, ssh_hosts

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
CONTROLLER = """
import pathlib, sys
from p2p.scheduler.remote.cluster import ClusterScheduler, ClusterSettings, Host, LocalScheduler
from tests.scheduler.hosts import counting
where = sys.argv[1] if ":" in sys.argv[1] else [Host("a", "a", sys.executable)]
cluster = ClusterScheduler(LocalScheduler(), where, ClusterSettings(lease=3))
job = counting(pathlib.Path(sys.argv[2], "job"), 10_000)
cluster.submit(job, lambda metric: print(metric["pid"], flush=True)).wait()
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with LocalCluster(n_workers=1, threads_per_worker=1, local_directory=folder, **LOOPBACK) as cluster:
        yield cluster


@contextmanager
def controller(where, folder):
    """Another process, which is killed afterwards. Yields it and the pid of the job that it runs."""
    command = [sys.executable, "-c", CONTROLLER, where, folder]
    with subprocess.Popen(command, cwd=TESTS.parent, stdout=subprocess.PIPE) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


@needs_sshd
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_controller_that_stops_leaves_nothing_on_its_host(tmp_path, fault):
    with ssh_hosts(tmp_path, "a") as hosts, controller("a", tmp_path) as (process, _):
        process.send_signal(fault)
        wait_until(lambda: not hosts["a"].processes() and not hosts["a"].sessions(), 30)
        assert not list(hosts["a"].scratch.glob("p2p-*"))


def test_an_existing_cluster_drops_a_dead_controllers_job_and_serves_the_next(theirs, scheduler, tmp_path):
    with controller(theirs.scheduler_address, tmp_path) as (process, pid):
        process.kill()
    wait_until(lambda: gone(pid), 30)
    with ClusterScheduler(scheduler, theirs.scheduler_address) as cluster:
        assert cluster.submit(counting(tmp_path / "next", 2)).result(PATIENCE).status == "done"
        assert cluster.cores == 1
    assert steps_taken(tmp_path / "next") == [0, 1]
    assert len(theirs.scheduler.workers) == 1


def test_a_worker_of_another_version_gets_no_job(theirs, scheduler, tmp_path):
    settings = ClusterSettings(wait_seconds=1.5)
    settings.versions["distributed"] = "1.0"
    with ClusterScheduler(scheduler, theirs.scheduler_address, settings) as cluster:
        handle = cluster.submit(counting(tmp_path / "job", 1))
        cluster.wait_for_hosts(PATIENCE)
        assert "there and 1.0 here" in str(cluster.host_log.problems)
        assert handle.result(PATIENCE).error_type == "HostLost"
    assert not (tmp_path / "job").exists()


def test_one_bad_host_does_not_stop_this_machine(scheduler, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    hosts = [Host("down", f"127.0.0.1:{free_port()}"), Host(LOCAL, LOCAL)]
    with ClusterScheduler(scheduler, hosts) as cluster:
        cluster.wait_for_hosts(PATIENCE)
        assert cluster.hosts == {LOCAL: 2}
        assert "Connection refused" in cluster.host_log.problems["down"]
        handle, metric = start(cluster, counting(tmp_path / "job", 10_000))
        assert [booking.label for booking in scheduler.running()] == [str(tmp_path / "job")]
    assert handle.result(0).status == "cancelled"
    assert gone(metric["pid"])


def test_a_host_gets_no_job_until_its_disk_has_room(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "LEAST_DISK_MB", 1 << 40)
    with ClusterScheduler(scheduler, [Host(LOCAL, LOCAL)], ClusterSettings(lease=3)) as cluster:
        handle = cluster.submit(counting(tmp_path / "job", 1))
        wait_until(lambda: "disk is full" in cluster.host_log.problems.get(LOCAL, ""))
        assert not (tmp_path / "job").exists()
        monkeypatch.setattr(service, "LEAST_DISK_MB", 0)
        assert handle.result(PATIENCE).status == "done"


def test_a_job_that_every_host_loses_ends_with_the_cause(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr("p2p.scheduler.remote.remote_job.MOST_LOSSES_IN_A_ROW", 2)
    job = portable(tmp_path, "evaluate", {"code": "os.kill(os.getpid(), 9)"})
    with ClusterScheduler(scheduler, [Host(LOCAL, LOCAL)], ClusterSettings(lease=1.5)) as cluster:
        outcome = cluster.submit(job).result(PATIENCE)
    assert (outcome.status, outcome.error_type) == ("crashed", "HostLost")
    assert "lost 2 times" in outcome.message


def test_jobs_end_when_an_existing_clusters_scheduler_goes_away(scheduler, tmp_path):
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        ClusterScheduler(
            scheduler, empty.scheduler_address, ClusterSettings(lease=1.5, wait_seconds=None)
        ) as cluster,
    ):
        handle = cluster.submit(counting(tmp_path, 1))
        wait_until(lambda: empty.scheduler.adaptive_target() > 0)
        empty.close()
        assert handle.result(PATIENCE).error_type == "HostLost"
