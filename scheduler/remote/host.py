"""A machine that runs portable jobs, and why it may not."""

import shlex
from dataclasses import dataclass

LOCAL = "local"
"""The destination that stands for this machine."""
VENV = '"${XDG_DATA_HOME:-$HOME/.local/share}/p2p/host-venv"'
"""Where p2p installs itself, as a word of `sh`."""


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
    """Why a host cannot be used, and the fix. It may pass: the host is down, say."""


class Refused(HostError):
    """A host key, a login or a setting is wrong. Quick retries would get this machine banned."""


class Mismatch(HostError):
    """The host's interpreter lacks this very p2p, or a library that must match."""

    def __init__(self, message: str, busy: bool = False) -> None:
        super().__init__(message)
        self.busy = busy
        """Jobs of the other version are running there."""
