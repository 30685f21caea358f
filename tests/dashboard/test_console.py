"""The live console in Chromium, on a session that was really trained."""

import io
import json
import re
import zipfile
from itertools import pairwise
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import p2p
from p2p.runner.episodes import Recording
from p2p.store.events import Raced
from p2p.store.session import Session
from tests.console.helpers import (
    STEPS,
    act,
    begun,
    closed_port,
    console_context,
    openpi_server,
)
from tests.dashboard.conftest import serving
from tests.dashboard.console_helpers import (
    FRAMES,
    GAMEPAD,
    Person,
    points,
)
from tests.mjcf.models import write_dog


def test_a_person_intervenes_abandons_intervenes_accepts_saves_replays_and_marks(
    page, client, session, filming
):
    me, critic = Person(page, session), page.locator("#live .critic")
    me.step(5)
    before = me.picture()
    me.button("Intervene").click()
    page.get_by_label("Absolute").check()
    page.get_by_label("slider", exact=True).fill("3")
    me.step(4)
    me.is_at(9, "Human")
    expect(me.button("Save episode")).to_be_disabled()
    expect(critic.locator(".band.by-human")).to_have_count(1)
    assert me.picture() != before
    me.button("Abandon").click()
    me.is_at(5, "Policy")
    expect(critic.locator(".band.by-human")).to_have_count(0)
    assert me.picture() == before and len(points(critic)) == 6

    me.step(3)
    page.keyboard.press("Enter")
    me.is_at(8, "Human")
    page.get_by_label("slider", exact=True).fill("-0.25")
    me.step(2)
    page.reload()  # the takeover outlives the connection
    me.is_at(10, "Human")
    page.get_by_label("Offset on the policy").check()
    page.get_by_label("Key strength").fill("0.1")
    page.keyboard.down("q")
    me.step(2)
    page.keyboard.up("q")
    me.button("Accept").click()
    me.is_at(12, "Policy")
    me.button("Play").click()
    me.is_at(STEPS)
    live_line = points(critic)
    me.button("Save episode").click()
    me.is_at(0, "Policy")
    assert len(points(critic)) == 1
    tile = page.locator("#episode-1")
    expect(tile).to_contain_text(re.compile(r"Saving, 0% · about (\d+ min )?\d+ s left"))
    filming.set()
    expect(tile.locator("img")).to_be_visible()

    with np.load(session.episode_folder(1) / "steps.npz") as stored:
        assert stored["segment"].tolist() == [-1] * 8 + [0] * 4 + [-1] * 38
        proposed = stored["policy_action"][:, 0]
    recording, wanted = Recording.load(session.episode_folder(1)), proposed.copy()
    wanted[8:10], wanted[10:12] = -0.25, proposed[10:12] + 0.3
    np.testing.assert_allclose(recording.column("action")[1:, 0], wanted, atol=1e-6)
    with console_context(session.id) as ctx:
        untouched = act(begun(ctx), 8).episode.recording
        np.testing.assert_array_equal(recording.column("sim_state")[:9], untouched.column("sim_state"))
        policy = ctx.trained_policy(session.history.best.evaluation)
        assert [policy.predict([frame]).action.clip(-3, 3)[0] for frame in recording.frames[:-1]] == list(
            proposed
        )

    tile.get_by_role("link").click()
    replay = page.locator("episode-replay")
    expect(page.locator("#live")).to_be_hidden()
    expect(replay.locator(".critic polyline")).to_be_attached()
    assert len(points(replay.locator(".critic"))) == len(live_line) - 1
    expect(replay.get_by_label("Time")).to_have_attribute("max", "2")
    for seconds, step, who in (("0.28", 7, "Policy"), ("0.32", 8, "Human"), ("0.48", 12, "Policy")):
        replay.get_by_label("Time").fill(seconds)
        expect(replay.locator(".indicator")).to_have_text(f"{who} in controlReplay, step {step} of 50")
        expect(replay.locator(".actions .legend")).to_have_text(f"slider{wanted[step]:.3f}")
        expect(replay.locator(".states .legend")).to_contain_text(
            f"hinge{recording.frames[step]['qpos'][0, 1]:.3f}"[:-1]
        )
        times = replay.locator("video").evaluate_all("videos => videos.map(video => video.currentTime)")
        assert times == pytest.approx([float(seconds)] * 2, abs=1e-3)
    expect(replay.locator(".terms .legend")).to_contain_text("effort")
    replay.locator(".critic select").select_option("None")
    expect(replay.locator(".critic time-plot")).to_be_hidden()

    page.get_by_label("Note", exact=True).fill("<u>Too</u> wobbly.")
    me.button("Fail").click()
    expect(tile).to_contain_text("Fail")
    expect(tile.locator(".remark")).to_have_text("<u>Too</u> wobbly.")
    [listed] = client.get(f"/api/sessions/{session.id}/episodes").json()
    assert (listed["passed"], listed["note"], listed["takeovers"]) == (False, "<u>Too</u> wobbly.", 1)
    expect(page.locator("#agreement")).to_have_text(
        f"Agrees with you on {int(not listed['judge_passed'])} of 1"
    )
    page.get_by_role("link", name="Return to live").click()
    expect(me.button("Intervene")).to_be_visible()

    me.button("Export dataset").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the zip").click()
    info = json.loads(zipfile.ZipFile(download.value.path()).read(f"{session.id}-lerobot/meta/info.json"))
    assert (info["total_episodes"], info["total_frames"]) == (1, STEPS)
    plain = client.get(f"/api/sessions/{session.id}/exports/lerobot").content
    assert json.loads(zipfile.ZipFile(io.BytesIO(plain)).read("lerobot/meta/info.json")) == info


