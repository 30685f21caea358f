import math

import pytest

from p2p.reward_templates.goal import Goal, Refusal
from p2p.reward_templates.reader import read
from p2p.reward_templates.reader.clauses import clauses_of
from p2p.reward_templates.reader.editor import Editor
from p2p.reward_templates.reader.words import BODY_PARTS, ideas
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
        ("stand up and walk", "get_up > walk"),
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
        ("jump after running", "run > jump"),
        ("walk while turning left, then walk back", "walk+turn > walk"),
        ("sit down. Stay seated for 3 s, then stand again", "sit > stand"),
        ("Jump. Crouch, push off the floor, and land on your feet.", "jump"),
        ("Jump. Then crouch.", "jump > crouch"),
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
        ("run foward", 'Did you mean "forward"'),
        ("向前跑", "English"),
        ("run at -2 m/s", "negative"),
        ("run at - 2 m/s", "negative"),
        ("run at 1,000 m/s", "one number"),
        ("spin at 2 to 3 rad/s", "one number"),
        ("spin at 2", "needs a unit"),
        ("run or walk", "alternatives"),
        ("walk around", '"around"'),
        ("run forward and backward", "cannot both apply"),
        ("two double backflips", "cannot both apply"),
        ("run while jumping", "cannot be done at once"),
        ("run, then", "needs an action after it"),
        ("do a shuttle run", "names no action"),
        ("Walk, then turn left. Do four of those.", "several steps"),
        ("turn and walk back", "two meanings"),
        ("4 times, walk forward then turn left", "one step or several"),
        ("run " * 600, "over 2000 characters"),
    ],
)
def test_a_refusal_names_its_cause(intent, cause):
    assert cause in reason(intent)


@pytest.mark.parametrize(
    ("name", "spelled_out", "plain"),
    [
        (
            "Ant",
            "Move ahead with an even, relaxed gait at medium pace",
            "move forward steadily at a moderate pace",
        ),
        ("Ant", "walk ahead, not too fast", "walk forward at a moderate pace"),
        ("Ant", "I'm after a trot. Diagonal legs should move together, at about 1 m/s.", "trot at 1 m/s"),
        ("Ant", "walk forward and stop after 3 m", "walk 3 m forward, then stop"),
        ("Ant", "Run for three seconds, then stand for two.", "run for 3 s, then stand for 2 s"),
        ("Ant", "12 squats, smooth ones", "12 squats smoothly"),
        ("Hopper", "Do three jumps. All of them should go backward.", "jump backward 3 times"),
        (
            "Hopper",
            "Jump, then crouch. Then go through all of that one more time.",
            "jump, then crouch, twice",
        ),
        ("Reacher", "Reach the target. You have 2 seconds to get there.", "reach the target within 2 s"),
        ("Hopper", "One somersault along the ground, forwards.", "roll forward"),
        ("Hopper", "three leaps, cushioned landings", "jump 3 times softly"),
        ("Swimmer", "Swim 3 m ahead. Keep the path straight.", "swim 3 m forward in a straight line"),
        ("Ant", "Hop forward. 10 secs is fine.", "hop forward for 10 s"),
        ("Ant", "turn left twice, then right", "turn left 180 degrees, then turn right"),
        ("Hopper", "Maximise the height of a single vertical jump.", "jump high"),
        (
            "Hopper",
            "Backflip. It crouches, takes off, rotates backward once and lands on its foot.",
            "backflip",
        ),
        ("Hopper", "Jump up and down. Four jumps in total.", "jump 4 times"),
        ("Walker2d", "Do six squats. Bend the knees to lower the body, then press back up.", "6 squats"),
        ("HumanoidStandup", "The agent begins flat on its back. It must rise to standing.", "get up"),
        (
            "Reacher",
            "A target appears in the workspace. The arm must move its tip to it.",
            "reach the target",
        ),
    ],
)
def test_a_move_that_is_spelled_out_asks_for_no_more_than_its_plain_sentence(name, spelled_out, plain):
    assert plan_of(name, spelled_out).criteria() == plan_of(name, plain).criteria()


@pytest.mark.parametrize(
    ("name", "intent", "named"),
    [
        ("Hopper", "jump onto a 40 cm box", "box"),
        ("HalfCheetah", "run forward faster and faster", "faster and faster"),
        ("Walker2d", "Our baseline only ever goes forwards. Walk backwards.", "only ever"),
        ("Hopper", "jump over the robot", "over the robot"),
        ("Swimmer", "Swim forward. There is a strong current against it.", "current"),
        ("Humanoid", "hold a side plank", "side"),
        ("Humanoid", "Walk forward. Keep both arms behind the back.", "arms"),
        ("Humanoid", "crawl on all fours", "all fours"),
        ("HalfCheetah", "Bound forward, making every other step twice as long", "other"),
        ("HalfCheetah", "Do a backflip. Add a twist before landing.", "twist"),
    ],
)
def test_a_demand_beside_a_known_skill_is_named_and_never_dropped(name, intent, named):
    assert named in refusal(intent, name).reason


def test_no_word_that_means_something_shares_its_stem_with_one_that_asks_for_nothing():
    meaningful = (
        f"{BODY_PARTS} box stair ball wall ramp current wind ice rope open close left right slow high"
    )
    assert [word for word in meaningful.split() if not ideas(word)] == []


@pytest.mark.parametrize(
    ("name", "intent", "offered"),
    [
        ("Ant", "walk forward at 1 m/s like a drunk", "walk forward at 1 m/s"),
        ("Ant", "walk forward then turn left 4 times", "walk forward, then turn left, 4 times"),
        ("HalfCheetah", "do a backflip slowly", "backflip"),
        ("HumanoidStandup", "walk forward", "stand up, then walk forward"),
    ],
)
def test_a_refusal_offers_the_nearest_sentence_that_is_accepted(name, intent, offered):
    caught = refusal(intent, name)
    assert caught.suggestion == offered and plan_of(name, offered)
    assert all(words in str(caught) for words in (offered, "p2p skills", "--model"))


@pytest.mark.parametrize(
    ("intent", "last"),
    [
        ("walk forward, stop, then go back", {"direction": "backward"}),
        ("turn around, then walk backward", {"direction": "backward"}),
        ("walk forward, turn around and walk back", {"to": (0, 0)}),
        ("walk left, then back", {"to": (0, 0)}),
        ("walk 3 m, turn around and walk back 2 m", {"direction": "forward", "distance": 2}),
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


@pytest.mark.parametrize(
    "intent",
    [
        "walk, then turn left, 3 times",
        "(walk then turn left) 3 times",
        "Walk, then turn left. Do it three times.",
        "Each cycle is a walk followed by a left turn. The agent completes three cycles.",
        "Repeat 3x: walk, then turn left",
        "Three rounds of walking, then turning left",
    ],
)
def test_a_sequence_is_repeated_whole(intent):
    assert [step.repeat for step in steps(intent)] == [(1, 1), (2, 3)]
    stage = plan_of("Ant", intent).criteria()["stages"][1]
    assert (stage["repeat"], stage["repeat_from"]) == (3, "walk_1")
