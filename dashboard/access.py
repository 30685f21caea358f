"""The server's token: where it comes from, and the cookie that stands for it in a browser."""

import fcntl
import hmac
import os
import re
import secrets
import socket
import stat
import struct
import sys
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from p2p.errors import InputError

VARIABLE = "P2P_TOKEN"
TOKEN_FILE = "dashboard-token"
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, TCP_LISTEN, ANY = 4, 20, 1, 10, 0xFFFFFFFF


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)

    def accepts(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    @property
    def cookie_name(self) -> str:
        """A host's ports share their cookies, so each token has a name of its own."""
        return f"p2p-{self._signed('name')[:12]}"

    def cookie(self, user: int | None) -> str:
        """A browser also sends it to other users' servers on this host, so it holds for one user only."""
        return self._signed(f"user {user}")

    def accepts_cookie(self, given: str, user: int | None) -> bool:
        return _same(given, self.cookie(user))

    def _signed(self, text: str) -> str:
        return hmac.new(self.token.encode(), text.encode(), "sha256").hexdigest()


def local_user(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The id of the user who holds the client's end of a TCP connection, by Linux's sock_diag(7).

    None if that end is on another machine or is closed, or if the system does not tell.
    """
    if sys.platform != "linux":
        return None
    source, target = ip_address(client[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, ANY)
    query += struct.pack("!HH16s16sIII", client[1], server[1], source.packed, target.packed, 0, ANY, ANY)
    header = struct.pack("=IHH8x", 16 + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + query)
            kind, state, user, inode = struct.unpack_from("=4xH11xB62xII", kernel.recv(8192))
    except (OSError, struct.error):
        return None
    return user if kind == SOCK_DIAG_BY_FAMILY and state != TCP_LISTEN and inode else None


def take_token(home: Path) -> str:
    """Removes `P2P_TOKEN` from the environment, so that nothing that the server starts inherits it."""
    if given := os.environ.pop(VARIABLE, "").strip():
        return _checked(given, VARIABLE)
    path = home / TOKEN_FILE
    try:
        return _checked(_stored(path), str(path))
    except OSError as error:
        raise InputError(
            f"The dashboard's token cannot be kept in {path}: {error.strerror}. Set {VARIABLE} instead."
        ) from error


def _stored(path: Path) -> str:
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise InputError(
                f"Other users have access to {path}, so the token in it is no secret. "
                f"Delete the file to get a new one, or set {VARIABLE}."
            )
        fcntl.flock(file, fcntl.LOCK_EX)  # two servers may start at once
        if not (token := file.read().decode("utf-8-sig", "replace").strip()):
            token = secrets.token_hex(24)
            file.write(f"{token}\n".encode())
        return token


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]{1,1000}", token):
        raise InputError(
            f"The token in {source} cannot be sent in a header. "
            "Use at most 1,000 ASCII letters, digits and punctuation marks, with no spaces."
        )
    return token


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
