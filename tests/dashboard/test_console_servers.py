"""The console in Chromium, with outside policies and critics that are slow, down or want other keys."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from p2p.store.session import Session
from tests.console.helpers import (
    STEPS,
    closed_port,
    console_context,
    openpi_server,
    saved,
    stalling_server,
)
from tests.dashboard.console_helpers import (
    Person,
)


@pytest.fixture
def impatient(session, monkeypatch):
    for limit in ("live.SLOW_SECONDS", "episode.CRITIC_SECONDS", "episode.SILENT_CRITIC_SECONDS"):
        monkeypatch.setattr(f"p2p.console.{limit}", 0)


def choose(page, role, address):
    page.locator(f"#live [data-source={role}] select").select_option("openpi server")
    page.locator("#live").get_by_label(f"{role} server").fill(address)


def test_play_runs_the_server_that_the_form_names_once_it_is_up(page, session):
    me = Person(page, session)
    port = closed_port()
    page.locator("[data-source=policy] select").select_option("openpi server")
    page.get_by_label("Policy server").fill(f"127.0.0.1:{port}")
    me.button("New episode").click()
    expect(page.locator(".faults")).to_contain_text("cannot be reached")
    page.get_by_label("Camera").select_option(index=1)
    page.reload()
    expect(page.locator(".faults")).to_contain_text("cannot be reached")
    expect(page.get_by_label("Policy server")).to_have_value(f"127.0.0.1:{port}")
    expect(page.get_by_label("Policy server")).to_have_attribute("aria-invalid", "true")
    with openpi_server(lambda observation: {"actions": [0.01]}, port=port):
        me.button("Play").click()
        me.is_at(STEPS)
    assert page.locator(".actuators .reading").text_content() == "0.01"
    expect(page.locator("#live .phase")).to_contain_text(f"127.0.0.1:{port}")
    expect(page.locator("#live :is(.faults p, [aria-invalid])")).to_have_count(0)


def test_every_control_works_while_the_policy_s_server_hangs(page, session, impatient):
    me, waiting = Person(page, session), page.locator("#live .waiting")
    with stalling_server() as server:
        choose(page, "policy", server.address)
        me.button("New episode").click()
        expect(waiting).to_contain_text(server.address)
        me.button("Stop waiting").click()
        expect(waiting).to_be_hidden()
        me.button("Intervene").click()
        expect(waiting).to_be_visible()
        server.answering.set()  # as a model does once it has compiled
        me.is_at(0, "Human")

        server.answering.clear()
        me.step(1)
        me.button("Accept").click()
        me.is_at(1, "Policy")
        me.button("Play").click()
        expect(page.locator("#live .phase")).to_contain_text("Waiting")
        me.button("Intervene").click()
        me.is_at(1, "Human")
        me.button("Abandon").click()
        me.is_at(1, "Policy")
        for _ in range(3):
            page.keyboard.press(".")
        expect(me.button("Single step")).to_be_disabled()
        me.button("Save episode").click()
        expect(page.locator("#episode-1 img")).to_be_visible()
        me.button("Stop measuring").click()
        expect(me.button("Measure again")).to_be_visible()
        page.locator("[data-source=policy] select").select_option("1")
        expect(page.locator("#live .phase")).to_have_text("Paused · Iteration 1")
    assert Session(session.store, session.id).history.episodes.by_number[1].saved.steps == 1


def test_a_critic_that_hangs_holds_up_neither_the_episode_nor_its_replay(page, session, impatient):
    me = Person(page, session)
    with stalling_server() as server:
        choose(page, "critic", server.address)
        me.button("New episode").click()
        expect(page.locator(".faults")).to_contain_text(server.address)
        me.step(3)
        server.answering.set()
        expect(page.locator(".faults")).to_be_empty()
        expect(page.locator("#live .critic polyline")).to_be_attached()

        server.answering.clear()
        me.button("Save episode").click()
        expect(page.locator("#episode-1 img")).to_be_visible()
        page.get_by_role("link", name="Episode 1").click()
        critic = page.locator("episode-replay .critic")
        expect(critic.locator("time-plot")).to_be_visible()
        critic.locator("select").select_option("openpi server")
        critic.get_by_label("Send pictures").uncheck()
        critic.get_by_label("Critic server").fill(server.address)
        asked = len(server.asked)
        with page.expect_response(lambda response: response.status == 409):
            critic.get_by_role("button", name="Compute").click()
            while len(server.asked) == asked:
                page.wait_for_timeout(20)
            critic.get_by_role("button", name="Stop waiting").click()
        server.answering.set()
        critic.get_by_role("button", name="Compute").click()
        expect(critic.locator("time-plot")).to_be_visible()


def test_a_missing_key_marks_the_mapping_and_a_preset_mends_it(page, session):
    me, mapping, sent = Person(page, session), page.get_by_label("The model's keys"), []

    def libero(observation):
        sent.append([observation[f"observation/{key}"] for key in ("image", "wrist_image")])
        return {"actions": [0.5]}

    with openpi_server(libero) as address:
        choose(page, "policy", address)
        me.button("Single step").click()
        expect(page.locator(".faults")).to_contain_text("observation/wrist_image")
        expect(mapping).to_have_attribute("aria-invalid", "true")
        me.button("LIBERO").click()
        me.button("Single step").click()
        me.is_at(1)
    main, second = sent[0]
    assert second.std() > 10 and (main != second).any()


def test_a_takeover_saved_while_its_server_is_down_is_measured_once_it_is_back(page, session):
    with console_context(session.id) as ctx, openpi_server(lambda observation: {"actions": [0.0]}) as address:
        saved(ctx, "intervene", 1, "accept", policy=address, critic=None, pictures=False)
    page.goto(f"/sessions/{session.id}/rollout?episode=1")
    review = page.locator(".review")
    expect(review).to_contain_text("cannot be reached")
    expect(page.locator("#feeding")).to_contain_text("0 measured")
    with openpi_server(lambda observation: {"actions": [0.0]}, port=urlsplit(address).port):
        review.get_by_role("button", name="Measure again").click()
        expect(review).to_contain_text("Outcome")
    expect(review).not_to_contain_text("cannot be reached")
    expect(page.locator("#feeding")).not_to_contain_text("0 measured")
