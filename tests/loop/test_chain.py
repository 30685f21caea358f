"""A reward with stages, raced as one network for each against a single one."""

import shutil
import threading

import numpy as np
import pytest

import p2p
from p2p.envs.catalog import Env
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.training.checkpoint import Checkpoint
from p2p.training.joined import parts_of
from p2p.training.results import CHECKPOINT, GUIDE, POLICY
from p2p.workers.client import JobClient
from p2p.workers.errors import JobCancelled
from tests.loop.conftest import ENV, Cast, history_of, rewards

STUCK = """
EPISODE_SECONDS = 1.0
STAGES = [
    {"name": "wait", "seconds": 0.2},
    {"name": "back", "until": lambda s, p, mem: s.joint("slider") < -5},
    {"name": "rest"},
]

def reward(s, p, mem):
    return {"back": -s.joint("slider")}
"""
PLANNED = (
    'EPISODE_SECONDS = 0.3\nPLAN = True\n\ndef reward(s, p, mem):\n    return {"x": s.joint("slider")}\n'
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MUJOCO_GL", "disable")


def interrupt_at(wanted):
    def listener(session, event):
        if wanted(event):
            raise KeyboardInterrupt

    return listener


def weights(path):
    return {name: array for name, array in Checkpoint.load(path).arrays.items() if "policy/" in name}


def test_steps_go_to_the_stage_that_fails_and_lost_files_come_back(run, monkeypatch):
    monkeypatch.setattr("p2p.loop.race.Race._fewest", 2)
    second = interrupt_at(lambda event: event.kind == "scored" and event.evaluation == "1.2-rung2")
    with pytest.raises(KeyboardInterrupt):
        run(Cast(reward=[rewards(STUCK)]), on_event=second, ppo={"n_steps": 8})
    stopped = p2p.show("last")
    single, chained = history_of(stopped).trials.values()
    policies = [stopped.folder / "evaluations" / f"1.2-rung{rung}" / POLICY for rung in (1, 2)]
    first, then = ([p.header.steps for p in parts_of(Checkpoint.load(file)).values()] for file in policies)

    assert (single.plan.chained, chained.plan.chained) == (False, True)
    assert sum(then) == chained.reached.steps == 2 * single.rungs[1].steps
    assert max(first) - min(first) <= 256
    wait, back, rest = np.subtract(then, first)
    assert back > 3 * max(wait, rest) > 0

    before = weights(policies[1])
    shutil.rmtree(stopped.folder / "trials" / "1.2")
    for file in policies:
        file.unlink()
    with pytest.raises(KeyboardInterrupt):
        p2p.resume(stopped.id, on_event=interrupt_at(lambda e: e.kind == "trained" and e.trial == "1.2"))

    np.testing.assert_equal(weights(policies[1]), before)
    now = parts_of(Checkpoint.load(stopped.folder / "trials" / "1.2" / CHECKPOINT)).values()
    assert all(part.header.steps > steps for part, steps in zip(now, then, strict=True))


def test_a_lost_plan_is_made_again_before_its_trial_goes_on(tmp_path):
    (reward := tmp_path / "reward.py").write_text(PLANNED)
    with pytest.raises(KeyboardInterrupt):
        proposed = interrupt_at(lambda event: event.kind == "proposed")
        p2p.train(env=ENV, reward=reward, steps=256, cores=1, ppo={"n_envs": 8}, on_event=proposed)
    stopped = p2p.show("last")
    [file] = stopped.folder.glob(f"plans/*/{GUIDE}")
    before = dict(np.load(file))
    shutil.rmtree(file.parent)

    assert p2p.resume(stopped.id).status == "trained"
    np.testing.assert_equal(dict(np.load(file)), before)


def test_planning_can_be_stopped(tmp_path):
    scheduler, over = LocalScheduler(), threading.Event()
    jobs = JobClient(scheduler, Env(ENV))

    def pause():
        while not over.wait(0.05):
            jobs.stop_planning()

    threading.Thread(target=pause).start()
    try:
        with pytest.raises(JobCancelled):
            jobs.plan(tmp_path / "plan", PLANNED.replace("0.3", "4.0"), 0, search=True)
    finally:
        over.set()
        scheduler.close()
