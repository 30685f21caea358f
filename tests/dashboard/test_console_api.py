"""The console's websocket and the routes of saved episodes, as a script uses them."""

import io
import json
import zipfile
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest
from websockets.sync.client import connect

from p2p.runner.episodes import Recording
from p2p.store.session import Session
from tests.console.helpers import (
    console_context,
    saved,
    stalling_server,
)
from tests.dashboard.conftest import BEARER, serving
from tests.dashboard.console_helpers import (
    exported,
)


@contextmanager
def socket_of(url, session):
    address = f"ws{url[4:]}/api/sessions/{session.id}/console"
    with connect(address, additional_headers=BEARER, proxy=None) as console:
        yield console


def send(console, *commands):
    for command in commands:
        console.send(json.dumps({"do": command} if isinstance(command, str) else command))


def status_when(console, wanted):
    while True:
        message = console.recv(90)
        send(console, "seen")
        if wanted(status := json.loads(message[4 : 4 + int.from_bytes(message[:4])])):
            return status


def after_steps(steps):
    return lambda status: status["episode"] and status["episode"]["steps"] == steps


def begin(policy):
    return {"do": "begin", "setup": {"policy": policy, "pictures": False, "seconds": 2}}


def test_a_server_that_stops_saves_the_accepted_takeovers_and_the_next_says_so(url, session):
    with serving() as stopping, socket_of(stopping, session) as console:
        send(console, "step", "intervene", "step", "accept", "intervene", "step")
        status_when(console, after_steps(3))
    [episode] = Session(session.store, session.id).history.episodes.kept
    assert episode.saved.steps == 2 and [(s.start, s.end) for s in episode.saved.segments] == [(1, 2)]
    with socket_of(url, session) as console:
        [notice] = status_when(console, bool)["warnings"]
    assert "episode 1" in notice


def test_commands_keep_their_order_behind_a_slow_server(url, session, monkeypatch):
    monkeypatch.setattr("p2p.console.live.SLOW_SECONDS", 0)
    pushes = [{"do": "move", "hand": {"mode": "absolute", "values": [value]}} for value in (1, -2)]
    with stalling_server() as server, socket_of(url, session) as console:
        send(
            console,
            begin(server.address),
            "intervene",
            pushes[0],
            "step",
            pushes[1],
            "step",
            "accept",
            "save",
        )
        status_when(console, lambda status: status["waiting"])
        server.answering.set()
        status_when(console, lambda status: status["saved"])
    assert Recording.load(session.episode_folder(1)).column("action")[1:, 0].tolist() == [1, -2]


def test_cancel_drops_the_steps_behind_a_wait_and_a_server_stops_during_one(session, monkeypatch):
    monkeypatch.setattr("p2p.console.live.SLOW_SECONDS", 0)
    with stalling_server() as server, serving() as url, socket_of(url, session) as console:
        server.answering.set()
        send(console, begin(server.address))
        status_when(console, lambda status: status["episode"] and status["episode"]["setup"]["policy"] != 1)
        server.answering.clear()
        send(console, "step", "step", "step", "play")
        status_when(
            console, lambda status: after_steps(1)(status) and (status["waiting"] or {}).get("blocks")
        )
        send(console, "cancel", "intervene")
        status = status_when(console, lambda status: status["episode"]["takeover"] is not None)
        assert (status["episode"]["steps"], status["playing"], status["waiting"]) == (1, False, None)
        send(console, "step")
        status_when(console, lambda status: status["waiting"])


def test_a_note_and_a_verdict_change_apart_and_a_stale_edit_is_refused(client, session):
    with console_context(session.id) as ctx:
        saved(ctx, 1)

    def patch(**body):
        response = client.patch(f"/api/sessions/{session.id}/episodes/1/review", json=body)
        return (
            (response.json()["passed"], response.json()["note"])
            if response.is_success
            else response.status_code
        )

    assert patch(note="one", replaces="") == patch(note="one", replaces="") == (None, "one")
    assert patch(passed=False) == (False, "one")
    assert patch(passed=True, note="two", replaces="") == 409
    assert patch(note="two", replaces="one") == (False, "two")
    client.delete(f"/api/sessions/{session.id}/episodes/1")
    assert client.get(f"/api/sessions/{session.id}/episodes?deleted=true").json()[0]["note"] == "two"


def test_a_zip_is_served_only_while_it_holds_what_the_session_does(client, session, filming):
    api = f"/api/sessions/{session.id}"

    def export():
        client.post(f"{api}/dataset", json={"episodes": "saved"}).raise_for_status()
        assert exported(client, session) == "done"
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
    with socket_of(url, session) as console:
        send(console, {"do": "pace", "speed": 9})
        assert "speed" in status_when(console, lambda status: status["fault"])["fault"]
