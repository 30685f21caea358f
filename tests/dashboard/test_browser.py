"""The pages in Chromium. The first test trains for real; the rest look at made-up sessions."""

import io
import json
import re
import zipfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import p2p
from p2p.dashboard.routes.session_page import TABS
from p2p.dashboard.templating import PANELS
from p2p.judges.video_judge import Sighting, VideoReport
from p2p.store import events as ev
from p2p.store.steering import Steered
from tests.dashboard.conftest import serving

MARKUP = "\"'></textarea></title><u class=leaked>under & over</u>"
SOURCE = f"def reward(s, p, mem):\n    return {{{MARKUP!r}: s.time}}\n"


def times(player):
    return player.locator("video").evaluate_all("videos => videos.map(video => video.currentTime)")


def scrub(player, seconds):
    expect(player.get_by_label("Time")).to_have_attribute("max", "4")
    player.get_by_label("Time").fill(seconds)


def test_an_intent_is_trained_watched_and_corrected(page, client):
    page.goto("/new")
    page.get_by_text("Reacher", exact=True).click()
    page.get_by_role("button", name="reach the target", exact=True).click()
    expect(page.locator("#reading")).to_contain_text("Read as:")
    page.get_by_label("Cores").fill("1")
    page.get_by_label("Steps").fill("25000")
    page.get_by_label("Let me edit the criteria").check()
    page.get_by_role("button", name="Start").click()

    # Criteria that an idle arm would meet are refused, and the edit is still there to put right.
    distance = page.get_by_label("At most")
    distance.fill("5")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator(".criteria-editor output")).to_contain_text("It must fail")
    expect(distance).to_have_value("5")
    distance.fill("0.002")
    page.get_by_role("button", name="Start training").click()

    expect(page.locator("#progress .steps")).to_have_text(re.compile(r"\dk steps"))
    expect(page.locator("#status")).to_have_text("Not passed")
    expect(page.locator("#result")).to_contain_text("needs ≤ 0.002")
    page.locator("#result").get_by_label("Play or pause").click()
    expect(page.locator("#result .clock")).to_have_text(re.compile(r"^(0\.[3-9]|1)"))
    page.locator("#result").get_by_label("Play or pause").click()
    expect(page.locator("#result term-plot .legend")).to_contain_text("effort")

    page.get_by_label("Correction", exact=True).fill("paint it blue")
    page.keyboard.press("Enter")
    expect(page.locator("#correct output")).to_contain_text("paint")
    page.get_by_label("Correction", exact=True).fill("more smoothly")
    page.keyboard.press("Enter")
    expect(page.locator("#correction-1 .said")).to_have_text("more smoothly")
    expect(page.locator("#iteration-2 .readings")).to_be_visible()
    session_id = urlsplit(page.url).path.split("/")[-1]
    summary = p2p.show(session_id)
    [name] = summary.corrections[0].criteria
    verdict = client.get(f"/api/sessions/{session_id}/iterations/2").json()["verdict"]
    assert next(finding["value"] for finding in verdict["findings"] if finding["name"] == name) is not None
    expect(page.locator("#iteration-2 .readings")).to_contain_text(name.replace("_", " "), ignore_case=True)
    expect(page.locator("#correction-1 .measured")).to_contain_text("needs")

    expect(page.locator("#status")).to_have_text("Not passed")
    page.locator("#downloads summary").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Stable-Baselines3").click()
    assert zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())).namelist()


def test_an_editor_that_was_left_open_loses_neither_its_own_change_nor_a_newer_one(page, store):
    summary = p2p.run("keep the pole upright", env="InvertedPendulum-v5", model="builtin", review=True)

    def edit_elsewhere(weight):
        first, second = (criteria := store.history(summary.id).criteria).criteria
        changed = [first, second.model_copy(update={"weight": weight})]
        p2p.edit_criteria(summary.id, criteria.model_copy(update={"criteria": changed}))

    page.goto(f"/sessions/{summary.id}/edit/criteria")
    edit_elsewhere(5.0)
    page.get_by_label("Weight").last.fill("6")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator(".criteria-editor output")).to_contain_text("Nothing was saved")
    with page.expect_navigation():
        page.get_by_role("button", name="Discard changes").click()
    expect(page.get_by_label("Weight").last).to_have_value("5")

    page.goto(f"/sessions/{summary.id}")
    page.get_by_label("Weight").first.fill("9")
    edit_elsewhere(7.0)
    p2p.rename(summary.id, "Edited twice")
    expect(page.get_by_role("heading", level=1)).to_have_text("Edited twice")
    expect(page.get_by_label("Weight").first).to_have_value("9")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator("#status")).not_to_have_text("Paused")
    expect(page.locator("#review")).to_have_count(0)
    p2p.cancel(summary.id)
    assert [criterion.weight for criterion in store.history(summary.id).criteria.criteria] == [9, 7]


