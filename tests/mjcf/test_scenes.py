"""Scenes: roles, contacts by pair, objects' joints, start poses and end-effector actions."""

import json
from dataclasses import asdict

import mujoco
import numpy as np
import pytest
from pytest import approx

from p2p.envs.arm import Arm
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError, UnknownName
from p2p.envs.hands import hands_of
from p2p.envs.mjcf.setup import TEXT, Setup
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.shot import Shot, camera_path, project
from p2p.envs.words import describe
from tests.envs.helpers import idle, robot, state_of
from tests.mjcf.models import write_model
from tests.mjcf.scenes import ARM, HAND, copy_of, described, planned

JAW = """<body name="{side}_base" pos="0 {y} 0.1"><geom size="0.03"/>
  <body name="{side}_arm"><joint name="{side}_pan"/>
    <geom type="capsule" size="0.01" fromto="0.05 0 0 0.3 0 0"/>
    <body name="{side}_jaw" pos="0.25 0.03 0"><joint name="{side}_grip" range="0 60"/>
      <geom type="capsule" size="0.005" fromto="0 0 0 0.05 0 0"/></body></body></body>"""
TWO_ARMS = (
    '<option integrator="implicitfast"/><worldbody>'
    + JAW.format(side="a", y=0)
    + JAW.format(side="b", y=0.5)
    + '<body name="ball" pos="0.3 0.6 0.02"><freejoint/><geom size="0.02"/></body></worldbody><actuator>'
    + "".join(
        f'<position joint="{side}_{joint}" kp="20" kv="2"/>' for side in "ab" for joint in ("pan", "grip")
    )
    + "</actuator>"
)


def started(env, count=64):
    sim = env.open(count)
    sim.reset(np.arange(count), list(range(count)))
    return sim


def test_a_gripper_and_a_hand_get_their_roles_and_legs_do_not():
    arm, hand = described(ARM), described(HAND)
    assert (arm.roles["palms"], arm.roles["fingertips"]) == (("hand",), ("left_finger", "right_finger"))
    assert (
        hand.roles["fingertips"] == ("thumb_tip", "index_tip", "middle_tip")
        and len(hand.roles["grippers"]) == 7
    )
    [gripper] = hands_of(arm)
    assert [*gripper.along, *abs(gripper.across)] == approx([0, 0, -1, 0, 1, 0], abs=0.01)
    assert arm.part("tip").home == approx((0.38, 0, 0.249), abs=0.002)
    assert all("grippers" not in robot(name).roles for name in ("Ant-v5", "Humanoid-v5", "Pusher-v5"))


def test_a_second_arm_is_a_robot_and_the_tip_is_that_nearest_the_load(tmp_path):
    env = Env.named(str(write_model(tmp_path, TWO_ARMS)))
    two = env.describe()
    assert two.things == ("floor", "robot_1", "robot_2", "ball") and two.objects == ("ball",)
    assert two.roles["robot_2"] == ("b_base", "b_arm", "b_jaw") and two.part("tip").parent == "b_arm"
    assert two.roles["fingertips"] == ("a_jaw", "a_arm", "b_jaw", "b_arm")
    sim = started(env, 1)
    for _ in range(50):
        sim.step(np.array([[0, 0, 0.1, 0]]))
    assert state_of(sim).joint("b_pan").item() == approx(0.1 * two.actuators[2].scale, abs=0.02)


def test_a_box_on_the_floor_is_not_touched_and_the_floor_bears_its_weight():
    idle(sim := started(Env.named(ARM), 2), 20)
    s, weight = state_of(sim), 0.04**3 * 1000 * 9.81
    assert not s.touching("cube").any() and not s.touching("cube", on="grippers").any()
    assert s.touching("cube", on="floor").all() and not s.touched("load", on="robot").any()
    assert s.force_vector("cube", on="floor")[0].tolist() == approx([0, 0, weight], abs=0.01)


