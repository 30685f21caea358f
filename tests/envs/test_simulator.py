"""Divergence, snapshots and stored simulator states."""

import gymnasium
import mujoco
import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.mujoco.model import quiet
from p2p.envs.readings import FIELDS
from p2p.envs.rollout import do_nothing, random_actions, roll_out
from tests.envs.helpers import flailing, idle, loaded, simulator


@pytest.fixture(autouse=True)
def away_from_the_repository(tmp_path, monkeypatch):
    """MuJoCo logs a blow-up to a file in the working folder."""
    monkeypatch.chdir(tmp_path)


def everything(sim):
    return {name: sim.read(name) for name in (*FIELDS, "sim_state")} | {"observation": sim.observation.copy()}


@pytest.mark.parametrize("kick", [np.nan, 1e12, 1e8])
@pytest.mark.parametrize(("env_id", "stock"), [("HalfCheetah-v5", False), ("Ant-v5", True)])
def test_a_diverged_simulation_is_flagged_alone_each_time(env_id, stock, kick):
    sim, calm = simulator(env_id, 3, stock), simulator(env_id, 3, stock)
    for each in (sim, calm):
        each.reset(np.arange(3), [1, 2, 3])
    for _ in range(2):
        sim.batch.qvel[1] = kick
        step = idle(sim)
        assert step.diverged.tolist() == [False, True, False]
        assert all(np.isfinite(values).all() for values in (everything(sim) | step.terms).values())
        assert sim.read("time")[1] > 0  # or a reward that divides by it would end the training
        sim.reset(np.array([1]))
        assert not idle(sim).diverged.any()
    idle(calm, 4)
    for name, values in everything(calm).items():
        np.testing.assert_array_equal(everything(sim)[name][[0, 2]], values[[0, 2]], name)


def test_a_rollout_keeps_only_the_frames_before_a_divergence():
    sim = simulator("HalfCheetah-v5", 2)

    def policy(observation, fields):
        if round(fields["time"][0] / sim.robot.dt) == 3:
            sim.batch.qvel[1] = np.nan
        return np.zeros((2, 6))

    trajectory = roll_out(sim, policy, [0, 1], 0.5)
    assert trajectory.length.tolist() == [10, 3]
    assert not trajectory.arrays["qpos"][1, 4:].any()


def test_a_stock_rollout_ends_at_the_fall():
    sim = simulator("InvertedPendulum-v5", stock=True)
    pole = roll_out(sim, do_nothing(sim.robot), [0], 5).episode(0).joint("hinge")
    assert abs(pole[-2]) <= 0.2 < abs(pole[-1])


@pytest.mark.parametrize(("env_id", "stock"), [("Walker2d-v5", False), ("Ant-v5", True), ("Pusher-v5", True)])
def test_a_restored_snapshot_goes_on_exactly(env_id, stock):
    def go_on(sim):
        policy, seen = random_actions(sim.robot, 1), [everything(sim)]
        for count in range(12):
            step = sim.step(policy(sim.observation, {}))
            if count == 5:
                sim.reset(np.array([0]))
            seen.append(everything(sim) | step.terms)
        return seen

    first, second = (Env(env_id).open(2, seed, stock=stock) for seed in (1, 2))
    first.reset(np.arange(2))
    go_on(first)
    snapshot = first.snapshot()
    expected = go_on(first)
    second.restore(snapshot)
    np.testing.assert_equal(go_on(second), expected)


@pytest.mark.parametrize("env_id", ["Ant-v5", "HalfCheetah-v5", "Humanoid-v5", "Pusher-v5"])
def test_a_stored_sim_state_restores_a_step_in_plain_mujoco(env_id):
    arrays, env = flailing(env_id).episode(1).arrays, loaded(env_id).env
    data = mujoco.MjData(env.model)
    mujoco.mj_setState(env.model, data, arrays["sim_state"][15], mujoco.mjtState.mjSTATE_INTEGRATION)
    data.ctrl = arrays["action"][16]
    with quiet():
        mujoco.mj_step(env.model, data, env.frame_skip)
    np.testing.assert_array_equal(data.qpos, arrays["qpos"][16])
    np.testing.assert_array_equal(data.qvel, arrays["qvel"][16])


def test_the_seed_decides_the_start_states():
    def starts(seed):
        sim = Env("Hopper-v5").open(2, seed)
        sim.reset(np.arange(2))
        return sim.read("qpos").tolist()

    first = starts(1)
    assert first == starts(1) != starts(2) and first[0] != first[1]


def test_a_touch_between_two_steps_is_seen():
    sim, reference = Env("HalfCheetah-v5").open(1), gymnasium.make("HalfCheetah-v5").unwrapped
    sim.reset(np.arange(1), [0])
    reference.reset(seed=0)
    model, data, column = reference.model, reference.data, sim.robot.index("ffoot")[0]
    grazes = 0
    for action in np.random.default_rng(0).uniform(-1, 1, (200, 6)):
        data.ctrl[:], pressing = action, []
        for _ in range(reference.frame_skip):
            mujoco.mj_step(model, data)
            rows = data.contact.efc_address[(data.contact.geom == model.geom("ffoot").id).any(1)]
            pressing.append(any(data.efc_force[row : row + 4].any() for row in rows if row >= 0))
        sim.step(action[None])
        assert sim.read("contact")[0, column] == pressing[-1]
        assert sim.read("grazed")[0, column] == (any(pressing) and not pressing[-1])
        grazes += sim.read("grazed")[0, column]
    assert grazes > 0
