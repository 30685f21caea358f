from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.state import State
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.reward_templates.sketch import Sketch

ACTIONS = {
    "Ant": ["walk left", "turn right", "turn around", "spin", "crawl", "balance on front_left_foot", "jump"],
    "HalfCheetah": [
        "run backward",
        "two backflips",
        "front flip",
        "stand on bfoot",
        "crouch",
        "jump forward",
    ],
    "Hopper": ["hop", "hop forward", "jump high and land upright", "stand on one leg"],
    "Humanoid": ["walk", "run", "spin twice", "stand on the left leg", "backflip", "hop on both feet"],
    "HumanoidStandup": ["stand up", "get up and walk", "stand up, then crouch"],
    "InvertedDoublePendulum": ["keep the poles balanced"],
    "InvertedPendulum": ["balance", "don't let the pole fall"],
    "Pusher": ["push the object to the goal", "touch the object"],
    "Reacher": ["reach the target"],
    "Swimmer": ["swim forward", "turn left", "spin", "stop"],
    "Walker2d": ["walk forward", "run", "stand still", "hop on one leg", "jump 3 times"],
}
MODIFIERS = [
    *("slowly", "fast", "softly", "smoothly", "upright", "straight", "in place", "backward", "high", "twice"),
    *("without falling", "without jumping", "with the torso off the ground", "on the back leg"),
]
FIGURES = st.builds(
    str.format,
    st.sampled_from(["at {} m/s", "at {} rad/s", "for {} s", "{} m high", "{} m", "{} degrees", "{} times"]),
    st.sampled_from([0, 0.0001, 0.3, 0.5, 1, 2.1, 3, 45, 1000]),
)


@cache
def robot(name):
    return Env.named(name).describe()


@cache
def state(name, commands=False):
    sim = (
        Env.named(name)
        .under(Conditions(commands={"base_velocity": [(-1, 1)] * 3} if commands else {}))
        .open(2)
    )
    sim.reset(np.arange(2), [0, 1])
    sim.step(np.full((2, len(sim.robot.actuators)), 0.1, np.float32))
    return State(sim.robot, 2, sim.read)


def plan_of(name, intent):
    return read(intent, robot(name)).composition


def attempt(name, intent):
    try:
        return plan_of(name, intent)
    except Refusal:
        return None


def criteria_of(name, intent):
    return {c.name: c for c in Criteria(**plan_of(name, intent).criteria()).criteria}


def assert_usable(name, plan):
    CodeJudge(Criteria(**plan.criteria()))
    for route in {route.pd + bool(route.flight): route for route in routes(plan)}.values():
        reward, s = (
            Reward(write_reward(plan, None, route)),
            state(name, bool(plan.conditions(Conditions()).commands)),
        )
        assert reward.terms(s, Memory(2)).shape[1] == 2
        assert route.flight or {*reward.term_names} == {*plan.weights()}
        assert not reward.sketch or Sketch.parse(reward.sketch, s.robot)
        assert reward.terminated(s, Memory(2)).shape == (2,)
        assert not reward.observes or len(reward.observe(s, Memory(2))) == 2
        assert (reward.actions == "pd", bool(reward.sketch)) == (route.pd, bool(route.flight))


@st.composite
def intents(draw, modified=True):
    name = draw(st.sampled_from(list(ACTIONS)))
    words = []
    for _ in range(draw(st.integers(1, 2))):
        words += [draw(st.sampled_from(["then", "and", "while", ","] if modified else ["then"]))] * bool(
            words
        )
        words += [draw(st.sampled_from(ACTIONS[name]))]
        words += draw(st.lists(st.sampled_from(MODIFIERS) | FIGURES, max_size=int(modified)))
    return name, " ".join(words)


@pytest.mark.parametrize("name", ACTIONS)
def test_every_robot_gets_valid_criteria_and_a_reward_that_runs(name):
    for intent in ACTIONS[name]:
        assert_usable(name, plan_of(name, intent))


