"""The pages of sweeps. The first test trains for real; the rest look at made-up results."""

import re
import tempfile
from typing import get_args

import pytest
from playwright.sync_api import expect

import p2p
from p2p import sweeps
from p2p.benchmarks.suite import SUITES
from p2p.dashboard.routes.sweeps import Bundled
from p2p.sweeps.plan import Controls
from p2p.sweeps.record import Began, Ended, hold
from tests.dashboard.conftest import ENV
from tests.dashboard.test_browser import MARKUP
from tests.sweeps.conftest import made_up_sweep, mixed_sweep


@pytest.fixture(autouse=True)
def no_sweeps(store):
    yield
    for sweep in sweeps.list():
        sweeps.stop(sweep.id)
    for sweep in sweeps.list() + sweeps.list(deleted=True):
        sweeps.delete(sweep.id, forever=True)


def upload(page, *rows):
    content = "\r\n".join(["env_id;instruction;difficulty", *rows]).encode("cp1252")
    page.get_by_label("CSV file").set_input_files(
        {"name": "mine.csv", "mimeType": "text/csv", "buffer": content}
    )


def test_a_csv_is_swept_stopped_resumed_and_watched(page):
    page.goto("/sweeps")
    page.get_by_role("link", name="New sweep").click()
    page.get_by_text("Your own CSV").click()
    upload(page, f"{ENV};juggle;hard", "Pendulum;swing")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#new-sweep output")).to_contain_text("mine.csv, line 3: Unknown environment")

    upload(page, f"{ENV};juggle at 90°;hard", f"{ENV};Keep the pole upright;easy")
    page.get_by_label("Cores").fill("1")
    page.get_by_role("button", name="List the cases").click()
    expect(page.locator("#planned tbody tr")).to_contain_text(["juggle at 90°", "Yes"])
    assert sweeps.list() == []
    page.get_by_role("button", name="Start").click()

    expect(page.locator("#case-2 .pill")).to_have_text("Running")
    expect(page.locator("#progress")).to_contain_text("1 of 2 cases done")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped")
    expect(page.locator("#case-2 .pill")).to_have_text("Interrupted")
    halted = sweeps.show("last").cases[1].session
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#grid .pill")).to_have_text(["Refused", "True pass"])
    expect(page.locator("#by-difficulty tbody tr")).to_contain_text(["100%", "0/1"])
    expect(page.locator("#case-2 a")).to_have_attribute("href", f"/sessions/{halted}")

    page.get_by_role("switch", name="Play the videos").click()
    page.locator("#case-2 video").scroll_into_view_if_needed()
    expect(page.locator("#case-2 video")).not_to_have_js_property("currentTime", 0)
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Report").click()
    assert download.value.path().read_text().count("data:video/mp4") == 1


def test_cases_are_filtered_arms_compared_and_a_sweep_deleted(page):
    outcomes = ["not_passed", "true_pass", "false_pass", "false_pass", "true_pass", "capped"]
    record = made_up_sweep(outcomes, [MARKUP], minutes=[1, 5], extra=lambda case: {"reason": MARKUP})
    page.goto(f"/sweeps/{record.id}")
    expect(page.locator("#summary")).to_contain_text("2 of 5")
    page.locator("#summary").get_by_role("link", name="False pass").click()
    expect(page.locator("#grid .pill")).to_have_text(["False pass"] * 2)
    page.locator("#arms").get_by_text("builtin, 5 min").click()
    expect(page.locator("#summary")).to_contain_text("1 of 2")
    page.get_by_label("Any outcome").select_option("")
    expect(page.locator("#grid .pill")).to_have_text(["True pass", "False pass", "Skipped by the cap"])
    expect(page.locator("#case-2 h3")).to_have_text(MARKUP)

    page.get_by_role("link", name="Compare").click()
    expect(page.locator("#changes")).to_contain_text("B does better on 1, and worse on 0")
    expect(page.locator("#comparison .note")).to_contain_text("1 intent that only A")
    expect(page.locator("#pairs h3").first).to_have_text(MARKUP)
    expect(page.locator(".leaked")).to_have_count(0)

    page.go_back()
    page.get_by_label("More actions").click()
    page.locator("#more").get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page).to_have_url(re.compile("/sweeps$"))
    assert sweeps.list() == []
    page.locator("#deleted summary").click()
    page.get_by_role("button", name="Restore").click()
    expect(page.locator(f"#sweep-{record.id}")).to_be_visible()
    assert sweeps.show(record.id).total.outcomes["false_pass"] == 2


