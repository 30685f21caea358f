import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import p2p
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.rollout import do_nothing, random_actions, roll_out
from p2p.envs.sensors import NOISE, Sensors
from p2p.envs.trajectory import Episode
from p2p.envs.words import describe
from p2p.judges.criteria import Criteria
from p2p.judges.measures import LIBRARY
from p2p.loop.criteria import with_hardware_limits
from p2p.reward_templates import terms
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.hardware import LIMITS
from p2p.reward_templates.recipe import SENSED
from p2p.training.checkpoint import PRIVILEGED
from p2p.training.policy import CheckpointPolicy
from p2p.training.presets import PPOSettings
from p2p.training.trainer import Trainer
from tests.mjcf.models import JOYSTICK, MOTOR, write_dog, write_model

DEPLOYABLE = Conditions(deployable=True)
STEADY = {"mass": (1, 1), "friction": (1, 1), "gains": (1, 1), "com": 0, "delay": 0, "noise": 0, "push": 0}


def dog(folder, toml=None, heading=0.0, **randomise):
    conditions = replace(DEPLOYABLE, randomise=STEADY | randomise if randomise else {})
    return Env.named(str(write_dog(folder, heading, actuator=MOTOR, toml=toml))).under(conditions)


def test_motors_become_servos_that_hold_the_home_pose_within_their_torque_limit(tmp_path):
    sim = dog(tmp_path, "stiffness = {FL_knee = 80}\ndamping = 0.7").open(1, nominal=True)
    hip, knee = sim.robot.actuators[:2]
    assert (hip.kind, hip.stiffness, hip.damping, knee.stiffness) == ("position", 12, 0.7, 80)
    assert (hip.offset, knee.offset, sim.robot.joints[0].max_torque) == (0.6, -1.2, 12)

    held = roll_out(sim, do_nothing(sim.robot), [0], 1.0).episode(0)
    assert held.height()[-1] > 0.8 * sim.robot.standing_height
    wanted = 12 * (0.6 - held.joint("FL_hip")[-1]) - 0.7 * held.joint_speed("FL_hip")[-1]
    assert held.joint_torque[-1, 0] == pytest.approx(wanted, abs=0.05)
    assert np.abs(roll_out(sim, random_actions(sim.robot, 0), [0], 1.0).arrays["joint_torque"]).max() == 12


def test_its_description_agrees_with_the_limits_and_the_terms_in_force(tmp_path):
    text = describe(dog(tmp_path).describe())
    for limit in LIMITS:
        assert float(re.search(rf"{limit['measure']}\D+([\d.]+)", text)[1]) == limit["at_most"]
    assert SENSED & vars(terms).keys() <= set(re.findall(r"\w+", text))


def test_no_action_aims_past_a_joints_stop(tmp_path):
    robot = dog(tmp_path, "action_scale = 2.0").describe()
    for actuator, joint in zip(robot.actuators, robot.joints, strict=True):
        ends = [actuator.offset + actuator.scale * end for end in (actuator.low, actuator.high)]
        assert ends == pytest.approx(joint.limits)
        assert actuator.negative_scale is None


def test_gains_in_the_toml_file_give_any_robot_servos(tmp_path):
    robot = Env.named(str(write_dog(tmp_path, actuator=MOTOR, toml="stiffness = 30"))).describe()
    assert {a.kind for a in robot.actuators} == {"position"} and not robot.deployable


def test_what_it_senses_does_not_tell_where_it_is_or_which_way_it_faces(tmp_path):
    sim = dog(tmp_path, noise=0).open(2)
    angles, joints = np.array([[0.2, -0.1, 0], [0.2, -0.1, 2.0]]), np.tile([0.5, -1.0] * 4, (2, 1))
    qvel = np.zeros((2, 14))
    qvel[:, 3:6], qvel[1, :3] = (0.3, -0.2, 1.0), (1, 2, 0.5)
    sim.start_from(np.arange(2), sim.qpos_of(np.array([[0, 0, 1], [5, -3, 2]]), angles, joints), qvel)
    assert sim.observation[0] == pytest.approx(sim.observation[1], abs=1e-6)
    down = [np.sin(-0.1) * np.cos(0.2), -np.sin(0.2), -np.cos(0.1) * np.cos(0.2)]
    assert sim.observation[0, :8] == pytest.approx([0.3, -0.2, 1.0, *down, -0.1, 0.2], abs=1e-6)


