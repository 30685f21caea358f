"""What the description says of a robot is true of it."""

import numpy as np
import pytest

from p2p.envs.catalog import ENV_IDS
from p2p.envs.robot import Robot, describe
from tests.envs.helpers import flailing, loaded, posed, robot, standing, state_of, turned

FEET = {
    "Ant-v5": {"front_left_foot", "front_right_foot", "back_left_foot", "back_right_foot"},
    "HalfCheetah-v5": {"bfoot", "ffoot"},
    "Hopper-v5": {"foot"},
    "Humanoid-v5": {"left_foot", "right_foot"},
    "HumanoidStandup-v5": {"left_foot", "right_foot"},
    "Walker2d-v5": {"foot", "foot_left"},
}


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_the_feet_are_found(env_id):
    assert set(robot(env_id).feet) == FEET.get(env_id, set())


@pytest.mark.parametrize("env_id", FEET)
def test_it_stands_level_on_its_feet_at_its_standing_height(env_id):
    s = state_of(posed(env_id, standing(env_id)[0]))
    assert float(s.root_pos[0, 2]) == pytest.approx(s.robot.standing_height, abs=1e-3)
    assert abs(s.clearance("feet")) < 1e-5 < s.clearance("non_feet")
    assert s.root_quat[0].tolist() == pytest.approx([1, 0, 0, 0], abs=1e-6)
    assert max(s.roll.abs(), s.pitch.abs(), s.yaw.abs(), s.tilt("whole_body")) < 1e-3
    np.testing.assert_allclose(s.part_pos[0], [part.home for part in s.robot.parts], atol=1e-3)


@pytest.mark.parametrize(
    ("env_id", "role", "parts"),
    [
        ("Ant-v5", "left_feet", {"front_left_foot", "back_left_foot"}),
        ("HalfCheetah-v5", "front_feet", {"ffoot"}),
        ("HalfCheetah-v5", "head", {"head"}),
        ("Walker2d-v5", "left_feet", {"foot_left"}),
        ("Humanoid-v5", "hands", {"left_hand", "right_hand"}),
        ("HumanoidStandup-v5", "right_feet", {"right_foot"}),
        ("InvertedDoublePendulum-v5", "poles", {"pole", "pole2"}),
        ("Pusher-v5", "load", {"object"}),
        ("Reacher-v5", "whole_body", {"body0", "body1", "fingertip"}),
    ],
)
def test_roles_name_the_right_parts(env_id, role, parts):
    assert set(robot(env_id).roles[role]) == parts


def test_ants_feet_are_named_for_where_they_are():
    for part in robot("Ant-v5").parts:
        if part.name in FEET["Ant-v5"]:
            assert (part.home[0] > 0, part.home[1] > 0) == ("front" in part.name, "left" in part.name)


@pytest.mark.parametrize(
    ("env_id", "front", "back"),
    [
        ("Ant-v5", "front_feet", "back_feet"),
        ("Humanoid-v5", "hands", "torso"),
        ("HumanoidStandup-v5", "hands", "torso"),
    ],
)
def test_the_signs_in_the_description_hold_when_a_free_robot_is_posed(env_id, front, back):
    text = describe(robot(env_id))
    s = state_of(posed(env_id, [standing(env_id)[0], *(turned(env_id, axis, 0.3) for axis in np.eye(3))]))
    nose, left = s.pos(front) - s.pos(back), s.pos("left_feet") - s.pos("right_feet")
    angles = np.stack([s.roll, s.pitch, s.yaw], axis=1)
    np.testing.assert_allclose(angles[1:], 0.3 * np.eye(3), atol=1e-5)
    assert nose[0, 0] > 0 and left[0, 1] > 0
    assert "roll: positive lifts the left side" in text and left[1, 2] > left[0, 2]
    assert "pitch: positive tips the nose down" in text and nose[2, 2] < nose[0, 2]
    assert "yaw: positive is a left turn" in text and nose[3, 1] > nose[0, 1]


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"])
def test_a_planar_robot_leans_back_at_negative_pitch(env_id):
    qpos = np.tile(standing(env_id)[0], (3, 1))
    qpos[:, 2] = 0, -0.3, 0.3
    s = state_of(posed(env_id, qpos))
    lean = (s.pos("torso") - s.pos("feet"))[:, 0]
    assert ((lean[1:] - lean[0]) * s.pitch[1:] > 0).all()
    assert "A backflip takes pitch from 0 to -2π" in describe(s.robot) and "yaw:" not in describe(s.robot)


def test_swimmers_yaw_is_a_left_turn():
    qpos = standing("Swimmer-v5")[0]
    qpos[2] = 0.3
    s = state_of(posed("Swimmer-v5", qpos))
    assert float(s.yaw) == pytest.approx(0.3) and s.pos("torso")[0, 1] > s.pos("back")[0, 1]
    assert s.robot.swims and s.robot.freedoms == ("x", "y", "yaw")


def test_humanoid_standup_starts_on_its_back():
    ep = flailing("HumanoidStandup-v5").episode(0)
    assert ep.pitch[0] == pytest.approx(-np.pi / 2, abs=0.1)
    assert "lying on the floor" in describe(ep.robot)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_the_description_is_complete_and_survives_json(env_id):
    described, space = robot(env_id), loaded(env_id).env.action_space
    assert Robot.from_json(described.to_json()) == described
    assert len({part.name for part in described.parts}) == len(described.parts)
    assert all(f"  {item.name}: " in describe(described) for item in (*described.parts, *described.joints))
    np.testing.assert_allclose([(a.low, a.high) for a in described.actuators], np.c_[space.low, space.high])