def test_a_gamepad_drives_a_server_s_faults_are_shown_and_a_second_tab_takes_the_console(
    page, context, session
):
    me = Person(page, session)
    page.evaluate(GAMEPAD)

    def press(button):
        for pressed in ("true", "false"):
            page.evaluate(FRAMES)
            page.evaluate(f"pad.buttons[{button}].pressed = {pressed}")

    page.get_by_label("Absolute").check()
    page.evaluate("pad.axes[0] = -1")
    press(0)
    press(2)
    me.is_at(1, "Human")
    expect(page.locator(".actuators .reading")).to_have_text("-3.00")
    press(1)
    me.is_at(0, "Policy")

    def use(address):
        page.get_by_label("Policy server").fill(address)
        me.button("New episode").click()

    page.locator("[data-source=policy] select").select_option("openpi server")
    port = closed_port()
    use(f"127.0.0.1:{port}")
    expect(page.locator(".faults")).to_contain_text(f"ws://127.0.0.1:{port} cannot be reached")
    with openpi_server(lambda observation: {"actions": np.zeros((5, 7))}) as address:
        use(address)
        expect(page.locator(".faults")).to_contain_text("actions of shape (5, 7)")
    pictures = []
    with openpi_server(
        lambda seen: pictures.append(seen["observation/image"]) or {"actions": [0.5]}
    ) as address:
        use(address)
        expect(page.locator("#live .critic")).to_be_hidden()
        me.step(2)
        expect(page.locator(".actuators .reading")).to_have_text("0.50")
    assert pictures[0].shape == (224, 224, 3) and pictures[0].std() > 10
    me.button("Play").click()
    expect(page.locator(".faults")).to_contain_text("has closed the connection")

    with context.new_page() as other:
        Person(other, session).is_at(3, "Policy")
        expect(page.locator(".curtain")).to_contain_text("open in another tab")


def test_no_step_is_taken_under_other_settings_than_the_form_shows(page, session):
    me, seed = Person(page, session), page.get_by_label("Seed")
    seed.fill("7")
    me.button("Single step").click()
    me.is_at(1)
    seed.fill("8")
    assert not any(me.button(name).is_enabled() for name in ("Play", "Single step", "Intervene"))
    page.locator(".cockpit").press(".")
    me.button("Undo the changes").click()
    expect(seed).to_have_value("7")
    me.button("Intervene").click()
    me.is_at(1, "Human")
    expect(seed).to_be_disabled()
    for button in ("Accept", "Save episode"):
        me.button(button).click()
    expect(seed).to_have_value("8")
    [episode] = Session(session.store, session.id).history.episodes.kept
    assert (episode.saved.seed, episode.saved.steps) == (7, 1)


def test_the_critic_s_axis_grows_with_a_long_episode(page, session):
    me, last_tick = Person(page, session), page.locator("#live .critic .x").last
    page.get_by_label("Seconds").fill("8")
    me.button("New episode").click()
    expect(last_tick).to_have_text("5 s")
    me.button("Play").click()
    expect(page.locator(".elapsed")).to_have_text("8.00 of 8 s")
    expect(last_tick).to_have_text("8 s")


