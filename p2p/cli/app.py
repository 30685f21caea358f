"""The program. Exit codes: 0 passed or done, 1 did not pass or failed, 2 bad input or set-up."""

import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from typer import Typer

from p2p.cli import bench, nodes, steering, text, triage
from p2p.cli.machine import doctor, envs
from p2p.cli.serve import serve
from p2p.cli.sessions import cancel, export, list_, pause, show
from p2p.cli.training import check, resume, run, train
from p2p.errors import InputError

PANELS: dict[str, Sequence[Callable[..., None]]] = {
    "Training": (run, train, resume, check),
    "Sessions": (list_, show, pause, cancel, export, serve),
    "Changing a session": steering.COMMANDS,
    "Triage": triage.COMMANDS,
    "Sweeps": (bench.bench,),
    "Robots and machines": (envs, doctor),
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


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # JSON is UTF-8, and an ASCII locale cannot hold every intent
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app(prog_name="p2p")
    except InputError as error:
        text.ERR.print(text.plain(f"Error: {error}", "red"), soft_wrap=True)
        sys.exit(2)
