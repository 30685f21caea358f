"""Keeps a Dask worker on one SSH host, and starts another whenever the host comes back."""

import json
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import paramiko

from p2p.scheduler.remote.cluster.resident import LISTENING
from p2p.scheduler.remote.cluster.terms import Journal, Terms
from p2p.scheduler.remote.host import Host, HostError, Refused
from p2p.scheduler.remote.ssh.examine import examine
from p2p.scheduler.remote.ssh.link import CONNECT_SECONDS, LOOPBACK, Link

_GOODBYE_SECONDS = 5.0
_STARTING_SECONDS = 120.0
_REFUSED_SECONDS = 240.0


class Keeper:
    def __init__(
        self, host: Host, port: int, credentials: tuple[str, str], terms: Terms, journal: Journal
    ) -> None:
        """`port` is the Dask scheduler's."""
        self._host, self._port, self._credentials = host, port, credentials
        self._terms, self._journal = terms, journal
        self._link = Link(host.destination)
        self._channel: paramiko.Channel | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep, name=f"host {host.name}", daemon=True)
        self._thread.start()

    def dismiss(self) -> None:
        """Have the worker end. `close` waits for that."""
        self._closed.set()

    def close(self) -> None:
        self.dismiss()
        if self._channel:
            self._thread.join(_GOODBYE_SECONDS)
        self._link.close()

    def _keep(self) -> None:
        pause = first_pause = self._terms.lease / 20
        while not self._closed.is_set():
            self._link, began = Link(self._host.destination), time.monotonic()
            try:
                with self._link as link:
                    self._serve(link)
            except HostError as error:
                if self._closed.is_set():
                    return
                self._journal.trouble(self._host.name, str(error))
                if isinstance(error, Refused):  # a host that is still booting refuses logins too
                    self._closed.wait(_REFUSED_SECONDS)
            finally:
                self._channel = None
            lasted = time.monotonic() - began > self._terms.lease
            pause = first_pause if lasted else min(2 * pause, self._terms.lease)
            self._closed.wait(pause)

    def _serve(self, link: Link) -> None:
        host, lease = self._host, self._terms.lease
        machine = examine(link, host, self._terms.software, self._terms.versions)
        worker_port: Future[int] = Future()
        with link.within(CONNECT_SECONDS, "opening a tunnel, which needs AllowTcpForwarding in sshd_config"):
            settings = {
                "name": host.name,
                "cores": min(host.cores or machine.cores, machine.cores),
                "scheduler": f"tls://{LOOPBACK}:{link.offer(self._port)}",
                "contact": f"tls://{LOOPBACK}:{link.reach(lambda: worker_port.result(CONNECT_SECONDS))}",
                "credentials": self._credentials,
            }
            self._channel = channel = link.start(
                host.command("p2p.scheduler.remote.cluster.resident", str(lease))
            )
            channel.sendall(json.dumps(settings).encode() + b"\n")
        threading.Thread(target=self._beat, args=(channel,), daemon=True).start()

        channel.settimeout(_STARTING_SECONDS)
        last_words = ""
        try:
            for raw in channel.makefile("rb"):
                line = bytes(raw).decode(errors="replace").strip()
                channel.settimeout(lease)
                if line.startswith(LISTENING):
                    worker_port.set_result(int(line.removeprefix(LISTENING)))
                elif line:
                    self._journal.log(host.name, last_words := line)
        except (OSError, EOFError):
            raise HostError(f"The link to {host.name} was silent for {lease:g} s.") from None
        cause = "" if worker_port.done() or not last_words else f": {last_words}"
        raise HostError(f"The worker on {host.name} ended, or its link closed{cause}.")

    def _beat(self, channel: paramiko.Channel) -> None:
        """On a thread of its own, because sending can block."""
        with suppress(OSError, EOFError, paramiko.SSHException):
            while not self._closed.wait(self._terms.lease / 8):
                channel.sendall(b"\n")
            channel.shutdown_write()
