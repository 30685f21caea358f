"""Two SSH hosts in network namespaces, each with a link that can go silent and a disk that can fill."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from p2p.benchmarks.cluster.hosts import Sshd

_INSIDE = "CLUSTER_BENCHMARK_IS_ISOLATED"


def isolate() -> None:
    """Start this program again with a network and mounts of its own, which vanish with it. Needs root."""
    if _INSIDE not in os.environ:
        os.environ[_INSIDE] = "1"
        os.execvp("unshare", ["unshare", "--net", "--mount", sys.executable, *sys.orig_argv[1:]])
    _run("mount -t tmpfs none /run")
    _run("ip link set lo up")


def _run(command: str, *more: str | Path) -> None:
    subprocess.run([*command.split(), *more], check=True)


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        _run("mount -t tmpfs -o size=24m none", folder)

    def fill(self) -> None:
        """To the last byte. Call it again to take what has been freed since."""
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass

    def empty(self) -> None:
        (self.folder / "filler").unlink(missing_ok=True)

    def close(self) -> None:
        _run("umount --lazy", self.folder)


class Box(Sshd):
    """The controller can reach none of its ports but sshd's."""

    def __init__(self, root: Path, name: str, number: int) -> None:
        super().__init__(root / name, root / "me", name, f"10.77.{number}.2", ("ip", "netns", "exec", name))
        self.disk = Disk(self.scratch)
        _run(f"ip netns add {name}")
        _run(f"ip link add to-{name} type veth peer name eth0 netns {name}")
        _run(f"ip address add 10.77.{number}.1/24 dev to-{name}")
        for link in (f"link set to-{name}", f"-n {name} link set eth0", f"-n {name} link set lo"):
            _run(f"ip {link} up")
        self.connect()

    def connect(self) -> None:
        _run(f"ip -n {self.name} address replace {self.address}/24 dev eth0")

    def disconnect(self) -> None:
        """Packets vanish, and neither end's connections are closed."""
        _run(f"ip -n {self.name} address flush dev eth0")


@contextmanager
def two_hosts() -> Iterator[tuple[Path, dict[str, Box]]]:
    """Also a scratch folder. This process's home, store and core slots move there."""
    with tempfile.TemporaryDirectory(prefix="p2p-") as scratch, ExitStack() as stack:
        root = Path(scratch)
        os.environ.pop("SSH_AUTH_SOCK", None)
        os.environ.update(HOME=f"{root}/me", P2P_HOME=f"{root}/store", XDG_STATE_HOME=f"{root}/state")
        boxes = {name: Box(root, name, number) for number, name in enumerate(("one", "two"))}
        for box in boxes.values():
            stack.callback(box.disk.close)
            stack.callback(box.stop)
            box.start()
        yield root, boxes
