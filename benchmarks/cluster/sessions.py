"""Real training on the two hosts: a whole session, and a trial whose worker is killed halfway."""

import re
import sys
import time
from typing import Any

import numpy as np

import p2p
from p2p import nodes
from p2p.benchmarks.cluster.network import Box
from p2p.store.database import Store
from p2p.store.events import Progressed
from p2p.store.session import Session
from p2p.training.checkpoint import Checkpoint

ENV, INTENT = "InvertedDoublePendulum-v5", "keep the poles balanced"
STEPS, KILL_AFTER_SECONDS = 150_000, 8


def _register(boxes: dict[str, Box]) -> None:
    for name in boxes:
        nodes.add(name, python=sys.executable, cores=1)


def session(boxes: dict[str, Box]) -> dict[str, Any]:
    _register(boxes)
    began = time.monotonic()
    summary = p2p.run(INTENT, env=ENV, model="builtin")
    ran = {name: re.findall(r"Ended .*/trials/(\S+): done", "\n".join(nodes.log(name))) for name in boxes}
    return {
        "status": summary.status,
        "score": summary.score,
        "seconds": time.monotonic() - began,
        "rungs_by_host": ran,
        "processes_left": sum(len(box.processes()) for box in boxes.values()),
    }


def interrupted_trial(boxes: dict[str, Box]) -> dict[str, Any]:
    """Training is deterministic, so a trial that counts each step once ends with the undisturbed weights."""
    _register(boxes)
    killed: list[str] = []
    steps: list[int] = []

    def on_event(_: Session, event: object) -> None:
        if isinstance(event, Progressed):
            steps.append(event.update.steps)
            if event.update.seconds > KILL_AFTER_SECONDS and not killed:
                killed.append(next(name for name in boxes if "Took" in nodes.log(name)[-1]))
                boxes[killed[0]].worker().kill()
                steps.clear()

    options: dict[str, Any] = {"env": ENV, "reward": "stock", "steps": STEPS, "cores": 1}
    remote, local = p2p.train(**options, on_event=on_event), p2p.train(**options, nodes=["local"])
    with Store() as store:
        ours, theirs = (
            Checkpoint.load(Session(store, summary.id).policy("1.1-rung1")).arrays
            for summary in (local, remote)
        )
    return {
        "killed": killed,
        "first_steps_after": steps[0],
        "env_steps": [remote.env_steps, local.env_steps],
        "same_checkpoint": ours.keys() == theirs.keys()
        and all(np.array_equal(ours[k], theirs[k]) for k in ours),
    }
