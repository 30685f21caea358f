"""Real sessions that cost little, a person played by a script, and a server of openpi's protocol."""

import socket
import tarfile
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from p2p.api import controller
from p2p.console import saved_episodes
from p2p.console.context import ConsoleContext
from p2p.console.messages import Begin, ManualInput, Move, Press
from p2p.console.takeover import Console, first_setup
from p2p.errors import InputError
from p2p.runner.control import Control
from p2p.runner.run import Run
from p2p.store.database import Store
from p2p.store.session import Session
from p2p.workers.client import JobClient

ENV, STEPS = "InvertedPendulum-v5", 50
PATIENCE_SECONDS = 120
SHOVE = ManualInput(mode="absolute", values=[3.0])


def unpack_balancer(home, format=2):
    """A store whose one session passed "keep the pole balanced for 2 seconds"."""
    with tarfile.open(Path(__file__).parents[1] / "store" / f"format-{format}.tar.xz") as archive:
        archive.extractall(home, filter="data")
    return home


def be_patient(monkeypatch):
    """On a loaded machine, a page, a server or a robot that is merely slow must not count as gone."""
    limits = (
        "live.SILENCE_SECONDS",
        "live.ROBOT_SILENCE_SECONDS",
        "live.SLOW_SECONDS",
        "episode.CRITIC_SECONDS",
    )
    for limit in (*limits, "robot_link.CONNECT_SECONDS", "robot_link.SILENCE_SECONDS"):
        monkeypatch.setattr(f"p2p.console.{limit}", PATIENCE_SECONDS)


@contextmanager
def console_context(session_id="last"):
    with Store() as store, controller.local_scheduler() as scheduler:
        session = Session(store, store.find(session_id))
        yield ConsoleContext.of(session, JobClient(scheduler, session.env))


def begun(ctx, **changes):
    console = Console(ctx)
    console.handle(Begin(setup=first_setup(ctx).model_copy(update=changes)))
    return console


def act(console, *script):
    """A number is that many steps, a `ManualInput` moves the controls, and a word is pressed."""
    for move in script:
        if isinstance(move, int):
            for _ in range(move):
                console.handle(Press(do="step"))
        else:
            console.handle(Move(hand=move) if isinstance(move, ManualInput) else Press(do=move))
    return console


def saved(ctx, *script, **changes):
    console = act(begun(ctx, **changes), *script, "save")
    console.release()
    return console.saved[0]


def run_of(ctx):
    return Run(ctx.session, ctx.jobs, ctx.renders, Control(ctx.session, ctx.jobs), ctx.robot)


def measured(ctx, *script, passed=None, note="", **changes):
    number = saved(ctx, *script, **changes)
    with pytest.raises(InputError, match="No OpenGL"):
        saved_episodes.finish(ctx, number)
    if passed is not None:
        saved_episodes.review(ctx.session, number, passed, note)
    return ctx.session.history.episodes.by_number[number]


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as closed:
        return closed.getsockname()[1]


def _pack(value):
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpack(fields):
    if b"__ndarray__" not in fields:
        return fields
    return np.ndarray(fields[b"shape"], np.dtype(fields[b"dtype"]), fields[b"data"])


@contextmanager
def openpi_server(infer, metadata=None, port=0):
    """Yields its address. Like openpi's own, it sends a failure's traceback as text and hangs up."""
    connections = []

    def handle(client):
        connections.append(client)
        with suppress(ConnectionClosed):
            client.send(msgpack.packb(metadata or {}))
            for message in client:
                try:
                    reply = infer(msgpack.unpackb(message, object_hook=_unpack))
                except (ValueError, KeyError):
                    client.send(traceback.format_exc())
                    return
                client.send(reply if isinstance(reply, bytes) else msgpack.packb(reply, default=_pack))

    with serve(handle, "127.0.0.1", port, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            for client in connections:
                client.close()


@contextmanager
def stalling_server(port=0):
    """A policy and critic that answers only while its `answering` is set, and lists what it was `asked`."""
    server = SimpleNamespace(answering=threading.Event(), asked=[])

    def infer(observation):
        server.asked.append(observation)
        server.answering.wait(PATIENCE_SECONDS)
        return {"actions": [0.0], "value": 7.0}

    with openpi_server(infer, port=port) as server.address:
        try:
            yield server
        finally:
            server.answering.set()
