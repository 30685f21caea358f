"""Every library measure on episodes whose truth is known. HalfCheetah and Ant take 20 steps a second."""

import numpy as np
import pytest
from pytest import approx

from p2p.judges import events
from p2p.judges.measures import LIBRARY, exploits, flight, gait, imitation, manipulation, motion, posture
from tests.envs.helpers import flailing, standing, thrown
from tests.envs.scripted import Script

CHEETAH, ANT = "HalfCheetah-v5", "Ant-v5"


def launched(forward=0.0, up=0.0, spin=0.0, seconds=2.0, lift=-0.005, pitch=0.0):
    """A limp HalfCheetah, really simulated. By default its feet press on the floor as it leaves."""
    qpos, qvel = standing(CHEETAH)
    qpos[1:3] += lift, pitch
    qvel[:3] = forward, up, spin
    ep = thrown(CHEETAH, qpos, qvel, seconds).episode(0)
    ep.arrays["contact"][0, ep.robot.index("feet")] = lift < 0  # feet that already rise feel no force
    return ep


def turning(degrees, flights, env_id=CHEETAH, axis="pitch"):
    """Passes through these angles, one each half second, and flies in the given spans of frames."""
    script = Script(env_id, 10 * len(degrees) - 9)
    getattr(script, axis)[:] = np.radians(np.interp(script.time, np.arange(len(degrees)) / 2, degrees))
    for first, stop in flights:
        script.fly(first, stop)
    return script.episode()


def test_every_measure_has_a_unit_and_a_description_for_the_prompt():
    assert [
        name for name, measure in LIBRARY.items() if not (measure.function.__doc__ and measure.unit)
    ] == []


def test_a_thrown_robot_flies_as_a_projectile_does():
    ep = launched(forward=-2, up=4, seconds=1.0)
    assert flight.jump_height(ep) == approx(4**2 / (2 * 9.81), abs=0.06)
    assert flight.jump_length(ep, "backward") == approx(2 * 2 * 4 / 9.81, abs=0.15)
    assert flight.airborne(ep) == approx(2 * 4 / 9.81, abs=0.06)
    assert (flight.jumps(ep, 0.5), flight.jumps(ep, 1.0), flight.flips(ep, "backward")) == (1, 0, 0)
    assert flight.impact(ep) > 3


def test_the_drop_from_the_start_state_is_no_jump():
    ep = launched(lift=0.3, seconds=0.3)
    assert (flight.jump_height(ep), flight.jump_length(ep), flight.airborne(ep)) == (0, 0, 0)


def test_neither_tucking_nor_stretching_nor_chatter_is_a_jump():
    tucked, stretched = Script(CHEETAH, 41).fly(10, 20), Script(CHEETAH, 41).fly(10, 20)
    tucked.com_pos[:] = tucked.com_pos[0]
    stretched.part_clearance[:] = stretched.part_clearance[0]
    for script in (tucked, stretched, Script("Hopper-v5", 41).fly(10, 14)):
        assert flight.jump_height(script.episode()) == approx(0, abs=1e-6)


def test_a_flight_that_has_not_landed_is_airborne_but_no_jump_yet():
    ep = Script(CHEETAH, 40).fly(5, 15).fly(30, 40).episode()
    assert (flight.airborne(ep), flight.jumps(ep)) == (0.5, 1)
    assert [(f.takeoff, f.landing, f.landed) for f in events.flights(ep)] == [(4, 15, True), (29, 39, False)]


@pytest.mark.parametrize(
    ("up", "spin", "backward", "forward"), [(5, -6, 1, 0), (5, 6, 0, 1), (7, -9, 2, 0), (3, -2, 0, 0)]
)
def test_a_robot_thrown_spinning_flips_its_own_way_only(up, spin, backward, forward):
    ep = launched(up=up, spin=spin)
    assert (flight.flips(ep, "backward"), flight.flips(ep, "forward")) == (backward, forward)
    turned = flight.air_rotation(ep, "backward" if spin < 0 else "forward")
    assert turned == approx(np.degrees(abs(spin)) * 2 * up / 9.81, rel=0.25)


