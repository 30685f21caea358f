"""The joystick and a robot in the console, in Chromium."""

import math
import socket

import pytest
from playwright.sync_api import expect

from tests.console.helpers import be_patient
from tests.console.robots import copy_joystick_dog, robot_process
from tests.dashboard.console_helpers import FRAMES, GAMEPAD, Person, copied_into


@pytest.fixture
def session(store, tmp_path, tmp_path_factory, monkeypatch):
    be_patient(monkeypatch)
    return copied_into(store, copy_joystick_dog(tmp_path_factory, tmp_path / "home"))


def test_keys_and_a_gamepad_drive_the_simulator_and_then_a_robot_that_stops_with_the_page(
    page, session, tmp_path
):
    me, phase = Person(page, session), page.locator("#live .phase")

    def given(*values):
        expect(page.locator("command-joystick b")).to_have_text([f"{value:.2f}" for value in values])

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    page.get_by_label("Seconds").fill("120")
    press("New episode")
    expect(page.locator(".elapsed")).to_contain_text("of 120 s")
    page.get_by_label("Speed").select_option("0.25")
    press("Play")
    page.get_by_label("lift").fill("0.25")
    page.keyboard.down("s")
    page.keyboard.down("q")
    given(-0.5, 0, 1, 0.25)
    page.keyboard.up("q")
    given(-0.5, 0, 0, 0.25)
    page.evaluate("dispatchEvent(new Event('blur'))")
    given(0, 0, 0, 0.25)
    page.keyboard.up("s")
    page.evaluate(GAMEPAD)
    page.evaluate("pad.axes = [1, -1, 0.1, 0]")
    given(1, -0.5, 0, 0.25)
    page.keyboard.press("Enter")  # a stick that is still held must not push an actuator
    given(0, 0, 0, 0.25)
    page.evaluate(FRAMES)
    expect(page.locator("hand-controls li:not([data-push='0'])")).to_have_count(0)
    page.evaluate("pad.mapping = ''")
    expect(page.locator(".gamepad")).to_contain_text("For a gamepad")
    page.keyboard.press("Escape")

    with robot_process(session.env, tmp_path) as robot:

        def run():
            press("New episode")
            press("Home")
            press("Play")
            expect(phase).to_contain_text("Running")
            assert [change[1] for change in robot.changes(3)] == ["homing", "holding", "running"]

        page.get_by_label("Robot's address").fill(robot.address)
        run()
        page.keyboard.press(".")  # which a robot has not got, and which must not drop it
        page.keyboard.down("w")
        given(1, 0, 0, 0.25)
        page.keyboard.up("w")
        me.button("Stop").click()
        assert robot.changes(1)[0][1:] == ["damping", "The console stopped it."]
        expect(phase).to_contain_text("Damping")
        expect(me.button("Home")).to_be_disabled()
        run()
        page.close()
        assert robot.changes(1)[0][1:] == ["damping", "The console stopped it."]


def test_a_robot_that_does_not_answer_can_be_given_up_on(page, session, monkeypatch):
    me = Person(page, session)
    monkeypatch.setattr("p2p.console.live.SLOW_SECONDS", 0)
    monkeypatch.setattr("p2p.console.robot_link.CONNECT_SECONDS", math.inf)
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        page.get_by_label("Robot's address").fill(address := f"127.0.0.1:{silent.getsockname()[1]}")
        me.button("New episode").click()
        note = page.locator("#live .waiting")
        expect(note).to_contain_text(f"The robot at {address} has not answered")
        note.get_by_role("button").click()
        expect(note).to_be_hidden()
        page.get_by_label("Robot's address").fill("")
        me.button("New episode").click()
        expect(me.button("Intervene")).to_be_enabled()
