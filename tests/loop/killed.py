"""One session with every kind of step in it. Run it again and again: `python -m tests.loop.killed [FILE]`.

With a file, it kills itself in each kind of step that the file does not list yet, once that step has done
its work and before the log says so.
"""

import os
import signal
import sys
from pathlib import Path

import p2p
from p2p.loop import driver
from p2p.store.database import Store
from p2p.store.session import Session
from p2p.training.presets import PRESETS, Preset

ENV = "InvertedPendulum-v5"
NO_RESULT = ("stage", "notice", "progressed", "rendered", "evaluated")


def die_once_in_each_kind_of_step(killed):
    perform, emit, now = driver._perform, Session.emit, []

    def performing(step, *rest):
        now.append(getattr(step, "name", "JUDGE"))
        perform(step, *rest)
        now.clear()

    def emitting(session, *events):
        if now and events[0].kind not in NO_RESULT and now[0] not in killed.read_text().split():
            killed.write_text(f"{killed.read_text()} {now[0]}")
            os.kill(os.getpid(), signal.SIGKILL)
        emit(session, *events)

    driver._perform, Session.emit = performing, emitting


def history():
    with Store() as store:
        return store.history(store.find("last"))


if __name__ == "__main__":
    if sys.argv[1:]:
        die_once_in_each_kind_of_step(Path(sys.argv[1]))
    ppo = PRESETS[ENV].ppo.changed({"n_envs": 32})
    PRESETS[ENV] = Preset(ppo=ppo, rung_steps=4 * ppo.steps_per_update)
    if not p2p.sessions():  # a learning rate that triage has to fix
        options = {"cores": 1, "racing": False, "iterations": 2, "ppo": {"learning_rate": 1e-9}}
        p2p.run("keep the pole upright for 2 seconds", env=ENV, model="builtin", review=True, **options)
    if not history().version:
        p2p.resume("last")
    if history().version == 1:
        first, *rest = (criteria := history().criteria).criteria
        p2p.edit_criteria(
            "last", criteria.model_copy(update={"criteria": [first.model_copy(update={"weight": 5}), *rest]})
        )
    if not history().corrections:
        p2p.steer("last", "for 3 seconds")
    p2p.resume("last")
