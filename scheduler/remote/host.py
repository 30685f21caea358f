"""Hosts, their errors, and a cluster's settings and log. Importing this loads neither Dask nor SSH."""

import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from p2p.scheduler.survey import Software, installed

LOCAL = "local"
"""The destination that stands for this machine."""
VENV = '"${XDG_DATA_HOME:-$HOME/.local/share}/p2p/host-venv"'
"""Where p2p installs itself, quoted for `sh`."""


@dataclass(frozen=True)
class Host:
    name: str
    destination: str
    """`[user@]host[:port]`, where the host may be an alias."""
    python: str | None = None
    """An interpreter that has p2p already, in place of the venv."""
    cores: int | None = None
    """Use no more than these."""
    variables: tuple[tuple[str, str], ...] = ()
    """Set for whatever p2p runs there."""

    def command(self, module: str, *arguments: str) -> str:
        if self.python is None:
            python = f"{VENV}/bin/python"
        elif self.python.startswith("~/"):
            python = f'"$HOME"/{shlex.quote(self.python[2:])}'
        else:
            python = shlex.quote(self.python)
        # With -P, a folder named p2p in the home folder is not taken for the package.
        settings = "".join(f"{name}={shlex.quote(value)} " for name, value in self.variables)
        return f"exec {'env ' * bool(settings)}{settings}{python} -P -m {shlex.join([module, *arguments])}"


class HostError(Exception):
    """Why a host cannot be used, and the fix. It may be temporary, as when the host is down."""


class Refused(HostError):
    """A host key, a login or a setting is wrong. Quick retries would get this machine banned."""


class VersionMismatch(HostError):
    """The host's interpreter lacks this very p2p, or a library that must match."""

    def __init__(self, message: str, busy: bool = False) -> None:
        super().__init__(message)
        self.busy = busy
        """Jobs of the other version are running there."""


@dataclass(frozen=True)
class ClusterSettings:
    software: Software = field(default_factory=Software)
    lease: float = 20.0
    """Seconds of silence after which each end takes the other for dead."""
    wait_seconds: float | None = 300.0
    """Seconds that jobs wait while no host can be used. None is no limit."""
    confined: bool = False
    """Use no host that cannot keep jobs away from its files."""
    needs: str = ""
    """An entry for `survey.installed`. Only hosts that have the same versions of it are used."""

    @cached_property
    def versions(self) -> dict[str, str]:
        """As they were when first asked for: later edits are not in the running controller."""
        return self.software.versions()

    @cached_property
    def needed(self) -> dict[str, str]:
        return installed(self.needs)


class HostLog:
    """Thread-safe. `notice` is called when a host fails or returns, and `log` with every line about one."""

    def __init__(
        self,
        notice: Callable[[str], None] = lambda message: None,
        log: Callable[[str, str], None] = lambda host, line: None,
    ) -> None:
        self.notice, self.log = notice, log
        self.problems: dict[str, str] = {}
        """By host, why it cannot be used now."""
        self._lock = threading.Lock()

    def problem(self, host: str, message: str) -> None:
        with self._lock:
            before, self.problems = self.problems.get(host), self.problems | {host: message}
        if message != before:
            self.log(host, message)
        if before is None:
            self.notice(f"No job goes to {host} for now. {message}")

    def ready(self, host: str, cores: int) -> None:
        with self._lock:
            was_out = host in self.problems
            self.problems = {name: message for name, message in self.problems.items() if name != host}
        self.log(host, f"Ready for jobs, with {cores} core{'s' * (cores != 1)}.")
        if was_out:
            self.notice(f"{host} is back.")
