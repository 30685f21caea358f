import math
import re
import time

import pytest

from p2p.reward_templates.goal import Goal, Refusal
from p2p.reward_templates.reader import read
from p2p.reward_templates.reader.clauses import clauses_of
from p2p.reward_templates.reader.editor import Editor
from tests.reward_templates.test_composer import plan_of, robot


def steps(intent):
    """As read, whether or not a robot could do them."""
    editor = Editor(Goal(), robot("Ant"))
    editor.read(clauses_of(intent, correcting=False))
    return editor.goal.steps


def verbs(intent):
    return " > ".join("+".join(action.skill for action in step.actions) for step in steps(intent))


def options(intent):
    return [action.options for step in steps(intent) for action in step.actions]


def refusal(intent, name="Ant"):
    with pytest.raises(Refusal) as caught:
        read(intent, robot(name))
    return caught.value


def reason(intent):
    return refusal(intent).reason


@pytest.mark.parametrize(
    "intent",
    [
        "Run Backwards!",
        '"run back"',
        "  running   in reverse...",
        "Can you make the cheetah run backward, please?",
        "I\u2019d like it to run (backward)",
        "get the robot to run backward",
    ],
)
def test_case_punctuation_and_politeness_change_nothing(intent):
    assert (verbs(intent), options(intent)) == ("run", [{"direction": "backward"}])


@pytest.mark.parametrize(
    ("words", "option", "value"),
    [
        ("at 2m/s", "speed", 2),
        ("at 2,5 m/s", "speed", 2.5),
        ("at about .5 meters/second", "speed", 0.5),
        ("at two metres a second", "speed", 2),
        ("at 7.2 km/h", "speed", 2),
        ("at 10 mph", "speed", 4.4704),
        ("at 50 cm/s", "speed", 0.5),
        ("at 30 rpm", "rate", math.pi),
        ("at 90°/s", "rate", math.pi / 2),
        ("by 90 degrees", "angle", math.pi / 2),
        ("360", "angle", 2 * math.pi),
        ("30 cm high", "height", 0.3),
        ("3 meters", "distance", 3),
        ("for half a minute", "seconds", 30),
        ("twice", "count", 2),
        ("x3", "count", 3),
    ],
)
def test_numbers_become_si_units(words, option, value):
    assert options(f"move {words}") == [{option: pytest.approx(value)}]


@pytest.mark.parametrize(
    ("intent", "expected"),
    [
        ("two backflips then run", "flip > run"),
        ("stand up and walk", "stand > walk"),
        ("walk and stay still", "walk > stand"),
        ("stay still, then run", "stand > run"),
        ("run\njump", "run > jump"),
        ("walk forward, turn left and walk forward", "walk > turn > walk"),
        ("turn around and walk", "turn > walk"),
        ("run forward, then backward, and jump", "run > run > jump"),
        ("walk and turn left", "walk+turn"),
        ("while crouching, walk", "crouch+walk"),
        ("Walk forward. Stay low.", "walk+crouch"),
        ("Run. Don't fall.", "run"),
        ("walk, then, slowly, crawl", "walk > crawl"),
        ("keep your balance while running", "run"),
        ("hop while standing on one leg", "hop"),
        ("move forward by crawling", "crawl"),
        ("jump, then land softly", "jump"),
        ("reach the target and stop", "reach"),
        ("keep jumping", "hop"),
        ("hop 3 times", "jump"),
    ],
)
def test_clauses_are_ordered_or_overlaid(intent, expected):
    assert verbs(intent) == expected


def test_a_step_with_no_verb_repeats_the_one_before_but_for_what_it_changes():
    assert options("run backward at 2 m/s, then slowly")[1] == {"direction": "backward", "pace": "slow"}


def test_a_negation_covers_a_list():
    assert options("run without falling or jumping") == [{"no_falls": True, "grounded": True}]


@pytest.mark.parametrize(
    "intent",
    [
        "don't run backward",
        "run, not slowly",
        "run but not forward",
        "walk, don't run",
        "jump without landing",
        "walk without turning left",
        "run and don't move backward",
        "run without falling and jumping",
        "never not fall",
    ],
)
def test_a_negation_that_it_cannot_check_is_refused_as_one(intent):
    assert "negation" in reason(intent)