def test_readings_are_noisy_within_their_bounds_and_are_kept_for_some_steps(tmp_path):
    sim = dog(tmp_path, "[deploy]\nhistory = 4").open(64)
    sensors = Sensors(sim.robot)
    sim.reset(np.arange(64), range(64))
    before = sim.observation.copy()
    sim.step(np.full((64, 8), 0.1))
    assert np.array_equal(sim.observation[:, sensors.size :], before[:, : 3 * sensors.size])
    errors = sim.observation[:, : sensors.size] - sensors.frame(sim.read)
    for name, columns in sensors.columns.items():
        assert np.abs(errors[:, columns]).max() == pytest.approx(NOISE[name], rel=0.05)


@pytest.mark.parametrize(("delay", "sent"), [(0.0, [1, 1, 1]), (0.02, [0, 1, 1]), (0.03, [0, 0.5, 1])])
def test_an_action_reaches_the_motors_late(tmp_path, delay, sent):
    sim, arrived = dog(tmp_path, delay=delay, worst=True).open(1), []
    sim.reset(np.arange(1), [0])
    sim.step(np.zeros((1, 8)))
    home = sim.batch.bind("ctrl")[0, 0].item()
    for _ in sent:
        sim.step(np.full((1, 8), 0.2))
        motor = sim.robot.actuators[0]
        arrived.append((sim.batch.bind("ctrl")[0, 0] - home) / (0.2 * motor.scale))
        assert sim.read("action")[0, 0] == pytest.approx(0.2)
    assert arrived == pytest.approx(sent)


def test_each_episode_draws_its_own_body_in_judging_too_and_a_seed_repeats_it_in_any_batch(tmp_path):
    env = dog(tmp_path, "[randomise]\npush_every = 0.2")
    many, one = env.open(8), env.open(1)
    together = roll_out(many, do_nothing(many.robot), range(8), 0.6)
    for name in ("body_mass", "body_ipos", "geom_friction", "actuator_gainprm"):
        assert len(np.unique(many.batch.expand(name), axis=0)) == 8
    alone = roll_out(one, do_nothing(one.robot), [5], 0.6)
    assert np.array_equal(alone.arrays["qpos"][0], together.arrays["qpos"][5])
    assert np.abs(together.arrays["com_vel"][..., :2]).max() > 0.3

    model, data = one.batch.get_model(0), one.batch.get_data(0)
    assert model.body_subtreemass[1] == pytest.approx(model.body_mass.sum())
    assert model.actuator_biasprm[:, 1] == pytest.approx(-model.actuator_gainprm[:, 0])
    assert data.time == pytest.approx(0.6)


def test_a_moved_centre_of_mass_loads_some_feet_more(tmp_path):
    def spread(com):
        sim = dog(tmp_path / str(com), "stiffness = 80\n[start]\njoint_noise = 0", com=com, worst=True).open(
            4
        )
        forces = roll_out(sim, do_nothing(sim.robot), range(4), 1.5).arrays["contact_force"][:, -1]
        return forces[:, sim.robot.index("feet")].std(0).mean()

    assert spread(0.05) > 1 > 10 * spread(0)


