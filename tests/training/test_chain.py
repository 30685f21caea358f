"""One network for each stage: their episodes, and the one policy that they are joined into."""

import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.rollout import roll_out
from p2p.training.chain import RUN_ON, StageReward, begin_stage, confine_to_stage, entries, stages_along
from p2p.training.checkpoint import Checkpoint
from p2p.training.joined import join, parts_of
from p2p.training.presets import PPOSettings
from p2p.training.trainer import Trainer
from p2p.workers.client import StageTraining
from tests.envs.helpers import step_env
from tests.training.trials import SMALL, advance

ENV = Env("InvertedPendulum-v5")
NAMES = ["wait", "out", "rest"]
STAGED = """
EPISODE_SECONDS = 3.0
STAGES = [{"name": "wait", "seconds": 0.4}, {"name": "out", "seconds": 0.8}, {"name": "rest"}]

def reward(s, p, mem):
    return {"stage": 3.0 * s.stage("wait") - 2.0 * s.stage("out"), "cart": 0.01 * s.joint("slider")}
"""


def stage_trial(index, source=STAGED, starts=lambda env: None, parent=None, **changes):
    trial = Trainer(ENV, StageReward(source, index), PPOSettings(**SMALL | changes), index)
    starts(confine_to_stage(trial, 0))
    begin_stage(trial, parent)
    return trial


def pushed(seconds):
    return roll_out(ENV.open(2), lambda observation, fields: np.full((2, 1), 0.2), [1, 2], seconds)


def stage_of(observations):
    return observations[:, 4:7].argmax(1)


@pytest.mark.parametrize(("actions", "net_arch"), [("direct", (16, 16)), ("pd", (8,)), ("direct", (4, 9, 5))])
def test_the_joined_policy_acts_as_the_network_of_the_present_stage(actions, net_arch, tmp_path):
    trials = [stage_trial(i, f"{STAGED}ACTIONS = {actions!r}", net_arch=net_arch) for i in range(3)]
    for trial in trials:
        advance(trial, 3)
    join({name: trial.checkpoint() for name, trial in zip(NAMES, trials, strict=True)}).save(tmp_path / "j")
    joined = Checkpoint.load(tmp_path / "j")

    assert joined.header.steps == sum(trial.steps for trial in trials)
    for index, (trial, part) in enumerate(zip(trials, parts_of(joined).values(), strict=True)):
        np.testing.assert_equal(part.arrays, trial.checkpoint().arrays)
        seen = np.concatenate([step_env(trial.env, 0.1)[0] for _ in range(20)])
        seen = seen[stage_of(seen) == index]
        assert len(seen) > 5
        np.testing.assert_allclose(joined.actor()(seen), part.actor()(seen), atol=1e-5)


def test_an_episode_times_out_soon_after_its_stage_and_ending_it_pays_no_less():
    env = stage_trial(0).env
    env._stagger = False
    env.reset()
    steps = [step_env(env) for _ in range(round((0.4 + RUN_ON) / env.robot.dt))]

    end = next(step for step, (_, _, done, _) in enumerate(steps, 1) if done.any())
    assert end * env.robot.dt == pytest.approx(0.4 + RUN_ON, abs=0.05)
    assert steps[end - 1].timed_out.all()
    assert min(rewards.min() for _, rewards, _, _ in steps) > 2.99


def test_a_stage_starts_where_the_one_before_ended_or_else_at_the_start_pose():
    judged = pushed(2.0)
    at = entries(stages_along(StageReward(STAGED, 2), judged, lambda: None), 2)
    handed = stage_trial(2, starts=lambda env: env.enter_from(judged.episodes(), at)).env
    alone = stage_trial(2).env

    assert at == [(0, 30), (1, 30)]
    assert (stage_of(handed.reset()) == 2).all() and (stage_of(alone.reset()) == 2).all()
    assert (handed.sim.read("time") > 1.19).all() and (handed.sim.read("qpos")[:, 0] > 0.3).all()
    assert (alone.sim.read("time") == 0).all()


@pytest.mark.parametrize(("seconds", "earliest"), [(2.0, 1.2), (0.8, 0.8)])
def test_a_stage_starts_on_its_part_of_a_plan_or_at_the_plan_s_end(seconds, earliest):
    motion = pushed(seconds).episode(0)
    env = stage_trial(2, starts=lambda env: env.follow([motion], True, lambda: None), n_envs=32).env

    assert (stage_of(env.reset()) == 2).all()
    assert env.sim.read("time").min() == pytest.approx(earliest)


def test_a_stage_goes_on_exactly_from_its_checkpoint():
    first, second = stage_trial(1), stage_trial(1)
    advance(first, 2)
    saved = first.checkpoint()
    expected = advance(first, 2)
    second.restore(saved)

    assert advance(second, 2) == expected


def test_a_warm_stage_takes_the_network_of_the_same_name():
    trials = [stage_trial(index) for index in range(3)]
    parent = join({name: trial.checkpoint() for name, trial in zip(NAMES, trials, strict=True)})
    renamed = STAGED.replace('"out"', '"new"').replace('"wait"', '"out"')

    def head(trial):
        return trial.checkpoint().arrays["policy/action_net.weight"]

    assert np.array_equal(head(stage_trial(0, renamed, parent=parent)), head(trials[1]))
    assert np.array_equal(head(stage_trial(1, renamed, parent=parent)), head(stage_trial(1, renamed)))


def test_a_rung_s_steps_add_up_and_the_steps_reached_give_the_same_split():
    rng = np.random.default_rng(0)
    for _ in range(100):
        before, shares = (64 * rng.integers(0, 9, 4)).tolist(), (rng.random(4) + 0.01).tolist()
        stages = [StageTraining(index, before, shares, []) for index in range(4)]
        steps = sum(before) + int(rng.integers(256, 9000))
        goals = [stage.goal(steps, 64) for stage in stages]

        assert steps <= sum(goals) < steps + 64
        assert all(goal > start for goal, start in zip(goals, before, strict=True))
        assert [stage.goal(sum(goals), 64) for stage in stages] == goals
