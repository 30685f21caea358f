from functools import cache
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

from p2p.envs.catalog import Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.judges.claims import restated
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.reward_templates.composer import adopt, compose
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.goal import Refusal
from p2p.reward_templates.reader import correct, read
from p2p.reward_templates.reward_file import write_reward
from tests.reward_templates.test_composer import ACTIONS, assert_usable, attempt, robot

RUN, FLIP = ("HalfCheetah", "run forward"), ("HalfCheetah", "do a backflip")
JUMP, SPIN = ("Hopper", "jump high and land upright"), ("Ant", "spin")
WALK_STOP = ("Walker2d", "walk forward, then stand still")


class Understood(NamedTuple):
    reading: str
    criteria: tuple
    overrides: tuple


def steer(intent, remarks, robot):
    """The last composition; and for each remark, what enforces it by then and which others it overrode."""
    readings, overrides = [read(intent, robot)], []
    for text, measured in remarks:
        before = readings[-1].composition
        readings.append(correct(before.goal, robot, text, measured))
        overrides.append(
            tuple(
                index
                for index, r in enumerate(readings[1:-1])
                if r.enforcing(before) is not None and r.enforcing(readings[-1].composition) is None
            )
        )
    last = readings[-1]
    return last.composition, [
        Understood(r.text, tuple(r.enforcing(last.composition) or ()), overridden)
        for r, overridden in zip(readings[1:], overrides, strict=True)
    ]


def probes(plan):
    return [one for one in plan.criteria(probes=True)["criteria"] if one.get("required") is False]


@cache
def _steered(task, texts, measured):
    return steer(task[1], [(text, dict(measured)) for text in texts], robot(task[0]))


def steered(task, *texts, **measured):
    return _steered(task, texts, tuple(measured.items()))


def criteria(plan):
    return {c.name: c for c in Criteria(**plan.criteria()).criteria}


def reward(plan):
    return write_reward(plan)


def test_a_figure_moves_the_bounds_and_the_reward_s_target():
    plan, [understood] = steered(RUN, "slower, about 1 m/s", speed=2.4)
    assert understood.reading == "Run forward at 0.85 to 1.15 m/s, in place of 1.7 m/s or more."
    assert (understood.criteria, criteria(plan)["speed"].goal()) == (("speed",), "0.85 to 1.15")
    assert Reward(reward(plan)).params["target_speed"] == 1


def test_comparatives_start_from_what_the_policy_does_and_come_in_sizes():
    order = [
        "much slower",
        "it's too fast",
        "a bit slower",
        "a bit faster",
        "same gait but faster",
        "much faster",
    ]
    aims = [steered(RUN, text, speed=3.0)[0].recipes[0].params["target_speed"] for text in order]
    assert sorted([*aims, 3.0]) == [*aims[:3], 3.0, *aims[3:]] and len(set(aims)) == 6


@pytest.mark.parametrize(
    ("text", "aim"),
    [
        ("twice as fast", 6),
        ("half the speed", 1.5),
        ("20% slower", 2.4),
        ("1 m/s slower", 2),
        ("faster by 1 m/s", 4),
        ("faster, by 1 m/s", 4),
    ],
)
def test_a_ratio_or_a_difference_is_taken_as_said(text, aim):
    assert steered(RUN, text, speed=3.0)[0].recipes[0].params["target_speed"] == approx(aim, abs=0.01)


