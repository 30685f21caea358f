"""The rollout console in Chromium, on a session that was really trained."""

import io
import json
import re
import socket
import threading
import zipfile
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from websockets.sync.client import connect

import p2p
from p2p.console import saved_episodes
from p2p.runner.episodes import Recording
from p2p.store.database import Store
from p2p.store.events import Raced
from p2p.store.session import Session
from p2p.store.steering import Renamed
from tests.console.helpers import (
    STEPS,
    act,
    be_patient,
    begun,
    console_context,
    openpi_server,
    saved,
    unpack_balancer,
)
from tests.dashboard.conftest import BEARER, serving
from tests.mjcf.models import write_dog

GAMEPAD = """() => {
    window.pad = { id: "made up", mapping: "standard", axes: [0, 0, 0, 0] };
    pad.buttons = Array.from({ length: 16 }, () => ({}));
    navigator.getGamepads = () => [null, pad];
    dispatchEvent(new Event("gamepadconnected"));
}"""
FRAMES = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    be_patient(monkeypatch)


@pytest.fixture
def filming(monkeypatch):
    """A saved episode's videos wait for this to be set, so that its progress is on the page to be seen."""
    allowed, film = threading.Event(), saved_episodes.film
    monkeypatch.setattr(saved_episodes, "film", lambda *arguments: allowed.wait() and film(*arguments))
    yield allowed
    allowed.set()


@pytest.fixture
def session(store, tmp_path):
    """A copy of the trained session in the server's store."""
    return copied_into(store, unpack_balancer(tmp_path / "home"))


def copied_into(store, home):
    with Store(home) as other:
        source = Session(other, other.find("last"))
        source.folder.replace(store.folder(session_id := store.new_id()))
        for _, when, event in other.events(source.id):
            store.append(session_id, event, when)
    (session := Session(store, session_id)).emit(Renamed(title=""))  # which lists it
    return session


class Person:
    def __init__(self, page, session):
        self.page, self.steps = page, 0
        page.goto(f"/sessions/{session.id}/rollout")
        expect(self.button("Intervene")).to_be_enabled()

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def step(self, count):
        for _ in range(count):
            self.page.keyboard.press(".")
        self.is_at(self.steps + count)

    def is_at(self, steps, who=None):
        self.steps = steps
        expect(self.page.locator(".elapsed")).to_have_text(f"{steps * 0.04:.2f} of 2 s")
        if who:
            expect(self.page.locator("#in-control")).to_have_text(f"{who} in control")

    def picture(self):
        return self.page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def points(plot):
    return plot.locator("polyline").first.get_attribute("points").split()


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

    page.get_by_label("Note").fill("<u>Too</u> wobbly.")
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
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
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


def test_play_runs_the_server_that_the_form_names_once_it_is_up(page, session):
    me = Person(page, session)
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    page.locator("[data-source=policy] select").select_option("openpi server")
    page.get_by_label("Policy server").fill(f"127.0.0.1:{port}")
    me.button("New episode").click()
    expect(page.locator(".faults")).to_contain_text("cannot be reached")
    with openpi_server(lambda observation: {"actions": [0.01]}, port=port):
        me.button("Play").click()
        me.is_at(STEPS)
    assert page.locator(".actuators .reading").text_content() == "0.01"
    expect(page.locator("#live .phase")).to_contain_text(f"127.0.0.1:{port}")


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


def test_a_replay_shows_the_critic_and_the_note_in_force(page, client, session):
    with console_context(session.id) as ctx:
        saved(ctx, 3)
    page.goto(f"/sessions/{session.id}/rollout?episode=1")
    expect(page.locator("episode-replay video")).to_have_count(2)
    critic, note = page.locator("episode-replay .critic"), page.get_by_label("Note")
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


