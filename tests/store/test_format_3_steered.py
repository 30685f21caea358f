"""format-3-steered.tar.xz was written by commit 716184a.

It holds a run that was paused in training, a sweep, and a run that a scripted model wrote. That one was
corrected, left a lesson, and then had its bound loosened by hand from 0.9 to 0.5 m.
"""

import pytest

import p2p
from p2p import sweeps
from p2p.store.database import Store
from tests.console.helpers import unpack_balancer
from tests.loop.conftest import FORWARD, Cast, rewards
from tests.loop.test_steering import amendment
from tests.model_servers import OpenAIServer


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(unpack_balancer(tmp_path / "home", "3-steered")))
    monkeypatch.setenv("MUJOCO_GL", "disable")


def test_every_session_opens_and_is_listed_as_it_is_shown():
    listed = p2p.sessions()
    assert [s.status for s in listed] == ["not_passed", "passed", "paused"]
    assert listed == [p2p.show(s.id) for s in listed]
    assert [case.outcome for case in sweeps.show("last").cases] == ["not_passed", "refused"]


def test_the_paused_run_trains_on_from_its_checkpoint_and_passes():
    paused = p2p.sessions()[2]
    with Store() as store:
        reached = store.history(paused.id).trials["1.1"].reached.steps
    steps = []
    done = p2p.resume(
        paused.id, on_event=lambda _, e: e.kind == "progressed" and steps.append(e.update.steps)
    )
    assert done.passed and min(steps) > reached > 0


def test_the_corrected_run_keeps_its_verdict_claims_only_its_bound_and_can_be_corrected_again(
    tmp_path, monkeypatch
):
    corrected = p2p.sessions()[1]
    [finding] = corrected.verdict.findings
    assert (corrected.best_iteration, corrected.verdict.episodes_passed, finding.goal) == (2, 32, "≤ -0.5")
    assert "0.9" not in finding.sentence and corrected.corrections[0].state == "overridden"
    assert p2p.export(corrected.id, format="onnx", out=tmp_path / "policy.onnx")[0].stat().st_size

    with Store() as store:
        forward = store.history(corrected.id).versions[0].criteria.model_dump()
    with OpenAIServer(Cast(correction=[amendment(forward)], reward=[rewards(FORWARD)])) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        again = p2p.steer(corrected.id, "forward after all")
    assert again.passed and (again.iterations, again.best_iteration) == (2, 1)
