"""A curriculum's level follows success, and sets the reward's parameters and the helping force."""

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.state import State
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.training.curriculum import Curriculum
from tests.envs.scripted import Script
from tests.reward_templates.test_independence import run

FILE = """\
import torch
from p2p.reward_templates import terms
PARAMS = {"speed": 9.0}
CURRICULUM = {"speed": (0.5, 2.0)}
def reward(s, p, mem): return {"speed": terms.toward(s.com_vel[:, 0], p["speed"])}
"""
UP = "torch.tensor([0.0, 0.0, 1.0]).expand(s.num_envs, 3)"


def levels(curriculum, updates):
    found = []
    for successes in updates:
        curriculum.record(np.array(successes, bool))
        curriculum.update()
        found.append(curriculum.level)
    return found


def test_parameters_are_final_but_in_training():
    reward = Reward(FILE)
    assert reward.params == run(FILE)["params"] == {"speed": 2.0}
    curriculum = Curriculum(reward)
    assert reward.params == {"speed": 0.5}
    levels(curriculum, [[True] * 8] * 25)
    assert (curriculum.level, reward.params) == (0.5, {"speed": 1.25})


@pytest.mark.parametrize("episodes", [[40], [2], [1, 0, 0]])
def test_a_policy_that_keeps_up_finishes_in_about_sixty_updates_however_few_episodes_end(episodes):
    found = levels(Curriculum(Reward(FILE)), [[True] * n for n in episodes * 70])
    assert 45 <= found.index(1.0) <= 62 and found[-1] == 1


def test_only_success_raises_the_level_and_a_collapse_lowers_it_a_little():
    curriculum = Curriculum(Reward(FILE))
    assert max(levels(curriculum, [[]] * 20 + [[True, False] * 4] * 20 + [[False] * 8] * 20)) == 0
    top = levels(curriculum, [[True] * 20] * 30)[-1]
    assert set(levels(curriculum, [[]] * 20)) == {top}
    assert levels(curriculum, [[False] * 8] * 100)[-1] == pytest.approx(top - 0.2)


def test_it_resumes_exactly():
    rng = np.random.default_rng(0)
    updates = [rng.random(rng.integers(4)) < 0.7 for _ in range(60)]
    whole = levels(Curriculum(Reward(FILE)), updates)
    for cut in range(0, 60, 7):
        first, second = Curriculum(Reward(FILE)), Curriculum(reward := Reward(FILE))
        levels(first, updates[:cut])
        second.restore(first.snapshot())
        assert reward.params["speed"] == pytest.approx(0.5 + 1.5 * first.level)
        assert levels(second, updates[cut:]) == whole[cut:]


def test_the_helping_force_is_in_body_weights_and_fades_to_nothing():
    curriculum = Curriculum(Reward(f"{FILE}def assist(s, p, mem): return {UP}"))
    sim = Env("Hopper-v5").open(1)
    sim.reset(np.arange(1), [0])
    qpos = sim.read("qpos")
    qpos[:, 1] += 5
    sim.start_from(np.arange(1), qpos, 0 * sim.read("qvel"))
    for gravity_left in (0, 0.5, 1):
        before = sim.read("com_vel")[0, 2]
        wrench = curriculum.help(lambda: State(sim.robot, 1, sim.read), Memory(1)).numpy()
        sim.push(wrench[:, :3], wrench[:, 3:])
        sim.step(np.zeros((1, 3)))
        assert (before - sim.read("com_vel")[0, 2]) / sim.robot.dt / 9.81 == pytest.approx(
            gravity_left, abs=0.01
        )
        levels(curriculum, [[True] * 8] * 25)


def test_a_torque_scales_with_the_robot():
    s = Script("Ant-v5", 1).state()
    wrench = Reward(f"{FILE}def assist(s, p, mem): return 0 * {UP}, {UP}").assist(s, Memory(1))
    assert wrench[0].tolist() == pytest.approx([0] * 5 + [s.robot.mass * 9.81 * s.robot.size])


def test_success_sees_the_whole_episode():
    reward = Reward(f"{FILE}def success(s, p, mem): return terms.jumps(s, mem) >= 1")
    script, memory, found = Script("HalfCheetah-v5", 8).fly(2, 5), Memory(1), []
    for row in range(1, 8):
        reward.terminated(script.state([row]), memory)
        found += reward.succeeded(memory, torch.tensor([False])).tolist()
    assert found == [False] * 4 + [True] * 3


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("CURRICULUM = {'sped': (1, 2)}", "not in PARAMS"),
        ("CURRICULUM['speed'] = 2", "two or more numbers"),
        ("CURRICULUM = {'speed': (0, 2)}", "start of the curriculum.*'speed' is nan"),
        ("def assist(s, p, mem): return s.time", r"assist\(\) must return a force"),
        (f"def assist(s, p, mem): return {UP} / 0", "force' is nan"),
        (f"def assist(s, p, mem): return {UP} * s.pitch.mean()", r"assist\(\) mixes"),
        ("def success(s, p, mem): return s.time", r"success\(\) must return bools"),
    ],
)
def test_the_dry_run_finds_faults(added, message):
    with pytest.raises(CodeError, match=message):
        run(FILE.replace('terms.toward(s.com_vel[:, 0], p["speed"])', "0 * s.time / p['speed']") + added)
