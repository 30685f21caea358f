"""format-N.tar.xz is a store written by the release that had format N: one passed session of `p2p run`."""

import sqlite3

import numpy as np
import pytest

import p2p
from p2p.console import saved_episodes
from p2p.envs.readings import FIELDS
from p2p.envs.trajectory import Trajectory
from p2p.loop.prescreen import misranking
from p2p.store.database import FORMAT_VERSION, Store
from p2p.workers.replay import step_rewards
from tests.console.helpers import SHOVE, STEPS, act, begun, console_context, measured, run_of, unpack_balancer

READS_EVERY_FIELD = f"""
def reward(s, p, mem):
    every = sum(getattr(s, name).reshape(s.num_envs, -1).float().sum(1) for name in {list(FIELDS)})
    return {{"upright": SIGN * s.joint("hinge").cos(), "every": 0 * every}}
"""
UPRIGHT, FALLEN = (READS_EVERY_FIELD.replace("SIGN", sign) for sign in ("1", "-1"))


@pytest.fixture(params=[1, 2], autouse=True)
def earlier_store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(unpack_balancer(tmp_path, request.param)))


def test_an_earlier_store_opens_whole_and_its_session_can_be_steered(tmp_path):
    [listed] = p2p.sessions()
    assert listed == p2p.show(listed.id)
    assert listed.passed and listed.video.is_file() and listed.env_steps == 68_336
    assert p2p.export(listed.id, format="onnx", out=tmp_path / "policy.onnx")[0].stat().st_size
    assert sqlite3.connect(tmp_path / "store.sqlite").execute("PRAGMA user_version").fetchone() == (
        FORMAT_VERSION,
    )

    with Store() as store:
        criteria = store.history(listed.id).criteria
    longer = p2p.edit_criteria(listed.id, criteria.model_copy(update={"seconds": 3.0}))
    assert longer.verdict.episodes == 32 and longer.env_steps > listed.env_steps


def test_its_trajectories_are_replayed_and_pre_screened_and_its_policy_drives_the_console(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with console_context() as ctx:
        session, history = ctx.session, ctx.session.history
        paths = [session.trajectory(id) for id in history.evaluations]
        for path, paid in zip(paths, step_rewards(ctx.jobs, UPRIGHT, paths), strict=True):
            hinge = Trajectory.load(path).episode(0).joint("hinge")
            np.testing.assert_allclose(paid.terms["upright"][0], np.cos(hinge[1:]), atol=1e-6)
        assert "pays more for a worse policy" in misranking(run_of(ctx), FALLEN)

        best = Trajectory.load(session.trajectory(history.best.evaluation))
        driven = act(begun(ctx, seed=int(best.seeds[0])), STEPS).episode.recording
        np.testing.assert_allclose(driven.column("qpos"), best.arrays["qpos"][0], atol=1e-4)

        toppled = measured(ctx, 10, "intervene", SHOVE, 10, "accept", STEPS - 20, passed=False)
        assert not toppled.measured.gaps and not toppled.judged(1).passed
        assert len(saved_episodes.timeline(session.episode_folder(toppled.number)).terms["effort"]) == STEPS
        assert "Worse: saved episode 1" in misranking(run_of(ctx), FALLEN)
        assert misranking(run_of(ctx), UPRIGHT) is None