@pytest.mark.parametrize(
    ("task", "text", "name", "now"),
    [
        (RUN, "a bit slower", "speed", 2.4),
        (RUN, "don't run so fast", "speed", 2.4),
        (RUN, "not fast enough", "speed", 2.4),
        (RUN, "lower", "low", 0.5),
        (RUN, "smoother", "smooth", 0.05),
        (RUN, "less wobble", "wobble", 1.0),
        (RUN, "use less energy", "thrifty", 0.1),
        (JUMP, "good jump but land softer", "soft", 3.0),
        (JUMP, "land softly", "soft", 3.0),
        (JUMP, "stiller", "steady", 0.3),
        (JUMP, "jump higher", "height", 0.5),
        (JUMP, "lower", "height", 0.5),
        (JUMP, "don't drift", "in_place", 0.3),
        (FLIP, "jump higher", "height", 0.6),
        (("Ant", "spin right"), "slower", "spin", -3.0),
        (("Ant", "turn left"), "slower", "pace", 1.0),
        (("Ant", "crawl"), "lower", "low", 0.3),
        (("Reacher", "reach the target"), "faster", "prompt", 0.5),
        (WALK_STOP, "faster", "speed_1", 1.0),
    ],
)
def test_the_present_policy_fails_what_a_comparative_asks(task, text, name, now):
    before, (plan, [understood]) = steered(task)[0], steered(task, text, **{name: now})
    assert name in criteria(before) or name in [probe["name"] for probe in probes(before)]
    assert name in understood.criteria and criteria(plan)[name].required
    assert 0.4 < criteria(plan)[name].grade(now) < 1
    assert reward(plan).partition("\n")[2] != reward(before).partition("\n")[2]
    assert criteria(before).keys() <= criteria(plan).keys()
    assert before.recipes[0].inputs.keys() <= plan.recipes[0].inputs.keys()
    assert_usable(task[0], plan)


def test_with_nothing_measured_a_comparative_starts_from_the_goal():
    once, twice = (criteria(steered(JUMP, *["land softer"] * n)[0])["soft"].at_most for n in (1, 2))
    assert twice < once < 5
    assert criteria(steered(("HalfCheetah", "run at 2 m/s"), "faster")[0])["speed"].at_least > 2.3


def test_a_comparative_never_loosens_a_goal_that_the_policy_misses():
    plan, [understood] = steered(RUN, "faster", speed=0.5)
    assert criteria(plan) == criteria(steered(RUN)[0]) and understood.reading.startswith("Already asked for")


@pytest.mark.parametrize(
    ("task", "text", "intent"),
    [
        (RUN, "go the other way", "run backward"),
        (RUN, "backward instead", "run backward"),
        (("HalfCheetah", "run backward smoothly"), "walk instead", "walk backward smoothly"),
        (RUN, "walk instead of running", "walk"),
        (RUN, "keep the head off the floor", "run with the head off the floor"),
        (RUN, "without touching the ground with its head", "run with the head off the floor"),
        (RUN, "do a front flip instead", "front flip"),
        (FLIP, "rotate the other way", "front flip"),
        (FLIP, "Nice backflip! Now do two flips, please.", "two backflips"),
        (FLIP, "one more flip", "two backflips"),
        (SPIN, "rotate the other way", "spin right"),
        (("Ant", "turn twice"), "the other way", "turn right by 720 degrees"),
        (("Ant", "walk and turn left"), "the other way", "walk and turn right"),
        (("Ant", "walk"), "don't drift", "walk straight"),
        (("Hopper", "jump and land softly"), "no need to land softly", "jump"),
        (WALK_STOP, "run instead", "run, then stand still"),
        (WALK_STOP, "hold it longer", "walk, then stand still for 3.8 s"),
        (WALK_STOP, "then jump softly", "walk, then stand still, then jump softly"),
        (("Walker2d", "walk, then walk backward"), "for 5 s in step 2", "walk, then walk backward for 5 s"),
    ],
)
def test_a_correction_gives_what_the_corrected_intent_would_have(task, text, intent):
    plan, expected = steered(task, text)[0], steered((task[0], intent))[0]
    assert criteria(plan) == criteria(expected)
    assert reward(plan).partition("\n")[2] == reward(expected).partition("\n")[2]


@pytest.mark.parametrize(
    ("task", "text", "same"),
    [
        (RUN, "it walks too fast", ["slower"]),
        (RUN, "walk faster", ["walk instead", "faster"]),
        (RUN, "faster, then walk at 1 m/s", ["faster", "then walk at 1 m/s"]),
        (RUN, "smoother, walking is better", ["smoother", "walk instead"]),
        (JUMP, "jump higher and 1 m forward", ["higher", "jump 1 m forward"]),
        (RUN, "then jump and land softly", ["then jump", "land softly"]),
        (JUMP, "higher, 60 cm", ["0.6 m high"]),
        (FLIP, "do 2 higher flips", ["two flips", "higher"]),
    ],
)
def test_each_part_of_a_remark_counts_for_what_it_says(task, text, same):
    assert criteria(steered(task, text)[0]) == criteria(steered(task, *same)[0])


