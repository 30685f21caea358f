"""Each term means what its docstring tells the author of a reward."""

import inspect
import math

import numpy as np
import pytest
import torch

from p2p.reward_templates import terms
from p2p.reward_templates.memory import Memory
from tests.envs.scripted import Script

CHEETAH, ANT = "HalfCheetah-v5", "Ant-v5"


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def over_time(script, term):
    """The term on one environment that goes through the script's rows."""
    mem = Memory(1)
    return torch.cat([term(script.state([row]), mem) for row in range(len(script.time))])


def test_every_term_is_explained_to_the_model_that_may_use_it():
    for name, function in inspect.getmembers(terms, inspect.isfunction):
        assert name.startswith("_") or function.__doc__, name


def test_shapes_peak_at_their_targets():
    close(terms.near(torch.tensor([2, 1.5, 2.5, 3.5]), 2, 0.5), [1, 0.5, 0.5, 0.1])
    close(terms.toward(torch.tensor([9, 0, -1, -2, -3]), -2), [-1, 0, 0.5, 1, 0.5])
    close(terms.rotated(torch.tensor([9, 1, -2, -5, -8]), 1, -5), [-1, 0, 0.5, 1, 0.5])


def test_consecutive_stages_share_no_step_and_skip_none():
    s = Script(CHEETAH, 20).state()
    assert terms.during(s, 0.15, 0.35).nonzero().flatten().tolist() == [3, 4, 5, 6]
    assert (terms.during(s, 0, 0.35) ^ terms.during(s, 0.35)).all()


def test_progress_cannot_be_farmed_by_going_back_and_forth():
    script = Script(CHEETAH, 6)
    script.pitch[:] = 1, 3, 0, 3, 4, 2
    close(over_time(script, lambda s, mem: terms.gain(mem, "x", s.pitch)), [0, 2, 0, 0, 1, 0])
    close(over_time(script, lambda s, mem: terms.best(mem, "x", s.pitch)), [1, 3, 3, 3, 4, 4])
    close(over_time(script, lambda s, mem: terms.since(s, mem, "x", s.pitch, 0.15)), [0, 0, 0, 0, 1, -1])


def test_motion_is_given_in_the_world_or_as_the_robot_faces():
    script = Script(ANT, 2)
    script.com_vel[:], script.root_ang_vel[:], script.yaw[:] = (3, 4, 9), (1, 2, 9), math.pi / 2
    script.com_pos[1, :2] += 3, 4
    script.roll[:], script.pitch[:] = 0.1, -0.2
    s = script.state([0])
    close([terms.speed(s, way)[0] for way in ("forward", "left", "backward", "right")], [3, 4, -3, -4])
    close([terms.speed(s, way, own_heading=True)[0] for way in ("forward", "left")], [4, -3])
    close(terms.drift(s), [5])
    close(terms.own_frame(s), [[math.sin(0.1), math.sin(-0.2), 4, -3, 2, -1]])
    close(over_time(script, lambda s, mem: terms.displacement(s, mem)), [[0, 0], [4, -3]])


def test_posture_terms_are_one_when_standing_and_half_at_their_width():
    script = Script(ANT, 2)
    script.part_tilt[1], script.part_vel[1, :, 1] = 0.3, 0.3
    script.joint_pos[1] += 0.3
    script.root_pos[1, 2] /= 2
    script.com_pos[1, 1] += 0.25 * script.robot.standing_height
    s = script.state()
    for values in (
        terms.upright(s),
        terms.still(s),
        terms.home_pose(s),
        terms.height(s),
        terms.over(s, "feet"),
    ):
        close(values, [1, 0.5])


def test_falling_is_leaning_sinking_or_lying():
    script = Script(CHEETAH, 5)
    script.part_tilt[1], script.part_tilt[2], script.root_pos[3, 2] = math.pi / 2, math.pi, 0.3
    script.contact[4, script.column("torso")] = True
    assert terms.fallen(script.state()).tolist() == [False, True, True, True, True]
    close(terms.inverted(script.state()), [0, 0, 1, 0, 0])


