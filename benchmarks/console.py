"""Times the rollout console on HalfCheetah, in Chromium. Run nothing else meanwhile."""

import os
import shutil
import time
from pathlib import Path
from random import Random
from typing import Annotated

import numpy as np
import psutil
import typer
from playwright.sync_api import Page, expect, sync_playwright

import p2p
from p2p.benchmarks.dashboard.__main__ import PATIENCE_SECONDS, TOKEN, serving

# With `observe`, every step makes the trip to a confined worker.
REWARD = """
def reward(s, p, mem):
    return {"forward": s.com_vel[:, 0], "upright": s.pitch.cos()}

def observe(s, p, mem):
    return {"pitch": s.pitch}
"""
TRAINING_STEPS, STREAM_SECONDS = 20_000, 15
# A key counts as shown at the first paint of a picture of a step that it pushed.
WATCH = """() => {
    Object.assign(window, { shown: [], delays: [], pressed: null });
    addEventListener("keydown", (event) => event.code === "KeyQ" && (pressed = event.timeStamp), true);
    document.querySelector("live-console").addEventListener("shown", ({ detail: { episode } }) => {
        shown.push([performance.now() / 1000, episode.steps * episode.dt]);
        window.pushing = episode.action[0] > 0.5;
        if (pressed === null || !pushing) return;
        const since = pressed;
        pressed = null;
        requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - since)));
    });
}"""


def trained(out: Path) -> str:
    if not (sessions := [session for session in p2p.sessions() if session.status == "trained"]):
        (file := out / "reward.py").write_text(REWARD)
        sessions = [p2p.train(env="HalfCheetah-v5", reward=file, steps=TRAINING_STEPS, cores=1)]
    return sessions[0].id


def cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children(recursive=True)))


def stream(page: Page, server: psutil.Process) -> str:
    before = cpu_seconds(server)
    page.keyboard.press("Space")
    page.wait_for_timeout(1000 * STREAM_SECONDS)
    cores = (cpu_seconds(server) - before) / STREAM_SECONDS
    wall, simulated = np.array(page.evaluate("shown"))[1:].T
    seconds = wall[-1] - wall[0]
    return (
        f"Stream: {(simulated[-1] - simulated[0]) / seconds:.3f} of real time, "
        f"{(len(wall) - 1) / seconds:.1f} pictures a second, "
        f"longest gap {1000 * np.diff(wall).max():.0f} ms; the server and its workers use {cores:.2f} cores"
    )


def key_delays(page: Page, presses: int) -> str:
    random = Random(0)
    page.get_by_label("Absolute").check()
    page.get_by_role("button", name="Intervene").click()
    for count in range(1, presses + 1):
        while page.evaluate("pushing"):
            time.sleep(0.1)
        time.sleep(random.uniform(0.1, 0.15))  # so that presses fall anywhere within a step
        page.keyboard.down("q")
        time.sleep(0.2)
        while page.evaluate("delays.length") < count:
            expect(page.locator(".phase")).to_contain_text("Live")
            time.sleep(0.1)
        page.keyboard.up("q")
        time.sleep(0.1)
    median, high, worst = np.percentile(page.evaluate("delays"), [50, 95, 100])
    return f"Key to frame, ms: median {median:.0f}, 95th percentile {high:.0f}, worst {worst:.0f}"


def main(
    out: Annotated[Path, typer.Option(help="Keeps the session that it trains, for the next run.")],
    presses: Annotated[int, typer.Option(min=1, max=100)] = 40,
) -> None:
    os.environ["P2P_HOME"] = str(out := out.resolve())
    session = trained(out)
    with serving(out) as (url, server), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.goto(f"{url}/sessions/{session}/rollout?token={TOKEN}")
        page.locator(".curtain").wait_for(state="hidden")
        page.get_by_label("Seconds").fill("120")
        page.get_by_role("button", name="New episode").click()
        page.get_by_text("0.00 of 120 s").wait_for()
        page.evaluate(WATCH)
        print(stream(page, server))
        print(key_delays(page, presses))


if __name__ == "__main__":
    typer.run(main)
