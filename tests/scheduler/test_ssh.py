import getpass
import shutil
import subprocess
import sys
from contextlib import contextmanager

import paramiko
import pytest

from p2p.scheduler.remote.host import HostError, Refused
from p2p.scheduler.remote.ssh_config import find_route
from p2p.scheduler.remote.ssh_connection import SshConnection
from tests.scheduler.conftest import wait_until
from tests.scheduler.hosts import free_port, make_key, needs_sshd, ssh_hosts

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
    with SshConnection(destination) as link:
        code, lines = link.run('basename "$HOME"; echo "agent:$SSH_AUTH_SOCK"', "testing", 30)
    assert (code, lines[-1]) == (0, "agent:")
    return lines[-2]


@contextmanager
def agent_holding(key):
    path = key.with_name("agent")
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
    try:
        wait_until(path.exists)
        subprocess.run(["ssh-add", "-q", key], env={"SSH_AUTH_SOCK": path, "PATH": "/usr/bin"}, check=True)
        yield path
    finally:
        agent.kill()
        agent.wait()


def test_a_config_is_read_as_ssh_reads_it(ssh):
    (ssh / "conf.d").mkdir()
    lab = "Host gpu*  # the lab\r\n  HOSTNAME=%h.lab.example\r\n  User ada # me\r\n  Port 2200\r\n"
    (ssh / "conf.d" / "lab").write_bytes(lab.encode())
    configure(ssh, "Include conf.d/*\nIdentityFile ~/.ssh/everywhere\nHost *\n  User other")
    route = find_route("gpu1")
    assert (route.hostname, route.user, route.known_as[0]) == (
        "gpu1.lab.example",
        "ada",
        "[gpu1.lab.example]:2200",
    )
    assert find_route("cpu").key_files == (ssh / "everywhere",)
    assert (find_route("bo@gpu1:22").user, find_route("bo@gpu1:22").port) == ("bo", 22)


@pytest.mark.parametrize(
    "destination", ["", "-oProxyCommand=x", "a b", "a;b", "$(x)", "host:0", "host:99999"]
)
def test_what_is_not_a_host_is_refused(ssh, destination):
    with pytest.raises(Refused, match="not an SSH host"):
        find_route(destination)


def test_a_host_is_reached_by_alias_by_address_and_through_a_jump_host(hosts, ssh):
    assert reached("gate") == reached(f"127.0.0.1:{hosts['gate'].port}") == "gate"
    configure(ssh, "Host inner\n  ProxyJump gate")
    with SshConnection("inner"):
        assert hosts["gate"].sessions()
    assert reached("inner") == "inner"
    wait_until(lambda: not hosts["gate"].sessions())
    configure(ssh, "Host gate\n  ProxyJump inner")
    with pytest.raises(Refused, match="circle"):
        reached("inner")


def test_a_proxy_command_carries_the_connection_and_beats_a_later_proxy_jump(hosts, ssh):
    (ssh / "relay.py").write_text(
        "import os, select, socket\n"
        f"far = socket.create_connection(('127.0.0.1', {hosts['inner'].port})).detach()\n"
        "while True:\n"
        "    [near, *_], _, _ = select.select([0, far], [], [])\n"
        "    os.write(far if near == 0 else 1, os.read(near, 65536) or exit())\n"
    )
    alias = f"[127.0.0.1]:{hosts['inner'].port}"
    configure(ssh, f"Host far\n  ProxyJump gate\n  HostName 127.0.0.1\n  Port {hosts['gate'].port}")
    configure(ssh, f"Host far\n  ProxyCommand {sys.executable} ~/.ssh/relay.py\n  HostKeyAlias {alias}")
    assert reached("far") == "inner"


def reached_by_ssh(ssh, destination):
    """ssh itself takes `~` from the account, so it is told where the throwaway files are."""
    defaults = f"Host *\nIdentityFile {ssh}/id_ed25519\nUserKnownHostsFile {ssh}/known_hosts\nBatchMode yes"
    (ssh / "whole").write_text(f"{(ssh / 'config').read_text()}\n{defaults}\n")
    command = ["ssh", "-F", ssh / "whole", destination, 'basename "$HOME"']
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    return done.stdout.split()[-1] if done.returncode == 0 else None


PASS_SOCKET = (
    "import socket as s, sys; far = s.create_connection((sys.argv[1], sys.argv[2])); "
    "s.send_fds(s.socket(fileno=1), [b'x'], [far.fileno()])"
)