def test_the_actor_has_no_weight_on_the_true_state_and_acts_as_in_training(tmp_path):
    env = dog(tmp_path)
    env = env.under(conditions_of(JOYSTICK, env.conditions))
    trainer = Trainer(env, Reward(JOYSTICK), PPOSettings(n_envs=8, n_steps=16, batch_size=64), seed=0)
    trainer.update()
    checkpoint, weights = trainer.checkpoint(), trainer.ppo.network.weights
    hidden = checkpoint.header.inputs[PRIVILEGED]
    assert not weights["mlp_extractor.policy_net.0.weight"][:, -hidden:].any()
    assert weights["mlp_extractor.value_net.0.weight"][:, -hidden:].all()

    inputs, sim = trainer.env.reset(), trainer.env.sim
    policy = CheckpointPolicy(checkpoint, sim.robot, JOYSTICK, 8)
    for _ in range(3):
        sensed = {"time": sim.read("time"), "commands": sim.read("commands")}
        actions = trainer.ppo.network.actor(trainer.ppo.normaliser.normalised(inputs))
        assert policy(sim.observation, sensed) == pytest.approx(actions.numpy(), abs=1e-4)
        trainer.env._steps_left.fill_(10)
        inputs = trainer.env.step(torch.zeros(8, 8)).observation


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "s.base_ang_vel[:, 2]",
            "s.yaw",
            r"line \d+.*s.yaw is read, which this deployable robot cannot sense",
        ),
        ("terms.clock(s, 0.5)", "terms.height(s)", "s.root_pos is read"),
        ("s.joint_vel.abs().mean(1)", "s.com_vel[:, 0]", "s.com_vel is read"),
        ("EPISODE_SECONDS", 'ACTIONS = "pd"\nEPISODE_SECONDS', "joint targets already"),
        ('"command": s.command("base_velocity"), ', "", "command that the policy is not shown"),
    ],
)
def test_a_reward_that_a_robot_could_not_run_is_refused_by_name(tmp_path, old, new, message):
    (file := tmp_path / "reward.py").write_text(JOYSTICK.replace(old, new))
    with pytest.raises(p2p.InputError, match=f"(?s){message}"):
        p2p.check(file, env=str(write_dog(tmp_path)), deployable=True)


def test_anyones_criteria_gain_the_limits_of_the_motors(tmp_path):
    own = {"name": "gentle", "sentence": "Gentle.", "measure": "motor_load", "at_most": 0.2}
    criteria = with_hardware_limits(dog(tmp_path).describe(), Criteria(reading="", seconds=2, criteria=[own]))
    bounds = {c.measure: c.at_most for c in criteria.criteria if c.required}
    assert bounds == {"motor_load": 0.2, "motor_speed": 1.0, "action_jitter": 0.1}


def test_the_motors_load_speed_and_jitter_are_measured_against_their_limits(tmp_path):
    robot = dog(tmp_path, "action_scale = 0.5\n[deploy]\nmax_speed = {FL_knee = 4}").describe()
    torque, speed, action = np.zeros((3, 101, 8))
    torque[1::4, 2], speed[50, :2], action[::2] = 12, (10, -5), 0.1
    ep = Episode(robot, {"joint_torque": torque, "joint_vel": speed, "action": action})
    measured = [LIBRARY[name].function(ep) for name in ("motor_load", "motor_speed", "action_jitter")]
    assert measured == pytest.approx([0.5, 1.25, 0.1])


def test_a_gymnasium_robot_is_rebuilt_from_its_file():
    robot = p2p.robot("InvertedPendulum", deployable=True)
    assert robot.sensors == ("joint_pos", "joint_vel", "action")
    assert any("needs an encoder on hinge" in note for note in robot.notes)


def test_what_cannot_be_made_deployable_says_why(tmp_path):
    body = '<worldbody><body><freejoint/><geom size="0.1"/><site name="jet"/></body></worldbody>'
    thruster = write_model(
        tmp_path, body + '<actuator><motor name="up" site="jet" ctrlrange="0 9"/></actuator>'
    )
    with pytest.raises(EnvError, match="'up' cannot become a position servo"):
        Env.named(str(thruster)).under(DEPLOYABLE).describe()
    packed = Env.named(str(write_dog(tmp_path))).keep(tmp_path).files[0]
    with pytest.raises(p2p.InputError, match="stays as it is"):
        p2p.robot(str(packed), deployable=True)
    with pytest.raises(p2p.InputError, match="without its Gymnasium code or --env-kwargs"):
        p2p.robot("Ant-v5", {"reset_noise_scale": 0.0}, deployable=True)
