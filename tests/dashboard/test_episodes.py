"""Saved episodes and their dataset, in Chromium."""

import pytest
from playwright.sync_api import expect

import p2p
from p2p.console import saved_episodes
from p2p.store.events import Raced
from p2p.store.session import Session
from tests.console.helpers import (
    console_context,
    saved,
)


@pytest.fixture
def replay(session):
    """The address of a finished episode's replay."""
    with console_context(session.id) as ctx:
        saved_episodes.finish(ctx, saved(ctx, 2))
    return f"/sessions/{session.id}/rollout?episode=1"


def stored_review(session):
    [episode] = p2p.show(session.id).saved_episodes
    return episode.passed, episode.note


def test_a_replay_shows_the_critic_and_the_note_in_force(page, client, session):
    with console_context(session.id) as ctx:
        saved(ctx, 3)
    page.goto(f"/sessions/{session.id}/rollout?episode=1")
    expect(page.locator("episode-replay video")).to_have_count(2)
    critic, note = page.locator("episode-replay .critic"), page.get_by_label("Note", exact=True)
    expect(critic.locator("time-plot")).to_be_visible()
    critic.locator("select").select_option("openpi server")
    assert critic.locator("time-plot").is_hidden()
    first = session.history.iterations[0]
    session.emit(first.proposed.model_copy(update={"iteration": 2, "trials": []}))
    session.emit(Raced(iteration=2, finalist=first.raced.finalist))
    expect(critic.locator("option").first).to_have_text("Iteration 2")

    note.fill("Mine ")
    page.get_by_role("heading", name="Saved episodes").click()
    expect(page.locator("#episode-1 .remark")).to_have_text("Mine")
    client.put(f"/api/sessions/{session.id}/episodes/1/review", json={"passed": None, "note": "Newer"})
    expect(page.locator("#episode-1 .remark")).to_have_text("Newer")
    assert note.input_value() == "Newer"


def test_a_save_that_was_cut_short_is_finished_when_its_page_is_opened(page, session):
    with console_context(session.id) as ctx:
        saved(ctx, 3)
    page.goto(f"/sessions/{session.id}/rollout?episode=1")
    expect(page.locator("episode-replay video")).to_have_count(2)
    page.get_by_label("Delete episode 1").click()
    expect(page.locator("#no-tiles")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#episode-1 img")).to_be_visible()
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).to_be_checked()
    assert (
        p2p.show(session.id).saved_episodes and Session(session.store, session.id).history.episodes.as_starts
    )


def test_a_note_outlives_a_reload_a_failure_and_a_second_tab(page, client, session, replay):
    note, error = page.get_by_label("Note", exact=True), page.locator(".review output.error")
    page.goto(replay)
    page.get_by_role("button", name="Pass").dblclick(delay=100)
    expect(page.locator("#episode-1 .pill")).to_have_text("Pass")
    note.fill("Typed after the verdict")
    page.reload()
    expect(note).to_have_value("Typed after the verdict")

    page.route("**/review", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Save note").click()
    expect(error).to_be_visible()
    assert stored_review(session) == (True, "")

    client.put(f"/api/sessions/{session.id}/episodes/1/review", json={"passed": False, "note": "Newer"})
    page.reload()
    note.press("End")
    page.get_by_role("heading", name="Saved episodes").click()
    expect(error).to_contain_text("Newer")
    assert stored_review(session) == (False, "Newer")
    page.get_by_role("button", name="Save note").click()
    expect(page.locator("#episode-1 .remark")).to_have_text("Typed after the verdict")
    assert stored_review(session) == (False, "Typed after the verdict")


def test_a_deleted_episode_is_listed_and_can_be_restored(page, replay):
    page.goto(replay.partition("?")[0])
    page.get_by_label("Delete episode 1").click()
    expect(page.locator("#no-tiles")).to_be_visible()
    page.reload()
    page.locator("#deleted summary").click()
    page.get_by_label("Restore episode 1").click()
    expect(page.locator("#episode-1 img")).to_be_visible()
    expect(page.locator("#deleted")).to_have_count(0)


def test_an_export_can_be_cancelled_and_the_zip_is_offered_only_for_what_the_form_shows(
    page, client, session, replay
):
    link = page.get_by_role("link", name="Download the zip")
    page.goto(replay.partition("?")[0])
    page.get_by_label("Both").check()  # 3,200 pictures
    page.get_by_role("button", name="Export dataset").click()
    page.get_by_role("button", name="Cancel the export").click()
    page.get_by_label("1 saved episode").check()
    assert client.get(f"/api/sessions/{session.id}/dataset").json() is None
    page.get_by_role("button", name="Export dataset").click()
    expect(link).to_be_visible()
    page.get_by_label("Both").check()
    expect(link).to_be_hidden()
    page.get_by_label("1 saved episode").check()
    page.get_by_label("Delete episode 1").click()
    expect(page.get_by_label("32 evaluation episodes")).to_be_checked()
    expect(link).to_be_hidden()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(link).to_be_visible()