def test_a_leap_keeps_its_best_and_pays_nothing_for_a_tuck_or_out_of_its_time():
    script = Script(CHEETAH, 7).fly(0, 1, 0.4).fly(3, 4, 0.2).fly(4, 5, 0.8)
    script.part_clearance[1] += 0.4
    script.com_vel[2, 2] = math.sqrt(2 * 9.81 * 0.4)
    close(over_time(script, lambda s, mem: terms.leap(s, mem, 0.4, 0.05, 0.25)), [0, 0, 0.4, 0.7, 1, 1, 1])
    close(terms.airborne(script.state()), [1, 0, 0, 1, 1, 0, 0])


def test_distance_is_between_centres():
    script = Script("Reacher-v5", 1)
    script.part_pos[:, script.column("target")] = script.part_pos[:, script.column("tip")] + [0.3, 0.4, 0]
    close(terms.distance(script.state(), "tip", "target"), [0.5])


@pytest.mark.parametrize(
    ("env_id", "first"),
    [(ANT, ["front_left_foot", "back_right_foot"]), (CHEETAH, ["ffoot"]), ("Walker2d-v5", ["foot_left"])],
)
def test_feet_take_turns_by_the_clock(env_id, first):
    script = Script(env_id, 2)
    script.time[:] = 0.5, 1.5
    script.part_clearance[:] = 0
    script.part_clearance[:, script.robot.index(*first)] = 0.1
    close(terms.clock(script.state(), 2), [[1, 0], [-1, 0]])
    close(terms.stepping(script.state(), 2, 0.1), [1, 0.2])
    close(terms.lifting(script.state(), 2, 0.1), [1, -1])


@pytest.mark.parametrize("stride", [0.4, -0.4])
def test_the_left_foot_moves_the_way_of_travel_while_it_is_lifted(stride):
    script = Script("Walker2d-v5", 3)
    script.time[:] = 0, 0.5, 1
    script.part_pos[:, script.column("foot_left"), 0] += [-stride, 0, stride]
    close(terms.striding(script.state(), 2, stride), [1, 1, 1])
    close(terms.striding(script.state(), 2, -stride), [1 / 17, 1, 1 / 17])
    close(terms.misstep(script.state(), 2, -stride), [2, 0, 2])


def test_a_biped_is_balanced_with_its_feet_under_where_it_is_falling():
    script = Script("Humanoid-v5", 3)
    script.part_pos[:, script.robot.index("feet"), :2] = script.com_pos[:, None, :2]
    script.com_vel[1:, 1], script.yaw[2] = 0.665, math.pi / 2  # 0.2 m in 0.3 s
    s = script.state()
    close(terms.balanced(s), [1, 0.5, 0.5])
    close(terms.balanced(s, left=0.665), [0.5, 1, 1])
    close(terms.balanced(s, forward=0.665, own_heading=True), [0.5, 1 / 3, 1])
    close(terms.footing(s)[:, [0, 1, 3, 4]], 0)
    assert (terms.footing(s)[:, [2, 5]] < -0.5).all()


def test_a_harness_pulls_the_body_back_over_its_feet_and_never_lifts_it():
    script = Script("Humanoid-v5", 3)
    script.part_pos[:, script.robot.index("feet"), :2] = script.com_pos[:, None, :2]
    script.com_pos[1, 0] += 0.1
    script.com_vel[2, 1] = 0.5
    assert terms.harness(script.state()).sign().tolist() == [[0, 0, 0], [-1, 0, 0], [0, -1, 0]]
    assert terms.harness(script.state(), left=0.5)[:, 1].sign().tolist() == [1, 1, 0]


def test_a_landing_is_the_push_that_stops_a_fall_not_the_one_that_starts_a_jump():
    script = Script(CHEETAH, 5)
    script.com_vel[:, 2] = np.array([0, 6, -3, -1, 0]) * 9.81 * script.robot.dt
    close(over_time(script, lambda s, mem: terms.landing(s, mem)), [0, 0, 0, 3, 2])


def test_costs_are_shares_of_the_robots_own_limits_and_weight():
    script = Script("Humanoid-v5", 2)
    script.action[:], script.prev_action[0] = [[-0.4], [0.2]], -0.4
    script.contact_force[:, script.column("left_foot")] = script.robot.mass * 9.81 * np.array([1, 5])
    s = script.state()
    close([terms.effort(s), terms.jerk(s), terms.impact(s)], [[1, 0.25], [0, 0.25], [0, 3]])
