"""Throwaway SSH hosts: OpenSSH's sshd, with keys, a home and core slots of their own."""

import getpass
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from p2p.scheduler.remote.host import Host
from p2p.scheduler.sandbox.grants import PACKAGE

SSHD = Path("/usr/sbin/sshd")


def wait_until(condition: Callable[[], object], seconds: float = 60) -> float:
    """Returns how long it took."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > seconds:
            raise TimeoutError(f"Gave up waiting after {seconds:g} s")
        time.sleep(0.05)
    return time.monotonic() - began


def make_key(path: Path) -> str:
    """Writes a key pair, and returns the public half."""
    key, forms = ed25519.Ed25519PrivateKey.generate(), serialization
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()))
    public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()
    Path(f"{path}.pub").write_text(public + "\n")
    return public


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Sshd:
    """`home` is the controller's throwaway HOME, whose ~/.ssh learns of this host under `name`."""

    def __init__(
        self, folder: Path, home: Path, name: str, address: str = "127.0.0.1", enter: Sequence[str] = ()
    ) -> None:
        """`enter` is a command that runs sshd in another namespace."""
        self.folder, self.name, self.address, self.port = folder, name, address, free_port()
        self.scratch = folder / "tmp"
        self.scratch.mkdir(parents=True)
        self._enter = enter
        self._process: subprocess.Popen[bytes] | None = None
        self.public_key, ssh = make_key(folder / "host_key"), home / ".ssh"
        if not (ssh / "id_ed25519").exists():
            make_key(ssh / "id_ed25519")
        (folder / "authorized_keys").write_text((ssh / "id_ed25519.pub").read_text())
        with (ssh / "known_hosts").open("a") as known, (ssh / "config").open("a") as config:
            known.write(f"[{address}]:{self.port} {self.public_key}\n")
            config.write(f"Host {name}\n  HostName {address}\n  Port {self.port}\n")
        self.variables = {"HOME": str(folder), "TMPDIR": str(self.scratch), "PYTHONPATH": str(PACKAGE.parent)}
        self.settings: list[str] = []

    def host(self, cores: int = 1) -> Host:
        return Host(self.name, self.name, sys.executable, cores)

    def start(self) -> None:
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Debian's sshd wants it, and only its service makes it
        settings = [
            *self.settings,
            f"ListenAddress {self.address}:{self.port}",
            f'HostKey "{self.folder}/host_key"',
            f'AuthorizedKeysFile "{self.folder}/authorized_keys"',
            f"AllowUsers {getpass.getuser()}",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.variables.items()),
            *("PidFile none", "StrictModes no", "PermitUserRC no", "AuthenticationMethods publickey"),
        ]
        (self.folder / "sshd_config").write_text("\n".join([*settings, ""]))
        log = self.folder / "sshd.log"
        log.write_text("")
        command = [*self._enter, str(SSHD), "-D", "-f", str(self.folder / "sshd_config"), "-E", str(log)]
        self._process = process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: "Server listening" in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            raise RuntimeError(f"sshd did not start: {log.read_text()}")

    def sessions(self) -> list[psutil.Process]:
        """sshd's processes for open connections."""
        found = []
        for process in psutil.Process(self._process.pid).children(recursive=True) if self._process else ():
            with suppress(psutil.Error):
                if process.name().startswith("sshd") and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def processes(self) -> list[psutil.Process]:
        """All that was started through it, orphans included. Each has the host's PYTHONUSERBASE or HOME."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                marks = map(process.environ().get, ("HOME", "PYTHONUSERBASE"))
                if any(mark and Path(mark).is_relative_to(self.folder) for mark in marks):
                    found.append(process)
        return found

    def worker(self) -> psutil.Process:
        return next(
            process
            for process in self.processes()
            if "p2p.scheduler.remote.cluster.resident" in process.cmdline()
        )

    def stop(self) -> None:
        """Kill sshd and its connections, and nothing that they started."""
        if self._process:
            sessions = self.sessions()
            self._process.kill()
            self._process.wait()
            self._process = None
            for session in sessions:
                with suppress(psutil.NoSuchProcess):
                    session.kill()