def test_a_sweep_goes_on_without_its_limits_and_without_a_node_that_is_gone(page):
    record = made_up_sweep(
        ["not_passed", "gated"], ["juggle", "sing"], stages=2
    )  # refused, so nothing trains
    record.add(Began(controls=Controls(gate=0.5, max_cost=1, nodes=["gone"]), machine="", versions={}))
    record.add(Ended(status="gated"))
    page.goto(f"/sweeps/{record.id}")
    page.get_by_role("button", name="Keep going").click()
    form = page.locator("#limits")
    expect(form).to_contain_text("gone")
    form.get_by_role("button", name="Resume").click()
    expect(form.locator("[aria-invalid]")).to_have_attribute("name", "gate")
    for name in ("gate", "max_cost"):
        form.locator(f"[name={name}]").fill("")
    form.get_by_role("button", name="Resume").click()
    expect(page.locator("#status")).to_have_text("Finished")
    sweep = sweeps.show(record.id)
    assert (sweep.controls, sweep.cases[1].status) == (Controls(), "refused")


def test_two_sweeps_of_one_file_are_told_apart(page):
    made = [made_up_sweep(["true_pass"], steps=[steps]) for steps in (300_000, 900_000)]
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto("/sweeps")
    for record, steps in zip(made, ("300,000", "900,000"), strict=True):
        expect(page.locator(f"#sweep-{record.id}")).to_contain_text(steps)
        expect(page.locator(f"#sweep-{record.id} time")).to_be_visible()
    page.goto("/sweeps/compare")
    expect(page.locator("#sides option:checked")).to_contain_text(["300,000", "900,000"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_new_sweep_is_warned_of_its_budget_and_told_how_to_name_a_robots_file(page):
    page.goto("/sweeps/new")
    page.get_by_text("Your own CSV").click()
    page.get_by_label("Steps").fill("500")
    page.reload()
    expect(page.get_by_label("Steps")).to_have_value("500")
    upload(page, "robots/dog.xml;walk")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("[aria-invalid]")).to_have_attribute("name", "csv")
    cause = page.locator("#new-sweep output").inner_text()
    assert "robots/dog.xml" in cause and tempfile.gettempdir() not in cause

    upload(page, f"{ENV};juggle")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#short-budget")).to_contain_text("500")
    assert sweeps.list() == []
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator("#sweep > .note")).to_contain_text("500")
    assert len(sweeps.list()) == 1


def test_every_page_counts_the_cases_that_have_no_reference_check(page):
    first, _ = mixed_sweep(), mixed_sweep()
    page.goto(f"/sweeps/{first.id}")
    expect(page.locator("#summary .tile b").first).to_have_text("50%")
    expect(page.locator("#summary")).to_contain_text("67% passed")
    expect(page.locator("#by-robot tbody td.number")).to_have_text(["50% 2/4", "67% 2/3"])
    page.goto("/sweeps")
    expect(page.locator(f"#sweep-{first.id} .measure b").first).to_have_text("50%")
    page.goto("/sweeps/compare")
    expect(page.locator("#overall tbody tr").first.locator(".number")).to_have_text(["50% 2/4"] * 2)


def test_an_open_page_follows_an_overrule(page, made_up):
    session = made_up(2.0)
    page.goto(f"/sweeps/{made_up_sweep(['true_pass'], extra=lambda case: {'session': session.id}).id}")
    expect(page.locator("#grid .pill")).to_have_text("True pass")
    p2p.overrule(session.id, None, False)
    expect(page.locator("#grid .pill")).to_have_text("Miss")
    expect(page.locator("#summary .tile b").first).to_have_text("0%")


def test_the_api_refuses_with_a_cause_and_names_none_of_the_servers_files(client):
    assert set(get_args(Bundled)) == set(SUITES)
    assert client.post("/api/sweeps", json={"suite": "mine.csv"}).status_code == 422
    assert client.post("/api/sweeps", json={"suite": "quick", "out": "here"}).status_code == 422
    assert client.get("/api/sweeps/nothing").status_code == 404
    record = made_up_sweep(["pending"], ended=None)
    with hold(record.folder):
        assert [sweep["status"] for sweep in client.get("/api/sweeps").json()] == ["running"]
        assert client.post(f"/api/sweeps/{record.id}/resume").status_code == 409
        assert client.delete(f"/api/sweeps/{record.id}").status_code == 409
    assert "no arm '2'" in client.get("/api/sweeps/comparison?a=last&b=last.2").json()["detail"]


def test_an_uploaded_sweep_lands_in_the_servers_store_when_that_has_a_relative_path(
    client, store, monkeypatch
):
    monkeypatch.chdir(store.home.parent)
    monkeypatch.setenv("P2P_HOME", store.home.name)
    csv = ("mine.csv", f"env_id,instruction\n{ENV},juggle\n")  # refused, so nothing trains
    started = client.post("/api/sweeps/with-csv", data={"request": "{}"}, files={"csv": csv}).json()
    assert [(sweep.id, sweep.suite) for sweep in sweeps.list()] == [(started["id"], "mine.csv")]
