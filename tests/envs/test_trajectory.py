from dataclasses import replace

import numpy as np
import pytest

from p2p.envs import trajectory as module
from p2p.envs.trajectory import Trajectory
from tests.envs.helpers import flailing, robot, simulator


def test_a_trajectory_loads_as_it_was_saved(tmp_path):
    saved = replace(flailing("Ant-v5"), length=np.array([20, 7]))
    saved.save(tmp_path / "t.npz")
    back = Trajectory.load(tmp_path / "t.npz")
    assert back.robot == robot("Ant-v5") and back.seeds.tolist() == [0, 1]
    assert [len(ep) for ep in back.episodes()] == [21, 8]
    np.testing.assert_equal(back.arrays, saved.arrays)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "FORMAT_VERSION", module.FORMAT_VERSION + 1)
        flailing("Reacher-v5").save(tmp_path / "t.npz")
    with pytest.raises(ValueError, match="newer p2p"):
        Trajectory.load(tmp_path / "t.npz")


def test_frame_zero_is_the_reset():
    sim, ep = simulator("HalfCheetah-v5"), flailing("HalfCheetah-v5").episode(1)
    sim.reset(np.arange(1), [1])
    np.testing.assert_array_equal(ep.arrays["qpos"][0], sim.read("qpos")[0])
    assert not ep.action[0].any() and ep.action[1].all()
    np.testing.assert_array_equal(ep.prev_action[1:], ep.action[:-1])


@pytest.mark.parametrize(
    ("window", "first", "last"),
    [((), 0, 1), ((0.2, 0.5), 0.2, 0.5), ((-0.3,), 0.7, 1), ((0.1, -0.1), 0.1, 0.9), ((-5, 5), 0, 1)],
)
def test_a_window_includes_both_ends_and_counts_negative_times_from_the_end(window, first, last):
    ep = flailing("HalfCheetah-v5").episode(0).window(*window)
    assert (ep.time[0], ep.time[-1], ep.seconds) == pytest.approx((first, last, last - first))


def test_an_episode_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        flailing("HalfCheetah-v5").episode(0).root_pos[0] = 0
