"""The PD law and the reference motion, in training and in the stored policy."""

import numpy as np
import pytest

from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.rollout import action_bounds
from p2p.reward_templates.contract import Reward
from p2p.runner.episodes import read_frame
from p2p.training.checkpoint import Checkpoint
from p2p.training.controller import Controller
from p2p.training.policy import CheckpointPolicy
from p2p.training.presets import PPOSettings
from p2p.training.reference import Reference
from p2p.training.trainer import Trainer
from tests.mjcf.models import MOTOR, SERVO, write_dog, write_model
from tests.training.controlled import EVERYTHING, HOLDING, sketch_of
from tests.training.trials import SMALL, advance

HOPPER = Env("Hopper-v5")


@pytest.fixture(scope="module")
def guide():
    return sketch_of(EVERYTHING)


def trial_of(source, guide=None, seed=0, **changes):
    trial = Trainer(HOPPER, Reward(source), PPOSettings(**SMALL | changes), seed, guide=guide)
    if guide:
        trial.env.start_along([guide.motion])
    return trial


@pytest.mark.parametrize("updates", [0, 8])
def test_a_guided_trial_with_stages_and_a_curriculum_resumes_bit_for_bit(guide, updates, tmp_path):
    straight, resumed = (trial_of(EVERYTHING, guide, n_envs=16) for _ in range(2))
    advance(straight, updates)
    straight.checkpoint().save(tmp_path / "checkpoint")
    reports, final = advance(straight, 3), straight.checkpoint()
    resumed.restore(Checkpoint.load(tmp_path / "checkpoint"))

    assert advance(resumed, 3) == reports
    np.testing.assert_equal(resumed.checkpoint().arrays, final.arrays)
    assert "track_joints" in reports[0]["terms"] and resumed.steps == (updates + 3) * 16 * 16 * 4
    assert not updates or 0 < reports[0]["lesson"] < 1


def test_a_warm_start_between_pd_trials_acts_as_its_parent_did():
    parent = trial_of(HOLDING, learning_rate=1e-2)
    advance(parent, 3)
    child = trial_of(HOLDING + "def observe(s, p, mem):\n    return s.time\n", seed=1)
    child.start_from(parent.checkpoint())
    sim = parent.env.sim
    frame = read_frame(sim)
    before, after = (
        CheckpointPolicy(t.checkpoint(), sim.robot, t.env.reward.source, 4)(frame["observation"], frame)
        for t in (parent, child)
    )
    base = parent.env.controller.on(sim.robot).inputs(sim.read)["controller/action"]

    assert np.abs(before - base).max() > 0.05
    np.testing.assert_allclose(after, before, atol=0.01)


def test_training_and_the_stored_policy_send_the_same_action_at_every_control_step(guide):
    trial = trial_of(EVERYTHING, guide, learning_rate=1e-2)
    advance(trial, 2)
    env, sim, follow, sent = trial.env, trial.env.sim, trial.env.sim.follow, []
    policy = CheckpointPolicy(trial.checkpoint(), sim.robot, EVERYTHING, 4)

    def watched(law, steps):
        for _ in range(steps):
            frame = read_frame(sim)
            inputs, result = policy.inputs(frame["observation"], frame), follow(law, 1)
            sent.append((inputs, sim.read("action")))
        return result

    sim.follow = watched
    env._pools.clear()
    seen, scale = env.reset(), env.controller.scale
    for _ in range(3):
        output = trial.ppo.network.actor(trial.ppo.normaliser.normalised(seen))
        env._steps_left[:] = 9
        before, seen, output = seen.numpy(), env.step(output).observation, output.numpy()
        inputs, action = sent[-env.repeat]
        np.testing.assert_allclose(inputs[:, 12:-3], before[:, 12:-3], atol=1e-5)  # `lean` sees more steps
        for inputs, action in sent[-env.repeat :]:
            np.testing.assert_allclose(action, (inputs[:, -3:] + scale * output).clip(-1, 1), atol=1e-4)
            inputs[:, 11] = before[:, 11]
            np.testing.assert_allclose(action, policy.actor(inputs).clip(-1, 1), atol=1e-4)

    assert np.abs(output).max() > 0.01 and (sent[-1][1] != sent[-2][1]).any()


