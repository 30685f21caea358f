"""What the tests run as jobs. They are aimed only at files, sockets and processes that a test made."""

import contextlib
import ctypes
import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def echo(context):
    for metric in context.spec.get("emit", ()):
        context.emit(metric)
    print("a line for the log")
    return {"spec": context.spec, "cwd": Path.cwd(), "tmp": tempfile.gettempdir(), "env": dict(os.environ)}


def evaluate(context):
    return eval(context.spec["code"])


def fail(_):
    raise KeyError("no such foot")  # raises


def segfault(_):
    ctypes.string_at(0)  # segfaults


def spin(_):
    while True:
        try:
            sum(range(10**12))  # spins
        except BaseException:  # noqa: BLE001
            continue


def hog(_):
    held = [b"x" * 2**20 for _ in range(300)]
    time.sleep(60)
    return {"held": len(held)}


def beat(context):
    deadline = time.monotonic() + context.spec["seconds"]
    while time.monotonic() < deadline:
        context.beat()
        time.sleep(0.005)
    return {}


def until_stopped(context):
    context.emit({"pid": os.getpid()})
    while not context.stopping:
        time.sleep(0.01)
    return {"stopped": True}


def interval(_):
    began = time.monotonic()
    time.sleep(0.05)
    return {"began": began, "ended": time.monotonic()}


def daemonise(context):
    """Leaves an orphaned grandchild that asked for a session of its own."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(writer, str(os.getpid()).encode())
            time.sleep(120)
        os._exit(0)
    context.emit({"worker": os.getpid(), "daemon": int(os.read(reader, 20)), "supervisor": os.getppid()})
    time.sleep(context.spec.get("seconds", 120))
    return {}


def garble_metrics(context):
    with Path("metrics.jsonl").open("ab") as file:
        file.write(b"not json\n[1]\n\xff\n" + b"[" * 100_000 + b"\n")
        file.write(json.dumps({"huge": "x" * 3_000_000}).encode() + b"\n")
    context.emit({"fine": 1})
    with Path("metrics.jsonl").open("ab") as file:
        file.write(b'{"half": ')
    return {}


def forge_result(context):
    if context.spec["text"] is None:
        Path("result.json").mkdir()
    else:
        Path("result.json").write_text(context.spec["text"])
    os._exit(0)


def attempt(context):
    """Says for each expression of the spec whether the system allowed it."""
    return _attempt(context.spec["attempts"])


def _attempt(attempts):
    names = {"os": os, "Path": Path, "shutil": shutil, "socket": socket, "subprocess": subprocess, "sys": sys}
    allowed = {}
    for name, code in attempts.items():
        try:
            eval(code, names)
            allowed[name] = True
        except PermissionError:
            allowed[name] = False
    return allowed


def descriptors(_):
    found = []
    for descriptor in range(3, 256):
        with contextlib.suppress(OSError):
            found.append(Path(f"/proc/self/fd/{descriptor}").readlink().name)
    return {"open": found}


def fork_and_wait(context):
    with context.fork(globals()[context.spec["child"]], "child") as pipe:
        pipe.recv_bytes()
    return {}


def fork_and_talk(context):
    def shout(pipe):
        while True:
            pipe.send_bytes(pipe.recv_bytes().upper())

    replies = []
    for word in (b"one", b"two"):
        with context.fork(shout, "child") as pipe:
            pipe.send_bytes(word)
            replies.append(pipe.recv_bytes().decode())
    return {"replies": replies}


def fork_and_attempt(context):
    def child(pipe):
        try:
            inherited = os.path.samestat(os.fstat(trajectory.fileno()), status)
        except OSError:
            inherited = False
        pipe.send_bytes(json.dumps({**_attempt(context.spec["attempts"]), "inherited": inherited}).encode())

    with Path("trajectory").open("w") as trajectory:
        status = os.fstat(trajectory.fileno())
        with context.fork(child, "child") as pipe:
            return json.loads(pipe.recv_bytes())


def fork_and_let_child_beat(context):
    with context.fork(lambda _: beat(context), "child") as pipe:
        pipe.recv_bytes()
    return {}


def train(_):
    import av
    import gymnasium
    import mujoco.batch
    import safetensors.torch
    import stable_baselines3  # noqa: F401
    import torch
    from torch.utils.tensorboard import SummaryWriter

    layer = torch.nn.Linear(2, 1)
    before = layer.bias.item()
    layer(torch.ones(2)).sum().backward()
    torch.optim.Adam(layer.parameters(), lr=0.5).step()
    safetensors.torch.save_file(layer.state_dict(), "weights.safetensors")
    with SummaryWriter("board") as writer:
        writer.add_scalar("bias", before, 0)
    batch = mujoco.batch.Batch(gymnasium.make("Hopper-v5").unwrapped.model, 4, nthread=2)
    batch.step(nstep=5)
    return {"moved": before - layer.bias.item(), "threads": batch.nthread, "av": av.__version__}


def render(_):
    import mujoco

    model = mujoco.MjModel.from_xml_string("<mujoco><worldbody><geom size='1'/></worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 48, 64) as renderer:
        renderer.update_scene(data)
        return {"brightest": renderer.render().max()}


def find_disk_full(_):
    """On a host named `a`, nothing more can be written, the result included."""

    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if "a" in Path.cwd().parts:
        Path.write_bytes = refuse
    return {"cwd": Path.cwd()}


def steps_taken(folder):
    path = folder / "checkpoint"
    return json.loads(path.read_bytes().partition(b"\n")[0]) if path.exists() else []


def count(context):
    """Its checkpoint lists every step taken, so a lost or doubled one shows."""
    spec, steps = context.spec, steps_taken(context.folder)
    ballast, host = os.urandom(spec["ballast_kb"] << 10), Path(os.environ["PYTHONUSERBASE"]).parent.name
    result = {"resumed_at": len(steps), "host": host, "began": time.time(), "cores": context.cores}
    if os.fork() == 0:  # a child that nobody waits for, as careless code leaves
        time.sleep(3600)
    while len(steps) < spec["steps"] and not context.stopping:
        time.sleep(spec["pause"])
        steps.append(len(steps))
        context.emit({"step": steps[-1], "host": host, "pid": os.getpid()})
        Path("draft").write_bytes(json.dumps(steps).encode() + b"\n" + ballast)
        Path("draft").replace("checkpoint")
    return result | {"ended": time.time()}
