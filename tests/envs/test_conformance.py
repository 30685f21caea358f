"""What every simulator must agree on. `make test-isaac` runs this same file in Isaac Lab's interpreter."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.readings import FIELDS
from p2p.envs.state import State

ANTS = ["Isaac-Ant", "Isaac-Ant-Direct"] if find_spec("isaaclab") else ["Ant-v5"]
ENVS, ALL, HIGH = 4, np.arange(4), 50.0
X, Y, Z = np.eye(3)


@pytest.fixture(scope="module", params=ANTS)
def sim(request):
    return Env(request.param).open(ENVS)


def quat(axis, angle):
    return np.array([np.cos(angle / 2), *np.sin(angle / 2) * axis])


def place(sim, height, turn=(1, 0, 0, 0), velocity=(0, 0, 0), spin=(0, 0, 0), clock=0.0):
    """Every env alike, with its joints as it stands. `spin` is about the robot's own axes."""
    joints = [joint.home for joint in sim.robot.joints]
    qpos, qvel = [0, 0, height, *turn, *joints], [*velocity, *spin, *np.zeros(len(joints))]
    sim.start_from(ALL, np.tile(qpos, (ENVS, 1)), np.tile(qvel, (ENVS, 1)).astype(float), clock)


def run(sim, seconds, action=0.0):
    for _ in range(max(round(seconds / sim.robot.dt), 1)):
        step = sim.step(np.full((ENVS, len(sim.robot.actuators)), action, np.float32))
    return step


def state(sim):
    return State(sim.robot, ENVS, getattr(sim, "tensor", sim.read))


def close(actual, expected, within=1e-3):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), atol=within)


def test_every_field_has_its_documented_shape_and_type(sim):
    robot, s = sim.robot, state(sim)
    sizes = {
        "N": ENVS,
        "joints": len(robot.joints),
        "parts": len(robot.parts),
        "actions": len(robot.actuators),
    }
    for name, meaning in FIELDS.items():
        shape = eval(meaning[: meaning.index(")") + 1], sizes)
        value = getattr(s, name)
        assert (value.shape, value.dtype) == (shape, torch.bool if "bool" in meaning else torch.float32), name
    assert s.modified_fields() == []


def test_in_the_standing_pose_every_env_is_where_the_description_says(sim):
    robot = sim.robot
    place(sim, robot.standing_height)
    s = state(sim)
    close(s.root_pos, [0, 0, robot.standing_height])
    close(s.part_pos, [part.home for part in robot.parts], 2e-3)
    close(s.root_quat, [1, 0, 0, 0])
    close(s.part_tilt, 0, 2e-3)
    close(s.clearance("feet"), 0, 2e-3)
    assert (s.pos("front_feet")[:, 0] > 0.2).all()
    assert (s.pos("left_feet")[:, 1] > 0.2).all()


@pytest.mark.parametrize(
    ("angle", "axis", "lifted"), [("roll", X, "left_feet"), ("pitch", Y, "back_feet"), ("yaw", Z, None)]
)
def test_quaternions_are_wxyz_and_each_angle_has_its_documented_sign(sim, angle, axis, lifted):
    place(sim, 2.0)
    level = state(sim).part_pos.numpy()
    place(sim, 2.0, quat(axis, 0.5))
    s = state(sim)
    close(s.root_quat, quat(axis, 0.5))
    close(s.part_quat[:, sim.robot.index("torso")[0]], quat(axis, 0.5))
    close(torch.stack([s.roll, s.pitch, s.yaw], 1), 0.5 * axis)
    close(getattr(s, angle), 0.5)
    close(s.tilt("torso"), 0.5 if lifted else 0, 2e-3)
    moved = (s.part_pos.numpy() - level)[:, sim.robot.index(lifted or "front_feet")].mean(1)
    assert (moved[:, 2 if lifted else 1] > 0.1).all()  # a left turn takes the front to the left


def test_velocities_are_in_the_world_frame_and_qvel_spins_in_the_robots(sim):
    place(sim, HIGH, quat(Z, np.pi / 2), velocity=(1, 2, 3), spin=(1, 0, 0))
    s = state(sim)
    close(s.root_lin_vel, [1, 2, 3])
    close(s.root_ang_vel, [0, 1, 0])
    close(s.part_vel, np.array([1, 2, 3]) + np.cross(Y, (s.part_pos - s.root_pos[:, None]).numpy()), 5e-3)
    close(sim.read("qvel")[:, :6], [1, 2, 3, 1, 0, 0])
    close(sim.read("qpos")[:, :7], [0, 0, HIGH, *quat(Z, np.pi / 2)])


