"""The nodes page, against a real sshd on loopback."""

import socket
import sys
import threading

import pytest
from playwright.sync_api import expect

from p2p import nodes
from p2p.dashboard.routes.nodes import NodeMonitor
from p2p.errors import InputError
from p2p.nodes import Node, registry
from p2p.scheduler.job import Job
from p2p.scheduler.local import bookings
from tests.dashboard.test_browser import MARKUP
from tests.scheduler.conftest import wait_until
from tests.scheduler.hosts import free_port, needs_sshd, ssh_hosts

pytestmark = needs_sshd
NVIDIA_SMI = "#!/bin/sh\necho '0, GPU-1234, NVIDIA H100, 81920, 61440, 37'\n"


@pytest.fixture
def host(store, tmp_path):
    with ssh_hosts(tmp_path, "a") as hosts:
        yield hosts["a"]
        for node in nodes.list():  # or later sessions would train there
            nodes.remove(node.name)


def test_a_node_is_added_watched_chosen_and_removed(page, client, host, made_up):
    (host.folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (host.folder / "nvidia-smi").chmod(0o755)
    host.variables["PATH"] = f"{host.folder}:/usr/bin:/bin"
    host.stop()
    host.start()
    session, slots = made_up(0.5), host.folder / ".local/state/p2p/slots" / socket.gethostname()
    slots.mkdir(parents=True)

    page.goto("/nodes")
    expect(page.get_by_role("article", name="This machine")).to_contain_text("in use")
    expect(page.locator(".empty")).to_contain_text("p2p nodes add")
    card = page.get_by_role("article", name="GPU1")
    with bookings.book(slots, Job(session.trial_folder("2.1"), "a:b", {})):
        page.get_by_role("button", name="Add a node").click()
        for name, value in {"host": "a", "name": "GPU1", "cores": "1", "python": sys.executable}.items():
            page.locator(f"#add-node [name={name}]").fill(value)
        page.keyboard.press("Enter")
        expect(card).to_contain_text("1 of 1 in use")
    expect(page.locator(".visit")).to_contain_text("Done")
    expect(card.locator(".gpu")).to_contain_text("20.0 GB of 80.0 GB used")
    expect(card.locator(".gpu")).to_contain_text("37%")
    expect(card.get_by_role("link")).to_have_attribute("href", f"/sessions/{session.id}")
    registry.record("gpu1", MARKUP)
    card.get_by_role("tab", name="Log").click()
    expect(card.get_by_role("tabpanel")).to_contain_text(MARKUP)
    assert 'name="nodes" value="GPU1"' in client.get("/new").text

    host.stop()
    card.get_by_role("button", name="Check").click()
    expect(card).to_contain_text("Cannot be used")
    expect(page.locator(".visit").first).to_contain_text("Connection refused")
    refused = client.post("/api/sessions", json={"env": "Ant", "intent": "walk", "nodes": ["GPU1"]})
    assert "Connection refused" in refused.json()["detail"]

    card.get_by_label("Remove GPU1").click()
    page.locator("#remove-node").get_by_role("button", name="Remove").click()
    expect(page.locator(".empty")).to_be_visible()
    assert client.get("/api/nodes").json() == []


def test_a_host_that_cannot_be_used_is_not_added(client, host):
    for body, status, cause in (
        ({"host": "a; true"}, 400, "not an SSH host"),
        ({"host": "a", "name": "../x"}, 400, "cannot name a node"),
        ({"host": "a", "cores": 0}, 422, "cores"),
    ):
        response = client.post("/api/nodes", json=body)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    for request in ("GET /api/nodes/b/log", "GET /api/nodes/b/status", "DELETE /api/nodes/b"):
        assert client.request(*request.split()).status_code == 404

    number = client.post("/api/nodes", json={"host": f"127.0.0.1:{free_port()}"}).json()["number"]
    visit = f"/api/visits/{number}"
    wait_until(lambda: client.get(visit).json()["state"] == "failed")
    assert "Connection refused" in client.delete(visit).json()["problem"]
    assert (client.get(visit).status_code, nodes.list()) == (404, [])


def test_a_visit_shows_its_output_as_it_goes_and_holds_up_no_other():
    monitor, finish = NodeMonitor(), threading.Event()

    def install(say):
        say("Collecting torch")
        finish.wait(60)
        raise InputError("No space left.")

    first = monitor.visit("Add a", install)
    wait_until(lambda: first.output == ["Collecting torch"])
    second = monitor.visit("Add b", lambda say: None)
    assert monitor.visit("Add a", install) is first
    wait_until(lambda: second.over)
    assert first.state == "running"
    finish.set()
    wait_until(lambda: first.over)
    assert [(visit.state, visit.problem) for visit in monitor.visits] == [
        ("done", None),
        ("failed", "No space left."),
    ]


def test_no_node_and_no_typing_is_lost_to_a_taken_name_a_failure_or_a_removal(page, host):
    registry.save(Node(name="gpu1", destination=(first := f"127.0.0.1:{free_port()}"), cores=3))
    page.goto("/nodes")
    form = page.locator("#add-node")
    typed = {"host": f"127.0.0.1:{free_port()}", "name": "GPU1", "python": sys.executable}
    page.get_by_role("button", name="Add a node").click()
    for name, value in typed.items():
        form.locator(f"[name={name}]").fill(value)
    page.keyboard.press("Enter")
    expect(form.locator("[aria-invalid]")).to_have_attribute("name", "name")
    expect(form.locator("output")).to_contain_text(first)

    form.locator("[name=replace]").check()
    form.get_by_role("button", name="Add").click()
    expect(page.locator(".visit").first).to_contain_text("Connection refused")
    assert [node.destination for node in nodes.list()] == [first]
    page.reload()
    page.get_by_role("button", name="Add a node").click()
    assert {name: form.locator(f"[name={name}]").input_value() for name in typed} == typed
    form.get_by_role("button", name="Cancel").click()

    page.get_by_label("Remove gpu1").click()
    page.locator("#remove-node").get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Add it again").click()
    assert [form.locator(f"[name={name}]").input_value() for name in ("host", "cores")] == [first, "3"]