@pytest.mark.parametrize(("speed", "spin"), [(5, 6), (8, 6), (11, 6), (11, 9), (-5, -9), (-8, -9)])
def test_tumbling_along_the_floor_is_no_flip(speed, spin):
    ep = launched(forward=speed, spin=spin, lift=0.2, pitch=1.2 * np.sign(spin), seconds=3)
    assert abs(ep.pitch[-1]) > 1.9 * np.pi
    assert flight.flips(ep, "backward") == flight.flips(ep, "forward") == 0


@pytest.mark.parametrize(
    ("degrees", "flights", "count"),
    [
        ([0, -360, -360, -720], [(1, 10), (21, 30)], 2),
        ([0, -360], [], 0),
        ([0, -170, -190, -360], [(11, 20)], 0),
        ([0, -100, -260, -100, -260, -360], [(11, 20), (21, 30), (31, 40)], 1),
        ([0, -250, 0], [(1, 20)], 0),
    ],
    ids=["two", "rolled", "bounced on its back", "rocked", "turned back"],
)
def test_a_backflip_is_counted_once_for_each_pass_through_upside_down_in_the_air(degrees, flights, count):
    assert flight.flips(turning(degrees, flights), "backward") == count


def test_a_side_flip_has_a_side():
    ep = turning([0, 360], [(1, 10)], ANT, "roll")
    assert [flight.flips(ep, way) for way in ("right", "left", "forward", "backward")] == [1, 0, 0, 0]
    assert flight.air_rotation(ep, "right") == approx(360)


def test_impact_is_the_push_that_stops_a_fall_not_the_one_that_starts_a_jump():
    script = Script(CHEETAH, 10)
    script.com_vel[7:, 2] = 5
    assert flight.impact(script.episode()) == 1
    script.com_vel[2, 2] = -3 * 9.81 * 0.05
    assert flight.impact(script.episode()) == approx(4)


def striding(lift=0.1, together=False):
    """An Ant for 4 s, whose left and right feet each step once a second."""
    script = Script(ANT, 81)
    phase = 2 * np.pi * (script.time - 0.125)
    for side, sign in (("left_feet", 1), ("right_feet", 1 if together else -1)):
        feet, swing = script.robot.index(side), sign * np.sin(phase)[:, None] > 0.5
        script.contact[:, feet], script.part_clearance[:, feet] = ~swing, lift * swing
        script.part_pos[:, feet, 0] -= 0.2 * sign * np.cos(phase)[:, None]
    return script


def test_steps_are_counted_for_the_least_used_foot():
    script = striding()
    assert gait.step_rate(script.episode(), "left_feet") == 1
    script.contact[:, script.column("back_left_foot")] = True
    assert gait.step_rate(script.episode()) == 0
    assert gait.step_rate(striding(lift=0.001).episode()) == 0


def test_a_walk_is_told_from_a_hop():
    walk, hop = striding().episode(), striding(together=True).episode()
    assert (gait.lead_changes(walk), gait.lead_changes(hop)) == (2, 0)
    assert gait.in_step(walk, "left_feet", "right_feet") == approx(0.4, abs=0.02)
    assert gait.in_step(hop, "left_feet", "right_feet") == 1


def test_speed_is_signed_and_can_follow_the_heading():
    script = Script(ANT, 41)
    script.com_pos[:, :2] = script.time[:, None] * [-3, 4]
    script.yaw[:] = np.pi / 2 + 2 * np.pi
    ep = script.episode()
    assert [motion.speed(ep, way) for way in ("forward", "backward", "left", "right")] == approx(
        [-3, 3, 4, -4]
    )
    assert [motion.speed(ep, way, own_heading=True) for way in ("forward", "left")] == approx([4, 3])
    assert (motion.travel(ep, "left"), motion.drift(ep), motion.heading_error(ep)) == approx((8, 10, 90))


def test_one_dive_has_a_mean_speed_but_no_slowest_speed():
    script = Script(ANT, 81)
    script.com_pos[:, 0] = script.yaw[:] = 4 * np.minimum(script.time, 1)
    ep = script.episode()
    assert (motion.speed(ep), motion.slowest_speed(ep), motion.slowest_speed(ep, over=9)) == approx((1, 0, 1))
    assert (motion.turn_rate(ep), motion.slowest_turn_rate(ep, "left")) == approx((1, 0))
    assert (motion.slowest_turn_rate(ep, "right"), motion.turns(ep, "yaw")) == approx((-2, 2 / np.pi))


