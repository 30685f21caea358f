import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.judges.claims import restated
from p2p.judges.criteria import Criteria, Criterion, sentence_for

SPEED = {"name": "speed", "measure": "speed", "args": {"direction": "forward"}, "start": 2.0}
RANGE = SPEED | {"sentence": "Travels forward at 0.85 to 1.15 m/s.", "at_least": 0.85, "at_most": 1.15}
UP = {"name": "up", "sentence": "Never falls.", "measure": "upright", "at_least": 1.0}


def criteria(*listed, **rest):
    return Criteria(**{"reading": "Run at 1 m/s (10 s)", "seconds": 10, "criteria": listed} | rest)


@pytest.mark.parametrize(
    ("sentence", "fields", "kept"),
    [
        ("Travels at 0.85 to 1.15 m/s.", {"at_least": 0.85, "at_most": 1.15}, True),
        ("Travels at 0.85 to 1.15 m/s.", {"at_least": 0.85, "at_most": 2}, False),
        ("Travels at 0.85 to 1.15 m/s.", {"at_least": 0.85, "at_most": 1.3}, False),
        ("Travels at 0.85 to 1.15 m/s.", {"at_least": 0.85}, False),
        ("Runs at about 2 m/s.", {"at_least": 1.7, "at_most": 2.3}, True),
        ("Runs at about 2 m/s.", {"at_least": 1.7, "at_most": 5}, False),
        ("Runs at 2 m/s or more.", {"at_least": 0.5}, False),
        ("Runs at 3 m/s or more after 2 s.", {"at_least": 3}, True),
        ("Runs at 3 m/s or more after 4 s.", {"at_least": 3}, False),
        ("Moves under 36 cm a second.", {"at_most": 0.359}, True),
        ("Bends joint2 by 15° at most.", {"at_least": -0.262, "at_most": 0.262}, True),
        ("Is up for 90% of the time.", {"at_least": 0.9}, True),
        ("Is up for 90% of the time.", {"at_least": 0.5}, False),
    ],
)
def test_a_sentence_is_kept_only_if_its_figures_are_those_of_its_test(sentence, fields, kept):
    [after] = restated(criteria(SPEED | fields | {"sentence": sentence})).criteria
    assert (after.sentence == sentence) == kept


def test_a_loosened_bound_restates_its_sentence_and_the_reading():
    before = criteria(RANGE, UP)
    after = restated(criteria(RANGE | {"at_most": 2}, UP | {"at_least": 0.5}), True, before)
    speed, up = (criterion.sentence for criterion in after.criteria)
    assert "0.85 to 2 m/s" in speed and "50%" in up and after.reading == f"{speed} {up}"
    assert restated(before, True, before) == before


def test_a_tightened_bound_leaves_a_sentence_with_no_figure_alone():
    after = criteria(UP, reading="")
    assert restated(after, True, criteria(UP | {"at_least": 0.9}, reading="")) == after


@given(st.floats(-1e4, 1e4), st.floats(0, 1e4), st.sampled_from([0, 2.5, -1]), st.sampled_from([RANGE, UP]))
def test_a_printed_sentence_is_true_and_stays(low, width, start, fields):
    test = Criterion(**fields | {"at_least": low, "at_most": low + width, "start": start})
    printed = criteria(test.model_copy(update={"sentence": sentence_for(test)}))
    assert restated(printed) == printed


def test_a_goal_shows_the_bound_in_force():
    assert Criterion(**UP | {"at_least": 0.9995, "at_most": 1234}).goal() == "0.9995 to 1234"


def test_a_merge_keeps_both_sides_changes_and_never_mixes_two_claims():
    base = criteria(RANGE, UP)
    mine = criteria(RANGE | {"at_most": 2, "weight": 5}, UP | {"at_least": 0.5}, UP | {"name": "extra"})
    theirs = criteria(RANGE | {"at_least": 0.4, "at_most": 0.6, "end": 10}, seconds=14)
    merged = mine.with_changes(base, theirs)
    speed, extra = merged.criteria
    assert (speed.goal(), speed.weight, speed.end, extra.name, merged.seconds) == (
        "0.4 to 0.6",
        5,
        10,
        "extra",
        14,
    )


def test_one_criterion_of_style_does_not_stand_in_for_another():
    soft, graceful = (Criterion(name=name, sentence="It looks so.") for name in ("soft", "graceful"))
    assert soft.implies(soft) and not graceful.implies(soft)
