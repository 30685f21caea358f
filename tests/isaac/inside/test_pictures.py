"""In Isaac Lab's interpreter: its renderer, under the judge's camera tools."""

from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from p2p.envs.catalog import Env
from p2p.envs.isaac.render import Pinhole
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.shot import Camera, Shot, camera_path
from p2p.envs.simulator import RobotNotVisible
from p2p.workers import render

ANT, CRATE, SIZE = Env("Isaac-Ant"), Env("Own-Crate-v0"), (160, 120)


def recorded(env, seconds=0.3):
    sim = env.open(4)
    return roll_out(sim, do_nothing(sim.robot), range(4), seconds)


@pytest.fixture(scope="module")
def standing():
    return recorded(ANT).episode(3)


def draw(ep, frame=-1, **shot):
    return ANT.renderer(ep, Shot(size=SIZE, **shot)).draw(frame % len(ep)).astype(int)


def orange(picture):
    return picture[..., 0] > picture[..., 2] + 30


@pytest.mark.parametrize("camera", get_args(Camera))
def test_every_camera_shows_each_part_where_the_state_has_it(standing, camera):
    seen = orange(draw(standing, camera=camera))
    lens = Pinhole(camera_path(standing, Shot(camera, size=SIZE)), len(standing) - 1, SIZE)
    assert 0.01 < seen.mean() < 0.3
    assert all(seen[int(y), int(x)] for x, y in lens.pixels(standing.part_pos[-1]))


def test_zooming_and_following_a_part_bring_it_closer(standing):
    assert orange(draw(standing, zoom=2.0)).mean() > 2.5 * orange(draw(standing)).mean()
    assert orange(draw(standing, focus="left_back_foot"))[60, 80]


@pytest.mark.parametrize("overlay", ["facing", "trail", "metres", "contacts"])
def test_each_overlay_draws(standing, overlay):
    assert (draw(standing, overlays=(overlay,)) != draw(standing)).any()


def job(folder, env, trajectory, **shot):
    trajectory.save(folder / "t.npz")
    takes = [{"trajectory": folder / "t.npz", "episode": 0, "title": ""}]
    spec = {"env": vars(env), "takes": takes, "shot": {"size": SIZE, **shot}, "stills": [0.0, 0.1]}
    return SimpleNamespace(folder=folder, spec=spec)


def test_a_robot_with_nothing_to_show_is_detected_and_drawn_again_by_its_collision_shapes(tmp_path):
    trajectory = recorded(CRATE)
    with pytest.raises(RobotNotVisible):
        CRATE.renderer(trajectory.episode(0), Shot(size=SIZE)).draw(0)
    [sheet] = render.main(job(tmp_path, CRATE, trajectory))["files"]
    assert orange(np.asarray(Image.open(tmp_path / sheet)).astype(int)).sum() > 40


def test_a_robot_that_no_view_shows_leaves_no_picture(tmp_path):
    trajectory = recorded(ANT)
    trajectory.arrays["qpos"][:, 4:, 2] = -5  # it has fallen through the floor
    with pytest.raises(RobotNotVisible, match="did not show it either"):
        render.main(job(tmp_path, ANT, trajectory))
    assert not list(tmp_path.glob("*.jpg"))