def test_drift_remembers_a_trip_there_and_back():
    script = Script(ANT, 41)
    script.com_pos[20, 1] += 2
    assert (motion.drift(script.episode()), motion.travel(script.episode(), "left")) == approx((2, 0))


def test_motion_is_of_the_robot_not_of_its_task_objects():
    script = Script("Pusher-v5", 10)
    script.part_vel[:, script.robot.index("whole_body")] = 0.3, 0, 0.4
    script.part_vel[4, script.column("object")] = 0, -7, 0
    assert (motion.motion(script.episode()), motion.top_speed(script.episode(), "load")) == approx((0.5, 7))


def test_a_turn_is_timed_to_when_it_first_gets_there():
    ep = turning([0, 50, 100, 50, 100], [], ANT, "yaw")
    assert motion.turn_time(ep, "left", 74) == approx(0.75)
    assert motion.turn_time(ep, "right", 74) > ep.seconds


def test_an_arrival_is_timed_to_when_the_parts_first_come_close():
    script = Script(CHEETAH, 41)
    back, front = script.robot.index("bfoot", "ffoot")
    script.part_pos[:, front] = script.part_pos[:, back]
    script.part_pos[:, front, 0] += np.abs(1 - script.time)
    assert motion.arrival_time(script.episode(), "bfoot", "ffoot", 0.26) == approx(0.75)


def test_wobble_is_rolling_and_pitching_but_not_turning():
    script = Script(ANT, 10)
    script.root_ang_vel[:] = 3, -4, 12
    assert motion.wobble(script.episode()) == approx(5)


def test_effort_is_the_square_of_the_share_of_the_limit():
    script = Script("Humanoid-v5", 10)
    script.action[:] = -script.robot.actuators[0].high / 2
    assert motion.effort(script.episode()) == approx(0.25)


def test_action_change_is_a_share_of_the_range():
    script = Script("Humanoid-v5", 11)
    script.action[::2] = 0.4
    assert motion.action_change(script.episode()) == approx(0.5)


def test_upright_fails_by_leaning_by_sinking_and_by_lying():
    script = Script(CHEETAH, 10)
    script.part_tilt[0], script.root_pos[1, 2], script.contact[2, script.column("torso")] = 1, 0.3, True
    assert events.fallen(script.episode()).tolist() == [True] * 3 + [False] * 7
    assert posture.upright(script.episode(), max_tilt=60, min_height=0.4) == approx(0.9)


def test_a_limp_cheetah_stands_still_and_a_limp_hopper_falls():
    cheetah = launched(seconds=3).window(2)
    assert posture.upright(cheetah) == posture.touching(cheetah, "feet") == 1
    assert motion.motion(cheetah) < 0.05 and exploits.penetration(cheetah) < 0.02
    hopper = thrown("Hopper-v5", *standing("Hopper-v5"), 4).episode(0).window(3)
    assert posture.upright(hopper) == 0


def test_statistics_summarise_a_pose_over_time():
    script = Script(CHEETAH, 3)
    script.pitch[:] = np.radians([-400, 0, 100])
    script.part_tilt[:, script.column("bfoot")] = np.radians([10, 20, 60])
    script.joint_pos[:, 1] = 0.1, 0.2, 0.6
    ep = script.fly(2, 3, 0.3).episode()
    stats = ("mean", "min", "max", "range")
    assert [posture.angle(ep, "pitch", stat) for stat in stats] == approx([-100, -400, 100, 500])
    assert (posture.tilt(ep, "feet"), posture.joint_position(ep, "bshin")) == approx((30, 0.3))
    assert posture.height(ep) == approx(ep.robot.standing_height + 0.1, abs=1e-3)
    assert (posture.height(ep, "head", "range"), posture.clearance(ep, "feet", "max")) == approx((0.3, 0.3))
    assert posture.held_clear(ep, ["bfoot", "ffoot"], 0.2) == approx(1 / 3)
    assert (posture.touching(ep, ["torso", "bfoot"]), posture.touching(ep, "torso")) == approx((2 / 3, 0))


