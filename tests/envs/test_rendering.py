import os
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from typing import get_args

import av
import numpy as np
import pytest
from PIL import Image

from p2p.envs.catalog import ENV_IDS
from p2p.envs.shot import ANGLES, FIELD_OF_VIEW, OVER_A_TABLE, SKY, Camera, Overlay, Shot, camera_path
from p2p.envs.trajectory import Episode
from p2p.envs.video import frame_rate, tile
from p2p.scheduler.local.scheduler import LocalScheduler
from p2p.workers.render_client import INSTALL, find_back_end
from tests.envs.helpers import flailing, robot, standing, thrown


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    with LocalScheduler() as scheduler:
        back_end = find_back_end(scheduler)
    if back_end is None:
        pytest.skip(INSTALL)
    folder, env = tmp_path_factory.mktemp("drawn"), os.environ | {"MUJOCO_GL": back_end}
    command = [sys.executable, "-m", "tests.envs.draw", folder]
    subprocess.run(command, env=env, cwd=Path(__file__).parents[2], check=True)
    return folder


@pytest.fixture(scope="module")
def pictures(drawn):
    with np.load(drawn / "pictures.npz") as file:
        return dict(file)


@pytest.mark.parametrize("name", [*ENV_IDS, "leap"])
def test_the_robot_is_visible_and_wholly_in_frame(pictures, name):
    for silhouette in pictures[name]:
        rows, columns = np.nonzero(silhouette)
        assert max(np.ptp(rows), np.ptp(columns)) > 0.12 * len(silhouette)
        assert not silhouette[[0, -1]].any() and not silhouette[:, [0, -1]].any()


def test_each_camera_and_overlay_changes_the_picture(pictures):
    def differ(a, b):
        return np.abs(pictures[f"shot_{a}"].astype(int) - pictures[f"shot_{b}"]).max() > 12

    for a, b in combinations([*ANGLES, *get_args(Overlay), "focus", "zoom"], 2):
        assert differ(a, b), (a, b)
    assert not differ("default", "side") and not differ("policy", "policy_start")


def test_above_the_horizon_is_the_sky(pictures):
    assert pictures["shot_side"][0, -1] == pytest.approx(255 * np.array(SKY), abs=2)


def test_the_video_streams_in_a_browser_and_lasts_as_long_as_the_episode(drawn):
    data = (drawn / "video.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(drawn / "video.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ("h264", "yuv420p")
        frames = list(container.decode(stream))
    assert (frames[0].time, frames[-1].time) == pytest.approx((0, 1))
    assert (frames[0].to_ndarray() != frames[-1].to_ndarray()).any()


@pytest.mark.parametrize(
    ("env_id", "angles"),
    [
        ("Swimmer-v5", ANGLES["top"]),
        ("Reacher-v5", ANGLES["top"]),
        ("Walker2d-v5", ANGLES["side"]),
        ("InvertedPendulum-v5", ANGLES["side"]),
        ("Ant-v5", ANGLES["angled"]),
        ("Pusher-v5", OVER_A_TABLE),
    ],
)
def test_the_default_camera_faces_the_plane_of_motion_even_if_nothing_moves(env_id, angles):
    for trajectory in (flailing(env_id), thrown(env_id, *standing(env_id), 0.05)):
        for shot in (Shot(), Shot(for_policy=True)):
            path = camera_path(trajectory.episode(0), shot)
            assert (path.azimuth, path.elevation) == angles


def leap():
    qpos, qvel = standing("HalfCheetah-v5")
    qvel[:3] = 8, 7, -6
    return thrown("HalfCheetah-v5", qpos, qvel, 1.4)


@pytest.mark.parametrize("name", [*ENV_IDS, "leap"])
def test_a_policy_s_camera_depends_on_its_frame_alone_and_has_every_part_in_view(name):
    ep = (leap() if name == "leap" else flailing(name)).episode(0)
    for camera in get_args(Camera):
        path = camera_path(ep, shot := Shot(camera, for_policy=True))
        for frame in (0, len(ep) // 2, len(ep) - 1):
            alone = camera_path(Episode(ep.robot, {k: v[frame, None] for k, v in ep.arrays.items()}), shot)
            assert (alone.azimuth, alone.elevation, alone.distance) == (
                path.azimuth,
                path.elevation,
                path.distance,
            )
            assert (alone.look_at[0] == path.look_at[frame]).all()
        turn, dip = np.radians([path.azimuth, path.elevation])
        ahead = np.array([np.cos(turn) * np.cos(dip), np.sin(turn) * np.cos(dip), np.sin(dip)])
        right = np.array([np.sin(turn), -np.cos(turn), 0])
        seen = ep.part_pos - (path.look_at - path.distance * ahead)[:, None]
        edge = seen @ ahead * np.tan(np.radians(FIELD_OF_VIEW / 2))
        assert (abs(seen @ np.cross(right, ahead)) < edge).all() and (abs(seen @ right) < edge * 4 / 3).all()


@pytest.mark.parametrize("slowdown", [1, 4])
@pytest.mark.parametrize("env_id", ["Ant-v5", "Hopper-v5", "Humanoid-v5", "Reacher-v5", "Swimmer-v5"])
def test_a_video_frame_is_a_whole_number_of_steps(env_id, slowdown):
    steps = 1 / (frame_rate(robot(env_id).dt, slowdown) * robot(env_id).dt * slowdown)
    assert steps == pytest.approx(max(round(steps), 1))


def test_tiles_go_in_reading_order():
    sheet = tile([Image.new("RGB", (10, 10), (shade, 0, 0)) for shade in (100, 101, 102)], 2)
    assert [sheet.getpixel(place)[0] for place in ((5, 5), (19, 5), (5, 19))] == [100, 101, 102]
