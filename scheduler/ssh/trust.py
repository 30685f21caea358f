"""Who each end is: the host's key against `known_hosts`, then a login with the person's keys."""

import re
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from p2p.scheduler.host import Refused
from p2p.scheduler.ssh.config import Route


class KnownKeys:
    """A host's lines. paramiko's own reader knows neither wildcards nor `@revoked`."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._types: dict[str, str] = {}
        self._revoked: set[str] = set()
        self._file = route.known_hosts[0]
        for file in filter(Path.is_file, route.known_hosts):
            for line in file.read_text("utf-8-sig", "replace").splitlines():
                match line.split():
                    case ["@revoked", _, _, key, *_]:
                        self._revoked.add(key)
                    case [names, kind, key, *_] if names[0] not in "#@" and _matches(names, route.known_as):
                        self._types[key], self._file = kind, file

    def prefer(self, transport: paramiko.Transport) -> None:
        """A host has keys of several types, and must be asked for one that is known."""
        options, known = transport.get_security_options(), set(self._types.values())
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-512", "rsa-sha2-256"}
        options.key_types = sorted(options.key_types, key=lambda kind: kind not in known)

    def verify(self, key: paramiko.PKey) -> None:
        route, shown = self._route, f"{key.get_name()} {key.fingerprint}"
        host = route.destination
        login = f"ssh ssh://{host}" if re.search(r":\d+$", host) and "://" not in host else f"ssh {host}"
        if key.get_base64() in self._revoked:
            raise Refused(f"The host key of {host} ({shown}) is revoked. Ask the host's owner for a new one.")
        if not self._types:
            raise Refused(
                f"The host key of {host} is unknown ({shown}). Run `{login}` once, and accept the key "
                f"if the host's owner confirms it. It then goes into {self._file}."
            )
        if key.get_base64() not in self._types:
            raise Refused(
                f"The host key of {host} has changed (it is now {shown}). Someone may be intercepting the "
                f"connection. If the host's owner confirms the new key, run "
                f"`ssh-keygen -f {self._file} -R '{route.known_as}'`, then `{login}` once."
            )


def _matches(names: str, host: str) -> bool:
    if names.startswith("|1|"):
        with suppress(ValueError, AssertionError):  # a damaged salt
            return paramiko.HostKeys.hash_host(host, names) == names
        return False
    found = [
        name
        for name in names.lower().split(",")
        if re.fullmatch(re.escape(name.lstrip("!")).replace(r"\*", ".*").replace(r"\?", "."), host)
    ]
    return bool(found) and not any(name.startswith("!") for name in found)


class _Agent(AgentSSH):
    """paramiko's own cannot be given a socket, which `IdentityAgent` asks for."""

    def __init__(self, connection: socket.socket, path: str | None) -> None:
        super().__init__()
        if path:
            with suppress(OSError, paramiko.SSHException):  # ssh, too, goes on without a dead agent
                connection.connect(path)
                self._connect(connection)  # type: ignore[attr-defined]


def log_in(transport: paramiko.Transport, route: Route) -> None:
    """The agent signs here, and is never forwarded."""
    locked: list[Path] = []
    with closing(socket.socket(socket.AF_UNIX)) as connection:
        for tried, key in enumerate(_keys(route, _Agent(connection, route.agent), locked)):
            with suppress(paramiko.AuthenticationException):
                transport.auth_publickey(route.user, key)
            if transport.is_authenticated():
                return
            if not transport.is_active():
                if not tried:
                    raise EOFError
                break  # the host's limit on tries
    fix = (
        f"{locked[0]} has a passphrase: run `ssh-add {locked[0]}`."
        if locked
        else f"Run `ssh-copy-id {route.destination}`, or name an IdentityFile in ~/.ssh/config."
    )
    raise Refused(
        f"{route.destination} accepted no key for the user {route.user}, and passwords are not used. {fix}"
    )


def _keys(route: Route, agent: AgentSSH, locked: list[Path]) -> Iterator[paramiko.PKey]:
    """Named keys go first, since a host allows only a few tries."""
    held = {key.get_base64(): key for key in agent.get_keys()}
    for file in filter(Path.is_file, route.key_files):
        public = file if file.suffix == ".pub" else Path(f"{file}.pub")
        words = public.read_text(errors="replace").split() if public.is_file() else []
        try:
            key = paramiko.PKey.from_path(file)
        except (TypeError, ValueError, OSError, paramiko.SSHException, UnknownKeyType) as error:
            if same := [held.pop(word) for word in words if word in held]:
                yield same[0]
            elif isinstance(error, TypeError):  # cryptography's word for a missing passphrase
                locked.append(file)
        else:
            held.pop(key.get_base64(), None)
            yield key
    if locked or not route.only_key_files:  # with no .pub file, a locked key could be any of the agent's
        yield from held.values()
