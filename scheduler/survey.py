"""What a machine has, and what runs on it. As a program, it prints that for a controller.

A controller runs it on hosts that have an older p2p too, to learn whether an install would disturb their
jobs. So this module's name, its argument and the `versions` and `running` that it prints must not change.
"""

import hashlib
import importlib.metadata
import json
import platform
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pkgutil import resolve_name

import psutil

from p2p.scheduler import PACKAGE
from p2p.scheduler.local import bookings, slots
from p2p.scheduler.local.gpus import Gpu, find_gpus
from p2p.scheduler.sandbox.confinement import Protection, protections

DISTRIBUTION = "p2p-rl"
MISSING = "missing"


@dataclass(frozen=True)
class Software:
    """What must be the same on the controller and on a host."""

    packages: tuple[str, ...] = ("scheduler",)
    """The parts of p2p that jobs run. Their code is compared, since one version number spans many commits."""
    libraries: tuple[str, ...] = ("dask", "distributed")
    reported: tuple[str, ...] = ()
    """Libraries whose versions are of interest, and may differ. A `module:function` names some itself."""

    def versions(self) -> dict[str, str]:
        code = hashlib.sha256()
        for path in sorted(path for name in self.packages for path in (PACKAGE / name).rglob("*.py")):
            code.update(path.relative_to(PACKAGE).as_posix().encode() + b"\0" + path.read_bytes())
        own = f"{version(DISTRIBUTION)} (code {code.hexdigest()[:10]})"
        return {"p2p": own} | {name: version(name) for name in self.libraries}


@dataclass(frozen=True)
class Machine:
    hostname: str
    python: str
    cores: int
    memory_mb: int
    free_memory_mb: int
    free_disk_mb: int
    """In the temporary folder, where jobs from other machines work."""
    gpus: list[Gpu]
    running: list[bookings.Booking]
    protections: list[Protection]
    libraries: dict[str, str]
    """Those of `Software.reported` that are installed."""


def version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return MISSING


def installed(entry: str) -> dict[str, str]:
    """A library's version. For what lives in another interpreter, `entry` is a function that finds them."""
    if ":" in entry:
        return resolve_name(entry)()
    return {entry: found} if (found := version(entry)) != MISSING else {}


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """In words. Empty if there are none."""
    return "; ".join(
        f"{name} is {theirs.get(name, MISSING)} there and {ours[name]} here"
        for name in ours
        if theirs.get(name) != ours[name]
    )


def survey(software: Software) -> Machine:
    memory = psutil.virtual_memory()
    return Machine(
        hostname=socket.gethostname(),
        python=platform.python_version(),
        cores=len(slots.usable_cpus()),
        memory_mb=memory.total >> 20,
        free_memory_mb=memory.available >> 20,
        free_disk_mb=shutil.disk_usage(tempfile.gettempdir()).free >> 20,
        gpus=find_gpus(),
        running=bookings.running(slots.default_folder()),
        protections=list(protections()),
        libraries={name: number for entry in software.reported for name, number in installed(entry).items()},
    )


if __name__ == "__main__":
    wanted = Software(**json.loads(sys.argv[1]))
    # On a line of its own: a login script may have printed half of one.
    print("\n" + json.dumps({"versions": wanted.versions(), "machine": asdict(survey(wanted))}))
