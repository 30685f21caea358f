"""Checks which p2p a host has, and installs this one. It is on no index, so a wheel is made of its files."""

import base64
import hashlib
import importlib.metadata
import io
import json
import os
import shlex
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from p2p.scheduler import PACKAGE, files
from p2p.scheduler.remote.host import VENV, Host, HostError, VersionMismatch
from p2p.scheduler.remote.ssh_connection import SshConnection
from p2p.scheduler.survey import DISTRIBUTION, MISSING, Machine, Software, differences, version

_SURVEY_SECONDS = 45
_INSTALL_SECONDS = 3600  # torch with CUDA is several GB


def survey_host(
    connection: SshConnection, host: Host, software: Software, ours: dict[str, str] | None = None
) -> Machine:
    """Raises `VersionMismatch` unless the host has the versions `ours`, by default this machine's."""
    command = host.command("p2p.scheduler.survey", json.dumps(asdict(software)))
    code, lines = connection.run(command, "looking at the host", _SURVEY_SECONDS)
    reports = [report for line in lines if (report := files.decode(line.encode())) and "versions" in report]
    fix = (
        "Install this same p2p for that interpreter, or add the node without --python."
        if host.python
        else f"Run `p2p nodes check {host.name}` to install this version."
    )
    if not reports:
        cause = lines[-1] if lines else f"exit code {code}"
        raise VersionMismatch(
            f"{host.python or 'The venv'} on {host.name} cannot run this p2p ({cause}). {fix}"
        )
    if different := differences(ours or software.versions(), reports[-1]["versions"]):
        busy = bool(reports[-1].get("machine", {}).get("running"))
        raise VersionMismatch(f"{host.name} has other versions: {different}. {fix}", busy)
    return TypeAdapter(Machine).validate_python(reports[-1]["machine"])


def install(connection: SshConnection, host: Host, software: Software, log: Callable[[str], None]) -> None:
    """Libraries come from the host's own package index, at this machine's versions."""
    name, wheel = build_wheel(software)
    script = f"set -- {VENV} {shlex.join([name, *pins(software)])}\n"
    script += Path(__file__).with_name("install.txt").read_text()
    # On one line, because csh as a login shell cannot take a quoted newline.
    command = f'eval "$(echo {base64.b64encode(script.encode()).decode()} | base64 --decode)"'
    code, lines = connection.run(command, "installing p2p", _INSTALL_SECONDS, wheel, log)
    if code:
        raise HostError(
            "\n".join([f"p2p could not be installed on {host.name}:", *lines[-8:]])
            + "\nPut that right, or name an interpreter that has p2p with --python."
        )


def requirements(software: Software) -> list[Requirement]:
    """The declared ones, with the extras that are in use here and that jobs would miss."""
    declared = map(Requirement, importlib.metadata.requires(DISTRIBUTION) or ())
    needed = [requirement for requirement in declared if "extra" not in str(requirement.marker)]
    used = [name for name in software.reported if name in _optional() and version(name) != MISSING]
    return needed + [Requirement(name) for name in (*software.libraries, *used)]


def for_gpus() -> list[Requirement]:
    """What a host gets as well if it has a GPU."""
    declared = map(Requirement, importlib.metadata.requires(DISTRIBUTION) or ())
    return [requirement for requirement in declared if str(requirement.marker) == 'extra == "gpu"']


def _optional() -> list[str]:
    return importlib.metadata.metadata(DISTRIBUTION).get_all("Provides-Extra") or []


def pins(software: Software) -> list[str]:
    """Without local tags such as `+cpu`, so that a host gets the build that suits it."""
    found = {
        requirement.name: version(requirement.name) for requirement in requirements(software) + for_gpus()
    }
    return [f"{name}=={number.partition('+')[0]}" for name, number in found.items() if number != MISSING]


def build_wheel(software: Software) -> tuple[str, bytes]:
    """Its file name and its bytes. Hidden files, such as `.env`, stay behind."""
    contents = {}
    for folder, folders, names in os.walk(PACKAGE, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            contents[path.relative_to(PACKAGE.parent).as_posix()] = path.read_bytes()

    number = version(DISTRIBUTION)
    stem = f"{DISTRIBUTION.replace('-', '_')}-{number}"
    metadata = ["Metadata-Version: 2.1", f"Name: {DISTRIBUTION}", f"Version: {number}"]
    metadata += ["Provides-Extra: gpu"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements(software) + for_gpus()]
    scripts = importlib.metadata.distribution(DISTRIBUTION).entry_points.select(group="console_scripts")
    for name, lines in {
        "METADATA": metadata,
        "WHEEL": ["Wheel-Version: 1.0", "Generator: p2p", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", *(f"{script.name} = {script.value}" for script in scripts)],
    }.items():
        contents[f"{stem}.dist-info/{name}"] = "\n".join([*lines, ""]).encode()
    record = [f'"{name}",sha256={_digest(data)},{len(data)}' for name, data in contents.items()]
    contents[f"{stem}.dist-info/RECORD"] = "\n".join([*record, f"{stem}.dist-info/RECORD,,"]).encode()

    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
