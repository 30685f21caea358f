"""The real `lerobot` package loads exports. `make test-lerobot` installs it, and names its interpreter."""

import io
import os
import re
import subprocess
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gymnasium
import httpx
import numpy as np
import pytest

import p2p
from p2p.console import saved_episodes
from p2p.console.clients import FILM_SIZE
from p2p.console.messages import ManualInput
from p2p.envs.shot import Shot
from p2p.envs.trajectory import Trajectory
from tests.console.helpers import ENV, SHOVE, console_context, saved, unpack_balancer
from tests.dashboard.conftest import BEARER, serving
from tests.dashboard.console_helpers import exported

MAIN = "observation.images.main"
NOTE = "Fell over, “as it should not”."


def download(session, out):
    """Unpacks the zip that the Rollout page links to."""
    with serving() as url, httpx.Client(base_url=url, headers=BEARER, timeout=90, trust_env=False) as client:
        client.post(f"/api/sessions/{session.id}/dataset").raise_for_status()
        assert exported(client, session) == "done"
        [link] = re.findall(r'download href="(.+?)"', client.get(f"/sessions/{session.id}/rollout").text)
        zipfile.ZipFile(io.BytesIO(client.get(link).content)).extractall(out.parent)
    out.with_name(f"{session.id}-lerobot").rename(out)


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """What LeRobot read of the page's zip of two episodes, and of a humanoid's evaluation at 66.67 fps."""
    if not (python := os.environ.get("LEROBOT_PYTHON")):
        pytest.skip("LEROBOT_PYTHON is not set")
    folder = tmp_path_factory.mktemp("lerobot")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("P2P_HOME", str(unpack_balancer(folder / "home")))
        with console_context() as ctx:
            nudge = ManualInput(values=[-1])
            saved(ctx, 3, "intervene", SHOVE, 4, "accept", 2, "intervene", nudge, 3, "accept", 8)
            saved(ctx, 5, seed=7)
            saved_episodes.review(ctx.session, 1, False, NOTE)
            stored = ctx.session.episode_folder(1) / "trajectory.npz"
        download(ctx.session, folder / "saved")
        with pytest.MonkeyPatch.context() as blind:
            blind.setenv("MUJOCO_GL", "disable")
            p2p.train(env="Humanoid-v5", reward="stock", steps=1, cores=1, ppo={"n_envs": 32})
        p2p.export("last", format="lerobot", out=folder / "evaluated")
    roots = [folder / "saved", folder / "evaluated"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "cache")}
    subprocess.run([python, "-P", Path(__file__).with_name("load.py"), *roots], env=offline, check=True)
    return {root.name: dict(np.load(root.with_suffix(".npz"))) for root in roots} | {"stored": stored}


@pytest.mark.parametrize(("name", "env_id"), [("saved", ENV), ("evaluated", "Humanoid-v5")])
def test_its_actions_lead_through_its_states_in_gymnasium(loaded, name, env_id):
    data, env = loaded[name], gymnasium.make(env_id).unwrapped
    assert data["index"].tolist() == list(range(len(data["index"])))
    np.testing.assert_allclose(data["timestamp"], data["frame_index"] * env.dt, atol=1e-5)
    np.testing.assert_allclose(data["action_mean"], data["action"].mean(0), atol=1e-5)
    for episode, seed in enumerate(data["episodes/seed"]):
        observation, _ = env.reset(seed=int(seed))
        for row in (rows := np.flatnonzero(data["episode_index"] == episode)):
            np.testing.assert_allclose(data["observation.state"][row], observation, rtol=1e-4, atol=1e-4)
            np.testing.assert_allclose(data["qpos"][row], env.data.qpos, atol=1e-5)
            observation, reward, *_ = env.step(np.atleast_1d(data["action"][row]))
            assert name == "saved" or data["next.reward"][row] == pytest.approx(reward, abs=1e-3)
        assert data["next.done"][rows].tolist() == [False] * (len(rows) - 1) + [True]
    np.testing.assert_array_equal(data["last/action"], data["action"][rows[:2]])
    np.testing.assert_array_equal(data[f"last/{MAIN}"], data[MAIN][rows[:2]])


def test_sources_segments_and_verdicts_arrive(loaded):
    data = loaded["saved"]
    segments = [-1] * 3 + [0] * 4 + [-1] * 2 + [1] * 3 + [-1] * (8 + 5)
    assert data["intervention_segment_index"].tolist() == segments
    assert data["intervention"].tolist() == [index >= 0 for index in segments]
    assert data["control_source"].tolist() == ["human" if index >= 0 else "policy" for index in segments]
    assert (data["action"] == data["policy_action"])[~data["intervention"]].all() and (
        data["action"][3:7] == 3
    ).all()
    assert data["episodes/qc_verdict"].tolist() == ["fail", ""] and data["episodes/qc_note"][0] == NOTE
    assert set(data["task"]) == {"keep the pole balanced for 2 seconds"}
    assert data["next.reward"][0] > data["next.reward"][19]
    assert not loaded["evaluated"]["intervention"].any()


def test_lerobot_s_editing_tools_keep_each_picture_in_its_row_at_a_fractional_rate(loaded):
    data = loaded["evaluated"]
    pictures = data[MAIN][data["episode_index"] == data["episode_index"][-1], :, ::4, ::4]
    nearest = [
        np.square(pictures - edited[:, ::4, ::4]).mean((1, 2, 3)).argmin() for edited in data["edited"]
    ]
    assert nearest == list(range(len(pictures)))


def _draw(trajectory):
    from p2p.envs.catalog import Env

    episode = Trajectory.load(trajectory).episode(0)
    renderer = Env(ENV).renderer(episode, Shot(size=FILM_SIZE, for_policy=True))
    pictures = np.array([renderer.draw(frame) for frame in range(len(episode))])
    renderer.close()
    return pictures


def test_each_picture_shows_the_state_of_its_own_row(loaded, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", os.environ.get("MUJOCO_GL", "egl"))
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # MuJoCo chooses its GL as it is imported
        drawn = fresh.submit(_draw, loaded["stored"]).result() / 255
    decoded = loaded["saved"][MAIN].transpose(0, 2, 3, 1)
    moving = range(4, 14)
    assert [np.square(drawn - decoded[row]).mean((1, 2, 3)).argmin() for row in moving] == list(moving)