def test_the_editor_shows_and_keeps_stages(page, store, tmp_path):
    held = {"name": "hold_up", "until": {"measure": "balanced", "at_least": 1, "hold": 1.5}}
    test = {"name": "up", "sentence": "Stays up.", "stage": "rest", "measure": "balanced", "at_least": 1}
    file = tmp_path / "criteria.json"
    file.write_text(
        json.dumps({"reading": "", "seconds": 4, "stages": [held, {"name": "rest"}], "criteria": [test]})
    )
    summary = p2p.run(
        "keep the pole upright", env="InvertedPendulum-v5", model="builtin", criteria=file, review=True
    )
    before = store.history(summary.id).criteria

    page.goto(f"/sessions/{summary.id}/edit/criteria")
    expect(page.locator(".criteria-editor li")).to_have_count(2)
    page.get_by_label("Weight").first.fill("6")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator("#status")).to_be_visible()
    p2p.cancel(summary.id)
    after = store.history(summary.id).criteria
    assert (after.stages, after.criteria[1]) == (before.stages, before.criteria[1])
    assert (after.criteria[0].stage, after.criteria[0].weight) == ("rest", 6)


def test_the_video_and_the_plot_of_terms_share_one_cursor(page, made_up):
    session = made_up(0.5)
    terms = json.loads((session.summary().video.parents[1] / "terms.json").read_text())
    page.goto(f"/sessions/{session.id}")
    player, track = page.locator("#result episode-player"), page.locator("#result .track")
    expect(player.locator("polyline")).to_have_count(len(terms["terms"]))
    scrub(player, "0")
    width = track.bounding_box()["width"]
    track.click(position={"x": 0.75 * width, "y": 20})
    assert times(player) == [pytest.approx(3.0, abs=0.02)]

    scrub(player, "1")
    expect(player.locator(".cursor")).to_have_attribute("style", "left: 25%;")
    expect(player.locator(".legend b").first).to_have_text(f"{terms['terms']['speed'][19]:.3f}")

    page.get_by_role("tab", name="Curves").click()
    page.locator("training-curves .plot").first.scroll_into_view_if_needed()
    expect(page.locator("training-curves .plot").first.locator(".js-fill")).to_have_count(2)


def test_any_two_iterations_play_side_by_side(page, made_up):
    page.goto(f"/sessions/{made_up(0.4, 0.8, 0.6).id}")
    page.get_by_role("link", name="Compare", exact=True).click()
    page.get_by_label("Left iteration").select_option("1")
    player = page.locator("#comparison episode-player")
    expect(player.locator("video").first).to_have_attribute("src", re.compile("/1.1-"))
    expect(player.locator("video").last).to_have_attribute("src", re.compile("/3.1-"))
    player.get_by_label("Play or pause").click()
    expect(player.locator(".clock")).to_have_text(re.compile(r"^(0\.[3-9]|[1-3])"))
    assert min(times(player)) > 0
    scrub(player, "2.5")
    assert times(player) == [2.5, 2.5]


def test_a_page_catches_up_after_the_server_restarts_and_keeps_what_was_typed(page, made_up):
    session = made_up(0.5)
    with serving() as url:
        page.goto(f"{url}/sessions/{session.id}")
        page.get_by_label("Correction", exact=True).fill("half a thou")
        scrub(page.locator("#result"), "2")
    expect(page.locator("#offline")).to_be_visible()
    session.notice("This came while the server was away.")
    with serving(urlsplit(url).port):
        expect(page.locator("#result")).to_contain_text("while the server was away")
        expect(page.locator("#offline")).to_be_hidden()
        expect(page.get_by_label("Correction", exact=True)).to_have_value("half a thou")
        assert times(page.locator("#result")) == [2]


