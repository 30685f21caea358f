from dataclasses import replace

import numpy as np
import pytest

from p2p.envs.trajectory import Trajectory
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.replay import replay
from p2p.training.vec_env import BatchVecEnv
from tests.envs.helpers import flailing, simulator, step_env

WITH_MEMORY = """
from p2p.reward_templates import terms

def reward(s, p, mem):
    mem["landed"] = mem.get("landed", 0) + s.touching("feet")
    return {
        "progress": terms.gain(mem, "turn", s.pitch.abs()),
        "landed": mem["landed"] * s.time / 100,
        "rough": -terms.jerk(s) - terms.impact(s, 0.5),
    }

def terminated(s, p, mem):
    return mem["landed"] >= 5
"""
TICKS = "def reward(s, p, mem): return {'tick': 1}\n"


@pytest.mark.parametrize("env_id", ["Ant-v5", "HalfCheetah-v5"])
def test_a_replay_gives_the_rewards_and_the_ending_that_training_saw(env_id, tmp_path):
    flailing(env_id).save(tmp_path / "t.npz")
    trajectory = Trajectory.load(tmp_path / "t.npz")
    replayed = replay(Reward(WITH_MEMORY), trajectory)
    assert replayed.ended.any()
    env = BatchVecEnv(simulator(env_id), Reward(WITH_MEMORY), stagger=False)
    for index, ep in enumerate(trajectory.episodes()):
        env.reset()
        env.sim.reset(np.arange(1), [trajectory.seeds[index]])
        seen = []
        for action in ep.action[1:]:
            _, rewards, done, _ = step_env(env, action)
            seen.append(rewards[0])
            if done[0]:
                break
        assert done[0] == replayed.ended[index]
        assert sum(replayed.terms.values())[index, replayed.counted[index]] == pytest.approx(seen, abs=1e-6)


def test_the_step_that_terminates_is_the_last_one_paid():
    reward = Reward(TICKS + "def terminated(s, p, mem): return (s.time > 0.22) & (s.time < 0.27)")
    replayed = replay(reward, flailing("HalfCheetah-v5"))
    assert replayed.returns() == {"tick": 5} and replayed.ended.all()


@pytest.mark.parametrize(("length", "mean"), [([20, 4], 12), ([20, 0], 10), ([0, 0], 0)])
def test_a_short_episode_is_paid_only_for_its_own_steps(length, mean):
    replayed = replay(Reward(TICKS), replace(flailing("HalfCheetah-v5"), length=np.array(length)))
    assert replayed.returns() == {"tick": mean} and not replayed.ended.any()
