"""Times the list and a session's page, on the server and in Chromium. Run nothing else meanwhile.

CPU times are given too, as they depend less on what else the machine does.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from typing import Annotated
from urllib.parse import urljoin

import httpx
import psutil
import typer
from playwright.sync_api import Browser, CDPSession, sync_playwright

from p2p.benchmarks.dashboard.filling import Filler
from p2p.envs.catalog import ENV_IDS
from p2p.store.database import Store
from p2p.store.request import Request

SIZES = ((100, 20), (1000, 200))
REQUESTS, VISITS, PATIENCE_SECONDS = 9, 3, 300
TOKEN = secrets.token_hex()
BEARER = {"Authorization": f"Bearer {TOKEN}"}
NAVIGATION = "performance.getEntriesByType('navigation')[0]"
REFRESHED = """async () => {
    const { refresh } = await import("/static/js/live.js");
    const start = performance.now();
    await refresh();
    document.body.offsetHeight;
    return performance.now() - start;
}"""


def fill(home: Path, sessions: int, iterations: int) -> str:
    """Returns the id of the one long session, which is the newest. A full store is reused."""
    with Store(home) as store:
        if len(store.summaries()) < sessions:
            filler, random = Filler(store), Random(0)
            for number in range(len(store.summaries()), sessions - 1):
                request = Request(
                    kind="run", env=random.choice(ENV_IDS), intent=f"run forward, take {number}"
                )
                filler.session(request, [random.uniform(0.6, 1.6)], reports_per_round=1)
            request = Request(kind="run", env=ENV_IDS[1], intent="run forward", model="openai:made-up")
            filler.session(
                request, [random.uniform(0.1, 0.3) + 0.6 * n / iterations for n in range(iterations)]
            )
        return store.find("last")


@contextmanager
def serving(home: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "p2p", "serve", "--port", "0"]
    env = os.environ | {"P2P_HOME": str(home), "P2P_TOKEN": TOKEN}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[-1].partition("/?")[0], psutil.Process(server.pid)
        finally:
            server.terminate()


def on_the_server(client: httpx.Client, server: psutil.Process, path: str) -> str:
    times, cpu = [], [1000 * sum(server.cpu_times()[:2])]
    for _ in range(1 + REQUESTS):
        start = time.perf_counter()
        size = len(client.get(path).raise_for_status().content)
        times.append(1000 * (time.perf_counter() - start))
        cpu.append(1000 * sum(server.cpu_times()[:2]))
    first = f"first {times[0]:.0f} ms (CPU {cpu[1] - cpu[0]:.0f})"
    later = f"then {median(times[1:]):.0f} ms (CPU {(cpu[-1] - cpu[1]) / REQUESTS:.0f})"
    return f"{first}, {later}; {size / 1000:.0f} KB"


def _main_thread_ms(tools: CDPSession) -> float:
    metrics = tools.send("Performance.getMetrics")["metrics"]
    return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def in_the_browser(browser: Browser, url: str) -> str:
    """Each visit starts with an empty cache. The video loads, but does not play."""
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(VISITS):
        with browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce") as context:
            context.set_default_timeout(1000 * PATIENCE_SECONDS)
            context.request.get(urljoin(url, f"/api/robots?token={TOKEN}"))
            page = context.new_page()
            tools = context.new_cdp_session(page)
            tools.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(url)
            if page.locator("term-plot").count():
                page.wait_for_selector("term-plot polyline", state="attached")
                times["plot drawn"].append(page.evaluate("performance.now()"))
            times["usable"].append(page.evaluate(f"{NAVIGATION}.domContentLoadedEventEnd"))
            times["with all pictures"].append(page.evaluate(f"{NAVIGATION}.loadEventEnd"))
            times["CPU to load"].append(spent := _main_thread_ms(tools))
            times["a live update"].append(page.evaluate(REFRESHED))
            times["CPU to update"].append(_main_thread_ms(tools) - spent)
    return ", ".join(f"{name} {median(found):.0f} ms" for name, found in times.items())


def measure(home: Path, sessions: int, iterations: int) -> None:
    session = f"/sessions/{fill(home, sessions, iterations)}"
    pages = {"list": "/", "session": session}
    others = {"search": "/?q=take+7", "lineage": f"{session}?tab=lineage", "calls": f"{session}?tab=calls"}
    print(f"{sessions} sessions, one of {iterations} iterations")
    with (
        serving(home) as (url, server),
        httpx.Client(base_url=url, headers=BEARER, timeout=PATIENCE_SECONDS) as client,
    ):
        client.get("/static/logo.svg")  # waits until it is up
        for name, path in (pages | others).items():
            print(f"  {name}, server: {on_the_server(client, server, path)}", flush=True)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu"]
            )
            for name, path in pages.items():
                print(f"  {name}, browser: {in_the_browser(browser, url + path)}", flush=True)


def main(out: Annotated[Path, typer.Option(help="A folder for the stores. Those in it are reused.")]) -> None:
    for sessions, iterations in SIZES:
        measure(out.resolve() / f"store-{sessions}", sessions, iterations)


if __name__ == "__main__":
    typer.run(main)
