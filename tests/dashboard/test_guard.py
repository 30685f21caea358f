import socket
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from p2p.dashboard.app import create_app
from p2p.dashboard.guard import MAX_UPLOAD_BYTES, UPLOAD_PATH, Access
from p2p.dashboard.server import Server
from p2p.errors import InputError
from p2p.store.feed import Feed


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST", "127.0.0.1:1", "[::1]:8000"])
def test_any_loopback_name_and_port_is_answered(client, host):
    assert client.get("/api/robots", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "[", ""])
def test_another_host_name_is_refused(client, host):
    response = client.get("/api/sessions", headers={"Host": host})
    assert response.status_code == 403 and "host" in response.json()["detail"]


def test_only_the_server_s_own_pages_can_change_anything(client, url, made_up):
    path = f"/api/sessions/{made_up(0.5).id}"
    for origin in ("http://other.test", "null", "http://127.0.0.1:1", f"{url}.other.test"):
        assert client.delete(path, headers={"Origin": origin}).status_code == 403
    assert not client.get(path).json()["deleted"]
    assert client.delete(path, headers={"Origin": url}).json()["deleted"]


def test_only_loopback_goes_without_a_token():
    assert Access.on("127.0.0.1").token is Access.on("::1").token is None
    assert Access.on("127.0.0.1", token=True).token
    tokens = {Access.on(address).token for address in ("0.0.0.0", "::", "192.0.2.1")}
    assert len(tokens) == 3 and all(len(token) >= 32 for token in tokens)


def test_with_a_token_nothing_is_served_without_it(made_up):
    session, access = made_up(0.5), Access.on("0.0.0.0")
    with Feed() as feed, TestClient(create_app(feed, access), "http://lab.test:8000") as client:
        api = f"/api/sessions/{session.id}"
        for path in ("/", "/openapi.json", api, f"{api}/events", f"{api}/files/trials/1.1/metrics.jsonl"):
            for wrong in ({}, {"token": "é"}, {"token": access.token[:-1]}):
                assert client.get(path, params=wrong).status_code == 401
        assert client.delete(api, params={"token": access.token}).status_code == 401
        assert client.get(api, headers={"Authorization": f"Bearer {access.token}"}).status_code == 200

        page = client.get("/", params={"token": access.token, "q": "pole"})
        assert (page.status_code, str(page.url)) == (200, "http://lab.test:8000/?q=pole")
        assert "HttpOnly" in page.history[0].headers["set-cookie"]
        assert client.get(api).status_code == 200
        assert client.delete(api, headers={"Origin": "http://other.test"}).status_code == 403


def test_only_a_session_s_own_artefacts_are_served(client, store, made_up):
    session, other = made_up(0.5), made_up(0.5)
    (private := store.home / "private.json").write_text("{}")
    (session.folder / "link.json").symlink_to(private)
    (session.folder / "linked").symlink_to(other.folder)
    (session.folder / "page.html").write_text("<p>")
    metrics = "trials/1.1/metrics.jsonl"
    assert client.get(f"/api/sessions/{session.id}/files/{metrics}").status_code == 200
    elsewhere = [
        "..%2F..%2Fprivate.json",
        f"..%2F{other.id}/{metrics}",
        private,
        "link.json",
        f"linked/{metrics}",
    ]
    for path in [*elsewhere, "page.html", "trials", "a%00.json", "a" * 5000 + ".json"]:
        for route in ("files", "posters"):
            response = client.get(f"/api/sessions/{session.id}/{route}/{path}")
            assert response.status_code == 404 and "has no artefact" in response.json()["detail"]


def test_a_video_that_reward_code_could_have_written_is_never_decoded(client, made_up):
    session = made_up(0.5)
    video = session.summary().video
    (session.folder / "trials/1.1/video.mp4").write_bytes(video.read_bytes())
    posters = f"/api/sessions/{session.id}/posters"
    assert client.get(f"{posters}/{session.relative(video)}").content.startswith(b"\xff\xd8")
    assert client.get(f"{posters}/trials/1.1/video.mp4").status_code == 404


def test_a_body_over_the_limit_is_refused_before_it_is_sent(url):
    address = urlsplit(url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST {UPLOAD_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_UPLOAD_BYTES + 1}"
        connection.sendall(f"{head}\r\nConnection: close\r\n\r\n".encode())
        answer = connection.makefile().read()
    assert answer.startswith("HTTP/1.1 413") and "200 MB a video" in answer


def test_every_other_body_has_a_limit_too(client):
    assert client.post("/api/sessions", content=b" " * 1_000_001).status_code == 413
    assert client.post("/api/sessions", content=iter([b"{}"])).status_code == 411
    large = client.post(UPLOAD_PATH, data={"request": '{"env": "Ant"}'}, files={"image": bytes(20_100_000)})
    assert large.status_code == 413 and "limit of 20 MB" in large.json()["detail"]


def test_a_port_in_use_is_a_clear_error(url):
    with Feed() as feed, pytest.raises(InputError, match="Give another --host or --port"):
        Server(feed, "127.0.0.1", urlsplit(url).port)
