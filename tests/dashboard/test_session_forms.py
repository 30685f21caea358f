"""A session's forms do what they show, keep what is typed, and point at what is wrong. Nothing trains."""

import ast
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

import p2p
from p2p.dashboard.wording import PHRASES, fields_of, for_pages
from p2p.errors import InputError
from p2p.judges.verdict import decide_verdict
from p2p.store import events as ev
from p2p.store.steering import RewardEdited
from p2p.training.results import DryRun
from tests.dashboard.conftest import ENV

REWARD = "def reward(s, p, mem):\n    return {'clock': s.time}\n"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(autouse=True)
def no_controllers(monkeypatch):
    monkeypatch.setattr("p2p.api.controller.hand_over", lambda *arguments: None)
    monkeypatch.setattr("p2p.api.start.hand_over", lambda *arguments: None)


def marked(page):
    return page.locator("[aria-invalid=true]")


def test_keep_going_gives_more_steps_and_an_emptied_limit_is_lifted(page, store, made_up):
    session = made_up(0.5, budget={"steps": 1000, "minutes": 30, "max_cost": 2}, nodes=["gone"])
    spent, form = session.history.env_steps, page.locator("#budget")
    page.goto(f"/sessions/{session.id}")
    page.get_by_role("button", name="Keep going").click()
    offered = form.get_by_label("Steps").input_value()
    form.get_by_label("Steps").fill(str(spent))
    form.get_by_role("button", name="Resume").click()
    expect(marked(page)).to_have_attribute("name", "steps")

    form.get_by_label("Steps").fill(offered)
    form.get_by_label("Minutes").fill("")
    form.get_by_label("Cost cap").fill("")
    form.get_by_role("button", name="Resume").click()
    expect(form).to_be_hidden()
    request = store.history(session.id).request
    assert dict(request.budget) == {"iterations": 8, "minutes": None, "steps": spent + 1000, "max_cost": None}
    assert (request.nodes, request.cluster) == (None, None)


def test_a_node_that_hangs_does_not_keep_a_session_from_going_on_elsewhere(made_up, monkeypatch):
    session, asked, answer = made_up(0.5), threading.Event(), threading.Event()

    def check_placement(request):
        if request.nodes == ["slow"]:
            asked.set()
            answer.wait(60)
            raise InputError("It does not answer.")

    monkeypatch.setattr("p2p.inputs.preflight.check_placement", check_placement)
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(p2p.resume, session.id, iterations=9, nodes=["slow"], detach=True)
        asked.wait(60)
        try:
            assert p2p.resume(session.id, iterations=9, nodes=["local"], detach=True).status == "running"
        finally:
            answer.set()
    assert isinstance(hung.exception(), InputError)


def test_unsaved_criteria_outlive_a_reload_and_a_second_tab_and_enter_sends_nothing(page, context, made_up):
    address, sent = f"/sessions/{made_up(0.5).id}/edit/criteria", []
    page.on("request", lambda request: request.method != "GET" and sent.append(request))
    page.goto(address)
    page.get_by_label("Remove this criterion").first.dblclick()
    page.get_by_role("button", name="Add a criterion").click()
    page.get_by_label("Claim").last.fill("It looks calm.")
    page.locator("[name=name]").last.fill("calm")
    page.get_by_label("Weight").nth(1).fill("0")
    page.keyboard.press("Enter")
    typed = page.evaluate("[...new FormData(document.querySelector('.criteria-editor'))]")
    assert page.locator(".criterion-row").count() == 7

    with context.new_page() as other:
        other.goto(address)
        expect(other.get_by_label("Claim").last).to_have_value("It looks calm.")
        other.get_by_label("Claim").last.fill("Typed in another tab.")
    page.reload()
    expect(page.locator(".draft")).to_be_visible()
    assert page.evaluate("[...new FormData(document.querySelector('.criteria-editor'))]") == typed
    assert sent == []

    page.get_by_role("button", name="Save", exact=True).click()
    row = page.locator(".criterion-row").nth(1)
    expect(marked(row)).to_have_attribute("name", "weight")
    assert "criteria." not in row.locator("output").inner_text()
    page.get_by_label("Weight").nth(1).fill("1")
    expect(marked(page)).to_have_count(0)
    page.get_by_label("At most").nth(2).fill("0.5")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(marked(page.locator(".criterion-row").nth(2))).to_have_attribute("name", "at_least")


def test_a_correction_outlives_a_reload_and_its_refusal_a_refresh(page, made_up):
    session = made_up(0.5)
    page.goto(f"/sessions/{session.id}")
    field = page.get_by_label("Correction", exact=True)
    field.fill("paint it blue")
    page.reload()
    field.press("Enter")
    expect(field).to_have_attribute("aria-invalid", "true")
    p2p.rename(session.id, "Refreshed")
    expect(page.get_by_role("heading", level=1)).to_have_text("Refreshed")
    expect(page.locator("#correct output")).to_contain_text("paint")
    expect(field).to_have_value("paint it blue")


def test_the_second_click_of_a_double_click_does_not_undo_the_first(page, made_up):
    session = made_up(0.5)
    page.goto(f"/sessions/{session.id}")
    switch = page.get_by_role("switch")
    switch.click()
    expect(switch).to_be_checked()
    sent = []
    page.on("request", lambda request: request.method == "PUT" and sent.append(request))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    p2p.rename(session.id, "Afterwards")
    expect(page.get_by_role("heading", level=1)).to_have_text("Afterwards")
    assert (sent, p2p.show(session.id).pause) == ([], True)


