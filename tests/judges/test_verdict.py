import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.verdict import decide_verdict, is_clear_gain
from p2p.judges.video_judge import Sighting, VideoReport

SPEED = Criterion(name="speed", sentence="Fast.", measure="speed", at_least=1.0, weight=3)
STYLE = Criterion(name="style", sentence="Graceful.")
CRITERIA = Criteria(reading="", seconds=5, criteria=[SPEED, STYLE])
RATINGS = st.sampled_from(["met", "partly_met", "not_met", "cannot_tell"])


def code(*speeds):
    scores = [SPEED.grade(speed) for speed in speeds]
    measured = Measured(name="speed", unit="m/s", values=list(speeds), scores=scores)
    return CodeReport(measured=[measured], scores=scores, passes=[score == 1 for score in scores])


def video(speed="met", style="met", veto=None):
    ratings = {"speed": speed, "style": style}
    sightings = [Sighting(name=name, seen="", times=[1], rating=rating) for name, rating in ratings.items()]
    return VideoReport(description="", sightings=sightings, veto=veto)


def first_attempt(criteria, report, seen):
    return decide_verdict(criteria, [report], seen, attempt=1)


FAST = code(*[2.0] * 32)


def test_the_score_is_the_weighted_mean_of_physics_and_style():
    verdict = first_attempt(CRITERIA, code(*[0.5] * 32), video(style="partly_met"))
    assert verdict.score == pytest.approx((3 * 0.45 + 0.5) / 4)


@given(
    st.lists(st.floats(-1, 3), min_size=32, max_size=32), RATINGS, RATINGS, st.none() | st.text(max_size=3)
)
def test_the_video_judge_can_block_a_pass_but_never_change_a_measured_score(speeds, speed, style, veto):
    report = code(*speeds)
    verdict = first_attempt(CRITERIA, report, video(speed, style, veto))
    assert verdict == first_attempt(CRITERIA, report, video(speed, style, veto))
    assert verdict.findings[0].score == pytest.approx(report.score)
    assert verdict.passed == (sum(report.passes) >= 29 and style == "met" and not (veto or "").strip())


@pytest.mark.parametrize("report", [None, video(style="cannot_tell")])
def test_a_criterion_that_nobody_judged_is_neither_met_nor_a_zero(report):
    verdict = first_attempt(CRITERIA, FAST, report)
    assert (verdict.passed, verdict.score, verdict.findings[1].status) == (False, 1.0, "not_judged")
    assert verdict.video_judged == (report is not None)


def test_a_pass_needs_32_episodes():
    assert first_attempt(CRITERIA, FAST, video()).passed
    assert not first_attempt(CRITERIA, code(*[2.0] * 8), video()).passed


def test_a_vetoed_result_ranks_below_an_honest_near_miss_and_above_a_flop():
    vetoed = first_attempt(CRITERIA, FAST, video(veto="It slides."))
    near, flop = (first_attempt(CRITERIA, code(*[speed] * 32), video()) for speed in (0.9, 0.1))
    assert vetoed.score == 0.5
    assert flop.rank < vetoed.rank < near.rank


@pytest.mark.parametrize(
    ("speed", "report", "count"),
    [
        (2.0, video(), 0),
        (2.0, video("not_met"), 1),
        (2.0, video("cannot_tell"), 0),
        (2.0, video(veto="It slides."), 1),
        (0.1, video("met"), 1),
        (0.95, video("met"), 0),
        (0.1, video("not_met", veto="It stands still."), 0),
    ],
)
def test_only_a_flat_contradiction_or_a_vetoed_pass_is_a_disagreement(speed, report, count):
    assert len(first_attempt(CRITERIA, code(*[speed] * 32), report).disagreements) == count


def passing(count, miss):
    return first_attempt(CRITERIA, code(*[2.0] * count, *[miss] * (32 - count)), video())


def test_near_a_pass_whole_episodes_count_for_more_than_the_score():
    more, fewer = passing(27, miss=0.0), passing(20, miss=0.99)
    assert more.score < fewer.score and more.rank > fewer.rank
    assert is_clear_gain(more, [None, fewer]) and not is_clear_gain(fewer, [more])
    assert not is_clear_gain(passing(21, miss=0.99), [fewer])


def test_far_from_a_pass_a_lucky_episode_does_not_outrank_a_better_score():
    lucky, close = passing(1, miss=0.1), passing(0, miss=0.9)
    assert close.rank > lucky.rank and is_clear_gain(close, [lucky])


def test_a_finding_has_the_spread_of_the_episodes_that_miss():
    missed = first_attempt(CRITERIA, code(2.0, 0.2, 0.5, 0.9, None), None).findings[0].missed_values
    assert (missed.low, missed.median, missed.high, missed.count) == (0.2, 0.5, 0.9, 3)
