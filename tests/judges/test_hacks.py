from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.mujoco.mujoco_env import expand_model_path

from p2p.envs.catalog import Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.judges import hacks
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria

ANY = Criteria(
    reading="", seconds=2, criteria=[{"name": "s", "sentence": "S.", "measure": "speed", "at_least": 1}]
)


@pytest.mark.parametrize(
    ("rungs", "flagged"),
    [
        ([(10, 0.3), (20, 0.3), (40, 0.3)], True),
        ([(10, 0.2), (20, 0.6), (30, 0.4), (45, 0.3)], True),
        ([(-40, 0.3), (-20, 0.3), (-10, 0.25)], True),
        ([(10, 0.1), (20, 0.3), (40, 0.5)], False),
        ([(10, 0.3), (10.5, 0.3), (11, 0.3)], False),
        ([(10, 0.3), (40, 0.3)], False),
        ([(600, 1.0), (900, 0.98), (1200, 0.99)], False),
        ([(600, 1.0), (900, 0.6), (1200, 0.5)], True),
    ],
)
def test_reward_that_rises_while_the_judge_sees_no_gain_is_flagged(rungs, flagged):
    assert bool(hacks.reward_outruns_judge(rungs, 0.0)) == flagged


def test_a_policy_that_often_passes_is_no_hack_and_returns_are_written_out():
    rungs = [(600, 0.85), (900, 0.85), (1234.5, 0.85)]
    assert hacks.reward_outruns_judge(rungs, 22 / 32) == []
    assert "from 600 to 1234 " in hacks.reward_outruns_judge(rungs, 0.0)[0].evidence


def test_an_alive_bonus_that_pays_most_of_the_reward_is_flagged_by_name():
    [flag] = hacks.idle_pays({"alive": 500, "speed": 0}, {"alive": 500, "speed": 60})
    assert "'alive'" in flag.evidence


@pytest.mark.parametrize(
    ("idle", "trained"),
    [({"speed": 1, "effort": 0}, {"speed": 990, "effort": -3}), ({"distance": -30}, {"distance": -4})],
)
def test_an_ordinary_reward_with_one_large_term_is_no_hack(idle, trained):
    assert hacks.idle_pays(idle, trained) == []


def flags(env, policy):
    trajectory = roll_out(env.open(2), policy, [0, 1], ANY.seconds)
    return [
        flag.kind for flag in hacks.physics_exploits(CodeJudge(ANY).judge(trajectory), trajectory.robot.size)
    ]


def wave(period):
    return lambda observation, fields: np.cos(2 * np.pi * fields["time"] / period)[:, None] * np.ones(6)


def test_vibrating_joints_are_flagged_and_a_gait_is_not():
    assert flags(Env("HalfCheetah-v5"), wave(0.1)) == ["jitter"]
    assert flags(Env("HalfCheetah-v5"), wave(0.4)) == []


def test_sinking_into_a_soft_floor_is_flagged(tmp_path):
    stock = Env("HalfCheetah-v5")
    assert flags(stock, do_nothing(stock.describe())) == []
    model = Path(expand_model_path("half_cheetah.xml")).read_text()
    (tmp_path / "soft.xml").write_text(model.replace('solref="0.02 1"', 'solref="0.4 1"'))
    soft = Env("HalfCheetah-v5", {"xml_file": str(tmp_path / "soft.xml")})
    assert flags(soft, do_nothing(soft.describe())) == ["penetration"]
