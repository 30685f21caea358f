"""The program. Exit codes: 0 passed or done, 1 did not pass or failed, 2 bad input or set-up."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from io import TextIOWrapper
from typing import Any, TextIO

from typer import Typer
from typer.core import TyperCommand, TyperGroup

from p2p.cli import bench, nodes, steering, text, triage
from p2p.cli.machine import doctor, envs, skills
from p2p.cli.robot import robot
from p2p.cli.serve import serve
from p2p.cli.sessions import cancel, export, list_, pause, show
from p2p.cli.training import check, resume, run, train
from p2p.errors import InputError, as_machine_errors, require_supported_system

PANELS: dict[str, Sequence[Callable[..., None]]] = {
    "Training": (run, train, resume, check),
    "Sessions": (list_, show, pause, cancel, export, serve),
    "Changing a session": steering.COMMANDS,
    "Triage": triage.COMMANDS,
    "Sweeps": (bench.bench,),
    "Robots and machines": (envs, robot, skills, doctor),
}

# A pretty traceback could print local variables, and with them a key.
app = Typer(
    help="Prompt to policy: a sentence in, a verified policy and its video out.",
    epilog='Try: p2p run "do a backflip" --env HalfCheetah-v5',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(command.__name__.removesuffix("_"), rich_help_panel=panel)(command)
app.add_typer(bench.app, name="sweeps", rich_help_panel="Sweeps")
app.add_typer(nodes.app, name="nodes", rich_help_panel="Robots and machines")


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


def _without_flag_types(params: list[Any]) -> list[Any]:
    """Typer's help would show `<bool>` after a flag, as if it took a value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


def _use_our_help(typer: Typer) -> None:
    typer.info.cls = _Group
    for registered in typer.registered_commands:
        registered.cls = _Command
    for group in typer.registered_groups:
        if group.typer_instance:
            _use_our_help(group.typer_instance)


_use_our_help(app)


class _BestEffortStream:
    """Standard error. Training goes on when nobody reads it any more, or its disk is full."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, words: str) -> int:
        try:
            self._stream.write(words)
            self._stream.flush()
        except OSError:
            _silence(self._stream)
        return len(words)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _silence(stream: TextIO) -> None:
    """Or Python would try what is left in its buffer again as it exits, and print the error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _flush_output() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        _silence(sys.stdout)
        if isinstance(error, BrokenPipeError):  # as after `| head`
            sys.exit(1)
        raise


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # JSON is UTF-8, and an ASCII locale cannot hold every intent
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    with redirect_stderr(sys.stderr and _BestEffortStream(sys.stderr)):
        try:
            require_supported_system()
            with as_machine_errors():
                try:
                    app(prog_name="p2p")
                finally:
                    _flush_output()
        except InputError as error:
            text.ERR.print(text.plain(f"Error: {error}", "red"), soft_wrap=True)
            sys.exit(2)