@pytest.mark.parametrize(
    ("name", "intent", "words"),
    [
        ("HalfCheetah", "run backward at 2 m/s for 5 s", "run backward at 1.7 to 2.3 m/s (5 s)"),
        ("HalfCheetah", "a double backflip", "do 2 backflips in one flight and land upright"),
        ("HalfCheetah", "jump 0.5 m forward", "and 0.50 m forward"),
        ("HalfCheetah", "run slowly at 2 m/s", 'with your figure in place of "slowly"'),
        ("HalfCheetah", "walk softly without falling", "softly, without falling"),
        ("Hopper", "jump 30 cm", "jump 0.30 m high"),
        ("Hopper", "hop 10 cm high", "hop in place, 0.10 m or more off the floor"),
        ("Ant", "keep turning left", "keep turning left at"),
        ("Ant", "make a full turn to the right", "turn 360° to the right"),
        ("Ant", "turn left twice", "turn 180° to the left"),
        ("Ant", "spin 3 times", "turn 1080°"),
        ("HumanoidStandup", "stand up", "get up and stand still"),
    ],
)
def test_the_reading_says_what_was_understood(name, intent, words):
    assert words in plan_of(name, intent).reading


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("HalfCheetah", "stand on the back leg", "balance on bfoot"),
        ("HalfCheetah", "stand on the back leg", "stand with the front leg off the ground"),
        ("HalfCheetah", "stand on the front leg", "do a handstand"),
        ("Walker2d", "stand on the left leg", "stand on foot_left"),
        ("Ant", "stand on the front left leg", "stand on front_left_foot"),
        ("Ant", "walk on the back legs while turning", "walk while turning on the hind legs"),
    ],
)
def test_limbs_are_named_in_words_or_as_in_the_model(name, one, other):
    assert criteria_of(name, one) == criteria_of(name, other)


@pytest.mark.parametrize(
    ("name", "intent", "modifier", "criterion"),
    [
        ("Ant", "turn right", "slowly", "pace"),
        ("Ant", "turn left", "quickly", "pace"),
        ("Ant", "turn right 90 degrees", "at 1 rad/s", "pace"),
        ("Walker2d", "kneel", "slowly", "unhurried"),
        ("Ant", "walk for 3 s", "while crouching", "low"),
        ("HalfCheetah", "jump", "without moving", "in_place"),
        ("HalfCheetah", "jump", "and land softly", "soft"),
        ("HalfCheetah", "run for 3 s", "with the head off the ground", "off_floor"),
        ("HalfCheetah", "run for 3 s", "without leaving the ground", "grounded"),
        ("Reacher", "reach the target", "slowly", "unhurried"),
        ("Reacher", "reach the target", "within 1 s", "prompt"),
        ("Swimmer", "swim for 6 s", "straight", "heading"),
        ("HalfCheetah", "hop for 3 s", "on both feet", "foot2_down"),
    ],
)
def test_a_modifier_adds_a_criterion_that_can_be_measured(name, intent, modifier, criterion):
    assert criterion in criteria_of(name, f"{intent} {modifier}").keys() - criteria_of(name, intent).keys()
    plan = plan_of(name, f"{intent} {modifier}")
    assert_usable(name, plan)
    idle = roll_out(Env.named(name).open(1), do_nothing(robot(name)), [0], plan.seconds)
    assert not CodeJudge(Criteria(**plan.criteria())).judge(idle).passed


def test_actions_at_once_keep_every_part_that_must_stay_off_the_floor():
    intent = "walk with the head off the ground while turning with the pelvis off the ground"
    assert criteria_of("Humanoid", intent)["off_floor"].args == {"parts": ["head", "pelvis"]}


def test_each_step_is_judged_in_its_own_window():
    criteria = criteria_of("Walker2d", "walk forward, then stand still")
    assert (criteria["speed_1"].start, criteria["speed_1"].end) == (2, 10)
    assert (criteria["still_2"].start, criteria["still_2"].end) == (12, None)


