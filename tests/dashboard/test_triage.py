"""Triage from the pages. The first test repairs a real session; the rest write its events by hand."""

import json
import zipfile

import pytest
from playwright.sync_api import expect

import p2p
from p2p.store import events as ev
from p2p.store import lock
from p2p.triage_agent import events as tr
from p2p.triage_agent.evidence import CHAIN
from p2p.triage_agent.records import (
    Decision,
    EvalResult,
    Fact,
    Hypothesis,
    ProbeResult,
    ProposedFix,
    TriageLimits,
)
from tests.dashboard.conftest import ENV
from tests.dashboard.test_browser import MARKUP, SOURCE
from tests.loop.conftest import FORWARD


def chain(trial="1.1", text=MARKUP):
    """A case up to its correction."""
    facts = [Fact(id="ppo.kl", value=0.0001, text=text, reference=0.02), Fact(id=text, value=None, text=text)]
    standing = EvalResult(evaluation=f"{trial}-rung1", seconds=4, passed=False, text=text)
    held = [Hypothesis(cause="steps_too_small", facts=["ppo.kl", text], why=text)] * 4
    made = ProposedFix(
        correction="flip", cause="steps_too_small", target=text, text=text, restarts=True, reward=SOURCE
    )
    return [
        tr.TriageOpened(case=1, oversight=TriageLimits(approval="ask")),
        tr.TriageExamined(
            trial=trial, steps=1000, facts=facts, standing=standing, reference="healthy", frames=("a.jpg",)
        ),
        tr.TriageDecided(by=text, decision=Decision(reasoning=text, hypotheses=held, action="inspect")),
        tr.TriageProbed(reading=ProbeResult(probe="friction", finding=text, measured=False)),
        tr.TriageProbed(
            reading=ProbeResult(
                probe="update_size", finding=text, values={text: 1}, cause="steps_too_small", term=text
            )
        ),
        tr.TriageFixProposed(prescription=made),
    ]


def test_a_training_is_repaired_once_its_correction_is_approved(page, client, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    (tmp_path / "reward.py").write_text(FORWARD)
    ppo = {"n_envs": 32, "n_steps": 32, "learning_rate": 0}
    session = p2p.train(env=ENV, reward=tmp_path / "reward.py", steps=4096, ppo=ppo, cores=1)
    page.goto(f"/sessions/{session.id}?tab=triage")
    page.get_by_role("button", name="Repair").click()
    dialog = page.locator("#repair")
    dialog.get_by_label("What was it meant to do?").fill("--paint it blue")
    page.keyboard.press("Enter")
    expect(dialog.locator("output")).to_contain_text("paint")
    dialog.get_by_label("What was it meant to do?").fill("")
    page.keyboard.press("Enter")

    expect(page.locator(".question")).to_contain_text("Triage waits for your answer")
    expect(page.locator("#case-1")).to_contain_text("Confirms: steps too small")
    assert p2p.show(session.id).iterations == 1
    assert client.post(f"/api/sessions/{session.id}/triage").status_code == 409
    page.get_by_role("button", name="Approve and retrain").click()
    expect(page.locator("#triage-line .pill")).to_have_text("Recovered")
    expect(page.locator("#case-1")).to_contain_text("Evaluation after retraining")
    [case] = client.get(f"/api/sessions/{session.id}/triage").json()["cases"]
    assert (case["cause"], case["chain"]["rounds"][0]["answer"]["by"]) == ("steps_too_small", "person")

    page.locator("#downloads summary").click()
    with page.expect_download() as download:
        page.locator("#downloads").get_by_role("link", name="Evidence").click()
    with zipfile.ZipFile(download.value.path()) as bundle:
        assert json.loads(bundle.read(CHAIN)) == [case]


def test_the_chain_grows_link_by_link_and_stays_text(client, made_up):
    session = made_up(0.2)
    api, shown = f"/api/sessions/{session.id}/triage", []
    with lock.hold(session.folder):
        session.emit(ev.Resumed(budget=session.history.request.budget, versions={}))
        for event in chain():
            session.emit(event)
            shown.append(client.get(f"/sessions/{session.id}?tab=triage").raise_for_status().text)
        assert client.get(api).json()["under_way"]
    assert not [text for text in shown if "<u " in text]
    for step, words in enumerate(("Under way", "/files/a.jpg", "against 0.02", "not measured", "Confirms")):
        assert [words in text for text in shown[:5]] == [index >= step for index in range(5)], words
    assert ["Approve and retrain" in text for text in shown] == [False] * 5 + [True]
    # Its controller has gone.
    assert "Unfinished" in client.get(f"/sessions/{session.id}?tab=triage").text
    assert not client.get(api).json()["under_way"]


def test_only_the_correction_that_was_shown_can_be_answered(client, made_up):
    session, overtaken = made_up(0.2), made_up(0.2, 0.3)
    for event in chain():
        session.emit(event)
        overtaken.emit(event)

    def answer(session, round, approved):
        body = {"case": 1, "round": round, "approved": approved}
        return client.post(f"/api/sessions/{session.id}/triage/answer", json=body).status_code

    assert [answer(overtaken, 1, True), answer(session, 2, True)] == [409, 409]
    assert [answer(session, 1, False), answer(session, 1, True)] == [200, 409]
    assert "Declined" in client.get(f"/sessions/{session.id}?tab=triage").text
    assert p2p.show(session.id).status == "not_passed"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [({"intent": "a\0b"}, 422, "intent"), ({"model": "builtin"}, 422, "model"), ({}, 400, "Restore it")],
)
def test_a_triage_that_cannot_start_says_why(client, made_up, body, status, cause):
    session = made_up(0.2)
    p2p.delete(session.id)
    response = client.post(f"/api/sessions/{session.id}/triage", json=body)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
