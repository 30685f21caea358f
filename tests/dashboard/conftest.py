"""One server and one browser for all of these tests, over a store of their own."""

import shutil
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import Error, expect, sync_playwright

import p2p
from p2p.console import saved_episodes
from p2p.dashboard.server import Server
from p2p.store.database import Store
from p2p.store.feed import Feed
from p2p.store.request import Request
from p2p.store.session import Session
from tests.console.helpers import be_patient, unpack_balancer
from tests.dashboard.console_helpers import copied_into
from tests.dashboard.filler import Filler

ENV = "InvertedPendulum-v5"
PATIENCE_MS = 90_000
TOKEN = "made-up-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def serving(port=0, token=TOKEN):
    with Feed() as feed:
        server = Server(feed, "127.0.0.1", port, token)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server.url
        finally:
            server.stop()
            thread.join()


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("P2P_HOME", str(tmp_path_factory.mktemp("dashboard")))
        with Store() as store:
            yield store
            for summary in store.summaries():
                if summary.status == "running":  # a test that failed has left its controller
                    p2p.cancel(summary.id)


@pytest.fixture(scope="package")
def made_up(store):
    """Makes a finished session with an iteration for each skill, and returns a writer to its log."""
    filler = Filler(store)

    def make(*skills, intent="keep the pole balanced", **request):
        request = Request(**{"kind": "run", "env": ENV, "intent": intent} | request)
        return Session(store, filler.session(request, list(skills), reports_per_round=2))

    return make


@pytest.fixture(scope="package")
def url(store):
    with serving() as url:
        yield url


@pytest.fixture(scope="package")
def client(url):
    with httpx.Client(base_url=url, headers=BEARER, timeout=PATIENCE_MS / 1000, trust_env=False) as client:
        yield client


@pytest.fixture(scope="package")
def context(url):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        # With reduced motion a video waits for a click, and burns no time meanwhile.
        context = browser.new_context(base_url=url, reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        context.request.get(f"/api/robots?token={TOKEN}")  # signs it in, on every port
        yield context


@pytest.fixture
def page(context):
    """Fails the test if a script throws, or if the page asks anything of another host."""
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: "://127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    if not page.is_closed() and page.url.startswith("http"):
        with suppress(Error):  # it was leaving for another page
            page.evaluate("localStorage.clear()")  # or its drafts would fill the next test's forms
    page.close()
    assert not faults


@pytest.fixture
def session(store, tmp_path, monkeypatch):
    """One that was really trained, for the console."""
    be_patient(monkeypatch)
    return copied_into(store, unpack_balancer(tmp_path / "home"))


@pytest.fixture
def filming(monkeypatch):
    """A saved episode's videos wait for the event to be set, so that its progress can be seen."""
    allowed, film = threading.Event(), saved_episodes.film
    monkeypatch.setattr(saved_episodes, "film", lambda *arguments: allowed.wait() and film(*arguments))
    yield allowed
    allowed.set()
