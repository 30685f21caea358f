import numpy as np
import pytest

from p2p.clips.formats import read_clip
from p2p.clips.recording import BadClip
from p2p.clips.retarget import retarget
from p2p.envs.clip import clip_of
from tests.clips.conftest import poser_of, with_clip
from tests.clips.people import SPEED, STRIDE_SECONDS, bvh

HUMANOID = "Humanoid-v5"


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    (folder / "walk.bvh").write_text(bvh())
    return with_clip(HUMANOID, folder / "walk.bvh", folder).describe()


def test_the_robot_walks_forward_on_the_floor_with_the_same_arm_out(walker):
    clip = clip_of(walker, False)
    left, right = (clip.parts[:, walker.index(f"{side}_hand")[0]].mean(0) for side in ("left", "right"))
    assert left[1] > 0.5 and left[2] > right[2] + 0.25
    travel = clip.com[-1] - clip.com[0]
    assert travel[0] == pytest.approx(SPEED * clip.seconds, rel=0.2) and abs(travel[1]) < 0.15
    assert np.abs(np.median(clip.clearance.min(1))) < 0.02 and walker.clip.low > 0.9
    feet = clip.parts[:, walker.index("left_foot", "right_foot"), 0]
    assert (feet[:, 0] - feet[:, 1])[round(STRIDE_SECONDS / 4 / clip.dt)] > 0.3


@pytest.mark.parametrize(
    "way",
    [
        {"order": "XYZ", "unit": 1.0, "z_up": True, "heading": 2.5},
        {"order": "YZX", "unit": 39.4, "twists": 1, "fingers": 4, "sides": (-1, 1)},
        {"positions": True, "crooked": True, "heading": -1.0},
    ],
)
def test_another_skeleton_gives_the_same_motion(walker, saved, tmp_path, way):
    other = with_clip(HUMANOID, saved(bvh(**way)), tmp_path).describe()
    usual, clip = clip_of(walker, False), clip_of(other, False)
    assert np.abs(clip.parts - usual.parts).max() < 0.03
    assert np.abs(clip.com - usual.com).max() < 0.03


def test_a_calibration_pose_is_left_out(saved):
    plain, posed = (read_clip(saved(bvh(crooked=True, posed=posed))) for posed in (False, True))
    assert np.allclose(posed.skeleton, plain.skeleton[1:]) and posed.notes and not plain.notes


def test_its_cycle_is_whole_strides_and_repeats_without_a_jump(walker):
    cycle = clip_of(walker, True)
    strides = cycle.seconds / STRIDE_SECONDS
    assert strides == pytest.approx(round(strides), abs=0.05)
    times = np.arange(0, 3 * cycle.seconds, cycle.dt)
    assert np.abs(np.diff(cycle.at("parts", times), axis=0)).max() < 0.1
    assert cycle.at("com", times)[-1, 0] == pytest.approx(SPEED * times[-1], rel=0.2)


def test_the_cycle_of_a_gesture_is_not_the_pause_after_it(tmp_path):
    times = np.arange(0, 4, 0.02)[:, None]
    arm = (1 - np.cos(2 * np.pi * times.clip(max=1))) * [0.5, -0.5]
    np.savez(file := tmp_path / "wave.npz", qpos=np.hstack([arm, 0 * arm]), dt=0.02)
    assert np.ptp(clip_of(with_clip("Reacher-v5", file, tmp_path).describe(), True).pose[:, 3]) > 0.9


def test_a_clip_of_hops_is_entered_on_the_floor(tmp_path):
    phase = (np.arange(0, 3, 0.02) / 0.6 + 0.3) % 1
    qpos = np.zeros((len(phase), 6))
    qpos[:, 0], qpos[:, 1] = np.arange(len(phase)) * 0.02, 1.21 + 0.3 * np.sin(2 * np.pi * phase).clip(min=0)
    np.savez(file := tmp_path / "hops.npz", qpos=qpos, dt=0.02)
    robot = with_clip("Hopper-v5", file, tmp_path).describe()
    assert "begins in the air" in robot.clip.notes[0]
    assert all(clip_of(robot, loop).clearance[0].min() < 0.05 for loop in (False, True))


def test_a_planar_robot_goes_along_its_line_whichever_way_the_person_faces(saved):
    _, poses, shift = retarget(read_clip(saved(bvh(heading=2.0))), poser_of("Walker2d-v5"))
    assert shift[-1, 0] - shift[0, 0] > 1.5 and not shift[:, 1].any() and not poses[:, [0, 2]].any()


def test_a_robot_or_a_skeleton_that_is_no_biped_is_refused(saved):
    with pytest.raises(BadClip, match="Ant-v5 does not stand on two legs"):
        retarget(read_clip(saved(bvh())), poser_of("Ant-v5"))
    with pytest.raises(BadClip, match="two legs and two arms"):
        retarget(read_clip(saved(bvh(sides=(1,)))), poser_of(HUMANOID))
