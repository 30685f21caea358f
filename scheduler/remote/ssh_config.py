"""How to reach a host, as `ssh -G` works it out from the SSH configuration."""

import os
import pwd
import re
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from p2p.scheduler.remote.host import HostError, Refused

# Strict, because a name ends up in a ProxyCommand.
_DESTINATION = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@+-]*)@)?(?P<host>\w[\w.+-]*|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_MOST_JUMPS = 8
_CONFIG_SECONDS = 15.0
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


@dataclass(frozen=True)
class Route:
    """How to reach one host."""

    destination: str
    hostname: str
    port: int
    user: str
    family: socket.AddressFamily
    bind_address: str | None
    key_files: tuple[Path, ...]
    certificate_files: tuple[Path, ...]
    only_key_files: bool
    agent: str | None
    """The path of the agent's socket."""
    known_as: tuple[str, ...]
    """Its names in `known_hosts`. The first that is listed counts."""
    known_hosts: tuple[Path, ...]
    revoked_keys: Path | None
    jump: "Route | None"
    proxy_command: str | None
    proxy_passes_socket: bool


def find_route(destination: str) -> Route:
    """`destination` is `[user@]host[:port]`, where the host may be an alias."""
    return _route(destination, "", 0)


def _route(destination: str, via: str, depth: int) -> Route:
    """`via` lists the jump hosts before it in a ProxyJump, which override its own."""
    named = _DESTINATION.fullmatch(destination)
    if not named or int(named["port"] or 22) not in range(1, 1 << 16):
        raise Refused(
            f"{destination!r} is not an SSH host. Give an alias from ~/.ssh/config, or [user@]host[:port]."
        )
    if depth > _MOST_JUMPS:
        raise Refused(f"The ProxyJump lines through {destination} go round in a circle. Mend ~/.ssh/config.")
    host = named["host"].strip("[]")
    given = {"-l": named["user"], "-p": named["port"], "-J": via}
    lines = _ask_ssh(host, [word for flag, value in given.items() if value for word in (flag, value)])
    options = dict(lines)
    hostname, port, alias = options["hostname"], int(options["port"]), options.get("hostkeyalias")
    # ssh prints some values with their tokens, and expands those only when it connects.
    tokens = {
        "%": "%",
        "C": options["controlpath"],
        "d": str(_home()),
        "h": hostname,
        "i": str(os.getuid()),
        "j": re.sub(r".*[,@]|:\d+$|[][]", "", options.get("proxyjump", "")),
        "k": alias or host,
        "L": socket.gethostname().partition(".")[0],
        "l": socket.gethostname(),
        "n": host,
        "p": str(port),
        "r": options["user"],
        "u": pwd.getpwuid(os.getuid()).pw_name,
    }

    def paths(option: str) -> tuple[Path, ...]:
        values = [value for name, value in lines if name == option and value.lower() != "none"]
        return tuple(Path(_expand(_untilde(value), tokens, os.environ)) for value in values)

    earlier, _, last = _expand(options.get("proxyjump", ""), tokens).rpartition(",")
    known_hosts = [
        *map(_rehome, _files(options["userknownhostsfile"])),
        *_files(options["globalknownhostsfile"]),
    ]
    return Route(
        destination=destination,
        hostname=hostname,
        port=port,
        user=options["user"],
        family=_FAMILIES.get(options["addressfamily"], socket.AF_UNSPEC),
        bind_address=options.get("bindaddress"),
        key_files=paths("identityfile"),
        certificate_files=paths("certificatefile"),
        only_key_files=options["identitiesonly"] == "yes",
        agent=_agent(options.get("identityagent", "SSH_AUTH_SOCK")),
        known_as=(alias,) if alias else (hostname,) if port == 22 else (f"[{hostname}]:{port}", hostname),
        known_hosts=tuple(known_hosts),
        revoked_keys=next(iter(paths("revokedhostkeys")), None),
        jump=_route(last.strip(), earlier, depth + 1) if last else None,
        proxy_command=_expand(options.get("proxycommand", ""), tokens) or None,
        proxy_passes_socket=options["proxyusefdpass"] == "yes",
    )


def _ask_ssh(host: str, flags: list[str]) -> list[tuple[str, str]]:
    """The name and value of each option in force. Nothing connects."""
    if _home() != _account_home():
        config = _home() / ".ssh" / "config"
        flags = [*flags, "-F", str(config) if config.exists() else os.devnull]
    # The hash for %C differs between versions, so have ssh expand it in an option that p2p has no use for.
    command = ["ssh", "-G", "-T", "-o", "ControlPath=%C", *flags, "--", host]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CONFIG_SECONDS)
    except FileNotFoundError as error:
        raise Refused("Nodes need OpenSSH's `ssh` on this machine. Install openssh-client.") from error
    except subprocess.TimeoutExpired as error:
        raise HostError(
            f"`ssh -G {host}` took over {_CONFIG_SECONDS:g} s. Check `Match exec` and "
            "`CanonicalizeHostname` in ~/.ssh/config."
        ) from error
    if done.returncode:
        words = "; ".join(done.stderr.decode(errors="replace").strip().splitlines())
        fix = "Save that file without a byte order mark" if r"\357\273\277" in words else "Mend it"
        raise Refused(f"ssh refuses its configuration ({words}). {fix}, and check with `ssh -G {host}`.")
    return [line.partition(" ")[::2] for line in os.fsdecode(done.stdout).split("\n")]


def _expand(text: str, tokens: Mapping[str, str], variables: Mapping[str, str] | None = None) -> str:
    """In one pass, so that a value is never expanded itself. A command's variables are left to its shell."""

    def value(match: re.Match[str]) -> str:
        found = tokens.get(match[1]) if match[1] else (variables or {}).get(match[2])
        if found is None and (match[1] or variables is not None):
            raise Refused(f"{match[0]} in {text!r} has no value. Mend ~/.ssh/config.")
        return match[0] if found is None else found

    return re.sub(r"%(.)|\$\{(\w+)\}", value, text)


def _agent(setting: str) -> str | None:
    if setting == "SSH_AUTH_SOCK" or setting.startswith("$"):
        return os.environ.get(setting.removeprefix("$"))
    return None if setting == "none" else str(_rehome(Path(_untilde(setting))))


def _files(listing: str) -> list[Path]:
    """ssh prints a list with spaces between its paths, and does not quote those within one."""
    names: list[str] = []
    for part in re.split(r" (?=[/~])", listing):
        words = part.split(" ")
        several = not Path(_untilde(part)).exists() and Path(_untilde(words[0])).is_file()
        names += words if several else [part]
    return [Path(_untilde(name)) for name in names if name != "none"]


def _account_home() -> Path:
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def _home() -> Path:
    """ssh ignores HOME. p2p takes it if it has a `.ssh`, so that a program can be given its own."""
    return Path.home() if (Path.home() / ".ssh").is_dir() else _account_home()


def _untilde(path: str) -> str:
    return f"{_home()}{path[1:]}" if path.startswith("~/") else os.path.expanduser(path)  # noqa: PTH111


def _rehome(path: Path) -> Path:
    """A path that ssh has expanded with the account's home is looked for under HOME first."""
    if path.is_relative_to(_home()) or not path.is_relative_to(_account_home()):
        return path
    moved = _home() / path.relative_to(_account_home())
    return moved if moved.exists() or not path.exists() else path