def test_a_server_that_stops_saves_the_accepted_takeovers(session):
    with (
        serving() as url,
        connect(
            f"ws{url[4:]}/api/sessions/{session.id}/console", additional_headers=BEARER, proxy=None
        ) as console,
    ):
        for press in ("step", "intervene", "step", "accept", "intervene", "step"):
            console.send(json.dumps({"do": press}))
        while b'"steps":3' not in console.recv(90):
            console.send('{"do": "seen"}')
    [episode] = Session(session.store, session.id).history.episodes.kept
    assert episode.saved.steps == 2 and [(s.start, s.end) for s in episode.saved.segments] == [(1, 2)]


def test_a_takeover_counts_as_measured_only_if_it_was(client, session):
    with console_context(session.id) as ctx:
        script = ("intervene", 1, "accept")
        saved_episodes.finish(ctx, saved(ctx, *script))
        with openpi_server(lambda observation: {"actions": [0.0]}) as address:
            number = saved(ctx, *script, policy=address, critic=None, pictures=False)
        saved_episodes.finish(ctx, number)
    assert "2 takeovers, 1 measured" in client.get(f"/sessions/{session.id}/rollout").text


def test_a_zip_is_served_only_while_it_holds_what_the_page_says(page, client, session, filming):
    api, link = f"/api/sessions/{session.id}", page.get_by_role("link", name="Download the zip")

    def export():
        client.post(f"{api}/dataset", json={"episodes": "saved"}).raise_for_status()
        while (state := client.get(f"{api}/dataset").json()["state"]) != "done":
            assert state != "failed"
            page.wait_for_timeout(100)
        with zipfile.ZipFile(io.BytesIO(client.get(f"{api}/dataset.zip").content)) as archive:
            table = archive.read(f"{session.id}-lerobot/meta/episodes/chunk-000/file-000.parquet")
        return [(row["qc_verdict"], row["qc_note"]) for row in pq.read_table(io.BytesIO(table)).to_pylist()]

    with console_context(session.id) as ctx:
        saved(ctx, 2)
        saved(ctx, 2)
        client.post(f"{api}/dataset", json={"episodes": "saved"})
        other = client.post(f"{api}/dataset", json={"episodes": "all"})
        filming.set()
        assert export() == [("", ""), ("", "")]
        for change, rows in (
            (lambda: client.put(f"{api}/episodes/1/review", json={"passed": True}), [("pass", ""), ("", "")]),
            (lambda: client.delete(f"{api}/episodes/2"), [("pass", "")]),
            (
                lambda: client.put(f"{api}/episodes/1/review", json={"passed": True, "note": "a"}),
                [("pass", "a")],
            ),
            (lambda: saved(ctx, 2), [("pass", "a"), ("", "")]),
        ):
            change()
            assert client.get(f"{api}/dataset.zip").status_code == 409
            assert export() == rows
    assert other.status_code == 409

    page.goto(f"/sessions/{session.id}/rollout")
    expect(link).to_be_visible()
    page.get_by_label("Both").check()
    expect(link).to_be_hidden()
    page.get_by_label("2 saved episodes").check()
    page.get_by_label("Delete episode 3").click()
    expect(page.get_by_label("1 saved episode")).to_be_checked()
    expect(link).to_be_hidden()
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(link).to_be_visible()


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


def test_an_environment_that_cannot_be_taken_over_says_so(client, url, made_up):
    session = made_up(0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(session.env.backend), "external", True)
        text = client.get(f"/sessions/{session.id}/rollout").text
    assert "cannot be taken over" in text and "Intervene" not in text and "Export dataset" in text


def test_bad_requests_name_their_cause(client, url, session):
    api = f"/api/sessions/{session.id}"
    assert client.put(f"{api}/episodes/3/review", json={"passed": True}).status_code == 404
    assert client.get(f"/sessions/{session.id}/rollout?episode=3").status_code == 404
    assert client.get(f"{api}/dataset.zip").status_code == 404
    assert "No episode is saved" in client.post(f"{api}/dataset", json={"episodes": "saved"}).text
    with connect(
        f"{url.replace('http', 'ws')}{api}/console", additional_headers=BEARER, proxy=None
    ) as console:
        console.send('{"do": "pace", "speed": 9}')
        while b"speed: Input should be less than" not in console.recv(60):
            console.send('{"do": "seen"}')
