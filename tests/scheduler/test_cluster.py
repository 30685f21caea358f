"""One cluster on two SSH hosts, which each test leaves whole."""

import errno
import json
import socket
import ssl

import psutil
import pytest

from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.scheduler.remote import transfer
from p2p.scheduler.remote.cluster import ClusterScheduler
from p2p.scheduler.remote.host import ClusterSettings, HostLog
from tests.scheduler.conftest import PATIENCE, gone, make_job, marked_line, needs, start, wait_until
from tests.scheduler.entries import steps_taken
from tests.scheduler.hosts import counting, needs_sshd, portable, ssh_hosts

pytestmark = needs_sshd
LEASE = 3.0


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with ssh_hosts(tmp_path_factory.mktemp("cluster"), "a", "b") as hosts:
        yield hosts


@pytest.fixture(scope="module")
def notices():
    return []


@pytest.fixture(scope="module")
def running(hosts, scheduler, notices):
    where = [host.host() for host in hosts.values()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-stays-here")
        with ClusterScheduler(
            scheduler, where, ClusterSettings(lease=LEASE), HostLog(notices.append)
        ) as cluster:
            yield cluster
    for host in hosts.values():
        wait_until(lambda host=host: not host.processes(), 5)
        assert not list(host.scratch.glob("p2p-*"))


@pytest.fixture
def cluster(running):
    wait_until(lambda: running.hosts == {"a": 1, "b": 1})
    return running


def test_jobs_spread_over_the_hosts_one_to_a_slot_and_the_rest_stay_here(cluster, tmp_path):
    jobs = [counting(tmp_path / str(number), 4, cores=8) for number in range(4)]
    results = [handle.result(PATIENCE).result for handle in list(map(cluster.submit, jobs))]
    assert {(result["host"], result["cores"]) for result in results} == {("a", 1), ("b", 1)}
    for one in results:
        beside = [r for r in results if r["host"] == one["host"] and r["began"] <= one["began"] < r["ended"]]
        assert beside == [one]
    here = cluster.submit(make_job(tmp_path / "here", "echo", cores=99)).result(PATIENCE)
    assert here.result["cwd"] == str(tmp_path / "here")


def test_a_job_goes_on_from_its_folder_and_its_files_come_home(cluster, tmp_path):
    metrics = []
    for steps in (2, 5):
        job = counting(tmp_path, steps, pause=0, ballast_kb=1500)
        outcome = cluster.submit(job, metrics.append).result(PATIENCE)
    assert outcome.result["resumed_at"] == 2
    assert steps_taken(tmp_path) == [metric["step"] for metric in metrics] == [0, 1, 2, 3, 4]
    assert list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())) == metrics
    assert (tmp_path / "checkpoint").stat().st_size > 1500 << 10


def test_inputs_travel_and_a_changed_one_travels_again(cluster, tmp_path):
    model = tmp_path / "model.xml"
    code = "{'text': (p := Path(context.spec['file'])).read_text(), 'path': str(p)}"
    for text in ("one", "two", "three"):
        model.write_text(text)
        job = portable(tmp_path / "job", "evaluate", {"code": code, "file": model}, read=[model])
        result = cluster.submit(job).result(PATIENCE).result
        assert result["text"] == text
        assert result["path"] != str(model)


def test_an_error_names_its_line_and_is_not_tried_elsewhere(cluster, tmp_path):
    outcome = cluster.submit(portable(tmp_path, "fail")).result(PATIENCE)
    assert (outcome.error_type, outcome.stack[-1].line) == ("KeyError", marked_line("raises"))
    assert (tmp_path / "job.log").read_text().count("Traceback") == 1


@needs("files")
@needs("network")
def test_a_remote_job_is_confined_and_no_key_is_on_the_host(cluster, hosts, tmp_path):
    attempts = {
        "socket": "socket.socket()",
        "read": f"Path('{hosts['a'].folder}/host_key').read_text()",
        "write beside": "Path('../escaped').touch()",
        "write": "Path('mine').touch()",
    }
    allowed = cluster.submit(portable(tmp_path, "attempt", {"attempts": attempts})).result(PATIENCE).result
    assert allowed == dict.fromkeys(attempts, False) | {"write": True}
    assert (tmp_path / "mine").exists()
    seen = str([(process.environ(), process.cmdline()) for process in hosts["a"].processes()])
    assert "sk-stays-here" not in seen
    assert "PRIVATE KEY" not in seen


