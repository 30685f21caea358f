"""Real sshd on loopback, with a throwaway HOME at both ends, and jobs to send there."""

import getpass
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from p2p.scheduler import PACKAGE
from p2p.scheduler.remote.host import Host
from tests.scheduler.conftest import TESTS, make_job, wait_until

SSHD = Path("/usr/sbin/sshd")
needs_sshd = pytest.mark.skipif(not SSHD.exists(), reason="install openssh-server")


def make_key(path):
    """Writes a key pair, and returns the public half."""
    key, forms = ed25519.Ed25519PrivateKey.generate(), serialization
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()))
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()
    Path(f"{path}.pub").write_text(public + "\n")
    return public


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Sshd:
    """`home` is the controller's throwaway HOME, whose ~/.ssh learns of this host under `name`."""

    def __init__(self, folder, home, name):
        self.folder, self.name, self.port = folder, name, free_port()
        self.scratch = folder / "tmp"
        self.scratch.mkdir(parents=True)
        self._process = None
        self.public_key, ssh = make_key(folder / "host_key"), home / ".ssh"
        if not (ssh / "id_ed25519").exists():
            make_key(ssh / "id_ed25519")
        (folder / "authorized_keys").write_text((ssh / "id_ed25519.pub").read_text())
        with (ssh / "known_hosts").open("a") as known, (ssh / "config").open("a") as config:
            known.write(f"[127.0.0.1]:{self.port} {self.public_key}\n")
            config.write(f"Host {name}\n  HostName 127.0.0.1\n  Port {self.port}\n")
        self.variables = {"HOME": str(folder), "TMPDIR": str(self.scratch), "PYTHONPATH": str(PACKAGE.parent)}

    def host(self, cores=1):
        return Host(self.name, self.name, sys.executable, cores)

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Debian's sshd wants it, and only its service makes it
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.folder}/host_key"',
            f'AuthorizedKeysFile "{self.folder}/authorized_keys"',
            f"AllowUsers {getpass.getuser()}",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.variables.items()),
            *("PidFile none", "StrictModes no", "PermitUserRC no", "AuthenticationMethods publickey"),
        ]
        (self.folder / "sshd_config").write_text("\n".join([*settings, ""]))
        log = self.folder / "sshd.log"
        log.write_text("")
        command = [str(SSHD), "-D", "-f", str(self.folder / "sshd_config"), "-E", str(log)]
        self._process = process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: "Server listening" in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError(f"sshd did not start: {log.read_text()}")

    def sessions(self):
        """sshd's processes for open connections."""
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True) if self._process else ():
            with suppress(psutil.Error):
                if process.name().startswith("sshd") and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def processes(self):
        """All that was started through it, orphans included. Each has the host's PYTHONUSERBASE or HOME."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                marks = map(process.environ().get, ("HOME", "PYTHONUSERBASE"))
                if any(mark and Path(mark).is_relative_to(self.folder) for mark in marks):
                    found.append(process)
        return found

    def worker(self):
        return next(
            process for process in self.processes() if "p2p.scheduler.remote.worker_main" in process.cmdline()
        )

    def stop(self):
        """Kill sshd and its connections, and nothing that they started."""
        if self._process:
            sessions = self.sessions()
            self._process.kill()
            self._process.wait()
            self._process = None
            for session in sessions:
                with suppress(psutil.NoSuchProcess):
                    session.kill()


@contextmanager
def ssh_hosts(root, *names):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        patch.setenv("HOME", str(root / "me"))
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        hosts = {name: Sshd(root / name, root / "me", name) for name in names}
        for host in hosts.values():
            running.callback(host.stop)
            host.start()
        yield hosts


def portable(folder, entry, spec=None, read=(), **options):
    """entries.py travels with the job, as an input."""
    here = TESTS / "scheduler"
    job = make_job(folder, entry, spec, cores=1, **options)
    profile = replace(job.profile, read=(here, *read), env={"PYTHONPATH": str(here)})
    return replace(job, entry=f"entries:{entry}", profile=profile, portable=True)


def counting(folder, steps, pause=0.05, ballast_kb=0, cores=1):
    """A cheap stand-in for a trial. `ballast_kb` brings its checkpoint to a real one's size."""
    job = portable(folder, "count", {"steps": steps, "pause": pause, "ballast_kb": ballast_kb})
    return replace(job, cores=cores, checkpoints=("checkpoint",))
