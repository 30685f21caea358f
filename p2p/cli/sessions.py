"""The commands that look at a session, stop it, or export from it."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import TypeAdapter
from typer import Option

import p2p
from p2p.cli import text
from p2p.cli.follow import report
from p2p.cli.options import Json, SessionId
from p2p.exports import FORMATS


def list_(
    deleted: Annotated[bool, Option("--deleted", help="Those that can be restored.")] = False,
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    from p2p.store.database import Store
    from p2p.store.summary import Summary

    with Store() as store:
        if as_json:
            print(TypeAdapter(list[Summary]).dump_json(store.summaries(deleted), indent=2).decode())
        else:
            text.print_sessions(store.listing(deleted))


def show(
    session_id: SessionId,
    full: Annotated[
        bool, Option("--full", help="Also every iteration, the judges' evidence and model calls.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a session's verdict."""
    summary = p2p.show(session_id)
    if not full:
        return report(summary, as_json)
    from p2p.cli.record import print_record

    return print_record(summary, as_json)


def pause(
    session_id: SessionId,
    each: Annotated[
        bool | None,
        Option(
            "--each/--no-each", help="Not now, but after every iteration; or no longer.", show_default=False
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Pause a running session."""
    report(p2p.pause(session_id) if each is None else p2p.pause_each_iteration(session_id, each), as_json)


def cancel(session_id: SessionId, as_json: Json = False) -> None:
    """Stop a session at once. Its best result is kept."""
    report(p2p.cancel(session_id), as_json)


def export(
    session_id: SessionId,
    format_: Annotated[str, Option("--format", help=f"One of: {', '.join(FORMATS)}.")],
    out: Annotated[Path, Option(help="The file to write, or for deploy and lerobot the folder.")],
    episodes: Annotated[
        str | None, Option(help="For lerobot: saved, evaluation or all. Default: saved, if any.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a session's best policy, or its episodes, reward, criteria or evidence."""
    with text.progress("Drawing the videos") as show:
        written = p2p.export(session_id, format=format_, out=out, episodes=episodes, on_progress=show)
    files = list(map(str, written))
    print(json.dumps(files) if as_json else "\n".join(files))
