"""In Isaac Lab's interpreter: what is particular to its tasks."""

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.isaac import (
    loader,
    ppo_settings,
    worker,  # noqa: F401 - worker redirects the assets
)
from p2p.envs.rollout import random_actions, roll_out
from p2p.envs.state import State
from p2p.envs.trajectory import Trajectory
from p2p.envs.words import describe
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.replay import replay
from p2p.training.vec_env import BatchVecEnv

ANTS, ENVS, ALL = ("Isaac-Ant", "Isaac-Ant-Direct"), 4, np.arange(4)
QUADRUPED, CRATE = "Isaac-Velocity-Flat-UnitreeGo2", "Own-Crate-v0"
SINKING = """
def reward(s, p, mem): return {"one": 1.0, "height": s.root_pos[:, 2]}
def terminated(s, p, mem): return s.root_pos[:, 2] < 0.29
"""


def idle(sim):
    return np.zeros((sim.num_envs, len(sim.robot.actuators)), np.float32)


def state(sim):
    return State(sim.robot, sim.num_envs, sim.tensor)


def turn_over(sim):
    """It falls through the task's own limit of 0.31 m, on to its back."""
    qpos, qvel = sim.read("qpos"), sim.read("qvel")
    qpos[:, 2:7] = 0.4, 0, 1, 0, 0
    sim.start_from(np.arange(sim.num_envs), qpos, 0 * qvel)


@pytest.mark.parametrize("id", ANTS)
def test_our_reward_is_paid_unscaled_on_the_terminal_state_and_only_ours_ends_an_episode(id):
    env = BatchVecEnv(Env(id).open(ENVS), Reward(SINKING), stagger=False)
    turn_over(env.sim)
    heights = []
    while not (step := env.step(torch.from_numpy(idle(env.sim))))[2].any():
        heights.append(env.sim.read("root_pos")[0, 2])
        assert float(step.reward[0]) == pytest.approx(1 + heights[-1])
    observation, reward, *_ = step
    assert 0.2 < reward[0] - 1 < 0.29 < heights[-1] < 0.31
    assert float(observation[0, 0]) == pytest.approx(0.5)


@pytest.mark.parametrize("id", ANTS)
def test_the_stock_reward_and_termination_are_the_bare_tasks(id):
    sim = Env(id).open(1, stock=True, state=False)  # as many as the bare task, for the same origin
    sim.reset(ALL[:1], [5])
    actions = np.random.default_rng(0).uniform(-0.1, 0.1, (8, *idle(sim).shape)).astype(np.float32)
    paid = [sum(sim.step(action).terms.values())[0] for action in actions]
    seen = sim.observation[0].copy()
    turn_over(sim)
    assert any(sim.step(idle(sim)).terminated.all() for _ in range(15))

    cfg, _ = loader.configure(id, {})
    cfg.sim.device, cfg.scene.num_envs = "cpu", 1
    bare = loader.build(id, cfg)
    bare.reset()  # a direct task's very first reset leaves its joints at rest
    bare.reset(seed=5)
    for action, ours in zip(actions, paid, strict=True):
        observation, reward, *_ = bare.step(torch.from_numpy(action[:1]))
        assert float(reward) == pytest.approx(ours, abs=2e-4)
    np.testing.assert_allclose(observation["policy"][0], seen, atol=0.01)


def test_the_author_is_told_of_the_tasks_own_terminations_and_of_a_stand_in():
    managed, direct = (describe(Env(id).describe()) for id in ANTS)
    assert "torso_height: Terminate when" in managed
    assert "minimum_height=0.31" in managed
    assert "cfg.termination_height = 0.31" in direct
    assert "stand-in, Newton's example ant.usda" in direct


def test_a_physx_task_is_refused_even_beside_isaac_sim(monkeypatch):
    monkeypatch.setattr(loader, "find_spec", lambda name: True)
    assert "only on PhysX" in loader.obstacle(loader.configure("IsaacContrib-Lift-Cube-Franka", {})[0])


def test_a_task_that_another_displaced_goes_on_where_it_was():
    first = Env(ANTS[0]).open(ENVS)
    first.step(idle(first) + 0.1)
    where = first.read("qpos")
    Env(ANTS[1]).open(ENVS)
    np.testing.assert_allclose(first.read("qpos"), where, atol=1e-5)
    first.step(idle(first))
    np.testing.assert_allclose(first.read("time"), 2 * first.robot.dt, atol=1e-6)


@pytest.mark.parametrize(
    ("library", "n_steps", "rate", "widths"),
    [
        ("rsl_rl", 32, 5e-4, (400, 200, 100)),
        ("rl_games", 16, 3e-4, (256, 128, 64)),
        ("skrl", 16, 3e-4, (256, 128, 64)),
        ("sb3", 16, 3e-5, (256, 256)),
    ],
)
def test_each_librarys_agent_configuration_is_read(library, n_steps, rate, widths):
    loader.register()
    agent = ppo_settings.read_agent(*ppo_settings.own_settings("Isaac-Ant", {}, library), {}, freedoms=14)
    assert (agent.n_steps, agent.learning_rate, agent.net_arch) == (n_steps, rate, widths)
    assert (agent.own_envs, agent.n_envs, agent.gamma) == (4096, 256, 0.99)


