"""The program that runs on an SSH host: a Dask worker that lives while the controller sends heartbeats.

Its input is one line of settings, so that no secret is in a command line, and then empty lines, each of which
it answers. When the input ends, or is silent for a lease, it exits, and so does everything that it started.
"""

import asyncio
import json
import logging
import os
import select
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NoReturn

import psutil

LISTENING = "p2p listens on port "
_CLEANUP_SECONDS = 3.0


def main(lease: float) -> NoReturn:
    settings: Future[dict[str, Any]] = Future()
    threading.Thread(target=_watch_lease, args=(lease, settings), daemon=True).start()
    asyncio.run(_work(**settings.result()))
    _shut_down()


async def _work(name: str, cores: int, scheduler: str, contact: str, credentials: list[str]) -> None:
    from p2p.scheduler.remote import dask_servers  # slow, so the heartbeats start first

    logging.getLogger("distributed").setLevel(logging.WARNING)
    logging.getLogger("distributed.worker").setLevel(logging.ERROR)  # its warnings quote whole checkpoints
    worker = await dask_servers.start_worker(
        scheduler, dask_servers.security(*credentials), name, cores, contact
    )
    # `worker.port` is that of the contact address.
    port = worker.listeners[0].listen_address.rpartition(":")[2]
    os.write(1, f"\n{LISTENING}{port}\n".encode())
    await worker.finished()


def _watch_lease(lease: float, settings: Future[dict[str, Any]]) -> None:
    received = b""
    with suppress(OSError):
        while select.select([0], [], [], lease)[0]:
            if not (data := os.read(0, 1 << 16)):
                _shut_down()
            if not settings.done() and b"\n" in (received := received + data):
                settings.set_result(json.loads(received))
            os.write(1, b"\n")
    _shut_down(hang_up=True)


def _shut_down(hang_up: bool = False) -> NoReturn:
    """Jobs would die with this process anyway. Closing the services also removes their files."""
    if close := getattr(sys.modules.get("p2p.scheduler.remote.service"), "close_services", None):
        cleanup = threading.Thread(target=close, daemon=True)
        cleanup.start()
        cleanup.join(_CLEANUP_SECONDS)
    # On a silent link, the sshd process of this one connection would stay for hours, with its tunnel's port.
    with suppress(psutil.Error):
        if hang_up and (session := psutil.Process().parent()) and session.name().startswith("sshd"):
            session.terminate()
    os._exit(0)


if __name__ == "__main__":
    main(float(sys.argv[1]))
