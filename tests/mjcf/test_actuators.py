"""Keyframes are restored whole, and every action from -1 to 1 does something of its own."""

import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.rollout import do_nothing, roll_out
from tests.mjcf.models import write_model, write_stool

ONE = np.arange(1)
QUIET = "[start]\njoint_noise = 0\nvelocity_noise = 0\n"


def arm(folder, actuator, key="", joint='range="-2 2"', toml=QUIET, mass=0.5):
    """One level link, whose weight acts 0.3 m from its joint, and a target."""
    text = f"""<compiler angle="radian"/><option integrator="implicitfast"/><worldbody>
      <body name="target" mocap="true" pos="1 0 1"><geom size="0.02" contype="0" conaffinity="0"/></body>
      <body name="base" pos="0 0 1"><geom size="0.03"/><body name="link">
        <joint name="j" axis="0 1 0" damping="0.3" {joint}/>
        <geom type="capsule" size="0.02" fromto="0.1 0 0 0.5 0 0" mass="{mass}"/>
      </body></body></worldbody>
      <tendon><fixed name="t"><joint joint="j" coef="0.5"/></fixed></tendon>
      <actuator>{actuator}</actuator><keyframe>{key}</keyframe>"""
    return Env.named(str(write_model(folder, text, toml))).keep(folder).open(1)


def controls(sim, actions=(-1, -0.5, 0, 0.5, 1)):
    found = []
    for action in actions:
        sim.reset(ONE)
        sim.step(np.full((1, len(sim.robot.actuators)), action))
        found.append(sim.batch.ctrl[0, 0])
        assert sim.observation[0, -1] == pytest.approx(action)
    return found


INTEGRATOR = '<intvelocity joint="j" kp="300" actrange="-2 2" ctrlrange="-1 1"/>'
FILTERED = '<position joint="j" kp="300" timeconst="0.5"/>'


@pytest.mark.parametrize("actuator", [INTEGRATOR, FILTERED])
@pytest.mark.parametrize("act", ['act="-1"', ""])
def test_with_no_action_it_stays_in_its_keyframe(tmp_path, actuator, act):
    sim = arm(tmp_path, actuator, f'<key name="home" qpos="-1" {act}/>')
    for _ in range(2):
        assert roll_out(sim, do_nothing(sim.robot), [0], 0.5).arrays["joint_pos"] == pytest.approx(
            -1, abs=0.01
        )


@pytest.mark.parametrize("toml", [QUIET, QUIET + "keyframes = ['home']"])
def test_every_reset_restores_the_whole_keyframe(tmp_path, toml):
    key = '<key name="home" qpos="-1" qvel="0.3" act="-0.9" ctrl="-0.8" mpos="0.2 0.3 0.4" mquat="0 1 0 0"/>'
    sim = arm(tmp_path, FILTERED, key, toml=toml)
    for _ in range(2):
        sim.reset(ONE, [0])
        data = sim.batch.get_data(0)
        assert [*data.qpos, *data.qvel, *data.act, *data.ctrl] == pytest.approx([-1, 0.3, -0.9, -0.8])
        assert [*data.mocap_pos[0], *data.mocap_quat[0]] == pytest.approx([0.2, 0.3, 0.4, 0, 1, 0, 0])
        sim.step(np.ones((1, 1)))
    assert sim.robot.parts[sim.robot.index("target")[0]].home == (0.2, 0.3, 0.4)
    assert controls(sim, [0]) == pytest.approx([-0.8])


def test_a_takeover_start_keeps_the_target_and_holds_its_own_pose(tmp_path):
    sim = arm(tmp_path, INTEGRATOR, '<key name="home" qpos="-1" act="-1" mpos="0.2 0.3 0.4"/>')
    sim.start_from(ONE, np.array([[0.5]]), np.zeros((1, 1)))
    assert [*sim.batch.act[0], *sim.batch.mocap_pos[0, 0]] == pytest.approx([0.5, 0.2, 0.3, 0.4])


