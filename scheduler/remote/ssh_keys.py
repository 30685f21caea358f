"""Verifies a host's key against `known_hosts`, and logs in with the person's keys."""

import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob, UnknownKeyType

from p2p.scheduler.remote.host import Refused
from p2p.scheduler.remote.ssh_config import Route

_UNUSABLE_KEY = (TypeError, ValueError, OSError, paramiko.SSHException, UnknownKeyType, UnsupportedAlgorithm)


class KnownKeys:
    """A host's keys in `known_hosts`. paramiko's own reader knows neither wildcards nor `@revoked`."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._types: dict[str, str] = {}
        self._revoked: set[str] = set()
        self._file = self._user_file = next(iter(route.known_hosts), None)
        lines = [
            (file, line.split())
            for file in filter(Path.is_file, route.known_hosts)
            for line in file.read_text("utf-8-sig", "replace").splitlines()
        ]
        for self._name in route.known_as:
            for file, words in lines:
                match words:
                    case ["@revoked", _, _, key, *_]:
                        self._revoked.add(key)
                    case [names, kind, key, *_] if names[0] not in "#@" and _matches(names, self._name):
                        self._types[key], self._file = kind, file
            if self._types:
                break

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
        if key.get_base64() in self._revoked or (route.revoked_keys and _lists(route.revoked_keys, key)):
            raise Refused(f"The host key of {host} ({shown}) is revoked. Ask the host's owner for a new one.")
        # The line without a port may be that of another sshd, so it can vouch for a key but not against it.
        if key.get_base64() not in self._types and (not self._types or self._name != route.known_as[0]):
            raise Refused(
                f"The host key of {host} is unknown ({shown}). Run `{login}` once, and accept the key "
                f"if the host's owner confirms it. It must be in the UserKnownHostsFile ({self._user_file})."
            )
        if key.get_base64() not in self._types:
            raise Refused(
                f"The host key of {host} has changed (it is now {shown}). Someone may be intercepting the "
                f"connection. If the host's owner confirms the new key, run "
                f"`ssh-keygen -f {self._file} -R '{self._name}'`, then `{login}` once."
            )


def _lists(file: Path, key: paramiko.PKey) -> bool:
    """`file` holds public keys, or is a key revocation list."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise Refused(
            f"RevokedHostKeys {file} cannot be read: {error.strerror}. Mend ~/.ssh/config."
        ) from error
    if not content.startswith(b"SSHKRL"):
        return key.get_base64().encode() in content.split()
    line = f"{key.get_name()} {key.get_base64()}\n".encode()
    command = ["ssh-keygen", "-Q", "-f", str(file), "/dev/stdin"]
    return subprocess.run(command, input=line, capture_output=True).returncode != 0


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
    for certificate in (key for key in agent.get_keys() if "-cert-" in key.get_name()):
        # With an inner key, paramiko sends that in place of the certificate.
        certificate.inner_key = None  # type: ignore[attr-defined]
    held = {key.get_base64(): key for key in agent.get_keys()}
    for file in route.key_files:
        public = file if file.suffix == ".pub" else Path(f"{file}.pub")
        words = public.read_text(errors="replace").split() if public.is_file() else []
        try:
            key = paramiko.PKey.from_path(file)
        except _UNUSABLE_KEY as error:
            if same := [held.pop(word) for word in words if word in held]:
                yield from _with_certificates(same[0], file, route)
            elif isinstance(error, TypeError):  # cryptography's word for a missing passphrase
                locked.append(file)
        else:
            held.pop(key.get_base64(), None)
            yield from _with_certificates(key, file, route)
    if locked or not route.only_key_files:  # with no .pub file, a locked key could be any of the agent's
        for key in held.values():
            yield from _with_certificates(key, None, route)


def _with_certificates(key: paramiko.PKey, file: Path | None, route: Route) -> Iterator[paramiko.PKey]:
    """The key under each of its certificates, then bare: a host may know the key and not its authority."""
    for path in route.certificate_files or ([Path(f"{file}-cert.pub")] if file else []):
        with suppress(OSError, ValueError):
            blob = PublicBlob.from_file(str(path))
            bare = paramiko.Message(key.asbytes())
            bare.get_text()
            if bare.get_remainder() in blob.key_blob:  # a certificate holds the fields of its key
                key.public_blob = blob
                yield key
    key.public_blob = None
    yield key