def test_an_added_step_leaves_the_names_of_the_first_alone():
    task = ("Walker2d", "walk")
    before, (plan, [understood]) = steered(task)[0], steered(task, "then stand still")
    ending = {name: c.model_copy(update={"end": before.seconds}) for name, c in criteria(before).items()}
    assert ending.items() <= criteria(plan).items() and "still_2" in understood.criteria
    assert '"step_clock":' in reward(plan) and before.weights().keys() <= plan.weights().keys()
    assert criteria(steered(task, "then stand still", "faster", speed=2.0)[0])["speed"].at_least > 2


def test_a_remark_goes_to_the_step_that_it_names_or_to_all_that_it_fits():
    texts = ("smoother", "smoother while walking", "stand more smoothly", "smoother in the last step")
    found = [steered(WALK_STOP, text)[1][0].criteria for text in texts]
    assert found == [("smooth_1", "smooth_2"), ("smooth_1",), ("smooth_2",), ("smooth_2",)]


def test_a_later_remark_overrides_only_what_it_contradicts():
    plan, understood = steered(RUN, "about 1 m/s", "keep the head off the floor", "faster", speed=1.0)
    assert [one.overrides for one in understood] == [(), (), (0,)]
    assert criteria(plan)["speed"].at_least > 1.15 and "off_floor" in criteria(plan)


def test_a_remark_stands_while_any_part_of_it_does():
    first, second = steered(RUN, "slower and smoother", "faster")[1]
    assert (first.criteria, second.overrides) == (("smooth",), ())
    assert steered(RUN, "slower and smoother", "faster", "forget the smoothness")[1][2].overrides == (0,)


def test_a_new_action_keeps_the_corrections_that_fit_it():
    plan, understood = steered(RUN, "about 3 m/s", "less wobble", "backward", "walk instead")
    assert understood[-1].overrides == (0,) and "wobble" in criteria(plan)
    assert plan.reading.startswith("walk backward at 0.42 to 1.6 m/s")


def test_a_demand_that_already_stands_changes_nothing():
    plan, [understood] = steered(RUN, "don't fall")
    assert criteria(plan) == criteria(steered(RUN)[0]) and understood.criteria == ("stays_up",)


def test_without_its_speed_it_must_still_get_somewhere():
    plan, [_, understood] = steered(RUN, "about 1 m/s", "forget the speed")
    assert (understood.criteria, understood.overrides) == ((), (0,))
    assert [criteria(plan)["speed"].grade(speed) for speed in (0, 0.5, 9)] == [0, 1, 1]