def test_a_robot_that_starts_facing_any_way_faces_x_in_its_episode_and_gets_its_command():
    sim = Env(QUADRUPED).open(ENVS)
    robot, data = sim.robot, sim.task.scene["robot"].data
    assert robot.roles["feet"] == ("FL_foot", "FR_foot", "RL_foot", "RR_foot")
    assert {(actuator.kind, actuator.scale) for actuator in robot.actuators} == {("position", 0.25)}
    assert min(actuator.high for actuator in robot.actuators) > 3
    sim.reset(ALL, ALL)
    assert data.heading_w.torch.abs().max() > 1
    assert state(sim).yaw.abs().max() < 1e-4
    for _ in range(30):
        sim.step(idle(sim))
    s = state(sim)
    assert ((s.pos("front_feet") - s.pos("back_feet"))[:, 0] > 0.25).all()
    assert s.touching("feet").all()
    assert robot.mass == pytest.approx(16.087, abs=0.01), "the sum of the URDF's links"
    assert torch.equal(s.command("base_velocity"), sim.task.command_manager.get_command("base_velocity"))


def test_objects_and_commanded_poses_are_parts():
    sim = Env.named(CRATE).open(ENVS)
    robot = sim.robot
    assert robot.objects == ("crate", "goal")
    assert [robot.roles[role] for role in ("load", "target", "tip")] == [("crate",), ("goal",), ("pole",)]
    assert not state(sim).touching("crate", on="floor").any()
    for _ in range(40):
        sim.step(idle(sim))
    s = state(sim)
    np.testing.assert_allclose(s.pos("crate"), [[-1, 0.5, 0.1]] * ENVS, atol=0.01)
    np.testing.assert_allclose(s.force_vector("crate", on="floor"), [[0, 0, 2 * 9.81]] * ENVS, atol=1)
    assert not s.touched("crate").any(), "the robot is not touching it"
    np.testing.assert_allclose(s.clearance("crate"), 0, atol=0.01)
    goal = s.command("goal")
    np.testing.assert_allclose(goal[:, 3:], [[np.cos(0.5), 0, 0, np.sin(0.5)]] * ENVS, atol=1e-5)
    np.testing.assert_allclose(s.pos("goal"), goal[:, :3] + torch.tensor([0, 0, 2.0]), atol=1e-4)


def test_a_reset_fills_its_own_history_and_leaves_the_others_unbroken():
    sim = Env(CRATE).open(ENVS)
    past = []
    for _ in range(3):
        sim.reset(np.array([0]))
        np.testing.assert_allclose(sim.observation[0, :6], np.tile(sim.read("joint_pos")[0], 3), atol=1e-6)
        sim.step(idle(sim) + 1)
        past.append(sim.read("joint_pos")[1])
    np.testing.assert_allclose(sim.observation[1, :6], np.concatenate(past), atol=1e-6)


def test_commands_are_stored_and_a_reward_replays_on_them(tmp_path):
    sim = Env(CRATE).open(ENVS)
    roll_out(sim, random_actions(sim.robot, 0), ALL, 3 * sim.robot.dt).save(tmp_path / "t.npz")
    reward = Reward("def reward(s, p, mem): return {'y': s.command('goal')[:, 1]}")
    paid = replay(reward, Trajectory.load(tmp_path / "t.npz")).terms["y"]
    np.testing.assert_allclose(paid[:, -1], sim.read("commands")[:, 1])


@pytest.mark.parametrize("id", [ANTS[0], QUADRUPED])
def test_a_touch_between_two_steps_is_seen(id):
    sim = Env(id).open(ENVS)
    grazes = roll_out(sim, random_actions(sim.robot, 0), ALL, 1.0).arrays
    assert grazes["grazed"].any()
    assert not (grazes["grazed"] & grazes["contact"]).any()
    qpos = sim.read("qpos")
    qpos[:, 2] = 2
    sim.start_from(ALL, qpos, 0 * sim.read("qvel"))
    sim.step(idle(sim))
    assert not sim.read("grazed").any()


def test_reading_contacts_leaves_the_physics_unchanged():
    ends = []
    for sensing in (False, True):
        sim = Env(QUADRUPED).open(ENVS, state=sensing)
        sim.reset(ALL, ALL)
        for _ in range(15):
            sim.step(idle(sim))
        ends.append(sim.read("qpos"))
    assert sim.read("contact").any()
    np.testing.assert_array_equal(*ends)


def test_a_cart_in_training_reads_contacts_only_once_it_is_asked():
    sim = Env("Isaac-Cartpole-Direct").open(ENVS, training=True)
    sim.step(idle(sim) + 0.5)
    assert "pair_force" not in sim.snapshot()
    assert not sim.read("contact").any()
    sim.step(idle(sim))
    assert "pair_force" in sim.snapshot()