def test_the_joints_given_move_the_keyframes_targets_with_them(tmp_path):
    key = '<key name="home" qpos="-1" act="-1.1" ctrl="-1.1"/>'
    sim = arm(tmp_path, FILTERED, key, toml="home.joints.j = 0.5")
    sim.reset(ONE)
    assert [*sim.batch.act[0], *sim.batch.ctrl[0]] == pytest.approx([0.4, 0.4])


def test_a_keyframes_target_and_velocity_turn_with_the_scene(tmp_path):
    scenery = '<geom type="plane" size="1 1 1" pos="0 0 -1"/><body name="goal" mocap="true"><site/></body>'
    key = '<keyframe><key name="home" qvel="0 1 0 0 0 0 0 0 0 0" mpos="0 2 0"/></keyframe>'
    sim = Env.named(str(write_stool(tmp_path, scenery, 0, key, "forward = '+y'"))).keep(tmp_path).open(1)
    sim.reset(ONE)
    assert [*sim.batch.mocap_pos[0, 0], *sim.batch.qvel[0, :3]] == pytest.approx([2, 0, 1, 1, 0, 0], abs=1e-6)


GRIPPER = '<general tendon="t" ctrlrange="0 255" gainprm="0.2" biastype="affine" biasprm="0 -51 -2"/>'


@pytest.mark.parametrize(
    ("actuator", "key", "expected"),
    [
        (GRIPPER, 'qpos="2" ctrl="255"', (0, 127.5, 255)),
        (GRIPPER, "", (0, 127.5, 255)),
        ('<position joint="j" kp="9" ctrlrange="-1 2"/>', 'qpos="1.5"', (-1, 1.5, 2)),
        ('<position joint="j" kp="9"/>', 'qpos="1"', (-2, 1, 2)),
        ('<position joint="j" kp="9" gear="-2" ctrlrange="-9 9"/>', 'qpos="1"', (-4, -2, 4)),
        ('<pid joint="j" kp="9" input="pos"/>', 'qpos="1"', (-2, 1, 2)),
        ('<position tendon="t" kp="9"/>', "", (-1, 0, 1)),
        ('<motor joint="j" ctrlrange="-1 3"/>', "", (-1, 0, 3)),
        ('<motor joint="j" ctrlrange="-9 9" forcerange="-2 4"/>', "", (-2, 0, 4)),
        ('<motor joint="j" ctrlrange="0 8"/>', "", (0, 4, 8)),
        ('<motor joint="j" ctrlrange="0 8"/>', 'ctrl="3"', (0, 3, 8)),
        ('<velocity joint="j" ctrlrange="-1 5"/>', "", (-1, 0, 5)),
        ('<muscle joint="j" lengthrange="-2 2"/>', "", (0, 0.5, 1)),
    ],
)
def test_actions_span_what_the_actuator_can_do_and_no_more(tmp_path, actuator, key, expected):
    low, middle, high = expected
    sim = arm(tmp_path, actuator, f'<key name="home" {key}/>')
    assert controls(sim) == pytest.approx([low, (low + middle) / 2, middle, (middle + high) / 2, high])


def test_a_legs_stride_ends_at_its_joints_stop(tmp_path):
    file = write_stool(tmp_path, "", 0.3, toml="home.joints.FL_hip = 0.8")
    assert controls(Env.named(str(file)).open(1), (-1, 0, 1)) == pytest.approx([0.3, 0.8, np.radians(60)])


@pytest.mark.parametrize("mass", [0.2, 5, 80])
@pytest.mark.parametrize(
    "actuator", ['<motor joint="j"/>', '<motor joint="j" gear="30"/>', '<motor tendon="t"/>']
)
def test_a_motor_without_limits_can_lift_its_limb_and_says_that_this_is_an_estimate(tmp_path, actuator, mass):
    sim = arm(tmp_path, actuator, mass=mass)
    torque = sim.batch.bind("qfrc_actuator")
    controls(sim, [1])
    assert 1.5 < torque[0, 0] / (mass * 9.81 * 0.3) < 6
    assert any("estimated" in note for note in sim.robot.notes)
