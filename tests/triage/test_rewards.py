"""The reward against the goal: which term is blamed, and what the terms made from criteria pay for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.envs.catalog import Env
from p2p.envs.rollout import random_actions, roll_out
from p2p.judges.code_judge import CodeJudge
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.replay import replay
from p2p.triage_agent.agreement import IDLE, NOISE, PLAN, POLICY, Rollouts, agreement_figures
from p2p.triage_agent.decisions import rank
from p2p.triage_agent.evaluation import misses, shortfalls
from p2p.triage_agent.facts import as_facts
from p2p.triage_agent.reward_edits import EMPTY, goal_reward, goal_terms, with_terms
from p2p.triage_agent.survey import shortened
from p2p.workers.replay import StepRewards
from tests.triage.results import RUN, criteria_of, report_of
from tests.triage.test_decisions import facts, situation


def ranked(terms, policy):
    """For a reward of a runner's speed and effort, whose policy has settled at these two."""
    rng = np.random.default_rng(0)
    kinds = {
        IDLE: [(0, 0)],
        NOISE: list(zip(rng.normal(0, 0.15, 20), rng.uniform(0, 0.4, 20), strict=True)),
        POLICY: [policy],
        PLAN: [(1.5, 0.2)],
    }
    rollouts = {}
    for kind, episodes in kinds.items():
        speed, effort = np.array(episodes, float).T
        paid = np.stack([term(speed, effort) + 0 * speed for term in terms.values()], axis=1)
        missed = np.concatenate([misses(RUN, report_of(RUN, value, 1)) for value in speed])
        rollouts[kind] = Rollouts(list(terms), paid, paid, np.ones(len(speed)), effort, speed, missed)
    found = as_facts(agreement_figures(rollouts, RUN)) + facts(train__gain=1)
    return [
        (cause.name, suspicion.term, suspicion.weight) for cause, suspicion in rank(situation(found).known)
    ]


SOUND = {
    "a": lambda speed, effort: speed,
    "b": lambda speed, effort: -0.1 * effort,
    "c": lambda speed, effort: 1,
}


@pytest.mark.parametrize(
    ("wrong", "policy", "cause"),
    [
        ({"a": lambda speed, effort: -speed}, (-1.5, 0.3), "term_sign_flipped"),
        ({"a": lambda speed, effort: 5 - speed}, (-1.5, 0.3), "term_sign_flipped"),
        ({"b": lambda speed, effort: 10 * effort}, (0.1, 1.0), "term_sign_flipped"),
        ({"b": lambda speed, effort: -50 * effort}, (0, 0), "term_drowns_others"),
        ({"a": lambda speed, effort: speed / 200}, (0, 0), "term_too_weak"),
        (
            {"a": lambda speed, effort: np.exp(-np.square((speed - 0.3) / 0.3))},
            (0.3, 0.1),
            "reward_misses_the_goal",
        ),
        ({"a": lambda speed, effort: np.exp(-np.square((speed - 1.5) / 0.05))}, (0, 0), "reward_is_flat"),
    ],
)
def test_the_faulty_term_is_ranked_first_whatever_its_sign_or_name(wrong, policy, cause):
    assert ranked(SOUND | wrong, policy)[0][:2] == (cause, *wrong)


@given(st.floats(0, 0.9), st.floats(0, 0.3))
def test_the_facts_speak_against_no_term_of_a_sound_reward_that_is_half_learned(speed, effort):
    assert all(weight < 3 for *_, weight in ranked(SOUND, (speed, effort)))


@pytest.fixture(scope="module")
def tumbles():
    sim = Env("Ant-v5").open(24)
    return roll_out(sim, random_actions(sim.robot, 0), range(24), 2)


@pytest.mark.parametrize(
    "test",
    [
        {"measure": "speed", "args": {"direction": "left"}, "at_least": 1},
        {"measure": "travel", "args": {"direction": "backward"}, "at_least": 2},
        {"measure": "slowest_turn_rate", "args": {"direction": "right"}, "at_least": 3},
        {"measure": "turns", "args": {"axis": "yaw"}, "at_least": 1},
        {"measure": "distance_to", "args": {"x": 2, "y": 0}, "at_most": 0.2, "scale": 2},
        {"measure": "height", "at_least": 1.2, "at_most": 1.4},
    ],
)
def test_a_term_made_from_a_criterion_pays_the_episodes_that_the_judge_prefers(tumbles, test):
    criteria = criteria_of(test, seconds=2)
    report = CodeJudge(criteria).judge(tumbles)
    paid = replay(Reward(goal_reward(criteria, report, 2)), tumbles).terms["goal_c0"].mean(1)
    assert np.corrcoef(paid, -shortfalls(criteria, report))[0, 1] > 0.6


def test_rollouts_that_all_blew_up_early_are_measured_as_far_as_they_go(tumbles, tmp_path):
    tumbles.save(file := tmp_path / "trajectory.npz")
    paid = StepRewards({"a": np.ones((24, 7))}, np.ones((24, 7), bool), np.full(24, 7))
    effort = np.square(tumbles.arrays["action"][:, 1:8]).mean((1, 2))
    np.testing.assert_allclose(Rollouts.of(file, paid, 40, None).effort, effort, rtol=1e-5)


def test_no_terms_are_made_for_a_sequence_or_for_what_doing_nothing_already_meets():
    there_and_back = criteria_of(
        {"measure": "speed", "at_least": 1, "end": 1}, {"measure": "speed", "at_most": -1, "start": 2}
    )
    unknown = criteria_of({"measure": "step_rate", "at_least": 1}, {"measure": "upright", "at_least": 1})
    assert not goal_terms(there_and_back, report_of(there_and_back, 0, 0))
    assert not goal_terms(unknown, report_of(unknown, 0, 1))


def test_a_terms_name_stays_text_in_the_file_that_corrects_it(tumbles):
    name = 'it\'s "odd"\n}'
    source = with_terms(with_terms(EMPTY, "", {name: "s.time"}), "", {name: f"-2 * paid[{name!r}]"})
    assert replay(Reward(source), tumbles).terms[name][0, -1] == pytest.approx(-4)


def test_a_shortened_task_asks_for_the_same_pace():
    long = criteria_of(
        {"measure": "travel", "at_least": 10, "start": 2}, {"measure": "speed", "at_least": 1}, seconds=12
    )
    assert [(c.start, c.at_least) for c in shortened(long).measured] == [(0.5, 2.5), (0, 1)]
