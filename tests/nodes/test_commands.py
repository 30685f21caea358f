import json
import os
import socket
import subprocess
import sys
import sysconfig
import zipfile
from io import BytesIO
from pathlib import Path

import pytest

from p2p import nodes
from p2p.errors import InputError
from p2p.nodes import registry
from p2p.nodes.registry import SOFTWARE
from p2p.scheduler import PACKAGE
from p2p.scheduler.job import Job
from p2p.scheduler.local import bookings
from p2p.scheduler.remote.install import build_wheel, pins
from tests.scheduler.hosts import free_port, needs_sshd, ssh_hosts

pytestmark = needs_sshd


def test_a_node_is_added_listed_watched_and_removed(hosts, cli):
    code, out, _ = cli(
        "nodes", "add", "a", "--python", sys.executable, "--name", "GPU1", "--cores", 1, "--json"
    )
    added = json.loads(out)
    assert (code, added["name"], added["slots"], added["slots_in_use"]) == (0, "GPU1", 1, 0)
    assert added["machine"]["memory_mb"] > 0
    assert "mujoco" in added["simulators"]

    slots = hosts["a"].folder / ".local/state/p2p/slots" / socket.gethostname()
    slots.mkdir(parents=True)
    with bookings.book(slots, Job(Path("/store/sessions/abc/trials/2.1"), "a:b", {})):
        out = cli("nodes", "status", "gpu1")[1]
    assert "1 of 1 in use" in out
    assert "trial 2.1 of session abc" in out

    [listed] = json.loads(cli("nodes", "list", "--json")[1])
    assert (listed["name"], listed["slots_in_use"], listed["trials"]) == ("GPU1", None, [])
    assert cli("nodes", "remove", "gpu1")[0] == 0
    assert "No nodes" in cli("nodes", "list")[1]


def test_a_host_that_cannot_be_used_is_not_added(hosts, cli):
    for arguments, words in (
        ((f"127.0.0.1:{free_port()}",), "Connection refused"),
        (("a", "--python", "/no/python"), "without --python"),
        (("a", "--name", "../x"), "cannot name a node"),
        (("a", "--cores", 0), "at least 1"),
        (("a", "--name", "local"), "this machine"),
    ):
        code, _, err = cli("nodes", "add", *arguments)
        assert (code, words in err) == (2, True), err
    assert nodes.list() == []


def test_check_reports_a_node_that_has_gone_and_keeps_what_was_known(hosts, cli):
    here = nodes.add("local")
    registry.save(here.model_copy(update={"name": "gone", "destination": f"127.0.0.1:{free_port()}"}))
    assert cli("nodes", "check")[0] == 2
    assert [(node.name, bool(node.problem), node.slots) for node in nodes.list()] == [
        ("gone", True, here.slots),
        ("local", False, here.slots),
    ]
    assert "Connection refused" in cli("nodes", "log", "gone")[1]


def test_a_damaged_record_is_named_and_can_be_removed():
    nodes.add("local")
    path = Path(os.environ["P2P_HOME"], "nodes", "local.json")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [node.name for node in nodes.list()] == ["local"]
    path.write_text("{")
    with pytest.raises(InputError, match="p2p nodes remove local"):
        nodes.list()
    nodes.remove("local")
    with pytest.raises(InputError, match="No node is named"):
        nodes.remove("local")


def test_a_log_keeps_its_latest_lines_and_stays_small(monkeypatch):
    monkeypatch.setattr(registry, "LOG_BYTES", 300)
    for number in range(100):
        registry.record("local", f"line {number}")
    assert [line.split()[-1] for line in nodes.log("local", 3)] == ["97", "98", "99"]
    assert len(nodes.log("local")) < 25


def test_the_wheel_holds_the_linked_packages_and_pins_what_must_match():
    names = zipfile.ZipFile(BytesIO(build_wheel(SOFTWARE)[1])).namelist()
    assert {"p2p/scheduler/job.py", "p2p/scheduler/remote/install.txt"} <= set(names)
    assert not [name for name in names if "__pycache__" in name or "/." in name]
    assert {*SOFTWARE.libraries, "torch"} <= {pin.partition("==")[0] for pin in pins(SOFTWARE)}


def test_the_version_covers_the_code_that_a_trial_runs():
    assert all((PACKAGE / name).is_dir() for name in SOFTWARE.packages)
    code = "import sys, p2p.workers.train; print(*(name for name in sys.modules if name.startswith('p2p.')))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[1] for name in loaded if name.count(".") > 1} <= set(SOFTWARE.packages)


def test_p2p_is_installed_on_a_host_and_other_code_there_is_caught(tmp_path):
    with ssh_hosts(tmp_path, "bare") as hosts:
        # The host has every library and pip on its path, but not p2p, so nothing is downloaded.
        host = hosts["bare"]
        venv = host.folder / ".local/share/p2p/host-venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        [packages] = venv.glob("lib/*/site-packages")
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        (tools := tmp_path / "tools").mkdir()
        host.variables |= {"PYTHONPATH": "", "PIP_NO_INDEX": "1", "PIP_NO_COMPILE": "0"}
        host.variables |= {"PATH": f"{tools}:/usr/bin:/bin"}
        host.stop()
        host.start()

        output = []
        assert nodes.add("bare", on_output=output.append).slots
        assert any("Successfully installed p2p-rl" in line for line in output)
        assert not any("mujoco-warp" in line for line in output)
        with (packages / "p2p/workers/train.py").open("a") as file:
            file.write("# edited\n")
        assert "Run `p2p nodes check bare`" in nodes.status()[0].problem
        with pytest.raises(InputError, match=r"other versions: p2p is .* there"):
            nodes.add("bare", python="~/.local/share/p2p/host-venv/bin/python")

        slots = host.folder / ".local/state/p2p/slots" / socket.gethostname()
        slots.mkdir(parents=True)
        with bookings.book(slots, Job(tmp_path, "a:b", {})):
            assert "its jobs are running" in nodes.check()[0].problem

        (tools / "nvidia-smi").write_text('#!/bin/sh\n[ "$1" = -L ] && echo "GPU 0: a card (UUID: GPU-0)"\n')
        (tools / "nvidia-smi").chmod(0o755)
        assert not nodes.check(on_output=output.append)[0].problem
        assert any("mujoco-warp" in line for line in output)