@pytest.mark.parametrize(
    ("intent", "cause"),
    [
        ("", "names no action"),
        ("slowly, then run", "names no action"),
        ("run foward", 'Did you mean "forward"'),
        ("向前跑", "English"),
        ("run at -2 m/s", "negative"),
        ("run at - 2 m/s", "negative"),
        ("run at 1,000 m/s", "one number"),
        ("spin at 2 to 3 rad/s", "one number"),
        ("spin at 2", "needs a unit"),
        ("run at least 2 m/s", "not a bound"),
        ("jump after running", "in order"),
        ("run or walk", "alternatives"),
        ("walk around", '"around"'),
        ("run forward and backward", "cannot both apply"),
        ("two double backflips", "cannot both apply"),
        ("run while jumping", "cannot be done at once"),
        ("crouch and walk afterwards", "needs an action after it"),
        ("run and land", "needs a jump"),
        ("jump and land backward", "to a landing"),
    ],
)
def test_a_refusal_names_its_cause(intent, cause):
    assert cause in reason(intent)


def suggestions(intent):
    return re.findall(r'(?:say|as in) "([^"]+)"', reason(intent))


@pytest.mark.parametrize(
    "intent",
    [
        "walk forward, turn around and walk back",
        "run at 1 m/s, make a u-turn, then go back slowly",
        "turn and walk back",
        "walk, turn around and back up",
        "walk, spin 180, crawl in reverse",
        "walk while turning left, then walk back",
        "walk left, then back",
        "walk backward, then walk back",
        "crouch, then back up",
        "Walk forward then turn left, 4 times",
        "walk forward then turn left 4 times",
        "walk forward and turn left 90 degrees three times",
        "walk, then turn around twice",
        "4 times, walk forward then turn left",
        "3x (jump then turn left)",
        "(walk then jump) twice",
        "walk then jump. Do it twice",
        "walk, jump and land, twice, then stop",
        "crouch and jump 3 times",
        "crouch, then stand up 3 times",
        "3 jumps and turns",
        "turn left twice, then right",
        "turn left then right, twice",
        "walk forward then backward repeatedly",
        "walk forward, then walk backward continuously",
        "walk and turn left repeatedly",
        "repeatedly jump and turn left",
        "keep jumping and turning left",
        "crouch repeatedly",
    ],
)
def test_a_sentence_with_two_meanings_is_refused_with_sentences_that_work(intent):
    offered = suggestions(intent)
    assert offered and all(plan_of("Ant", sentence) for sentence in offered)
    assert read(intent, strict=False)


def test_each_meaning_gets_its_own_suggestion():
    returning, backing = suggestions("walk forward, turn around and walk back")
    assert [options(sentence)[-1]["direction"] for sentence in (returning, backing)] == [
        "forward",
        "backward",
    ]
    last, whole = suggestions("walk forward then turn left, 3 times")
    assert options(last)[-1] == {"direction": "left", "angle": pytest.approx(1.5 * math.pi)}
    assert verbs(whole) == " > ".join(["walk", "turn"] * 3) and plan_of("Humanoid", whole)


@pytest.mark.parametrize(
    ("intent", "last"),
    [
        ("walk forward, stop, then go back", {"direction": "backward"}),
        ("turn around, then walk backward", {"direction": "backward"}),
        ("turn left, 4 times", {"direction": "left", "count": 4}),
        ("walk, then jump twice", {"count": 2}),
        ("walk and do 3 jumps", {"count": 3}),
        ("walk, then make 2 left turns", {"count": 2, "direction": "left"}),
        ("walk and jump once", {"count": 1}),
        ("walk, then keep turning left", {"endless": True, "direction": "left"}),
    ],
)
def test_a_way_or_a_count_with_one_meaning_is_read(intent, last):
    assert options(intent)[-1] == last


def test_a_refusal_says_what_is_known_and_how_to_use_a_model():
    with pytest.raises(Refusal, match=r"(?s)moonwalk.*knows:.*backflip.*--model"):
        read("moonwalk")


@pytest.mark.parametrize("padding", ["do ", ", ", "walk then "])
def test_the_longest_intent_is_read_quickly(padding):
    start = time.process_time()
    assert verbs(padding * (1990 // len(padding)) + "run").endswith("run")
    assert time.process_time() - start < 0.5