def test_an_iteration_that_ends_while_the_page_is_open_can_be_chosen(page, session):
    Person(page, session).step(1)
    first, policy = session.history.iterations[0], page.locator("#live [data-source=policy] select")
    session.emit(first.proposed.model_copy(update={"iteration": 2, "trials": []}))
    session.emit(Raced(iteration=2, finalist=first.raced.finalist))
    expect(policy.locator("option")).to_have_text(["Iteration 2", "Iteration 1 (best)", "openpi server"])
    expect(policy).to_have_value("1")
    policy.select_option("2")
    page.get_by_role("button", name="New episode").click()
    expect(page.locator("#live .phase")).to_have_text("Paused · Iteration 2")


def test_a_person_s_own_robot_is_driven_before_any_training_and_can_be_used_again(page, client, tmp_path):
    (folder := tmp_path / ("a long way down " * 12).strip()).mkdir()
    scene = str(write_dog(folder))
    session = p2p.run("walk forward for 3 seconds", env=scene, model="builtin", cores=1, review=True)
    page.goto(f"/sessions/{session.id}/rollout")
    expect(page.locator(".curtain")).to_contain_text("Choose a policy")
    count = page.locator(".actuators li").count()
    with openpi_server(lambda observation: {"actions": np.full(count, 0.25)}) as address:
        page.get_by_label("Policy server").fill(address)
        page.get_by_role("button", name="New episode").click()
        for button in ("Single step", "Intervene", "Single step", "Accept", "Save episode"):
            page.get_by_role("button", name=button).click()
        expect(page.locator("#episode-1 img")).to_be_visible()
    timeline = client.get(f"/api/sessions/{session.id}/episodes/1").json()
    assert timeline["segments"] == [{"start": 1, "end": 2}] and timeline["actions"]["FL_hip"] == [0.25] * 2

    page.goto(f"/sessions/{session.id}")
    page.get_by_label("More actions").click()
    page.get_by_role("link", name="Start another like it").click()
    expect(page.get_by_label("An MJCF or URDF file")).to_have_value(scene)
    refusal = client.post("/api/sessions", json={"intent": "walk", "env": scene.replace("scene.", "gone.")})
    assert "is not a file" in refusal.text


def test_the_page_and_the_navigation_fit_a_phone(page, session):
    page.set_viewport_size({"width": 390, "height": 800})
    Person(page, session)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    boxes = [item.bounding_box() for item in page.locator(".bar :is(a, button):visible").all()]
    assert all(left["x"] + left["width"] <= right["x"] + 0.5 for left, right in pairwise(boxes))


def test_a_double_click_counts_once_and_typed_settings_outlive_a_reload(page, session):
    me = Person(page, session)
    me.button("Intervene").dblclick(delay=150)
    me.step(1)
    me.is_at(1, "Human")
    me.button("Accept").dblclick(delay=150)
    me.step(1)
    me.is_at(2, "Policy")
    page.get_by_label("Seed").fill("41")
    page.reload()
    me.is_at(2)
    expect(page.get_by_label("Seed")).to_have_value("41")
    expect(me.button("Play")).to_be_disabled()


def test_a_gamepad_of_an_unknown_layout_drives_nothing(page, session):
    me = Person(page, session)
    page.get_by_label("Absolute").check()
    page.evaluate(GAMEPAD)
    page.evaluate(FRAMES)
    page.evaluate("Object.assign(pad, { mapping: '', axes: [-1, 0, -1, 0] })")
    expect(page.locator(".gamepad")).to_have_attribute("data-state", "unknown")
    me.button("Intervene").click()
    me.step(1)
    expect(page.locator(".actuators .reading")).to_have_text("0.00")


def test_a_restart_says_that_the_episode_is_lost_and_keeps_its_settings(page, session):
    with serving() as url:
        page.goto(f"{url}/sessions/{session.id}/rollout")
        page.get_by_label("Seed").fill("5")
        page.get_by_role("button", name="Single step").click()
        expect(page.locator(".elapsed")).to_have_text("0.04 of 2 s")
    with serving(urlsplit(url).port):
        page.reload()
        expect(page.locator(".faults .warn")).to_be_visible()
        expect(page.get_by_label("Seed")).to_have_value("5")
        page.get_by_role("button", name="Single step").click()
        expect(page.locator(".faults")).to_be_empty()
