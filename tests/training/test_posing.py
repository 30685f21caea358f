"""Sketches, posed on real robots."""

import re
from importlib.resources import files

import numpy as np
import pytest

from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.readings import fields_of
from p2p.training.posing import pose_sketch


def hopper(time, pitch, thigh=0, leg=0, foot=0, **more):
    joints = {"thigh_joint": thigh, "leg_joint": leg, "foot_joint": foot}
    return {"time": time, "pitch": pitch, "joints": joints, **more}


BACKFLIP = [
    {"time": 0.2},
    hopper(0.55, -25, -10, -60, 40),
    hopper(0.75, -25, foot=-30, air=True),
    hopper(1.1, -180, -30, -110, air=True),
    hopper(1.5, -370, 0, -30, 15),
    hopper(1.8, -380, 0, -55, 35),
    hopper(2.3, -360),
]
ONE_LEG = {"joints": {"right_hip_y": -80, "right_knee": -90}}


def posed(name, sketch, seconds=10):
    motion = pose_sketch(Env.named(name), sketch, seconds)
    return motion, motion.trajectory.episode(0)


def frame(ep, time):
    return round(time / ep.dt)


def test_a_backflip_starts_as_episodes_do_flies_ballistically_and_lands_where_it_left():
    motion, ep = posed("Hopper", BACKFLIP)
    assert (motion.problems, motion.loop) == ([], None)
    assert ep.root_pos[0, 2] == pytest.approx(1.25, abs=0.01)
    assert ep.pitch[-1] == pytest.approx(-2 * np.pi)
    flight = ep.window(0.8, 1.45)
    np.testing.assert_allclose(np.polyfit(flight.time, flight.com_vel, 1)[0], [0, 0, -9.81], atol=0.1)
    assert not flight.contact.any() and ep.window(1.51).touching("foot").all()
    assert ep.part_clearance.min() > -1e-4
    assert abs(ep.pos("foot")[:, 0] - ep.pos("foot")[0, 0])[ep.touching("foot")].max() < 0.05


def test_a_flight_that_the_episode_cuts_short_keeps_its_arc():
    (motion, short), (_, whole) = posed("Hopper", BACKFLIP, 1.0), posed("Hopper", BACKFLIP)
    np.testing.assert_allclose(short.com_pos, whole.window(0, 1).com_pos, atol=1e-5)
    assert "EPISODE_SECONDS" in motion.problems[0]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_any_robot_is_posed_and_a_simulator_can_start_from_any_frame(env_id):
    env = Env(env_id)
    robot = env.describe()
    turn = {axis: 20 for axis in ("roll", "pitch", "yaw") if axis in robot.freedoms}
    motion = pose_sketch(env, [{"time": 1, "joints": {robot.joints[0].name: -0.2}, **turn}], 5)
    ep, sim = motion.trajectory.episode(0), env.open(1)
    assert set(fields_of(robot)) < set(ep.arrays)
    at = frame(ep, 0.7)
    sim.start_from(np.arange(1), ep.arrays["qpos"][at, None], ep.arrays["qvel"][at, None])
    angles = [sim.read(axis)[0] - getattr(ep, axis)[at] for axis in turn]
    np.testing.assert_allclose(angles, 0, atol=1e-4)
    moved = (ep.part_pos[at + 1] - ep.part_pos[at - 1]) / (2 * ep.dt)
    np.testing.assert_allclose(sim.read("part_vel")[0], moved, atol=0.01)


def test_a_loop_adds_up_turns_and_travel_and_later_keyframes_go_on_from_it():
    cycle = [*BACKFLIP[:-1], BACKFLIP[-1] | {"x": -0.5}]
    motion, ep = posed("Hopper", [*cycle, {"time": 2.6, "repeat_from": 0.2, "times": 3}, {"time": 8}])
    assert (motion.loop, motion.problems) == (None, [])
    assert ep.pitch[-1] == pytest.approx(-6 * np.pi)
    assert ep.com_pos[-1, 0] - ep.com_pos[0, 0] == pytest.approx(-1.5, abs=0.01)
    motion, ep = posed("Hopper", [*cycle, {"time": 2.6, "repeat_from": 0.2}], 12)
    assert motion.loop == pytest.approx((0.2, 2.4)) and ep.seconds == pytest.approx(12)
    np.testing.assert_allclose(ep.window(3, 5).joint_pos, ep.window(7.8, 9.8).joint_pos, atol=1e-4)