@pytest.mark.parametrize(
    ("task", "text", "cause"),
    [
        (RUN, "faster and with more swagger", "cannot express"),
        (RUN, "good job", "no change"),
        (RUN, "", "no change"),
        (RUN, "it runs backward", "Say what it should do"),
        (RUN, "slower, faster", "cannot both"),
        (RUN, "run backward. Run forward.", "cannot both"),
        (RUN, "it goes too fast backward", "Say what it should do"),
        (("HalfCheetah", "run, then backflip"), "the other way", "more than one step"),
        (RUN, "jump", '"jump instead"'),
        (RUN, "rotate the other way", "No step"),
        (RUN, "100% slower", "nothing to aim at"),
        (RUN, "forget the running", "nothing to do"),
        (RUN, "faster " * 400, "over 2000"),
        (JUMP, "higher and faster", 'cannot apply "faster"'),
        (WALK_STOP, "for 5 seconds", "more than one step"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_remark_is_refused_whole_with_the_cause(task, text, cause):
    with pytest.raises(Refusal) as refusal:
        steered(task, text)
    assert cause in refusal.value.reason
    assert "use a model" in str(refusal.value)


@pytest.mark.parametrize("task", [FLIP, ("Ant", "turn left"), ("Reacher", "reach the target")])
def test_the_judge_measures_every_probe(task):
    plan = steered(task)[0]
    judge = CodeJudge(Criteria(**plan.criteria(probes=True)))
    report = judge.judge(roll_out(Env.named(task[0]).open(1), do_nothing(robot(task[0])), [0], plan.seconds))
    found = [one for one in report.measured if not one.required]
    assert len(found) > 3 and all(one.typical is not None for one in found)


def edited(task, name, /, **fields):
    """The composition after that criterion was changed by hand, or with no fields taken out."""
    plan = steered(task)[0]
    listed = [c.model_dump() for c in criteria(plan).values()]
    listed = [c | fields if c["name"] == name else c for c in listed if fields or c["name"] != name]
    return compose(adopt(plan.goal, robot(task[0]), listed, plan.staged), robot(task[0]))


def test_the_reward_aims_at_a_bound_edited_by_hand_and_faster_starts_from_it():
    plan = edited(RUN, "speed", at_least=3.0, at_most=4.0)
    assert Reward(reward(plan)).params["target_speed"] == 3.5
    faster = correct(plan.goal, robot(RUN[0]), "faster", {}).composition
    assert criteria(faster)["speed"].at_least == approx(1.25 * 3.5, abs=0.02)


@pytest.mark.parametrize("intent", ["run forward", "walk 6 m forward", "walk in a circle"])
def test_a_speed_bound_lowered_to_0_by_hand_leaves_the_reward_its_own_target(intent):
    task = ("Ant", intent)
    plan = edited(task, "speed", at_least=0.0, at_most=None)
    assert plan.recipes[0].params["target_speed"] == steered(task)[0].recipes[0].params["target_speed"]


def test_a_criterion_taken_out_by_hand_is_no_longer_paid_for():
    task = ("Ant", "walk")
    assert "heading" in steered(task)[0].weights()
    assert "heading" not in edited(task, "heading").weights()


def test_a_criterion_that_the_person_wrote_gets_a_term():
    plan = edited(RUN, "keeps_going", name="tall", measure="height", args={}, at_least=0.7)
    assert "tall_met" in Reward(reward(plan)).params
    assert_usable(RUN[0], plan)


def test_a_revision_adds_a_term_once_stronger_weights_have_not_helped():
    plan = steered(("Ant", "walk"))[0]
    once = plan.revised(plan.weights(), {"grounded": 0.5})
    twice = plan.revised(once, {"grounded": 0.5})
    assert once.keys() == plan.weights().keys() and twice.keys() - once.keys() == {"grounded_met"}
    assert "grounded_met" in Reward(write_reward(plan, twice)).params


REMARKS = [
    *(
        "slower",
        "much faster",
        "twice as fast",
        "about 1 m/s",
        "at 1 rad/s",
        "higher",
        "lower",
        "10 cm higher",
    ),
    *(
        "further",
        "shorter",
        "hold it longer",
        "for 3 seconds",
        "land softer",
        "softly",
        "smoother",
        "less wobble",
    ),
    *(
        "more upright",
        "straighter",
        "stiller",
        "closer",
        "less effort",
        "don't drift",
        "less drift",
        "in place",
    ),
    *("the other way", "backward", "left", "twice", "one more", "on the back leg", "the torso off the floor"),
    *("walk instead", "hop instead", "crouch", "turn left", "jump instead", "then stand still", "first jump"),
    *("forget the speed", "forget the height", "forget the drift", "no need to land", "skip the last step"),
]


@settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.data())
def test_any_accepted_corrections_leave_a_plan_that_trains_and_is_judged(data):
    name = data.draw(st.sampled_from(["Ant", "HalfCheetah", "Hopper", "Walker2d", "Swimmer", "Reacher"]))
    intent = ", then ".join(data.draw(st.lists(st.sampled_from(ACTIONS[name]), min_size=1, max_size=2)))
    if not (plan := attempt(name, intent)):
        return
    remarks, understood = [], []
    for text in data.draw(st.lists(st.sampled_from(REMARKS), min_size=3, max_size=5)):
        value = data.draw(st.sampled_from([None, 0.0, -0.3, 0.05, 0.6, 3.0]))
        names = [one["name"] for one in plan.criteria()["criteria"] + probes(plan)]
        remark = text, {} if value is None else dict.fromkeys(names, value)
        try:
            plan, understood = steer(intent, [*remarks, remark], robot(name))
        except Refusal:
            continue
        remarks.append(remark)
    assert_usable(name, plan)
    assert restated(written := Criteria(**plan.criteria()), by_person=True) == written
    overridden = {index for one in understood for index in one.overrides}
    for index, (remark, one) in enumerate(zip(remarks, understood, strict=True)):
        assert one.reading.strip() and set(one.criteria) <= criteria(plan).keys()
        assert one.criteria or index in overridden or remark[0].startswith(("forget", "no need", "skip"))