@pytest.mark.parametrize(
    ("name", "intent", "cause"),
    [
        ("HalfCheetah", "go right", "moves in a plane"),
        ("HalfCheetah", "spin", "cannot turn"),
        ("HalfCheetah", "walk for 2 minutes", "0.5 to 60 s"),
        ("HalfCheetah", "run at 50 m/s", "cannot reach 50 m/s"),
        ("HalfCheetah", "keep doing backflips", "needs a count"),
        ("HalfCheetah", "run without moving", 'cannot apply "without moving"'),
        ("HalfCheetah", "run, but jump first", "in order"),
        ("HalfCheetah", "crouch on the back leg", "keep low"),
        ("HalfCheetah", "stand on its head", "only on its feet"),
        ("HalfCheetah", "stand on its tail", "bfoot"),
        ("HalfCheetah", "run with its feet off the ground", "needs a foot"),
        ("HalfCheetah", " then ".join(["jump"] * 10), "10 steps"),
        ("Hopper", "walk", "has one leg"),
        ("Ant", "stand on one front leg", "say which"),
        ("Ant", "walk clockwise", 'cannot apply "clockwise"'),
        ("Ant", "turn left 30", '"degrees"'),
        ("Ant", "turn left, then jump forward", "after a turn"),
        ("Ant", "walk on the back legs while turning on the front legs", "cannot both apply"),
        ("HumanoidStandup", "walk", "stand up first"),
        ("InvertedPendulum", "balance for 1 second", "needs 2 s"),
        ("InvertedPendulum", "do nothing", "no stance"),
        ("Reacher", "run", "fixed base"),
        ("Swimmer", "jump", "no legs"),
    ],
)
def test_what_cannot_be_done_or_judged_is_refused_with_its_cause(name, intent, cause):
    with pytest.raises(Refusal) as caught:
        plan_of(name, intent)
    assert cause in caught.value.reason


@settings(max_examples=150)
@given(intents())
def test_any_sentence_is_refused_or_usable(case):
    if plan := attempt(*case):
        assert_usable(case[0], plan)


@given(st.sampled_from(list(ACTIONS)), st.text(max_size=40))
def test_any_text_is_refused_or_usable(name, text):
    if plan := attempt(name, f"{ACTIONS[name][0]} {text}"):
        assert_usable(name, plan)


@settings(max_examples=30)
@given(intents(modified=False), st.sampled_from(["zorp", "not", "never", "don't", "without", "no"]))
def test_an_unknown_word_or_a_negation_never_leaves_the_plan_as_it_was(case, word):
    name, intent = case
    plan, words = plan_of(name, intent), intent.split()
    for place in range(len(words) + 1):
        changed = attempt(name, " ".join([*words[:place], word, *words[place:]]))
        assert changed is None or (word != "zorp" and changed.criteria() != plan.criteria())


@given(intents(modified=False), st.data())
def test_revision_strengthens_only_the_terms_behind_failed_criteria(case, data):
    plan = plan_of(*case)
    remedies = {
        name + recipe.step.label: {term + recipe.step.label for term in (*demand.terms, f"{name}_met")}
        for recipe in plan.recipes
        for name, demand in recipe.criteria.items()
    }
    shortfalls = data.draw(st.dictionaries(st.sampled_from(list(remedies)), st.floats(0, 1)))
    behind, weights = set().union(*(remedies[name] for name in shortfalls)), plan.weights()
    revised = plan.revised(weights, shortfalls)
    assert revised.keys() - weights.keys() <= behind
    for term, weight in weights.items():
        factor = revised[term] / weight
        assert 1.24 <= factor <= 2.01 if term in behind else factor == 1


def test_only_a_robot_with_a_narrow_stance_is_shown_where_its_feet_belong():
    for intent in ("walk backward", "turn left while walking", "stand still", "spin"):
        assert "balance" in plan_of("Humanoid", intent).weights()
        assert_usable("Humanoid", plan_of("Humanoid", intent))
    assert "balanced(s, -" in plan_of("Humanoid", "walk backward").recipes[0].terms["balance"][1]
    for name, intent in [("Humanoid", "hop"), ("Humanoid", "crouch"), ("Walker2d", "walk"), ("Ant", "walk")]:
        assert "balance" not in plan_of(name, intent).weights()


def test_a_walk_after_a_turn_keeps_its_new_heading_and_more_closely_if_straight():
    for modifier, degrees in (("", 30), (" straight", 20)):
        intent = f"turn left, then walk for 3 s{modifier}"
        assert criteria_of("Ant", intent)["heading_2"].at_most == pytest.approx(degrees / 360, abs=1e-3)
        assert_usable("Ant", plan_of("Ant", intent))


def test_a_swimmer_cannot_turn_by_its_neck_alone_nor_a_lean_be_a_handstand():
    assert {"uncurled1", "uncurled2"} <= criteria_of("Swimmer", "turn right").keys()
    assert criteria_of("HalfCheetah", "do a handstand")["steep"].at_least == 45
    assert "steep" not in criteria_of("HalfCheetah", "stand on the back leg")