def test_a_waiting_reward_is_seen_again_and_a_second_tab_does_not_replace_it(page, client, made_up):
    session = made_up(0.5)
    page.goto(f"/sessions/{session.id}/edit/reward/1")
    source = page.get_by_label("The reward's source")
    source.fill(mine := REWARD.replace("clock", "mine"))
    seen = page.locator("#reward-editor").get_attribute("data-after")
    session.emit(
        RewardEdited(source=REWARD, dry_run=DryRun(terms={}, params={}, inputs={}, ppo={}, episode_seconds=1))
    )
    assert (
        client.post(f"/api/sessions/{session.id}/reward?after={seen}", json={"source": mine}).status_code
        == 409
    )
    page.reload()
    expect(source).to_have_value(mine)

    page.goto(f"/sessions/{session.id}")
    page.locator("#waiting-reward a").click()
    expect(source).to_have_value(REWARD)


def test_a_refused_sentence_is_marked_briefly_until_it_is_changed(page):
    page.set_viewport_size(PHONE)
    page.goto(f"/new?env={ENV}")
    page.locator("#intent").fill("juggle three oranges")
    page.get_by_label("Steps").fill("500")
    expect(page.locator("#short-budget")).to_contain_text("500")
    page.get_by_role("button", name="Start").click()
    expect(marked(page)).to_have_id("intent")
    output = page.locator("#new-session output.error")
    expect(output).to_be_in_viewport(ratio=1)
    assert "--" not in output.inner_text() and output.bounding_box()["height"] < PHONE["height"] / 4

    page.locator("#intent").fill("keep the pole upright")
    expect(output).to_be_hidden()
    page.get_by_label("Minutes").fill("0")
    page.get_by_role("button", name="Start").click()
    expect(marked(page)).to_have_attribute("name", "minutes")
    page.get_by_label("Minutes").fill("")
    page.reload()
    before = len(p2p.sessions())
    page.get_by_role("button", name="Start").dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("keep the pole upright")
    assert len(p2p.sessions()) == before + 1
    page.goto(f"/new?env={ENV}")
    expect(page.locator("#intent")).to_have_value("")


def test_a_verdict_shows_windows_and_shares_and_a_phone_shows_every_figure(page, made_up):
    session = made_up(0.4, 0.8)
    history = session.history
    first, *rest = history.criteria.criteria
    first = first.model_copy(update={"start": 1.25, "end": 3.5, "unit": "of the time"})
    criteria = history.criteria.model_copy(update={"criteria": [first, *rest]})
    session.emit(ev.CriteriaFrozen(version=2, criteria=criteria))
    for decided in [iteration.decided for iteration in history.iterations]:
        report = history.evaluations[decided.evaluation].report
        session.emit(ev.Scored(evaluation=decided.evaluation, version=2, report=report))
        session.emit(decided.model_copy(update={"version": 2, "verdict": decide_verdict(criteria, [report])}))

    page.set_viewport_size(PHONE)
    page.goto(f"/sessions/{session.id}?tab=criteria")
    for claims in ("#result li", "#version-2 tbody tr"):
        expect(page.locator(claims).first).to_contain_text("1.25 s to 3.5 s")
    expect(page.locator("#version-2 tbody tr").first).to_contain_text("100%")
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("#comparison tbody tr").first).to_contain_text("1.25 s to 3.5 s")
    figures = page.locator("#comparison td.number")
    assert figures.evaluate_all("all => Math.max(...all.map(td => td.getBoundingClientRect().right))") <= 360


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"env": "Aunt"}, "env"),
        ({"env": "Reacher", "terrain": "rough"}, "terrain"),
        ({"motion_fps": 30}, "motion_fps"),
        ({"model": "nobody:nothing"}, "model"),
        ({"nodes": ["gone"]}, "nodes"),
        ({"nodes": ["local"], "cluster": "tcp://127.0.0.1:1"}, "nodes"),
        ({"seed": -1}, "seed"),
        ({"steps": 1.5}, "steps"),
    ],
)
def test_a_refusal_names_its_field_and_no_flag(client, body, field):
    refused = client.post("/api/sessions", json={"env": ENV, "intent": "keep the pole upright"} | body).json()
    assert refused["fields"][0] == field
    assert not any(word in refused["message"] for word in ("--", "`p2p", "Input should"))


def test_what_is_not_about_a_form_is_left_as_it_is():
    for message in (
        "gpu1: Connection refused",
        "pip install --no-deps a--b failed",
        "line 2: x = y --steps_",
    ):
        assert (for_pages(message), fields_of(message)) == (message, [])


def strings_in(file):
    """Each value in an f-string is given as 1."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "1" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_no_message_has_changed_from_under_its_rewording():
    folders = ("p2p", "envs", "judges", "reward_templates", "scheduler", "benchmarks", "dashboard/routes")
    files = (file for folder in folders for file in (Path(__file__).parents[2] / folder).rglob("*.py"))
    messages = [text for file in files for text in strings_in(file) if " " in text]
    unused = [rule for rule in PHRASES if not any(re.search(rule, text) for text in messages)]
    assert unused == []
