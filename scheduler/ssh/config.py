"""Reads ~/.ssh/config."""

import getpass
import glob
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import paramiko

from p2p.scheduler.host import Refused

# Strict, because a name ends up in a ProxyCommand.
_DESTINATION = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@-]*)@)?(?P<host>\w[\w.-]*|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_INCLUDE = re.compile(r"\s*include(?:\s*=\s*|\s+)(.*)", re.IGNORECASE)
_BLOCK = re.compile(r"\s*(host|match)[\s=]", re.IGNORECASE)
_MOST_INCLUDES = 16
_KEY_FILES = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")


@dataclass(frozen=True)
class Route:
    """How to reach one host."""

    destination: str
    hostname: str
    port: int
    user: str
    key_files: tuple[Path, ...]
    only_key_files: bool
    agent: str | None
    """The path of the agent's socket."""
    known_as: str
    """Its name in `known_hosts`."""
    known_hosts: tuple[Path, ...]
    jumps: tuple[str, ...]
    proxy_command: str | None


def find_route(destination: str) -> Route:
    """`destination` is `[user@]host[:port]`, where the host may be an alias."""
    named = _DESTINATION.fullmatch(destination)
    if not named or int(named["port"] or 22) not in range(1, 1 << 16):
        raise Refused(
            f"{destination!r} is not an SSH host. Give an alias from ~/.ssh/config, or [user@]host[:port]."
        )
    path = Path.home() / ".ssh" / "config"
    given = [f"{key} {named[key]}" for key in ("user", "port") if named[key]]  # the first value wins
    try:
        options = paramiko.SSHConfig.from_text("\n".join(given + _lines(path))).lookup(
            named["host"].strip("[]")
        )
        hostname, port = options["hostname"], int(options.get("port", 22))
        known = shlex.split(options.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"))
        known[:0] = shlex.split(options.get("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2"))
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise Refused(f"{path} cannot be read: {error}") from error
    agent, jumps = options.get("identityagent", "SSH_AUTH_SOCK"), options.get("proxyjump", "none")
    if agent == "SSH_AUTH_SOCK":
        agent = os.environ.get(agent, "none")
    return Route(
        destination=destination,
        hostname=hostname,
        port=port,
        user=options.get("user") or getpass.getuser(),
        key_files=tuple(map(_path, options.get("identityfile", _KEY_FILES))),
        only_key_files=options.get("identitiesonly", "no").lower() == "yes",
        agent=None if agent == "none" else str(_path(agent)),
        known_as=options.get("hostkeyalias", hostname if port == 22 else f"[{hostname}]:{port}").lower(),
        known_hosts=tuple(map(_path, known)),
        jumps=() if jumps.lower() == "none" else tuple(map(str.strip, jumps.split(","))),
        proxy_command=options.get("proxycommand"),
    )


def _path(text: str) -> Path:
    return Path(os.path.expandvars(text)).expanduser()


def _lines(path: Path, block: str = "Host *", depth: int = 0) -> list[str]:
    """The file with its includes in place and its comments gone, neither of which paramiko does."""
    if depth > _MOST_INCLUDES:
        raise ValueError("its Include lines go round in a circle")
    lines = []
    for line in path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else ():
        if "command" not in line.lower():  # a command keeps its # signs
            line = re.sub(r"\s#.*", "", line)
        if include := _INCLUDE.match(line):
            for pattern in shlex.split(include[1]):
                for name in sorted(glob.glob(str(Path.home() / ".ssh" / _path(pattern)))):  # noqa: PTH207
                    lines += [*_lines(Path(name), block, depth + 1), block]
        else:
            block = line if _BLOCK.match(line) else block
            lines.append(line)
    return lines