def test_forces_between_a_pair_are_equal_and_opposite_from_either_side():
    ep = planned("cube").trajectory.episode(0).window(6)
    assert ep.touching("cube").all() and not ep.touching("cube", on="floor").any()
    on_cube, on_finger = ep.force_vector("cube", on="left_finger"), ep.force_vector("left_finger", on="cube")
    assert on_cube == approx(-on_finger) and np.linalg.norm(on_cube[-1]) > 2
    assert ep.force_vector("cube", on="robot")[-1] == approx([0, 0, 0.628], abs=0.05)
    assert ep.force("grippers", on="cube") == approx(2 * ep.force("left_finger", on="cube"), rel=0.1)
    with pytest.raises(UnknownName, match="floor, robot, cube, cabinet, drawer, door"):
        ep.touching("left_finger", on="hand")


def test_a_robot_packed_before_there_were_things_keeps_its_meanings(tmp_path):
    env = Env.named(str(write_model(tmp_path, TWO_ARMS))).keep(tmp_path)
    spec = mujoco.MjSpec.from_file(str(env.packed))
    roles = {"tip": ["a_jaw"], "load": ["ball"]}
    spec.text(TEXT).data = json.dumps(asdict(Setup.stored_in(spec)) | {"format_version": 3, "roles": roles})
    spec.encode(str(env.packed), spec.compile())
    idle(sim := started(env, 1), 20)
    assert "b_arm" in sim.robot.objects and len(sim.robot.joints) == 2 and not sim.robot.things
    assert state_of(sim).touching("ball").all()


def test_by_default_a_grippers_load_and_a_target_left_at_the_origin_are_drawn_within_reach():
    sim = started(Env.named(ARM))
    s, arm = state_of(sim), Arm(sim.robot, "tip")
    assert (s.pos("cube")[:, :2].std(0) > 0.02).all() and s.quat("cube")[:, 3].std() > 0.4
    assert s.pos("cube")[:, 2].tolist() == approx([0.02] * 64) == s.pos("target")[:, 2].tolist()
    assert (s.pos("cube") - s.pos("target")).norm(dim=1).min() > 0.06
    places, down = s.pos("target").numpy(), np.tile(np.eye(3), (64, 1, 1))
    assert abs(arm.gap(arm.solved(places, down), places, down)).max() < 0.01
    assert sim.observation[:, -3:] == approx(places, abs=1e-6), "the policy is shown the target"
    assert started(Env.named(ARM), 3).read("qpos") == approx(sim.read("qpos")[:3]), "a seed is an episode"


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_toml_file_gives_ranges_and_no_draw_starts_in_anything_else(tmp_path, saved):
    toml = "[place.cube]\nX = 0.3\ny = [0.1, 0.5]\n\n[place.target]\n[place.drawer]\njoint = [0.05, 0.1]\n"
    s = state_of(started(copy_of(tmp_path, saved(toml))))
    x, y, _ = s.pos("cube").T
    assert x.tolist() == approx([0.3] * 64) and 0.1 < y.min() < 0.15 and 0.28 < y.max() < 0.323
    assert 0.05 <= s.joint("rail").min() < s.joint("rail").max() <= 0.1 and not s.pos("target").any()
    assert "cube starts at x 0.3 m, y 0.1 to 0.5 m (from the TOML file)" in describe(s.robot)


def test_a_load_stays_on_its_table_and_a_site_of_the_world_can_be_placed(tmp_path):
    table = '<geom type="box" size="0.05 0.05 0.05" pos="0.38 0 0.05"/><site name="goal" pos="0.3 0.1 0.2"/>'
    changes = ('<body name="base">', table + '<body name="base">'), ("0.38 0 0.02 1", "0.38 0 0.12 1")
    s = state_of(started(copy_of(tmp_path, "[place]\ncube.x = [0.2, 0.6]\ngoal.z = [0.1, 0.4]", *changes)))
    assert (s.pos("cube")[:, 0] - 0.38).abs().max() <= 0.05
    assert s.pos("goal")[0, :2].tolist() == approx([0.3, 0.1]) and s.pos("goal")[:, 2].std() > 0.05


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("place.cub.x = 1", "cub.*cube, target"),
        ("place.hand.x = 1", "object to place"),
        ("place.cube.x = [2, 1]", "the least and then the most"),
        ("place.cube.yaw = [-180, 180]", "in rad"),
        ("place.cube.joint = 0.1", "does not have one hinge or slide"),
        ("place.drawer.x = 0.1", "Give only `joint`"),
        ("place.drawer.joint = [0, 1]", "within 0 to 0.22"),
        ("place.cube = {x = 0.3, y = 0.42}", "Too few of these start poses are clear"),
        ('actions = "cartesian"', "'joints' or 'end_effector'"),
    ],
)
def test_a_bad_placement_names_its_cause(tmp_path, toml, message):
    with pytest.raises(EnvError, match=message):
        copy_of(tmp_path, toml).describe()


