"""`p2p serve`."""

import os
import stat
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    print_token: Annotated[
        bool, Option("--token", help="Also print the token on a line of its own, for scripts.")
    ] = False,
) -> None:
    """Serve the dashboard and its API. Sessions run on after it stops.

    It needs a token: P2P_TOKEN, or else one kept in the store. The printed address signs a browser in.
    """
    from p2p.dashboard.access import take_token
    from p2p.dashboard.server import Server
    from p2p.store.feed import Feed

    with Feed() as feed, suppress(KeyboardInterrupt):
        server = Server(feed, host, port, token := take_token(feed.home))
        _make_output_private()
        print(f"Dashboard: {server.sign_in_url}", flush=True)
        if print_token or not server.on_loopback:
            print(f"Token: {token}", flush=True)
        print("Whoever has this address can run code as you.", flush=True)
        if not server.on_loopback:
            print(
                "It travels unencrypted. On a network that you do not trust, keep to loopback and use "
                "`ssh -L`.",
                flush=True,
            )
        server.run()


def _make_output_private() -> None:
    """`p2p serve > log` would leave the token in a file that others can read."""
    with suppress(OSError):
        if stat.S_ISREG(mode := os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), mode & stat.S_IRWXU)