def test_every_port_is_on_loopback_and_wants_our_certificate(cluster, hosts):
    theirs = [hosts["a"].worker(), *hosts["a"].sessions()]
    ports = [c.laddr for p in theirs for c in p.net_connections() if c.status == "LISTEN"]
    assert ports
    ours = {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}
    assert {address.ip for address in (*ports, *ours)} == {"127.0.0.1"}
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    for address in ports:
        with stranger.wrap_socket(socket.create_connection(address, PATIENCE)) as tls:
            try:
                assert tls.recv(1) == b""  # with the certificate, Dask would speak first
            except (ssl.SSLError, ConnectionError):
                continue


def test_stop_saves_and_cancel_ends_the_whole_tree_and_the_queue(cluster, tmp_path):
    stopped, _ = start(cluster, counting(tmp_path / "stopped", 10_000))
    cancelled, pids = start(cluster, portable(tmp_path / "cancelled", "daemonise"))
    queued = cluster.submit(counting(tmp_path / "queued", 1))
    queued.cancel()
    assert queued.result(PATIENCE).status == "cancelled"
    stopped.stop()
    assert stopped.result(PATIENCE).status == "done"
    assert steps_taken(tmp_path / "stopped")
    cluster.cancel_all()
    assert cancelled.result(PATIENCE).status == "cancelled"
    assert all(gone(pids[name]) for name in ("worker", "daemon"))
    assert not (tmp_path / "queued").exists()


def test_an_error_in_on_metric_kills_the_job_and_is_raised(cluster, tmp_path):
    def refuse(metric):
        raise OSError(metric["pid"])

    with pytest.raises(OSError, match=r"^\d+$") as raised:
        cluster.submit(counting(tmp_path, 10_000), refuse).result(PATIENCE)
    assert gone(raised.value.args[0])


def test_a_job_leaves_a_host_whose_slots_another_session_holds(cluster, hosts, tmp_path):
    slots = hosts["a"].folder / ".local/state/p2p/slots" / socket.gethostname()
    with LocalScheduler(slots, cores=1) as other_session:
        start(other_session, make_job(tmp_path / "holder", "until_stopped", cores=1))
        handles = [cluster.submit(counting(tmp_path / name, 1)) for name in "xy"]
        assert [handle.result(PATIENCE).result["host"] for handle in handles] == ["b", "b"]


def test_a_job_that_finds_the_disk_full_runs_elsewhere(cluster, notices, tmp_path):
    handles = [cluster.submit(portable(tmp_path / name, "find_disk_full")) for name in "xy"]
    assert all("/b/" in handle.result(PATIENCE).result["cwd"] for handle in handles)
    assert "No space left on device" in notices[-1]


def test_a_full_disk_on_the_controller_ends_the_job_and_it_can_be_resumed(cluster, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    handle, first = start(cluster, counting(tmp_path, 10_000))
    wait_until(lambda: steps_taken(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(transfer.Receiver, "take", refuse)
        outcome = handle.result(PATIENCE)
    assert outcome.status == "crashed"
    assert "No space left on device" in outcome.message
    assert gone(first["pid"])
    assert cluster.hosts == {"a": 1, "b": 1}
    saved = len(steps_taken(tmp_path))
    assert cluster.submit(counting(tmp_path, saved + 1)).result(PATIENCE).result["resumed_at"] == saved


@pytest.mark.parametrize("fault", ["job killed", "worker killed", "sshd killed", "link silent"])
def test_a_lost_job_resumes_elsewhere_and_its_host_empties_and_rejoins(
    cluster, hosts, notices, tmp_path, fault
):
    handle, first = start(cluster, counting(tmp_path, 30))
    wait_until(lambda: steps_taken(tmp_path))
    host, notices[:] = hosts[first["host"]], []
    job = psutil.Process(first["pid"])
    victims = [job, *job.children()] if fault == "job killed" else host.processes()
    assert job in victims
    frozen = host.sessions() if fault == "link silent" else []
    for session in frozen:
        session.suspend()
    if not frozen:
        {"job killed": job.kill, "worker killed": host.worker().kill, "sshd killed": host.stop}[fault]()
    try:
        result = handle.result(PATIENCE).result
        wait_until(lambda: all(gone(process.pid) for process in victims), 5 * LEASE)
    finally:
        for session in frozen:
            session.kill()
    assert result["resumed_at"] > 0
    assert steps_taken(tmp_path) == list(range(30))
    if fault == "sshd killed":
        assert result["host"] != host.name
        host.start()
    wait_until(lambda: f"{host.name} is back." in notices)
