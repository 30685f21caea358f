"""Roll, pitch and yaw keep counting through whole turns."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.envs import rotation
from tests.envs.helpers import standing, thrown

X, Y, Z = np.eye(3)
TURN = 2 * np.pi
headings = st.floats(-3.1, 3.1)
turn_counts = st.sampled_from([-3, -2, -1, 1, 2, 3])


def about(axis, angle):
    quat, matrix = np.zeros(4), np.zeros(9)
    mujoco.mju_axisAngle2Quat(quat, axis / np.linalg.norm(axis), angle)
    mujoco.mju_quat2Mat(matrix, quat)
    return matrix.reshape(3, 3)


def spin(angles, matrix, axis, turns, steps_per_turn=16):
    """The angles and the orientation after steady turns about a world axis."""
    steps = round(abs(turns) * steps_per_turn)
    step = TURN * turns / steps
    for _ in range(steps):
        matrix = about(axis, step) @ matrix
        angles = rotation.unwrap(angles[None], matrix[None], step * axis[None] / np.linalg.norm(axis), 1)[0]
    return angles, matrix


@given(st.floats(-1.5, 1.5), headings, headings)
def test_euler_undoes_yaw_then_roll_then_pitch(roll, pitch, yaw):
    matrix = about(Z, yaw) @ about(X, roll) @ about(Y, pitch)
    assert rotation.euler(matrix[None])[0] == pytest.approx([roll, pitch, yaw], abs=1e-9)


@given(headings, st.integers(0, 2), turn_counts, st.floats(-0.2, 0.2), st.integers(1, 2), st.integers(8, 30))
def test_whole_turns_about_a_crooked_axis_count_on_that_axis_alone(yaw, axis, turns, skew, way, pace):
    start, facing = np.array([0, 0, yaw]), about(Z, yaw)
    crooked = facing @ (np.eye(3)[axis] + skew * np.eye(3)[(axis + way) % 3])
    angles, _ = spin(start, facing, crooked, turns, pace)
    assert angles - start == pytest.approx(TURN * turns * np.eye(3)[axis], abs=1e-6)


@given(st.lists(st.tuples(st.integers(0, 2), turn_counts), max_size=3))
def test_flips_side_flips_and_spins_add_up(moves):
    angles, matrix, expected = np.zeros(3), np.eye(3), np.zeros(3)
    for axis, turns in moves:
        angles, matrix = spin(angles, matrix, np.eye(3)[axis], turns)
        expected[axis] += TURN * turns
    assert angles == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("side", [-1, 1])
def test_spinning_while_lying_on_its_side_is_yaw_and_no_flip(side):
    angles, matrix = np.zeros(3), np.eye(3)
    for axis, turns in ((X, side / 4), (Z, 2), (X, -side / 4)):
        angles, matrix = spin(angles, matrix, axis, turns)
    assert angles == pytest.approx([0, 0, 2 * TURN], abs=1e-6)


def test_roll_does_not_drift_while_it_lies_on_its_side():
    angles, lying = np.array([[TURN / 4, 0, 0]]), about(X, TURN / 4)[None]
    for _ in range(200):  # sampled once a step, a rattle can look like a steady rate
        angles = rotation.unwrap(angles, lying, X[None], 0.05)
    assert angles[0] == pytest.approx([TURN / 4, 0, 0], abs=1e-6)


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"])
def test_pitch_follows_a_planar_robot_through_several_flips(env_id):
    qpos, qvel = (np.tile(values, (2, 1)) for values in standing(env_id))
    qpos[:, 1] += 30
    qvel[:, 2] = -15, 15
    flown = thrown(env_id, qpos, qvel, 1.5).arrays
    assert (np.abs(flown["pitch"][:, -1]) > 2 * TURN).all()
    np.testing.assert_allclose(np.abs(flown["pitch"]), np.abs(flown["qpos"][..., 2]), atol=1e-4)
    assert (flown["pitch"][:, -1] * flown["root_ang_vel"][:, 0, 1] > 0).all()
    assert np.abs([flown["roll"], flown["yaw"]]).max() < 1e-4


def test_the_angles_follow_ant_through_flips_side_flips_and_spins():
    qpos, qvel = (np.tile(values, (6, 1)) for values in standing("Ant-v5"))
    qpos[:, 2] += 30
    qvel[:, 3:6] = 10 * np.concatenate([np.eye(3), -np.eye(3)])
    flown = thrown("Ant-v5", qpos, qvel, 2).arrays
    turned = np.stack([flown[axis][:, -1] for axis in ("roll", "pitch", "yaw")], axis=1)
    np.testing.assert_allclose(turned, np.trapezoid(flown["root_ang_vel"], dx=0.05, axis=1), atol=0.2)
    assert (np.abs(turned).max(1) > 2 * TURN).all()
