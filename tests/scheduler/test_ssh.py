import shutil
import subprocess
import sys

import paramiko
import pytest

from p2p.benchmarks.cluster.hosts import free_port, make_key, wait_until
from p2p.scheduler.host import HostError, Refused
from p2p.scheduler.ssh.config import find_route
from p2p.scheduler.ssh.link import Link
from tests.scheduler.hosts import needs_sshd, ssh_hosts

pytestmark = needs_sshd


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with ssh_hosts(tmp_path_factory.mktemp("ssh"), "gate", "inner") as hosts:
        yield hosts


@pytest.fixture
def ssh(hosts, tmp_path, monkeypatch):
    """A copy of ~/.ssh to change."""
    shutil.copytree(hosts["gate"].folder.parent / "me", tmp_path / "me")
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    return tmp_path / "me" / ".ssh"


def configure(ssh, text):
    (ssh / "config").write_text(text + "\n" + (ssh / "config").read_text())


def reached(destination):
    with Link(destination) as link:
        code, lines = link.run('basename "$HOME"; echo "agent:$SSH_AUTH_SOCK"', "testing", 30)
    assert (code, lines[-1]) == (0, "agent:")
    return lines[-2]


def test_a_config_is_read_as_ssh_reads_it(ssh):
    (ssh / "conf.d").mkdir()
    lab = "\ufeffHost gpu*  # the lab\r\n  HOSTNAME=%h.lab.example\r\n  User ada # me\r\n  Port 2200\r\n"
    (ssh / "conf.d" / "lab").write_bytes(lab.encode())
    configure(ssh, "Include conf.d/*\nIdentityFile ~/.ssh/everywhere\nHost *\n  User other")
    route = find_route("gpu1")
    assert (route.hostname, route.user, route.known_as) == (
        "gpu1.lab.example",
        "ada",
        "[gpu1.lab.example]:2200",
    )
    assert find_route("cpu").key_files == (ssh / "everywhere",)
    assert (find_route("bo@gpu1:22").user, find_route("bo@gpu1:22").known_as) == ("bo", "gpu1.lab.example")


@pytest.mark.parametrize(
    "destination", ["", "-oProxyCommand=x", "a b", "a;b", "$(x)", "host:0", "host:99999"]
)
def test_what_is_not_a_host_is_refused(ssh, destination):
    with pytest.raises(Refused, match="not an SSH host"):
        find_route(destination)


def test_a_host_is_reached_by_alias_by_address_and_through_a_jump_host(hosts, ssh):
    assert reached("gate") == reached(f"127.0.0.1:{hosts['gate'].port}") == "gate"
    configure(ssh, "Host inner\n  ProxyJump gate")
    with Link("inner"):
        assert hosts["gate"].sessions()
    assert reached("inner") == "inner"
    wait_until(lambda: not hosts["gate"].sessions())
    configure(ssh, "Host gate\n  ProxyJump inner")
    with pytest.raises(Refused, match="circle"):
        reached("inner")


def test_a_proxy_command_carries_the_connection(hosts, ssh):
    (ssh / "relay.py").write_text(
        "import os, select, socket\n"
        f"far = socket.create_connection(('127.0.0.1', {hosts['inner'].port})).detach()\n"
        "while True:\n"
        "    [near, *_], _, _ = select.select([0, far], [], [])\n"
        "    os.write(far if near == 0 else 1, os.read(near, 65536) or exit())\n"
    )
    alias = f"[127.0.0.1]:{hosts['inner'].port}"
    configure(ssh, f"Host far\n  ProxyCommand {sys.executable} ~/.ssh/relay.py\n  HostKeyAlias {alias}")
    assert reached("far") == "inner"


def test_unknown_changed_and_revoked_host_keys_are_refused_with_the_fix(hosts, ssh):
    name, key = f"[127.0.0.1]:{hosts['gate'].port}", hosts["gate"].public_key
    for known, words in {
        "": "unknown .*SHA256:.*Run `ssh gate` once",
        f"*,!{name} {key}": "unknown",
        f"{name} {hosts['inner'].public_key}": "has changed.*ssh-keygen -f .* -R",
        f"{name} {key}\n@revoked * {key}": "revoked",
    }.items():
        (ssh / "known_hosts").write_text(known)
        with pytest.raises(Refused, match=words):
            reached("gate")
        assert (ssh / "known_hosts").read_text() == known
    for names in (paramiko.HostKeys.hash_host(name), "other,[127.0.0.?]:*"):
        (ssh / "known_hosts").write_text(f"@cert-authority * {key}\n|1|bad|line a b\n{names} {key} note\r\n")
        assert reached("gate") == "gate"


def test_the_jump_hosts_key_is_verified_too(hosts, ssh):
    configure(ssh, "Host inner\n  ProxyJump gate")
    (ssh / "known_hosts").write_text(f"[127.0.0.1]:{hosts['inner'].port} {hosts['inner'].public_key}")
    with pytest.raises(Refused, match="host key of gate is unknown"):
        reached("inner")


def test_a_key_with_a_passphrase_works_through_the_agent_which_is_not_forwarded(ssh, monkeypatch):
    key, path = ssh / "id_ed25519", ssh / "agent"
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
    try:
        wait_until(path.exists)
        subprocess.run(["ssh-add", "-q", key], env={"SSH_AUTH_SOCK": path, "PATH": "/usr/bin"}, check=True)
        subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "secret", "-f", key], check=True)
        with pytest.raises(Refused, match="has a passphrase: run `ssh-add"):
            reached("gate")
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
        configure(ssh, "ForwardAgent yes")
        assert reached("gate") == "gate"
        key.unlink()
        assert reached("gate") == "gate"
    finally:
        agent.kill()
        agent.wait()


def test_a_key_file_is_used_and_a_wrong_one_is_explained(ssh):
    (ssh / "id_ed25519").rename(ssh / "lab key")
    make_key(ssh / "id_ed25519")
    with pytest.raises(Refused, match=r"accepted no key.*ssh-copy-id gate"):
        reached("gate")
    configure(ssh, 'Host gate\n  IdentityFile ~/.ssh/id_ed25519\n  IdentityFile "~/.ssh/lab key"')
    assert reached("gate") == "gate"


def test_a_host_that_is_down_may_be_tried_again(ssh):
    with pytest.raises(HostError, match="Connection refused") as raised:
        reached(f"127.0.0.1:{free_port()}")
    assert not isinstance(raised.value, Refused)
