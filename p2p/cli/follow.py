"""How commands show a session, while it runs and when it is done."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from typer import Exit

import p2p
from p2p.cli import text

if TYPE_CHECKING:
    from p2p.store.session import Listener
    from p2p.store.summary import Summary


def follow(start: Callable[["Listener"], "Summary"], as_json: bool) -> None:
    from p2p.cli.live import LiveView

    view = LiveView(text.ERR)
    try:
        with view:
            summary = start(view.on_event)
    except KeyboardInterrupt:
        if view.session is None:
            raise Exit(1) from None
        summary = p2p.show(view.session.id)
    report(summary, as_json)
    # A direction that was only stored leaves the status as it was.
    stored = not view.ran and summary.status == "interrupted"
    raise Exit(0 if stored or summary.status in ("passed", "trained", "paused", "running") else 1)


def report(summary: "Summary", as_json: bool) -> None:
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        text.print_summary(summary)
