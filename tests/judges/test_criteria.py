import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from p2p.judges.criteria import NEAR_MISS, Criteria, Criterion

numbers = st.floats(-1e6, 1e6)
FAST = {"name": "fast", "sentence": "Runs.", "measure": "speed", "at_least": 1}


def criterion(**changes):
    return Criterion(**FAST | {"at_least": None} | changes)


@given(numbers, numbers, numbers, numbers, st.none() | st.floats(1e-6, 1e6))
def test_a_grade_is_one_only_within_the_bounds_and_falls_with_distance(a, b, x, y, scale):
    (low, high), (x, y) = sorted((a, b)), sorted((x, y))
    grade = criterion(at_least=low, at_most=high, scale=scale).grade
    assert grade(x) == 1 if low <= x <= high else 0 <= grade(x) <= NEAR_MISS
    if y <= high:
        assert grade(x) <= grade(y)
    if x >= low:
        assert grade(x) >= grade(y)


@pytest.mark.parametrize(
    ("bounds", "value", "share"),
    [
        ({"at_least": 2}, 1.5, 0.75),
        ({"at_least": 2}, -1, 0),
        ({"at_most": -2}, -1, 0.5),
        ({"at_most": 0}, 0.25, 0.75),
        ({"at_most": 0, "scale": 0.5}, 0.25, 0.5),
        ({"at_most": 1}, None, 0),
        ({"at_most": 1}, math.nan, 0),
    ],
)
def test_a_miss_is_graded_against_the_scale_or_else_the_bound(bounds, value, share):
    assert criterion(**bounds).grade(value) == pytest.approx(NEAR_MISS * share)


def test_a_goal_reads_as_its_bounds():
    bounds = [(1, None), (None, 0), (1, 2.5), (2, 2)]
    assert [criterion(at_least=a, at_most=b).goal() for a, b in bounds] == ["≥ 1", "≤ 0", "1 to 2.5", "2"]
    assert criterion(measure=None).goal() == "on video"


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ([FAST | {"at_least": None}], "'fast' needs at_least, at_most or both"),
        ([FAST | {"at_most": 0}], "'fast' has at_least above at_most"),
        ([FAST | {"at_least": math.nan}], "finite"),
        ([FAST | {"threshold": 1}], "threshold"),
        ([FAST, FAST], "two criteria are named 'fast'"),
        ([FAST | {"required": False}], "both required and measured"),
        ([FAST | {"measure": None}], "both required and measured"),
        ([FAST | {"start": 5}], "'fast' has no window within 0 to 5 s"),
        ([FAST | {"end": 6}], "no window"),
        ([FAST | {"start": -6}], "no window"),
        ([FAST | {"start": -1, "end": -2}], "no window"),
    ],
)
def test_criteria_that_cannot_be_judged_are_refused(criteria, message):
    with pytest.raises(ValidationError, match=message):
        Criteria(reading="", seconds=5, criteria=criteria)


def test_criteria_are_frozen_and_survive_json_with_their_argument_types():
    args = {"over": 1, "own_heading": True, "parts": ["a"], "direction": "left"}
    criteria = Criteria(reading="", seconds=5, criteria=[FAST | {"args": args}])
    back = Criteria.model_validate_json(criteria.model_dump_json())
    assert [type(value) for value in back.criteria[0].args.values()] == [float, bool, list, str]
    with pytest.raises(ValidationError, match="frozen"):
        back.criteria[0].at_least = 0
