"""What the description says of a robot is true of it."""

import json
import re

import numpy as np
import pytest

from p2p.envs.catalog import ENV_IDS
from p2p.envs.robot import Robot
from p2p.envs.skeleton import twin_joints, twin_parts
from p2p.envs.words import describe
from tests.envs.helpers import flailing, loaded, posed, robot, simulator, standing, state_of, turned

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


@pytest.mark.parametrize("env_id", ["Ant-v5", "Humanoid-v5", "HumanoidStandup-v5", "Walker2d-v5"])
def test_paired_joints_with_their_signs_pose_the_mirror_image(env_id):
    described, sim = robot(env_id), simulator(env_id)
    twins, parts = twin_joints(described), twin_parts(described)
    home = np.array([joint.home for joint in described.joints])
    move = np.random.default_rng(0).uniform(-0.3, 0.3, len(home))
    mirrored = [twins[column][1] * move[twins[column][0]] for column in range(len(home))]
    qpos = sim.qpos_of(np.zeros((2, 3)), np.zeros((2, 3)), home + np.array([move, mirrored]))
    s = state_of(posed(env_id, qpos))
    assert set(described.feet) == {parts[foot] for foot in described.feet if parts[foot] != foot}
    for name, twin in parts.items():
        np.testing.assert_allclose(s.pos(name)[0].numpy() * [1, -1, 1], s.pos(twin)[1], atol=0.01)


def test_a_joint_is_said_to_swing_its_limb_the_way_that_it_does():
    described, sim = robot("Humanoid-v5"), simulator("Humanoid-v5")
    ways = {
        "forward": (0, 1),
        "back": (0, -1),
        "left": (1, 1),
        "right": (1, -1),
        "up": (2, 1),
        "down": (2, -1),
    }
    said = re.findall(r"  (\w+): hinge.* \+ swings (\w+) (\w+)", describe(described))
    assert len(said) > 10
    for joint, part, way in said:
        angles = np.array([[each.home for each in described.joints]] * 2)
        angles[1, described.joint_index(joint)] += 0.05
        s = state_of(posed("Humanoid-v5", sim.qpos_of(np.zeros((2, 3)), np.zeros((2, 3)), angles)))
        assert (s.pos(part)[1] - s.pos(part)[0])[ways[way][0]] * ways[way][1] > 0.005


def test_parts_have_their_sizes_and_a_description_stored_without_them_loads():
    described = robot("Hopper-v5")
    foot = described.parts[-1]
    np.testing.assert_allclose(
        sorted([foot.ends[:3], foot.ends[3:]]), [(-0.13, 0, 0.06), (0.26, 0, 0.06)], atol=1e-3
    )
    assert foot.thickness == 0.12
    stored = json.loads(described.to_json())
    del stored["gravity"]
    for part in stored["parts"]:
        del part["ends"], part["thickness"]
    assert "foot" in describe(Robot.from_json(json.dumps(stored)))
