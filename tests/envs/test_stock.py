"""The batch against Gymnasium itself, step for step."""

from concurrent.futures import ThreadPoolExecutor, wait

import gymnasium
import numpy as np
import pytest

from p2p.envs.catalog import ENV_IDS, Env
from p2p.envs.mujoco.model import quiet
from p2p.envs.rollout import random_actions
from tests.envs.helpers import simulator

WITH_X = {"exclude_current_positions_from_observation": False}
CHANGED = {
    "Ant-v5": {"include_cfrc_ext_in_observation": False, "main_body": "aux_1", "healthy_z_range": [0.6, 1]},
    "HalfCheetah-v5": {"frame_skip": 2, "forward_reward_weight": 3.0, "reset_noise_scale": 0.3, **WITH_X},
    "Hopper-v5": {"healthy_state_range": [-3, 3], "healthy_reward": 2.0, "ctrl_cost_weight": 0.5},
    "Humanoid-v5": {"include_cinert_in_observation": False, "contact_cost_range": [0, 0.01], **WITH_X},
    "HumanoidStandup-v5": {"uph_cost_weight": 2.0, "impact_cost_weight": 1e-3},
    "InvertedDoublePendulum-v5": {"healthy_reward": 3.0},
    "Pusher-v5": {"reward_near_weight": 2.0, "reward_control_weight": 1.0},
    "Reacher-v5": {"reward_dist_weight": 4.0},
    "Swimmer-v5": WITH_X,
    "Walker2d-v5": {"terminate_when_unhealthy": False, **WITH_X},
}
FALLERS = {"Hopper-v5", "Humanoid-v5", "InvertedDoublePendulum-v5", "InvertedPendulum-v5", "Walker2d-v5"}


def terminations_in_step_with_gymnasium(env_id, kwargs, threads, steps=40):
    sim = Env(env_id, kwargs).open(2, threads=threads, stock=True, state=threads == 1)
    with quiet():
        references = [gymnasium.make(env_id, **kwargs) for _ in range(2)]
    policy, terminations = random_actions(sim.robot, 0), 0

    def restart(index, seed):
        sim.reset(np.array([index]), [seed])
        np.testing.assert_allclose(sim.observation[index], references[index].reset(seed=seed)[0], atol=1e-9)

    restart(0, 100)
    restart(1, 101)
    for count in range(steps):
        actions = policy(sim.observation, {})
        step = sim.step(actions)
        for index, reference in enumerate(references):
            observation, reward, terminated, *_ = reference.step(actions[index])
            np.testing.assert_allclose(sim.observation[index], observation, atol=1e-9)
            assert sum(step.terms.values())[index] == pytest.approx(reward, abs=1e-9)
            assert step.terminated[index] == terminated
            terminations += terminated
            if terminated or (index, count) == (1, 12):
                restart(index, count)
    return terminations


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_stock_observations_rewards_and_terminations_match_gymnasium(env_id):
    assert terminations_in_step_with_gymnasium(env_id, {}, threads=1) or env_id not in FALLERS


@pytest.mark.parametrize("env_id", CHANGED)
def test_they_match_with_other_arguments_on_two_threads(env_id):
    terminations_in_step_with_gymnasium(env_id, CHANGED[env_id], threads=2, steps=25)


@pytest.mark.parametrize("env_id", ["Ant-v5", "Hopper-v5", "Humanoid-v5", "InvertedDoublePendulum-v5"])
def test_a_custom_reward_gets_the_same_physics_without_the_health_check(env_id):
    stock, custom = simulator(env_id, 2, stock=True), simulator(env_id, 2)
    policy = random_actions(stock.robot, 0)
    for sim in (stock, custom):
        sim.reset(np.arange(2), [1, 2])
    for _ in range(30):
        actions = policy(stock.observation, {})
        stock.step(actions)
        step = custom.step(actions)
        assert not step.terms and not step.terminated.any()
    np.testing.assert_array_equal(custom.observation, stock.observation[:, : custom.observation.shape[1]])


def test_threads_load_models_in_turn_since_the_warning_handler_is_process_wide():
    with ThreadPoolExecutor(1) as pool:
        with quiet():
            loading = pool.submit(Env("HalfCheetah-v5").describe)  # its file warns
            assert not wait([loading], timeout=0.5).done
        assert loading.result().id == "HalfCheetah-v5"