@pytest.mark.parametrize(
    ("config", "host"),
    [
        ("Match tagged lab\n  Port {inner}", "by version"),
        ("Match originalhost gate !user nobody\n  Port {inner}", "inner"),
        ('Match exec "test %n = gate"\n  Port {inner}', "inner"),
        ("Host other\n  Include {ssh}/everywhere", "gate"),
        ("Host gate\n  Port {gate}\n  Port {inner}\n  User={user}\n  User nobody", "gate"),
        ("Host gate\n  ProxyCommand none\n  ProxyJump nobody@inner", "gate"),
        ("Host gate\n  ProxyJump none\n  ProxyCommand false", "by version"),
        ("Host gate\n  ProxyJump %r@%h:{inner}", "gate"),
        ("Host gate\n  ProxyJump 127.0.0.1:{gate},inner\nHost inner\n  ProxyJump inner", "gate"),
        (
            'Host gate\n  ProxyUseFdpass yes\n  ProxyCommand {python} -c "{pass_socket}" %h {inner}\n'
            "  HostKeyAlias [127.0.0.1]:{inner}",
            "inner",
        ),
        ('UserKnownHostsFile "{ssh}/no such" "{ssh}/hosts of-%h-%p"', "gate"),
        ("UserKnownHostsFile ${{HOME}}/.ssh/without_port", "gate"),
        ("UserKnownHostsFile {ssh}/without_port\nPort {inner}", None),
        ("UserKnownHostsFile none", None),
        ("RevokedHostKeys {ssh}/gate.pub", None),
        ("RevokedHostKeys {ssh}/gate.krl", None),
        ("RevokedHostKeys {ssh}/gate.krl\nPort {inner}", "inner"),
        ("RevokedHostKeys {ssh}/missing", None),
        ("AddressFamily inet6", None),
        ("NoSuchOption yes", None),
    ],
)
def test_a_config_leads_where_it_leads_ssh(hosts, ssh, config, host):
    ports = {name: host.port for name, host in hosts.items()}
    (ssh / "everywhere").write_text(f"Host *\n  Port {ports['inner']}\n")
    (ssh / "without_port").write_text(f"127.0.0.1 {hosts['gate'].public_key}\n")
    (ssh / "gate.pub").write_text(hosts["gate"].public_key + "\n")
    subprocess.run(["ssh-keygen", "-q", "-k", "-f", ssh / "gate.krl", ssh / "gate.pub"], check=True)
    shutil.copy(ssh / "known_hosts", ssh / f"hosts of-127.0.0.1-{ports['gate']}")
    words = {"ssh": ssh, "user": getpass.getuser(), "python": sys.executable, "pass_socket": PASS_SOCKET}
    configure(ssh, config.format(**ports, **words))
    try:
        ours = reached("gate")
    except HostError:
        ours = None
    assert ours == reached_by_ssh(ssh, "gate")
    assert ours in (("gate", None) if host == "by version" else (host,))


def test_tokens_name_the_key_and_the_known_hosts(ssh, monkeypatch):
    monkeypatch.setenv("LAB", "lab")
    (ssh / "known_hosts").rename(ssh / "known-127.0.0.1")
    (ssh / "id_ed25519").rename(ssh / f"lab-gate-{getpass.getuser()}-%h")
    configure(ssh, "UserKnownHostsFile %d/.ssh/known-%h\nIdentityFile %d/.ssh/${LAB}-%n-%r-%%h")
    assert reached("gate") == "gate"


def test_a_config_that_ssh_refuses_or_no_ssh_is_explained(ssh, monkeypatch):
    configure(ssh, "\ufeffHost gate")
    with pytest.raises(Refused, match=r"line 1.*byte order mark"):
        find_route("gate")
    monkeypatch.setenv("PATH", str(ssh))
    with pytest.raises(Refused, match="openssh-client"):
        find_route("gate")


def sign(key):
    command = ["ssh-keygen", "-q", "-s", key.with_name("ca"), "-I", "me", "-n", getpass.getuser(), key]
    subprocess.run(command, check=True)


def test_a_certificate_logs_in_and_a_stale_one_gives_way_to_its_key(hosts, ssh):
    authority = make_key(ssh / "ca")
    sign(ssh / "id_ed25519.pub")
    assert reached("inner") == "inner"
    with (hosts["inner"].folder / "authorized_keys").open("a") as authorized:
        authorized.write(f"cert-authority {authority}\n")
    make_key(ssh / "id_ed25519")
    sign(ssh / "id_ed25519.pub")
    assert reached("inner") == "inner"
    (ssh / "id_ed25519-cert.pub").rename(ssh / "issued-inner")
    configure(ssh, "CertificateFile ~/.ssh/issued-%n")
    assert reached("inner") == "inner"
    with agent_holding(ssh / "id_ed25519") as path:
        (ssh / "id_ed25519").unlink()
        configure(ssh, f"IdentityAgent {path}\nIdentitiesOnly yes")
        assert reached("inner") == "inner"


def test_a_certificate_that_only_the_agent_holds_logs_in(hosts, ssh):
    with (hosts["inner"].folder / "authorized_keys").open("a") as authorized:
        authorized.write(f"cert-authority {make_key(ssh / 'ca')}\n")
    make_key(ssh / "issued")
    sign(ssh / "issued.pub")
    with agent_holding(ssh / "issued") as path:
        configure(ssh, f"IdentityAgent {path}\nIdentityFile none")
        assert reached("inner") == "inner"


def test_unknown_changed_and_revoked_host_keys_are_refused_with_the_fix(hosts, ssh):
    name, key = f"[127.0.0.1]:{hosts['gate'].port}", hosts["gate"].public_key
    for known, words in {
        "": "unknown .*SHA256:.*Run `ssh gate` once",
        f"*,!{name},!127.0.0.1 {key}": "unknown",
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
    key = ssh / "id_ed25519"
    with agent_holding(key) as path:
        subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "secret", "-f", key], check=True)
        with pytest.raises(Refused, match="has a passphrase: run `ssh-add"):
            reached("gate")
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
        configure(ssh, "ForwardAgent yes")
        assert reached("gate") == "gate"
        key.unlink()
        assert reached("gate") == "gate"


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
