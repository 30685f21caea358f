"""A sweep whose sessions are overruled, continued or deleted after their cases were settled."""

import csv
import json

import pytest

import p2p
from p2p import sweeps
from p2p.benchmarks.suite import ReferenceResult
from p2p.benchmarks.sweep.cases import train_case
from p2p.store import events
from p2p.store.database import Store
from p2p.store.request import Request
from p2p.store.session import Session
from tests.console.helpers import unpack_balancer
from tests.dashboard.filler import Filler
from tests.sweeps.conftest import ENV, made_up_sweep


@pytest.fixture
def store():
    with Store() as store:
        yield store


def swept(store, outcome, *skills):
    """A sweep of one case, whose session has an iteration for each skill."""
    request = Request(kind="run", env=ENV, intent="keep the pole balanced")
    session = Session(store, Filler(store).session(request, list(skills), reports_per_round=1))
    assert session.history.passed == (outcome in ("true_pass", "false_pass"))
    return made_up_sweep([outcome], extra=lambda case: {"session": session.id}).id, session


def standing(sweep_id):
    sweep = sweeps.show(sweep_id)
    return sweep.cases[0].outcome, sweep.total.said_passed.passes


def test_a_sweep_that_the_release_stored_follows_an_overrule_and_its_undoing(tmp_path):
    unpack_balancer(tmp_path / "home", 3)
    before = sweeps.show("last")
    p2p.overrule(before.cases[0].session, None, False)
    assert standing(before.id) == ("not_passed", 0)
    assert (sweeps.list()[0].cases[0].steered, sweeps.list()[0].seconds) == (True, before.seconds)
    p2p.overrule(before.cases[0].session, None, True)
    assert standing(before.id) == ("unchecked_pass", 1)
    p2p.overrule(session := before.cases[0].session, None, False)
    p2p.delete(session, forever=True)
    assert standing(before.id) == ("not_passed", 0)


def test_the_files_follow_an_overrule_which_outlasts_its_session(cli, store):
    sweep_id, session = swept(store, "true_pass", 2.0)
    sweep = p2p.bench(resume=sweep_id)
    p2p.overrule(session.id, None, False)
    assert "0% (0 of 1" in cli("sweeps", "show", sweep_id)[1]
    assert json.loads((sweep.out / "results.json").read_text())["total"]["true_pass"]["passes"] == 0
    with (sweep.out / "results.csv").open(encoding="utf-8-sig") as file:
        assert [row["outcome"] for row in csv.DictReader(file)] == ["miss"]
    assert "0 of 1." in (sweep.out / "report.html").read_text()
    p2p.delete(session.id, forever=True)
    assert (standing(sweep_id), sweeps.show(sweep_id).seconds) == (("miss", 0), sweep.seconds)


def test_a_policy_that_an_overrule_puts_first_is_unchecked_until_a_resume_checks_it(store, monkeypatch):
    class Reference:
        seconds = 0.1

        def check(self, trajectory, model):
            return ReferenceResult(False, 1, 0, (trajectory.parent.name,))

    monkeypatch.setattr("p2p.benchmarks.suite.reference", lambda *case: Reference())
    sweep_id, session = swept(store, "miss", 0.1, 0.3)
    p2p.overrule(session.id, 1, True)
    assert standing(sweep_id) == ("unchecked_pass", 1)
    [case] = p2p.bench(resume=sweep_id).cases
    first = session.history.iterations[0].decided.evaluation
    assert (case.outcome, case.reference_reasons) == ("false_pass", (first,))


def test_what_a_session_does_after_the_sweep_is_in_no_rate(store):
    sweep_id, session = swept(store, "not_passed", 0.1)
    history = session.history
    session.emit(events.Resumed.model_validate({"budget": history.request.budget, "versions": {}}))
    session.emit(history.versions[0].model_copy(update={"version": 2, "by_person": True}))
    session.emit(history.best.model_copy(update={"version": 2}))
    session.emit(events.Stopped(status="not_passed", reason=""))
    assert p2p.overrule(session.id, None, True).passed  # by criteria that are not the suite's sentence
    assert (standing(sweep_id), sweeps.show(sweep_id).cases[0].later) == (("not_passed", 0), "continued")


@pytest.mark.parametrize(("case_cost", "outcome"), [(0.5, "not_passed"), (None, "capped")])
def test_a_case_that_cannot_pay_its_video_judge_fails_only_on_its_own_budget(
    store, case_cost, outcome, monkeypatch
):
    request = Request(kind="run", env=ENV, intent="keep the pole balanced", budget={"max_cost": 0.5})
    summary = p2p.show(Filler(store).session(request, [2.0], reports_per_round=1))
    unpaid = summary.verdict.model_copy(update={"passed": False, "awaits_video": "It passes --max-cost 0.5."})
    paused = summary.model_copy(update={"status": "paused", "verdict": unpaid})
    monkeypatch.setattr(p2p, "run", lambda *intent, **options: paused)
    record = made_up_sweep(["pending"], case_cost=case_cost)
    assert train_case(record, record.plan.cases[0], 0.5).status == outcome


def test_deleting_a_failure_does_not_raise_the_rate(store):
    sweep_id, session = swept(store, "false_pass", 2.0)
    for change, later in ((p2p.delete, "deleted"), (p2p.restore, None)):
        change(session.id)
        assert sweeps.show(sweep_id).cases[0].later == later
    p2p.delete(session.id, forever=True)
    sweep = sweeps.show(sweep_id)
    assert (sweep.total.passed.passes, sweep.total.passed.cases, sweep.cases[0].later) == (0, 1, "deleted")
