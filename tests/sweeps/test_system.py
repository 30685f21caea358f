"""Sweeps of sessions that really train."""

import csv
import json
import signal
import sys
from collections import Counter

import numpy as np
import pytest

import p2p
from p2p import nodes, sweeps
from p2p.benchmarks.suite import ReferenceResult
from p2p.store.database import Store
from tests.cli.conftest import start
from tests.cli.test_interruptions import kill
from tests.loop.conftest import CRITERIA, FORWARD, INTENT, Cast, rewards
from tests.loop.conftest import serve as serve
from tests.loop.conftest import short_rungs as short_rungs
from tests.model_servers import answer
from tests.scheduler.conftest import wait_until
from tests.scheduler.hosts import needs_sshd, ssh_hosts
from tests.sweeps.conftest import ENV


def kinds(session):
    with Store() as store:
        return Counter(event.kind for *_, event in store.events(session)) if session else Counter()


def test_a_sweep_killed_half_way_resumes_to_a_complete_report(cli, suite, tmp_path):
    rows = ["juggle", "Keep the pole upright", "keep the pole balanced", "sing"]
    out = tmp_path / "out"
    command = [
        "bench",
        suite(*(f"{ENV},{row}" for row in rows)),
        "--out",
        out,
        "--cores",
        "1",
        "--parallel",
        "1",
    ]
    process = start(*map(str, command))
    wait_until((out / "results.json").exists)
    wait_until(lambda: kinds(sweeps.show("last").cases[1].session)["trained"])
    wait_until(lambda: sweeps.show("last").cases[1].status == "passed")
    wait_until(lambda: kinds(sweeps.show("last").cases[2].session)["progressed"])
    assert cli(*command)[0] == 2
    kill(process)
    assert process.returncode == -signal.SIGKILL
    killed = sweeps.show("last")
    assert killed.status == "interrupted"
    assert [case.outcome for case in killed.cases] == ["refused", "true_pass", "interrupted", "pending"]

    code, printed, _ = cli(*command, "--json")
    results = json.loads((out / "results.json").read_text())
    assert (code, results["id"], results["status"]) == (0, killed.id, "finished")
    assert json.loads(printed) == results
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        outcomes = [row["outcome"] for row in csv.DictReader(file)]
    assert outcomes == ["refused", "true_pass", "unchecked_pass", "refused"]
    assert (out / "report.html").read_text().count('src="data:video/mp4') == 2
    done, halved = (case.session for case in killed.cases[1:3])
    assert {summary.id for summary in p2p.sessions()} == {done, halved}
    assert [kinds(done)["resumed"], kinds(halved)["resumed"], kinds(halved)["criteria_frozen"]] == [0, 1, 1]


class Stricter:
    """A reference that needs a longer horizon than the criteria's, and is never satisfied."""

    seconds = CRITERIA["seconds"] + 1

    def check(self, trajectory, model):
        with np.load(trajectory) as episodes:
            length = episodes["length"]
        return ReferenceResult(False, len(length), 0, (f"It lasted {length.min()} steps.",))


@pytest.fixture
def scripted(serve, short_rungs, monkeypatch):
    """A model with replies for two sessions, and the options of a sweep that asks it."""
    monkeypatch.setenv("MUJOCO_GL", "disable")
    cast = Cast(criteria=[answer(CRITERIA)] * 2, reward=[rewards(FORWARD)] * 2)
    return cast, {"model": serve(cast).model, "vision_model": "none", "cores": 1, "triage": "off"}


def test_the_cap_skips_cases_and_a_higher_one_goes_on_without_paying_twice(suite, scripted, monkeypatch):
    monkeypatch.setattr("p2p.benchmarks.suite.reference", lambda *case: Stricter())
    cast, options = scripted
    capped = p2p.bench(suite(f"{ENV},{INTENT}"), seeds=[0, 1], parallel=2, max_cost=0.0001, **options)
    assert (capped.status, capped.ok, capped.total.said_passed) == ("capped", False, None)
    assert (capped.total.outcomes["capped"], capped.total.spent.cost_usd, cast.asked["criteria"]) == (
        2,
        0,
        [],
    )

    capped = p2p.bench(resume=capped.id, max_cost=0.045)
    assert capped.total.outcomes["capped"] > 0
    assert 0 < capped.total.spent.cost_usd <= 0.045

    sweep = p2p.bench(resume=capped.id, max_cost="none")
    assert (sweep.status, sweep.total.outcomes["false_pass"], sweep.total.true_pass.passes) == (
        "finished",
        2,
        0,
    )
    assert [len(cast.asked[role]) for role in ("criteria", "reward")] == [2, 2]
    assert sweep.total.spent.cost_usd == round(sum(summary.cost_usd for summary in p2p.sessions()), 6)
    # The check had fresh episodes of its own length, of which the session knows nothing.
    steps = round(Stricter.seconds / p2p.robot(ENV).dt)
    for case in sweep.cases:
        assert case.reference_episodes == len(p2p.show(case.session).evaluation_seeds)
        assert (case.reference_reasons, case.steered) == ((f"It lasted {steps} steps.",), False)
    with Store() as store:
        history = store.history(sweep.cases[0].session)
    assert {evaluation.made.seconds for evaluation in history.evaluations.values()} == {CRITERIA["seconds"]}
    assert not history.request.search.lessons


@needs_sshd
def test_cases_run_side_by_side_on_nodes_and_go_on_after_ctrl_c(suite, scripted, tmp_path):
    cast, options = scripted
    for replies in cast.scripts.values():  # a pause drops a request in flight, which is then sent again
        replies *= 2

    def interrupt(sweep):
        if sweep.status == "running" and sweep.total.outcomes["running"] == 2:
            raise KeyboardInterrupt

    with ssh_hosts(tmp_path, "a"):
        nodes.add("a", python=sys.executable, cores=2)
        with pytest.raises(KeyboardInterrupt):
            p2p.bench(suite(f"{ENV},{INTENT}"), seeds=[0, 1], nodes=["a"], on_progress=interrupt, **options)
        assert sweeps.show("last").status == "interrupted"
        assert [summary.status for summary in p2p.sessions()] == ["paused"] * 2
        sweep = p2p.bench(resume="last")
        assert [case.outcome for case in sweep.cases] == ["unchecked_pass"] * 2
        for case in sweep.cases:
            assert any(f"{case.session}/trials/" in line and "Ended" in line for line in nodes.log("a"))