def test_parts_reach_their_places_in_the_heading_frame_with_the_feet_planted_and_the_weight_over_them():
    places = {"pelvis": (None, None, 0.6), "left_hand": (0.1, 0.65, 1.0)}
    motion, ep = posed("Humanoid", [{"time": 1, "yaw": 90, "on": "feet", "parts": places, "mirror": True}])
    assert motion.problems == []
    under = ep.root_pos[-1] * [1, 1, 0]
    np.testing.assert_allclose(ep.pos("left_hand")[-1] - under, (-0.65, 0.1, 1.0), atol=0.02)
    np.testing.assert_allclose(ep.pos("right_hand")[-1] - under, (0.65, 0.1, 1.0), atol=0.02)
    assert ep.height("pelvis")[-1] == pytest.approx(0.6, abs=0.02)
    assert ep.touching("left_foot")[-1] and ep.touching("right_foot")[-1]
    np.testing.assert_allclose(ep.com_pos[-1, :2], ep.pos("feet")[-1, :2], atol=0.03)
    assert np.linalg.norm((ep.pos("left_foot") - ep.pos("right_foot"))[-1]) == pytest.approx(0.18, abs=0.02)


def test_a_sole_lies_flat_and_a_foot_that_is_left_out_lifts():
    _, ep = posed("Walker2d", [{"time": 1, "on": "left_feet", "joints": {"leg_left_joint": -50}}])
    assert ep.tilt("foot_left")[-1] < 0.02 and ep.touching("foot_left")[-1]
    assert ep.clearance("foot")[-1] > 0.03


def test_a_fixed_arm_reaches_a_place_and_a_lying_robot_gets_up():
    motion, ep = posed("Pusher", [{"time": 2, "parts": {"tip": (0.4, -0.1, -0.2)}}])
    np.testing.assert_allclose(ep.pos("tip")[-1], (0.4, -0.1, -0.2), atol=0.01)
    assert motion.problems == []
    _, ep = posed("HumanoidStandup", [{"time": 2, "pitch": 0, "on": "feet"}])
    assert ep.height("head")[0] < 0.2 < 1.2 < ep.height("head")[-1]


@pytest.mark.parametrize(
    ("name", "sketch", "problem"),
    [
        ("Hopper", [hopper(1, 0, leg=40)], "At 1.00 s: leg_joint is 40°"),
        ("Hopper", [*BACKFLIP[:3], hopper(3, -360)], "flight of 2.2.*11.0 m/s"),
        (
            "Hopper",
            [hopper(0.5, 0, -10, -60, 40), hopper(0.7, 0, air=True), hopper(0.9, 360)],
            "under the floor",
        ),
        ("Humanoid", [{"time": 1, "parts": {"left_hand": (2, 0, 1)}}], "left_hand cannot reach"),
        ("Humanoid", [{"time": 1, **ONE_LEG}], "centre of mass.*left_foot"),
        ("Humanoid", [{"time": 1, "on": "left_foot", "joints": {"left_knee": -120}}], "N·m of left_knee"),
        ("Humanoid", [{"time": 0.03, "joints": {"left_shoulder1": 80}}], "left_shoulder1 moves 80°"),
    ],
)
def test_what_cannot_be_is_said(name, sketch, problem):
    motion, ep = posed(name, sketch)
    assert any(re.search(problem, text) for text in motion.problems), motion.problems
    for joint, angles in zip(ep.robot.joints, ep.joint_pos[1:].T, strict=True):
        assert joint.limits[0] - 0.04 < angles.min() and angles.max() < joint.limits[1] + 0.04
    assert ep.part_clearance.min() > -1e-4


@pytest.mark.parametrize("name", ["Ant", "HalfCheetah", "Hopper", "Humanoid", "Walker2d"])
def test_standing_is_no_problem(name):
    assert posed(name, [{"time": 0.5}, {"time": 1, "on": "feet"}])[0].problems == []


def test_a_one_leg_stand_that_leaves_freedom_is_balanced():
    motion, ep = posed("Humanoid", [{"time": 1, "on": "left_foot", **ONE_LEG}])
    assert motion.problems == []
    np.testing.assert_allclose(ep.com_pos[-1, :2], ep.pos("left_foot")[-1, :2], atol=0.02)


def test_the_manuals_example_has_no_problems():
    names = {}
    exec(files("p2p.reward_templates").joinpath("sketch.md").read_text().split("```")[1][6:], names)
    motion, ep = posed("Humanoid", names["SKETCH"])
    assert motion.problems == [] and ep.yaw[-1] == pytest.approx(np.pi)
