"""A host's interpreter: what it finds there, and whether it has this very p2p."""

import json
from dataclasses import asdict

from pydantic import TypeAdapter

from p2p.scheduler import files
from p2p.scheduler.remote.host import Host, Mismatch
from p2p.scheduler.remote.ssh.link import Link
from p2p.scheduler.remote.survey import Machine, Software, differences

_SURVEY_SECONDS = 45


def examine(link: Link, host: Host, software: Software, ours: dict[str, str] | None = None) -> Machine:
    """Raises `Mismatch` unless the host has the versions `ours`, by default those on this machine now."""
    command = host.command("p2p.scheduler.remote.survey", json.dumps(asdict(software)))
    code, lines = link.run(command, "looking at the host", _SURVEY_SECONDS)
    reports = [report for line in lines if (report := files.decode(line.encode())) and "versions" in report]
    fix = (
        "Install this same p2p for that interpreter, or add the node without --python."
        if host.python
        else f"Run `p2p nodes check {host.name}` to install this version."
    )
    if not reports:
        cause = lines[-1] if lines else f"exit code {code}"
        raise Mismatch(f"{host.python or 'The venv'} on {host.name} cannot run this p2p ({cause}). {fix}")
    if different := differences(ours or software.versions(), reports[-1]["versions"]):
        busy = bool(reports[-1].get("machine", {}).get("running"))
        raise Mismatch(f"{host.name} has other versions: {different}. {fix}", busy)
    return TypeAdapter(Machine).validate_python(reports[-1]["machine"])
