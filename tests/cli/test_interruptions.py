"""Kills, Ctrl-C, pause and cancel, on the real program."""

import json
import signal
from collections import Counter

import numpy as np
import psutil
import pytest

from p2p.store.database import Store
from p2p.training.checkpoint import Checkpoint
from tests.cli.conftest import finish, start
from tests.loop.conftest import ENV, INTENT, Cast, seen
from tests.model_servers import OpenAIServer, hang
from tests.scheduler.conftest import gone, wait_until

TRAIN = ("train", "--env", ENV, "--reward", "stock", "--cores", "1", "--set", "n_envs=16", "--json")


def events():
    with Store() as store:
        return [event for summary in store.summaries()[:1] for _, _, event in store.events(summary.id)]


def logged(kind, after_resumes=0):
    kinds = [event.kind for event in events()]
    starts = [index for index, name in enumerate(kinds) if name in ("started", "resumed")]
    return len(starts) > after_resumes and kind in kinds[starts[after_resumes] :]


def kill(process):
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    wait_until(lambda: all(gone(member.pid) for member in family))


def test_after_a_kill_at_each_stage_resume_loses_no_step_and_pays_for_no_call_twice(cli, monkeypatch):
    cast = Cast(video=[hang(), seen()])
    with OpenAIServer(cast) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        process = start(
            "run", INTENT, "--env", ENV, "--model", server.model, "--cores", "1", "--set", "n_epochs=1"
        )
        wait_until(lambda: logged("model_called"))
        kill(process)
        assert json.loads(cli("show", "last", "--json")[1])["status"] == "interrupted"
        assert json.loads(cli("list", "--json")[1])[0]["status"] == "interrupted"

        process = start("resume", "last")
        wait_until(lambda: logged("progressed", 1))
        code, _, err = cli("resume", "last")
        assert (code, "running in another process" in err) == (2, True)
        kill(process)

        process = start("resume", "last", "--json")
        wait_until(lambda: cast.asked["video"])
        process.send_signal(signal.SIGINT)
        code, result = finish(process)
        assert (code, result["status"]) == (1, "interrupted")

        code, result = finish(start("resume", "last", "--json"))
    assert (code, result["status"], result["verdict"]["video_judged"]) == (0, "passed", True)
    assert (len(cast.asked["criteria"]), len(cast.asked["reward"])) == (1, 1)
    steps = Counter(event.model_dump_json() for event in events() if event.kind not in ("stage", "resumed"))
    assert max(steps.values()) == 1


def test_training_that_is_paused_and_resumed_ends_exactly_where_unbroken_training_does(cli, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    process = start(*TRAIN, "--steps", "40000")
    wait_until(lambda: logged("progressed"))
    assert json.loads(cli("pause", "last", "--json")[1])["status"] == "paused"
    assert finish(process)[0] == 0

    broken, unbroken = (
        json.loads(cli(*command)[1])
        for command in (("resume", "last", "--json"), (*TRAIN, "--steps", "40000"))
    )
    assert (broken["status"], broken["score"]) == ("trained", unbroken["score"])
    ours, theirs = (
        Checkpoint.load(f"{s['folder']}/trials/1.1/checkpoint.safetensors").arrays for s in (broken, unbroken)
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("alive", [True, False])
def test_cancel_ends_a_session_and_every_worker(cli, alive):
    process = start(*TRAIN, "--seconds", "600")
    wait_until(lambda: logged("progressed"))
    family = psutil.Process(process.pid).children(recursive=True)
    if not alive:
        kill(process)

    assert json.loads(cli("cancel", "last", "--json")[1])["status"] == "cancelled"
    if alive:
        code, result = finish(process)
        assert (code, result["status"]) == (1, "cancelled")
    wait_until(lambda: all(gone(member.pid) for member in family))
