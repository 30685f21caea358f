import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.reward_templates.contract import Reward
from p2p.training.guide import Guide
from p2p.training.planner import Planner
from p2p.training.vec_env import BatchVecEnv
from tests.training.controlled import sketch_of

CART = Env("InvertedPendulum-v5")
PUSH = """
PLAN = True

def reward(s, p, mem):
    return {"near": -(s.joint("slider") - 0.5).abs()}
"""
JUMP = """
from p2p.reward_templates import terms

EPISODE_SECONDS = 1.0
SKETCH = [
    {"time": 0.1, "on": "feet"},
    {"time": 0.4, "on": "feet", "parts": {"torso": (None, None, 1.0)}},
    {"time": 0.6, "pitch": 0, "air": True},
    {"time": 1.0, "on": "feet", "pitch": 0},
]

def reward(s, p, mem):
    return {"up": terms.upright(s)}
"""


def plan(source, seconds=1.0, seed=0, most_steps=10**6):
    return Planner(CART, source, None, seed, most_steps).plan(seconds)


@pytest.fixture(scope="module")
def jump():
    return Planner(Env("Hopper-v5"), JUMP, sketch_of(JUMP), 0, 10**6).plan(0.9)


def test_with_no_sketch_it_follows_the_reward():
    made = plan(PUSH)
    assert made.failed_at is None
    assert made.guide.motion.joint("slider")[-1] == pytest.approx(0.5, abs=0.1)


def test_it_gives_up_reward_to_keep_clear_of_a_termination():
    made = plan(PUSH + '\ndef terminated(s, p, mem):\n    return s.joint("slider") > 0.3\n')
    assert made.failed_at is None
    assert 0.2 < made.guide.motion.joint("slider").max() <= 0.3


def test_an_impossible_plan_says_when_and_why_and_stops_soon_after():
    made = plan(PUSH + "\ndef terminated(s, p, mem):\n    return s.time > 0.3\n", seconds=4)
    assert made.failed_at == pytest.approx(0.32) and "terminated" in made.cause
    assert made.guide.motion.seconds < 1


def test_the_seed_decides_the_plan():
    first, again, other = (plan(PUSH, 0.3, seed).guide.motion.arrays["qpos"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_past_its_steps_it_hurries_but_finishes_the_motion():
    hurried, whole = plan(PUSH, most_steps=1), plan(PUSH)
    assert hurried.steps <= 0.6 * whole.steps
    assert hurried.guide.motion.seconds == whole.guide.motion.seconds


def test_a_sketched_jump_leaves_the_floor(jump):
    assert jump.failed_at is None
    assert jump.guide.motion.clearance("whole_body")[60:].max() > 0.08  # miming it clears 0.03 m


def test_a_policy_that_adds_nothing_to_a_stored_plan_makes_its_motion(jump, tmp_path):
    sim = Env("Hopper-v5").open(1, quick=True)
    jump.guide.save(tmp_path / "guide.npz")
    guide = Guide.load(tmp_path / "guide.npz", sim.robot)
    env = BatchVecEnv(sim, Reward(JUMP), stagger=False, controller=guide.controller)
    sim.start_from(np.arange(1), guide.motion.arrays["qpos"][:1], guide.motion.arrays["qvel"][:1])
    for _ in range(24):
        env.move(torch.zeros(1, 3))
    np.testing.assert_allclose(sim.read("qpos")[0], guide.motion.arrays["qpos"][24 * env.repeat], atol=0.02)
