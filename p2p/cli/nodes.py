"""`p2p nodes`: the machines that sessions train on."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from p2p.cli import text
from p2p.cli.options import Json

if TYPE_CHECKING:
    from p2p.nodes import Node
    from p2p.scheduler.local.gpus import Gpu

app = Typer(help="Train on other machines, over SSH.", no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME", help="One of `p2p nodes list`.")]
Names = Annotated[list[str] | None, Argument(metavar="NAME", help="Which nodes.", show_default="every node")]


@app.command()
def add(
    host: Annotated[
        str, Argument(metavar="HOST", help="An alias from ~/.ssh/config, user@host:port, or `local`.")
    ],
    python: Annotated[
        str | None,
        Option(metavar="PATH", help="An interpreter there that has this p2p. Nothing is installed."),
    ] = None,
    name: Annotated[str | None, Option(help="What to call it.", show_default="HOST")] = None,
    cores: Annotated[int | None, Option(help="Use at most this many cores.", show_default="all")] = None,
    as_json: Json = False,
    isaac_python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter of an Isaac Lab installed there.")
    ] = None,
) -> None:
    """Install p2p on a host, and use it from now on."""
    from p2p import nodes

    node = nodes.add(
        host, python=python, name=name, cores=cores, on_output=_print_output, isaac_python=isaac_python
    )
    if as_json:
        print(node.model_dump_json(indent=2))
    else:
        _print([node], as_json)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the nodes as they were last checked."""
    from p2p import nodes

    _print(nodes.list(), as_json)


@app.command()
def check(names: Names = None, as_json: Json = False) -> None:
    """Look at nodes again, and install this version of p2p where it is missing."""
    from p2p import nodes

    checked = nodes.check(names or None, on_output=_print_output)
    _print(checked, as_json)
    raise Exit(2 if any(node.problem for node in checked) else 0)


@app.command()
def status(names: Names = None, as_json: Json = False) -> None:
    """Show the slots in use, the running trials and GPU use."""
    from p2p import nodes

    _print(nodes.status(names or None), as_json)


@app.command()
def log(
    name: Name,
    lines: Annotated[int, Option(min=1, help="How many of the latest.")] = 200,
    as_json: Json = False,
) -> None:
    """Show a node's installs, connections, jobs and errors."""
    from p2p import nodes

    latest = nodes.log(name, lines)
    if as_json:
        print(json.dumps(latest, indent=2))
    else:
        text.OUT.print(text.plain("\n".join(latest)), soft_wrap=True)


@app.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Stop using a node. Nothing on the host is deleted."""
    from p2p import nodes

    nodes.remove(name)
    if as_json:
        print(json.dumps({"removed": name}))
    else:
        text.OUT.print(text.plain(f"Removed {name}."))


def _print_output(line: str) -> None:
    text.ERR.print(text.plain(line, "dim"), soft_wrap=True)


def _print(nodes: Sequence["Node"], as_json: bool) -> None:
    if as_json:
        print(json.dumps([node.model_dump(mode="json") for node in nodes], indent=2))
        return
    if not nodes:
        text.OUT.print("No nodes, so sessions train on this machine. Add one with `p2p nodes add HOST`.")
        return
    text.OUT.print(text.table(("node", "", "slots", "memory", "GPUs", "simulators"), map(_row, nodes)))
    for node in nodes:
        notes = [node.problem] if node.problem else []
        notes += [f"trial {trial.trial} of session {trial.session} is running" for trial in node.trials]
        for protection in node.machine.protections if node.machine else ():
            if not protection.enforced:
                notes.append(f"confinement of {protection.name} is not enforced. {protection.detail}")
        for note in notes:
            text.OUT.print(text.plain(f"{node.name}: {note}"), soft_wrap=True)


def _row(node: "Node") -> tuple[object, ...]:
    machine = node.machine
    return (
        node.name,
        text.status("error" if node.problem else "ok"),
        f"{node.slots_in_use} of {node.slots} in use" if node.live else node.slots,
        f"{machine.memory_mb / 1024:.0f} GB" if machine else "",
        "\n".join(_gpu(gpu, node.live) for gpu in machine.gpus) or "none" if machine else "",
        ", ".join(f"{name} {version}" for name, version in node.simulators.items()),
    )


def _gpu(gpu: "Gpu", live: bool) -> str:
    if gpu.total_mb is None or gpu.free_mb is None:
        return gpu.name
    if not live:
        return f"{gpu.name}, {gpu.total_mb / 1024:.0f} GB"
    busy = "" if gpu.busy_percent is None else f", {gpu.busy_percent}% busy"
    return f"{gpu.name}, {gpu.free_mb / 1024:.0f} of {gpu.total_mb / 1024:.0f} GB free{busy}"
