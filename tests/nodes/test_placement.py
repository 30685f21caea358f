import subprocess
import sys

import pytest

import p2p
from p2p import nodes
from p2p.errors import InputError
from p2p.nodes import registry
from p2p.nodes.placement import check_placement, scheduler_for
from p2p.store.request import Request
from tests.loop.conftest import FORWARD, Cast, rewards
from tests.mjcf.models import write_dog
from tests.scheduler.conftest import needs
from tests.scheduler.hosts import free_port, needs_sshd


def request(**where):
    return Request(kind="train", env="InvertedPendulum-v5", **where)


@pytest.fixture
def down(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    registry.save(nodes.Node(name="down", destination=f"127.0.0.1:{free_port()}"))


def test_one_machine_needs_neither_dask_nor_ssh():
    code = (
        "import sys, types; from p2p.nodes.placement import check_placement, scheduler_for\n"
        "for names in (None, ['local']):\n"
        "    request = types.SimpleNamespace(env='Ant-v5', nodes=names, cluster=None, sim='auto')\n"
        "    check_placement(request)\n"
        "    with scheduler_for(request, 'the local one', print) as got: assert got == 'the local one'\n"
        "assert not {'dask', 'distributed', 'paramiko'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"nodes": ["gpu9"]}, "No node is named 'gpu9'. There are: down"),
        ({"nodes": [" "]}, "empty"),
        ({"nodes": ["Down"]}, "Connection refused"),
        ({"nodes": ["local"], "cluster": "tcp://127.0.0.1:1"}, "not both"),
        ({"cluster": "no-port"}, "a host and a port"),
        ({"cluster": "tcp://127.0.0.1:FREE"}, "cannot be reached"),
    ],
)
def test_a_bad_choice_is_refused_before_a_session_exists(down, where, words):
    if "cluster" in where:
        where["cluster"] = where["cluster"].replace("FREE", str(free_port()))
    with pytest.raises(InputError, match=words):
        p2p.train(env="InvertedPendulum-v5", reward="stock", steps=1, **where)
    assert p2p.sessions() == []


def test_with_every_node_down_only_a_session_that_named_none_trains_here(down):
    check_placement(request())
    notices, local = [], object()
    with scheduler_for(request(), local, notices.append) as chosen:
        assert chosen is local
    assert "Connection refused" in notices[0]
    assert "this machine" in notices[-1]
    with (
        pytest.raises(InputError, match="No host can be used"),
        scheduler_for(request(nodes=["down"]), local, print),
    ):
        pass


@needs_sshd
def test_a_session_passes_with_its_trials_on_two_hosts(hosts, run):
    for name in hosts:
        nodes.add(name, python=sys.executable, cores=1)
    summary = run(Cast(reward=[rewards(FORWARD, FORWARD.replace('"slider")', '"slider") * 2'))]), cores=None)
    assert summary.status == "passed"
    for name, host in hosts.items():
        assert any(f"{summary.id}/trials/" in line and "Ended" in line for line in nodes.log(name))
        assert not list(host.scratch.glob("p2p-*"))


@needs_sshd
@needs("files")  # the host is this machine, so only confinement keeps a trial from the controller's files
def test_a_persons_robot_travels_to_a_node_with_its_include_and_its_mesh(hosts, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    scene, reward = write_dog(tmp_path), tmp_path / "reward.py"
    reward.write_text("EPISODE_SECONDS = 0.1\ndef reward(s, p, mem): return {'up': -s.tilt('torso')}\n")
    nodes.add("a", python=sys.executable, cores=1)
    small = {"n_envs": 4, "n_steps": 8, "batch_size": 32}
    trained = p2p.train(env=str(scene), reward=reward, steps=1, ppo=small, nodes=["a"])
    assert (trained.status, trained.env) == ("trained", "dog/scene.xml")
    assert any(f"{trained.id}/trials/1.1: done" in line for line in nodes.log("a"))
    assert not list(hosts["a"].scratch.glob("p2p-*"))