def test_the_arms_kinematics_are_those_of_the_physics():
    sim = started(Env.named(ARM), 16)
    qpos = sim.read("qpos")
    qpos[:, :6] = np.random.default_rng(0).uniform(-2, 2, (16, 6))
    sim.start_from(np.arange(16), qpos, 0 * sim.read("qvel"))
    assert Arm(sim.robot, "tip").pose(qpos[:, :6])[0] == approx(state_of(sim).pos("tip").numpy(), abs=1e-3)


@pytest.mark.parametrize("motors", [False, True])
def test_an_end_effector_moves_as_told_and_holds_still_at_zero(tmp_path, motors):
    changes = [
        (f'<position joint="{j}"/>', f'<motor joint="{j}" ctrlrange="-40 40"/>') for j in ("pan", "lift")
    ]
    env = copy_of(tmp_path, "start.joint_noise = 0", *changes * motors).under(Conditions(end_effector=True))
    idle(sim := started(env, 7), 25)
    arm, joints = Arm(sim.robot, "tip"), lambda: sim.read("joint_pos")[:, :6]
    before = joints()
    for _ in range(20):
        sim.step(0.5 * np.eye(7))
    idle(sim, 50)
    moved = arm.gap(before, *arm.pose(joints())) / (0.2 * arm.speeds)
    assert moved == approx(np.eye(7, 6), abs=0.12)


def test_a_blocked_hand_leaves_the_floor_as_soon_as_it_is_told_to():
    sim = started(Env.named(ARM), 1)
    for rise in [-1] * 250 + [1] * 40:
        sim.step(np.array([[0, 0, rise, 0, 0, 0, 0]]))
    assert state_of(sim).clearance("fingertips") > 0.05


def test_end_effector_actions_are_refused_where_they_cannot_be_had(tmp_path):
    wanted = Conditions(end_effector=True)
    for env, conditions, message in (
        (Env.named(HAND), wanted, "an arm of 3 joints"),
        (Env.named("Pusher-v5"), wanted, "MJCF or URDF"),
        (Env.named(ARM), Conditions(deployable=True), "sets joint targets"),
        (copy_of(tmp_path, 'actions = "joints"'), wanted, "Drop one"),
        (copy_of(tmp_path, scene=HAND).keep(tmp_path), wanted, "packed with its joints"),
    ):
        with pytest.raises(EnvError, match=message):
            env.under(conditions).describe()


@pytest.mark.parametrize("scene", [ARM, HAND])
def test_the_camera_keeps_the_hand_and_the_object_in_view_and_large(scene):
    sim, shot = Env.named(scene).open(1), Shot()
    whole = (
        planned("cube", "target", True).trajectory
        if scene == ARM
        else roll_out(sim, do_nothing(sim.robot), [0], 1)
    )
    ep = whole.episode(0)
    path = camera_path(ep, shot)
    pixels = project(ep.part_pos[:, ep.robot.index("grippers", "cube")].reshape(-1, 3), path, 0, shot)
    assert (pixels > 0).all() and (pixels < shot.size).all()
    assert np.ptp(project(ep.pos("cube")[0] + [[0, 0, 0], [0, 0, 0.04]], path, 0, shot)[:, 1]) > 20
