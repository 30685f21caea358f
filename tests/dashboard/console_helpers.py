"""What the tests of the console and of saved episodes share."""

import time

from playwright.sync_api import expect

from p2p.store.database import Store
from p2p.store.session import Session
from p2p.store.steering import Renamed

GAMEPAD = """() => {
    window.pad = { id: "made up", mapping: "standard", axes: [0, 0, 0, 0] };
    pad.buttons = Array.from({ length: 16 }, () => ({}));
    navigator.getGamepads = () => [null, pad];
    dispatchEvent(new Event("gamepadconnected"));
}"""
FRAMES = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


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


def exported(client, session):
    """The state in which its export ends."""
    while (state := client.get(f"/api/sessions/{session.id}/dataset").json()["state"]) in (
        "waiting",
        "working",
    ):
        time.sleep(0.05)
    return state
