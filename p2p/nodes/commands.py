"""Connects to nodes: to add one, to bring it up to date, or only to see what it is doing."""

import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from p2p.errors import InputError, as_machine_errors
from p2p.nodes import registry
from p2p.nodes.registry import SOFTWARE, Node
from p2p.nodes.waiting import ask_each
from p2p.scheduler.remote.host import LOCAL, HostError, VersionMismatch
from p2p.scheduler.survey import Machine, survey

OnOutput = Callable[[str], None]
_INSTALLING = threading.Lock()
"""Hosts that share a home folder share the venv, so installs take turns."""


@as_machine_errors()
def add(
    host: str,
    *,
    python: str | None = None,
    name: str | None = None,
    cores: int | None = None,
    on_output: OnOutput | None = None,
    isaac_python: str | None = None,
) -> Node:
    """Install this p2p on `host`, unless `python` names an interpreter there that has it, and register it.

    A first install takes minutes, and `on_output` gets its lines. A node of the same name is replaced.
    `isaac_python` is the interpreter of an Isaac Lab that is installed there.
    """
    host = host.strip()
    name = (name or host.removeprefix("ssh://")).strip()
    if cores is not None and cores < 1:
        raise InputError("--cores must be at least 1.")
    if LOCAL in (host.lower(), name.lower()):
        if host.lower() != name.lower() or python or cores:
            raise InputError("`local` is this machine, and takes no --name, --python or --cores.")
        if isaac_python:
            raise InputError("On this machine, P2P_ISAAC_PYTHON names Isaac Lab's interpreter.")
        host = name = LOCAL
    registry.check_name(name)
    python, isaac_python = ((path or "").strip() or None for path in (python, isaac_python))
    node = Node(name=name, destination=host, python=python, isaac_python=isaac_python, cores=cores)
    node = _check_or_install(node, on_output)
    if node.problem:
        raise InputError(node.problem)
    if isaac_python and "isaaclab" not in node.simulators:
        raise InputError(f"{isaac_python} on {name} is not the Python of an Isaac Lab 3 installation.")
    registry.save(node)
    return node


@as_machine_errors()
def check(names: Sequence[str] | None = None, *, on_output: OnOutput | None = None) -> list[Node]:
    """Look at these nodes, or at all, and install this p2p where a venv has another. See each `problem`."""
    nodes = [
        _check_or_install(node, on_output) if outdated else node
        for node, outdated in _survey_all(registry.named(names))
    ]
    for node in nodes:
        registry.update(node)
        registry.record(node.name, f"Checked: {node.problem or 'ready'}")
    return nodes


@as_machine_errors()
def status(names: Sequence[str] | None = None) -> list[Node]:
    """Slots in use, running trials and GPU use, asked of the hosts now. It changes nothing anywhere.

    A node that does not answer has a `problem`, after up to 30 s.
    """
    return [node for node, _ in _survey_all(registry.named(names))]


def _survey_all(nodes: list[Node]) -> list[tuple[Node, bool]]:
    """Each node, and whether an install would mend it."""

    def look(node: Node) -> tuple[Node, bool]:
        try:
            return _with_machine(node, _survey(node)), False
        except HostError as error:
            return _with_problem(node, error), isinstance(error, VersionMismatch) and node.python is None

    return ask_each(look, nodes)


def _check_or_install(node: Node, on_output: OnOutput | None) -> Node:
    def log(line: str) -> None:
        registry.record(node.name, line)
        if on_output:
            on_output(line)

    try:
        return _with_machine(node, _survey(node, install_log=log))
    except HostError as error:
        return _with_problem(node, error)


def _survey(node: Node, install_log: OnOutput | None = None) -> Machine:
    """It installs only if it is given a log for that."""
    if node.destination == LOCAL:
        return survey(SOFTWARE)
    from p2p.scheduler.remote.install import install, survey_host
    from p2p.scheduler.remote.ssh_connection import SshConnection

    with SshConnection(node.destination) as connection:
        try:
            return survey_host(connection, node.host, SOFTWARE)
        except VersionMismatch as mismatch:
            if node.python or install_log is None:
                raise
            if mismatch.busy:
                raise HostError(
                    f"{node.name} has another version of p2p, and its jobs are running. "
                    f"Run `p2p nodes check {node.name}` when they have ended."
                ) from mismatch
        install_log(f"Installing p2p on {node.name}, which takes minutes the first time.")
        if _INSTALLING.locked():
            install_log("Waiting for another installation to end.")
        with _INSTALLING:
            install(connection, node.host, SOFTWARE, install_log)
        return survey_host(connection, node.host, SOFTWARE)


def _with_machine(node: Node, machine: Machine) -> Node:
    return node.model_copy(
        update={"machine": machine, "seen": datetime.now(UTC), "problem": None, "live": True}
    )


def _with_problem(node: Node, error: HostError) -> Node:
    return node.model_copy(update={"problem": str(error)})