def test_distance_can_leave_out_the_height():
    script = Script("Pusher-v5", 2)
    script.part_pos[:, script.column("goal")] = script.part_pos[:, script.column("object")] + [0, 3, 4]
    ep = script.episode()
    assert [posture.distance(ep, "load", "target", horizontal=flat) for flat in (False, True)] == approx(
        [5, 3]
    )


def test_balance_needs_every_pole():
    script = Script("InvertedDoublePendulum-v5", 4)
    script.part_tilt[0, script.column("pole2")] = np.radians(20)
    assert (posture.balanced(script.episode()), posture.balanced(script.episode(), "pole")) == (0.75, 1)


def test_jitter_is_a_fast_tremor_and_not_a_gait():
    def jitter(angles):
        script = Script(CHEETAH, 100)
        script.joint_pos[:, 2] = angles
        return exploits.jitter(script.episode())

    steps = np.arange(100)
    assert jitter(0.2 * (-1) ** steps) > 0.95
    assert jitter(0.01 * (-1) ** steps) == jitter(np.sin(steps)) == 0


def test_penetration_ignores_a_moment_of_impact():
    script = Script(CHEETAH, 100)
    script.part_clearance[:5] = -0.2
    assert exploits.penetration(script.episode()) == approx(0, abs=1e-6)
    script.part_clearance[:30] = -0.2
    assert exploits.penetration(script.episode()) == approx(0.2)


NEED_MORE = {"velocity_error", "turn_rate_error", "motor_load", "motor_speed"}
NEED_MORE |= {
    name
    for name, each in LIBRARY.items()
    if each.function.__module__ in (manipulation.__name__, imitation.__name__)
}
"""Commands, a deployable robot, objects or a clip. They are tested with those."""


@pytest.mark.parametrize("name", sorted(LIBRARY.keys() - NEED_MORE))
def test_every_measure_is_finite_on_a_real_episode_and_on_a_single_step(name):
    function, ep = LIBRARY[name].function, flailing("Humanoid-v5").episode(0)
    needed = {"parts": "feet", "axis": "yaw", "a": "head", "b": "feet", "joint": "left_knee", "gap": 0.1}
    needed |= {"degrees": 90, "within": 0.1, "of": "distance", "low": 0.5, "high": 1}
    needed |= {"x": 1, "y": 2, "radius": 1} | ({"axis": "up"} if name == "elevation" else {})
    needed["direction"] = "backward" if name == "jump_length" else "left"
    args = {key: value for key, value in needed.items() if key in function.__annotations__}
    assert np.isfinite([function(ep, **args), function(ep.window(0, ep.dt), **args)]).all()


def test_a_circle_is_judged_by_its_side_and_its_radius():
    script = Script(ANT, 201)
    angle = 1.5 * 2 * np.pi * script.time / 10
    script.com_pos[:, 0], script.com_pos[:, 1] = 2 * np.sin(angle), 2 * (1 - np.cos(angle))
    ep = script.episode()
    assert (motion.laps(ep, "left", 2), motion.off_circle(ep, "left", 2)) == approx((1.5, 0), abs=1e-3)
    assert motion.off_circle(ep, "left", 1.5) == approx(1, abs=0.01) and motion.laps(ep, "right", 2) < 0.5


def test_only_what_is_turned_in_flight_counts_as_a_turn_in_the_air():
    ep = turning([0, 40, 130, 180], [(10, 20)], ANT, "yaw")
    assert flight.air_turn(ep, "left") == approx(90, abs=10) and flight.air_turn(ep, "right") < 0


@pytest.mark.parametrize(("delay", "expected"), [(0, 1), (np.pi, -1)])
def test_feet_are_in_phase_if_they_rise_together(delay, expected):
    script = Script(CHEETAH, 41)
    for foot, lag in (("bfoot", 0), ("ffoot", delay)):
        script.part_clearance[:, script.robot.index(foot)[0]] = 0.1 + 0.1 * np.sin(6 * script.time + lag)
    assert gait.in_phase(script.episode(), "bfoot", "ffoot") == approx(expected, abs=1e-3)
