import os
import re
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from p2p.dashboard.access import MAX_UPLOAD_BYTES, TOKEN_FILE, UPLOAD_PATH, Access, take_token
from p2p.dashboard.server import API, PAGES, Server
from p2p.errors import InputError
from p2p.store.feed import Feed
from tests.dashboard.conftest import BEARER, TOKEN, serving


@pytest.fixture
def stranger(url):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def new_browser(context):
    with context.browser.new_context() as fresh:
        yield fresh.new_page()


@contextmanager
def command(log, port=0):
    """`p2p serve > log`. Yields the address that it prints."""
    with log.open("w") as out:
        log.chmod(0o644)
        server = subprocess.Popen([sys.executable, "-m", "p2p", "serve", "--port", str(port)], stdout=out)
    try:
        while not (printed := re.search(r"(http\S+)\n", log.read_text())):
            assert server.poll() is None
            time.sleep(0.1)
        yield printed[1]
    finally:
        server.terminate()
        server.wait()


def test_the_printed_address_and_a_signed_in_browser_outlast_a_restart(store, new_browser, tmp_path):
    page, log, referers = new_browser, tmp_path / "log", []
    page.on("request", lambda request: referers.append(request.headers.get("referer", "")))
    with command(log) as address:
        home = address.partition("?")[0]
        assert page.goto(home, timeout=90_000).status == 401
        assert page.goto(address).ok and page.url == home
    [token] = parse_qs(urlsplit(address).query)["token"]
    assert token == (store.home / TOKEN_FILE).read_text().strip() and len(token) >= 32
    assert {stat.S_IMODE(file.stat().st_mode) for file in (log, store.home / TOKEN_FILE)} == {0o600}
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert token not in str([referers, [entry["url"] for entry in history], page.context.cookies()])
    with command(log, urlsplit(address).port) as again:
        assert again == address and page.reload(timeout=90_000).ok


def test_a_browser_stays_signed_in_to_two_dashboards_of_one_host(url, new_browser):
    page, other = new_browser, "an+other/token=&%"
    page.goto(f"{url}/?token={TOKEN}&q=pole")
    assert page.url == f"{url}/?q=pole"
    with serving(token=other) as second:
        assert page.goto(f"{second}/new").status == 401
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).not_to_be_empty()
        page.get_by_label("Token").fill(f" {other} ")
        page.keyboard.press("Enter")
        expect(page).to_have_title(re.compile("New session"))
        assert page.url == f"{second}/new" and page.goto(url).ok and page.goto(second).ok
    with serving(urlsplit(second).port, "changed"):
        assert page.reload().status == 401


def test_a_cookie_holds_only_for_the_user_who_signed_in(stranger):
    access, me = Access(TOKEN), os.geteuid()
    for user, status in ((me, 200), (me + 1, 401), (None, 401)):
        headers = {"Cookie": f"{access.cookie_name}={access.cookie(user)}", "X-Forwarded-For": "192.0.2.1"}
        assert stranger.get("/api/robots", headers=headers).status_code == status
    assert stranger.get("/api/robots", params={"token": access.cookie(me)}).status_code == 401


def test_no_route_answers_without_the_token(stranger, made_up):
    routes = [("GET", "/openapi.json"), ("GET", "/vendor/plotly.min.js"), ("GET", "/static")]
    for prefix, routers in (("/api", API), ("", PAGES)):
        for route in (route for router in routers for route in router.routes):
            routes += [(method, prefix + route.path) for method in getattr(route, "methods", ())]
    session = made_up(0.5)
    assert len(routes) > 50
    for method, path in routes:
        path = re.sub(r"{.*?}", "1", path.replace("{id}", session.id))
        assert stranger.request(method, path).status_code == 401, (method, path)


def test_only_the_whole_token_is_accepted(stranger, made_up):
    api = f"/api/sessions/{made_up(0.5).id}"
    for wrong in ("", "é", TOKEN[:-1], f"{TOKEN}s"):
        assert stranger.get(api, params={"token": wrong}).status_code == 401
        assert (
            stranger.get(api, headers={"Authorization": f"Bearer {wrong}".strip().encode()}).status_code
            == 401
        )
    assert stranger.delete(api, params={"token": TOKEN}).status_code == 401
    assert stranger.get(api, headers={"Authorization": f"bearer {TOKEN}"}).status_code == 200
    assert stranger.get(api, headers={"Host": "other.test"}).status_code == 401
    assert stranger.get(api, headers=BEARER | {"Host": "lab.test:9000"}).status_code == 200
    assert stranger.get(api, headers=BEARER | {"Host": "["}).status_code == 400


def test_the_websocket_needs_the_token_and_the_server_s_own_page(url):
    address = f"{url.replace('http', 'ws')}/api/sessions/none/console"
    for query, headers, origin in (
        ("", {}, url),
        (f"?token={TOKEN}", {}, url),
        ("", BEARER, "http://other.test"),
    ):
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(address + query, additional_headers=headers, origin=origin, proxy=None),
        ):
            pass
    with (
        connect(address, additional_headers=BEARER, proxy=None) as admitted,
        pytest.raises(ConnectionClosed, match="There is no session"),
    ):
        admitted.recv(60)


def test_a_token_from_the_environment_wins_and_is_not_inherited(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_TOKEN", "mine\r\n")
    assert take_token(tmp_path) == "mine" and not (tmp_path / TOKEN_FILE).exists()
    assert "P2P_TOKEN" not in subprocess.check_output(["env"], text=True)
    monkeypatch.setenv("P2P_TOKEN", " ")
    assert len(take_token(tmp_path)) >= 32
    monkeypatch.setenv("P2P_TOKEN", "two wörds")
    with pytest.raises(InputError, match="P2P_TOKEN"):
        take_token(tmp_path)


def test_a_stored_token_is_made_once_and_is_refused_if_others_can_read_it(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        [first] = set(pool.map(take_token, [tmp_path] * 8))
    (file := tmp_path / TOKEN_FILE).write_text("")
    assert take_token(tmp_path) not in ("", first)
    file.write_bytes(b"\xef\xbb\xbfedited\r\n")
    assert take_token(tmp_path) == "edited"
    file.chmod(0o644)
    with pytest.raises(InputError, match="Delete the file"):
        take_token(tmp_path)


def test_only_the_server_s_own_pages_can_change_anything(client, url, made_up):
    path = f"/api/sessions/{made_up(0.5).id}"
    for origin in ("http://other.test", "null", "http://127.0.0.1:1", f"{url}.other.test"):
        assert client.delete(path, headers={"Origin": origin}).status_code == 403
    assert not client.get(path).json()["deleted"]
    assert client.delete(path, headers={"Origin": url}).json()["deleted"]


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
        connection.sendall(f"{head}\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\r\n".encode())
        answer = connection.makefile().read()
    assert answer.startswith("HTTP/1.1 413") and "200 MB a video" in answer


def test_every_other_body_has_a_limit_too(client):
    assert client.post("/api/sessions", content=b" " * 1_000_001).status_code == 413
    assert client.post("/api/sessions", content=iter([b"{}"])).status_code == 411
    large = client.post(UPLOAD_PATH, data={"request": '{"env": "Ant"}'}, files={"image": bytes(20_100_000)})
    assert large.status_code == 413 and "limit of 20 MB" in large.json()["detail"]


def test_a_port_in_use_is_a_clear_error(url):
    with Feed() as feed, pytest.raises(InputError, match="Give another --host or --port"):
        Server(feed, "127.0.0.1", urlsplit(url).port, TOKEN)