def test_a_session_is_found_renamed_deleted_and_brought_back(page, made_up):
    session, _ = made_up(0.5, intent="wave a flag"), made_up(0.5)
    page.goto("/")
    page.get_by_role("searchbox").fill(session.id)
    rows = page.locator(".session-row")
    expect(rows).to_have_count(1)
    rows.get_by_label("Rename").click()
    page.get_by_label("Title").fill("The good one")
    page.keyboard.press("Enter")
    expect(rows).to_contain_text("The good one")
    rows.get_by_label("Delete").click()
    expect(page.get_by_text("No session matches")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(rows).to_contain_text("The good one")
    p2p.rename(session.id, "Named from Python")
    expect(rows).to_contain_text("Named from Python")


def test_an_iteration_is_overruled_forked_and_given_a_reward_by_hand(page, made_up):
    session = made_up(0.4, 0.8)
    page.goto(f"/sessions/{session.id}")
    page.get_by_label("Actions on iteration 1").click()
    page.get_by_role("button", name="Overrule the verdict").click()
    page.get_by_label("It passes").check()
    page.get_by_label("Why").fill("Good enough.")
    page.get_by_role("button", name="Overrule", exact=True).click()
    expect(page.locator("#result h2")).to_have_text("Passed, on your word")
    assert p2p.show(session.id).best_iteration == 1

    page.get_by_label("Actions on iteration 2").click()
    page.get_by_role("button", name="Fork from here").click()
    expect(page.locator("#heading")).to_contain_text(f"Forked from {session.id} at iteration 2")
    page.wait_for_load_state()  # the heading shows before the scripts run
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).to_be_checked()

    page.get_by_label("Actions on iteration 2").click()
    page.get_by_role("link", name="Edit this reward").click()
    source, train = (
        page.get_by_label("The reward's source"),
        page.get_by_role("button", name="Use it on resuming"),
    )
    source.fill(SOURCE.replace("s.time", "s.nothing"))
    page.get_by_role("button", name="Dry run").click()
    expect(page.locator("#reward-editor output")).to_contain_text("line 2")
    expect(train).to_be_disabled()
    source.fill(SOURCE.replace(repr(MARKUP), "'clock'"))
    page.get_by_role("button", name="Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text("clock")
    train.click()
    expect(page.locator("#steering")).to_contain_text("Your edited reward trains next")


def test_what_people_and_models_write_stays_text_and_fits_a_phone(page, client, made_up):
    session = made_up(0.4, 0.6, intent=MARKUP, model="openai:made-up")
    history, finalist = session.history, session.history.best.evaluation
    criteria = history.criteria.model_dump()
    criteria["criteria"][0] |= {"sentence": MARKUP, "args": {MARKUP: MARKUP}}
    seen = Sighting(name=MARKUP, seen=MARKUP, times=[1.0], rating="met")
    proposed = history.iterations[1].proposed
    for event in (
        ev.Notice(text=MARKUP),
        Steered(text=MARKUP),
        ev.CorrectionRefused(number=1, reason=MARKUP),
        ev.CriteriaFrozen(version=2, criteria=criteria | {"reading": MARKUP, "code": SOURCE}, reason=MARKUP),
        ev.ModelCalled(call=history.calls[0].model_copy(update={"prompt": MARKUP, "reply": MARKUP})),
        ev.Watched(
            evaluation=finalist,
            version=1,
            episode=0,
            looks=[ev.Look(question=MARKUP, request=MARKUP, files=["look.jpg"])],
            report=VideoReport(description=MARKUP, sightings=[seen], veto=MARKUP),
        ),
        ev.Proposed(
            iteration=3,
            parent=2,
            candidates=[ev.Candidate(source=SOURCE, rationale=MARKUP)],
            trials=[proposed.trials[0].model_copy(update={"id": "3.1"})],
        ),
        ev.TrialFailed(trial="3.1", fault="code", message=MARKUP),
        ev.Stopped(status="failed", reason=MARKUP),
    ):
        session.emit(event)
    home = f"/sessions/{session.id}"
    views = [f"{home}?tab={tab}" for tab in TABS] + [
        "/",
        f"/new?intent={MARKUP}",
        f"/sessions/{MARKUP[:3]}",
    ]
    views += [f"{home}/edit/criteria", f"{home}/edit/reward/3"]
    fragments = [f"{home}/iterations/{number}/{panel}" for number in (2, 3) for panel in PANELS]
    for view in [*views, *fragments, f"{home}/calls/7"]:
        response = client.get(view)
        assert response.status_code < 500 and "<u " not in response.text, view

    (session.summary().video.parents[1] / "terms.json").write_text(
        json.dumps({"dt": 1, "terms": {MARKUP: [1]}})
    )
    page.set_viewport_size({"width": 360, "height": 1600})
    page.goto(home)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("term-plot .legend")).to_contain_text(MARKUP)
    page.locator("#iteration-2").get_by_role("tab", name="Judges").click()
    expect(page.locator("#judges-2 figcaption")).to_contain_text(MARKUP)
    assert page.locator(".leaked").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