def settle(env, share):
    """Aims each joint that share of the way to a limit, with no gravity. Returns the aims and the motion."""
    sim, ids = env.open(1), np.arange(1)
    robot, controller = sim.robot, Controller.of(sim, pd=True)
    home, low, high = np.array([(joint.home, *(joint.limits or (-9, 9))) for joint in robot.joints]).T
    limit = np.clip(high if share > 0 else low, home - 1, home + 1)
    aim = home.copy()
    aim[controller.joints] += abs(share) * (limit - home)[controller.joints]
    reference = Reference(aim[None], *np.zeros((3, 1, 3)), *np.zeros((3, 1)), np.array(0))
    controller = controller.following(robot, reference, np.zeros((1, len(aim))))
    sim.batch.expand("opt.gravity")[:] = 0
    sim.reset(ids, [0])
    sim.start_from(
        ids, sim.qpos_of(np.array([[0, 0, 2.0]]), np.zeros((1, 3)), home[None]), 0 * sim.read("qvel")
    )
    law, rows = controller.on(robot).law(np.zeros(1, int), np.zeros((1, len(robot.actuators)))), []
    for _ in range(round(3 / robot.dt)):
        assert not sim.follow(law, 1).diverged.any()
        rows.append((sim.read("joint_pos")[0, controller.joints], sim.read("action")[0]))
    angles, actions = (np.array(column) for column in zip(*rows, strict=True))
    return home[controller.joints], aim[controller.joints], angles, actions / action_bounds(robot)[1]


@pytest.mark.parametrize("env", ENV_IDS)
def test_the_law_brings_every_gymnasium_robot_to_a_pose_without_ringing(env):
    home, aim, angles, actions = settle(Env(env), -0.2)

    assert np.abs(np.diff(actions[-10:], axis=0)).max() < 0.02
    assert np.linalg.norm(angles[-1] - aim) < 0.8 * np.linalg.norm(home - aim)  # springs pull back


@pytest.mark.parametrize("share", [-0.4, 0.4])
@pytest.mark.parametrize("actuator", [SERVO, MOTOR], ids=["servos", "motors"])
def test_the_feedforward_holds_the_pose_on_a_persons_own_robot(actuator, share, tmp_path):
    _, aim, angles, _ = settle(Env.named(str(write_dog(tmp_path, actuator=actuator))), share)

    np.testing.assert_allclose(angles[-10:], np.tile(aim, (10, 1)), atol=0.01)


@pytest.mark.parametrize("share", [-0.4, 0.4])
def test_a_servo_with_less_room_on_one_side_is_sent_its_target(share, tmp_path):
    arm = f"""<worldbody><body name="arm" pos="0 0 1">
      <joint name="hinge" range="-30 90" damping="2"/>
      <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/>
    </body></worldbody><actuator>{SERVO.format(joint="hinge")}</actuator>"""
    env = Env.named(str(write_model(tmp_path, arm)))
    _, aim, angles, _ = settle(env, share)

    assert env.describe().actuators[0].negative_scale
    np.testing.assert_allclose(angles[-1], aim, atol=1e-3)


def test_a_loop_wraps_and_any_other_motion_holds_its_last_row():
    once, loop = (Reference(*np.zeros((4, 7, 3)), *np.zeros((3, 7)), np.array(period)) for period in (0, 3))
    steps = np.arange(12)

    assert once.rows(steps).tolist() == [0, 1, 2, 3, 4, 5, 6, 6, 6, 6, 6, 6]
    assert loop.rows(steps).tolist() == [0, 1, 2, 3, 4, 5, 6, 4, 5, 6, 4, 5]
    np.testing.assert_allclose(loop.phase(np.array([7])), loop.phase(np.array([4])), atol=1e-9)
