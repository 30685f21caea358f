"""`p2p serve`."""

from contextlib import suppress
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[
        str, Option(help="Any address but loopback needs the token that is printed.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token: Annotated[
        bool, Option("--token", help="Need a token on loopback too, on a shared machine.")
    ] = False,
) -> None:
    """Serve the dashboard and its API. Sessions run on after it stops."""
    from p2p.dashboard.server import Server
    from p2p.store.feed import Feed

    with Feed() as feed, suppress(KeyboardInterrupt):
        server = Server(feed, host, port, token)
        print(f"Dashboard: {server.url}", flush=True)
        if server.access.token:
            print(
                f"Token: {server.access.token}\n"
                "Whoever has it can run code on this machine, and it travels unencrypted. "
                "On a network that you do not trust, keep to loopback and use `ssh -L`.",
                flush=True,
            )
        server.run()
