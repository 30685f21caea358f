"""What the new-session form sends arrives in the session."""

import base64
import io
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import p2p
from p2p import nodes
from p2p.api import controller
from p2p.nodes import Node, registry
from tests.loop.conftest import CRITERIA, INTENT, Cast, serve  # noqa: F401
from tests.mjcf.models import write_dog
from tests.scheduler.hosts import free_port


def test_a_session_starts_from_an_uploaded_image(page, client, store, serve, request, monkeypatch):  # noqa: F811
    # A detached controller would spend seconds on imports. The first browser test has one.
    monkeypatch.setattr("p2p.api.start.hand_over", partial(controller.control, detach=False))
    server = serve(cast := Cast())
    Image.new("RGB", (64, 48), "teal").save(png := io.BytesIO(), "PNG")
    registry.save(Node(name="unused", destination=f"127.0.0.1:{free_port()}"))  # only to be listed
    request.addfinalizer(lambda: nodes.remove("unused"))

    page.goto(f"/new?env=InvertedPendulum-v5&intent={INTENT}")
    page.get_by_text("Show it an image or a video").click()
    upload = {"name": "pose.png", "mimeType": "image/png", "buffer": png.getvalue()}
    page.get_by_label("Image of a pose").set_input_files(upload)
    page.locator("[name=model]").fill(server.model)
    page.locator("[name=triage]").select_option("ask")
    page.get_by_label("Steps").fill("1234")
    page.get_by_text("Switch off parts of the search").click()
    page.locator("[name=planning]").uncheck()
    page.get_by_label("This machine").check()
    page.get_by_label("Let me edit the criteria").check()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_label("How the intent was read")).to_have_value(CRITERIA["reading"])

    session_id = urlsplit(page.url).path.split("/")[-1]
    history = store.history(session_id)
    asked = history.request
    assert (asked.triage, asked.nodes, asked.budget.steps, history.iterations) == ("ask", ["local"], 1234, [])
    assert [name for name, is_on in asked.search if not is_on] == ["planning"]
    kept = client.get(f"/api/sessions/{session_id}/files/{asked.references[0].file}").content
    assert Image.open(io.BytesIO(kept)).size == (64, 48)
    assert base64.b64encode(kept).decode() in cast.asked["criteria"][0]


def test_another_robot_is_named_by_its_path_and_read_at_once(page, tmp_path):
    page.goto("/new?intent=walk forward")
    page.get_by_text("Another robot").click()
    page.get_by_label("An MJCF or URDF file").fill(str(tmp_path / "absent.xml"))
    expect(page.locator("#reading")).to_contain_text("is not a file")
    page.get_by_label("An MJCF or URDF file").fill(scene := str(write_dog(tmp_path)))
    expect(page.locator("#reading")).to_contain_text("Read as: walk forward at 0.28")
    assert page.locator("[name=env]:checked").input_value() == scene
    expect(page.locator("#robot-sheet li")).to_have_text(list(p2p.robot(scene).notes))
    expect(page.locator("#robot-sheet img")).to_have_js_property("naturalWidth", 800)
    page.get_by_text("Hopper", exact=True).click()
    expect(page.locator("#robot-sheet")).to_be_hidden()


def test_a_refusal_offers_a_sentence_and_the_robots_skills_are_clicked(page):
    page.goto("/new?env=Hopper-v5&intent=hop forward like a <b>pirate</b>")
    expect(page.locator("#reading")).to_have_class("refused")
    page.locator("#suggestion").get_by_role("button").click()
    expect(page.locator("#reading")).to_contain_text("Read as: hop forward")
    expect(page.locator("#suggestion")).to_be_hidden()

    page.get_by_text("What this robot can be asked").click()
    page.locator("#skills").get_by_role("button", name="jump three times").click()
    expect(page.locator("#intent")).to_have_value("jump three times")
    page.get_by_text("Reacher", exact=True).click()
    expect(page.locator("#skills dt")).to_have_text(["reach"])


def test_deployable_and_terrain_are_read_started_shown_and_offered_again(page, store, monkeypatch):
    monkeypatch.setattr("p2p.api.start.hand_over", lambda *arguments, **options: None)
    page.route("**/picture?*", lambda route: route.abort())  # drawing takes seconds
    page.route("**/robot-picture", lambda route: route.fulfill(status=400, json={"message": "No OpenGL."}))
    page.goto("/new?env=Reacher-v5&intent=reach the target")
    expect(page.locator("#reading")).to_have_class("understood")
    page.get_by_label("Terrain").select_option("rough")
    expect(page.locator("#reading")).to_have_class("refused")
    page.get_by_text("Ant", exact=True).click()
    page.locator("#intent").fill("walk forward")
    page.get_by_label("Deployable").check()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/sessions/*")
    asked = store.history(urlsplit(page.url).path.split("/")[-1]).request
    assert (asked.conditions.deployable, asked.conditions.terrain) == (True, "rough")
    page.locator("#heading").get_by_role("link", name="rough").click()
    expect(page.locator("#robot li", has_text="Terrain")).to_be_visible()
    expect(page.locator("robot-picture")).to_have_text("No OpenGL.")
    page.get_by_role("link", name="Details").click()
    expect(page.locator("dt:text-is('Terrain') + dd")).to_have_text("Rough")

    page.goto(page.locator("a", has_text="Start another like it").get_attribute("href"))
    assert page.locator("[name=env]:checked").input_value() == "Ant-v5"
    expect(page.get_by_label("Deployable")).to_be_checked()
    expect(page.get_by_label("Terrain")).to_have_value("rough")


def test_an_uploaded_clip_is_trained_on_and_plays_beside_its_policy(page, store, monkeypatch):
    monkeypatch.setattr("p2p.api.start.hand_over", partial(controller.control, detach=False))
    arm = (1 - np.cos(np.pi * np.arange(0, 2, 0.02)[:, None])) * [0.45, -0.7]
    np.savez(file := io.BytesIO(), qpos=np.hstack([arm, 0.1 + 0 * arm]), dt=0.02)

    page.goto("/new?env=Reacher-v5&intent=slower")
    page.get_by_text("Give it a motion clip").click()
    upload = {"name": "<b>wave.npz", "mimeType": "application/octet-stream", "buffer": file.getvalue()[:99]}
    page.locator("[name=motion]").set_input_files(upload)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("wave.npz cannot be read")).to_be_visible()
    page.locator("[name=motion]").set_input_files(upload | {"buffer": file.getvalue()})
    page.get_by_label("Seconds to imitate").fill(":0.7")
    page.get_by_label("Steps").fill("30000")
    page.get_by_role("button", name="Start").click()

    player = page.locator("#beside-reference")
    expect(player.locator("figcaption")).to_have_text(["Reference", "Policy"])
    expect(player.get_by_label("Time")).not_to_have_attribute("max", "0")
    player.get_by_label("Time").fill("0.8")
    assert player.locator("video").evaluate_all("all => all.map(v => v.currentTime)") == pytest.approx(
        [0.8] * 2
    )
    expect(page.locator("#result .tracking")).to_contain_text("track_joints")
    summary = p2p.show(urlsplit(page.url).path.split("/")[-1])
    assert summary.score > 0.8 and "0.591 to 0.8 times its speed" in summary.reading and not summary.flags
    assert (p2p.fork(summary.id).folder / "clip.npz").read_bytes() == (
        summary.folder / "clip.npz"
    ).read_bytes()