def test_in_flight_the_centre_of_mass_falls_at_g_and_nothing_touches(sim):
    place(sim, HIGH, velocity=(1, 0, 0))
    start = sim.read("com_pos")
    run(sim, 0.5)
    s = state(sim)
    close(s.time, 0.5)
    close(s.com_vel, [1, 0, -9.81 * 0.5], 0.02)
    close(s.com_pos.numpy() - start, [0.5, 0, -9.81 / 8], 0.03)
    assert not s.touched("whole_body").any()
    assert (s.clearance("whole_body") > HIGH - 3).all()


def test_a_backflip_takes_pitch_past_minus_two_pi(sim):
    place(sim, HIGH, spin=(0, -8, 0))
    run(sim, 1.3)
    s = state(sim)
    assert (s.pitch < -2 * np.pi).all()
    close(torch.stack([s.roll, s.yaw]), 0, 0.2)


def test_a_positive_action_turns_its_joint_the_positive_way(sim):
    place(sim, HIGH)
    action = np.zeros((ENVS, len(sim.robot.actuators)), np.float32)
    action[ALL, ALL] = 0.1
    sim.step(action)
    s = state(sim)
    for env, actuator in enumerate(sim.robot.actuators[:ENVS]):
        assert s.joint_vel[env].abs().argmax() == sim.robot.joint_index(actuator.joint)
        assert s.joint_speed(actuator.joint)[env] * actuator.gear > 0
    close(s.action, action)
    close(s.prev_action, 0)


def test_at_rest_the_feet_carry_its_weight_and_nothing_else_touches(sim):
    place(sim, sim.robot.standing_height + 0.01)
    run(sim, 1.0)
    s = state(sim)
    assert s.contact[:, sim.robot.index("feet")].all()
    assert not s.touched("torso").any()
    # Splayed legs also push sideways, and each force counts in full.
    share = s.force("feet") / (sim.robot.mass * 9.81)
    assert ((share > 0.95) & (share < 1.45)).all(), share
    close(s.clearance("feet"), 0, 0.02)


def test_on_its_back_it_lies_on_its_torso_and_no_episode_ends_by_itself(sim):
    place(sim, 0.3, quat(X, np.pi), clock=sim.robot.episode_seconds - 0.25)
    step = run(sim, 0.75)
    s = state(sim)
    assert s.touching("torso").all()
    assert not s.touching("feet").any()
    assert not (step.terminated | step.diverged).any()
    close(s.time, sim.robot.episode_seconds + 0.5)
    close(s.tilt("torso"), np.pi, 0.3)


def test_a_seed_fixes_the_start_whichever_env_gets_it(sim):
    sim.reset(ALL, [1, 2, 3, 4])
    first, seen = sim.read("qpos"), sim.observation.copy()
    run(sim, 0.1, 0.5)
    sim.reset(ALL, [4, 3, 2, 1])
    close(sim.read("qpos"), first[::-1], 1e-5)
    close(sim.observation, seen[::-1], 0.01)
    assert np.abs(first[0] - first[1]).max() > 0.01


def test_a_reset_starts_its_envs_afresh_and_leaves_the_others_alone(sim):
    place(sim, sim.robot.standing_height, quat(Z, 1.0))
    run(sim, 0.2, 0.02)
    before, seen = {name: sim.read(name) for name in FIELDS}, sim.observation.copy()
    sim.reset(np.array([1]), clock=2.0)
    for name, values in before.items():
        close(sim.read(name)[[0, 2, 3]].astype(float), values[[0, 2, 3]].astype(float), 1e-4)
    close(sim.observation[[0, 2, 3]], seen[[0, 2, 3]], 0)
    s = state(sim)
    assert (s.time[1], s.action[1].abs().sum(), s.prev_action[1].abs().sum()) == (pytest.approx(2.0), 0, 0)
    assert abs(s.yaw[1]) < 0.5 < s.yaw[0]
    assert (sim.observation[1] != seen[1]).any()


def test_a_snapshot_goes_on_as_the_run_did(sim):
    place(sim, HIGH, spin=(0, 0, 20))
    run(sim, 0.3, 0.05)
    snapshot = sim.snapshot()
    run(sim, 0.1, -0.05)
    expected = {name: sim.read(name) for name in ("qpos", "yaw", "time", "prev_action")}
    sim.reset(ALL)
    sim.restore(snapshot)
    run(sim, 0.1, -0.05)
    for name, values in expected.items():
        close(sim.read(name), values)


@pytest.mark.filterwarnings("ignore")
def test_an_env_that_blows_up_is_reported_alone_with_a_finite_state(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs there
    place(sim, HIGH)
    qpos, qvel = sim.read("qpos"), sim.read("qvel")
    qvel[2, 3:] = 1e9
    sim.start_from(ALL, qpos, qvel)
    assert run(sim, 0).diverged.tolist() == [False, False, True, False]
    assert all(np.isfinite(sim.read(name)).all() for name in FIELDS)
    sim.reset(np.array([2]))
    assert not run(sim, 0.1).diverged.any()
