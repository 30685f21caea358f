"""format-3.tar.xz holds all that format 3 added: a sweep, a saved episode, and a person's own robot."""

import pyarrow.parquet as pq
import pytest

import p2p
from p2p import sweeps
from tests.console.helpers import unpack_balancer


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(unpack_balancer(tmp_path / "home", 3)))


def test_its_sweep_opens_and_leads_to_a_session_that_exports(tmp_path):
    sweep = sweeps.show("last")
    assert (sweep.status, [case.outcome for case in sweep.cases]) == (
        "finished",
        ["unchecked_pass", "refused"],
    )
    session = p2p.show(sweep.cases[0].session)
    assert session.passed and session.video.is_file()
    [bundle] = p2p.export(session.id, format="evidence", out=tmp_path / "evidence.zip")
    assert "failed" not in {check.status for check in p2p.verify(bundle).checks}


def test_its_saved_episode_keeps_its_verdict_and_who_was_in_control(tmp_path):
    [session] = [session for session in p2p.sessions() if session.saved_episodes]
    [episode] = session.saved_episodes
    assert (episode.takeovers, episode.passed, episode.note) == (1, False, "It topples.")
    p2p.export(session.id, format="lerobot", out=tmp_path / "dataset", episodes="saved")
    frames = pq.read_table(tmp_path / "dataset/data/chunk-000/file-000.parquet")
    assert frames["intervention"].to_pylist() == [False] * 10 + [True] * 10 + [False] * 30


def test_its_paused_session_goes_on_with_its_own_copy_of_the_robot(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    [paused] = [session for session in p2p.sessions() if session.status == "paused"]
    resumed = p2p.resume(paused.id, steps=paused.env_steps + 4000)
    assert resumed.env.endswith("cart.xml") and resumed.score is not None
