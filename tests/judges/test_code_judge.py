import pytest

from p2p.envs.user_code import CodeError
from p2p.judges.code_judge import CodeJudge, CodeReport
from p2p.judges.criteria import Criteria
from tests.envs.helpers import flailing
from tests.envs.scripted import Script, trajectory_of

FAST = {"name": "fast", "sentence": "Runs.", "measure": "speed", "at_least": 1}
UP = {"name": "up", "sentence": "Stays up.", "measure": "upright", "at_least": 1}
OWN = {"name": "own", "sentence": "Mine.", "measure": "mine", "unit": "m", "at_least": 1}


def running(speed, fallen=False):
    """For 2 s."""
    script = Script("HalfCheetah-v5", 41)
    script.com_pos[:, 0] = speed * script.time
    script.part_tilt[:] = 3 * fallen
    return script


def judge(scripts, *criteria, seconds=2, code="", length=None):
    frozen = Criteria(reading="", seconds=seconds, criteria=criteria, code=code)
    return CodeJudge(frozen).judge(trajectory_of(scripts, length))


@pytest.mark.parametrize(("good", "episodes", "passed"), [(26, 32, True), (25, 32, False), (12, 15, True)])
def test_a_pass_needs_four_episodes_in_five(good, episodes, passed):
    report = judge([running(2)] * good + [running(0.5)] * (episodes - good), FAST)
    assert (report.passed, report.measured[0].holds, report.measured[0].met) == (passed, passed, good)


def test_the_required_criteria_must_hold_in_the_same_episodes():
    report = judge([running(2)] * 3 + [running(0), running(2, fallen=True)], FAST, UP)
    assert all(measured.holds for measured in report.measured) and not report.passed


def test_optional_criteria_move_the_score_but_not_the_verdict():
    style = {"name": "style", "sentence": "Looks good.", "weight": 50}
    report = judge([running(0.5)], FAST | {"required": False, "weight": 3}, UP, style)
    assert report.passed and report.score == pytest.approx((3 * 0.45 + 1) / 4)
    assert [(m.name, m.unit) for m in report.measured] == [("fast", "m/s"), ("up", "of the time")]
    assert CodeReport.model_validate_json(report.model_dump_json()) == report


def test_the_episode_shown_agrees_with_the_verdict_and_is_no_lucky_best():
    assert judge([running(speed) for speed in (2, 0.1, 0.9, 0.5)], FAST).typical_episode == 3
    assert judge([running(speed) for speed in (0, 2, 2, 2, 2)], FAST).typical_episode != 0


@pytest.mark.parametrize("steps", [0, 20, 39])
def test_a_diverged_episode_meets_nothing(steps):
    report = judge([running(2), running(2)], FAST, UP, length=[40, steps])
    assert (report.diverged, report.passes, report.scores) == (1, [True, False], [1, 0])
    assert report.measured[0].values[1] is None and report.measured[0].typical == pytest.approx(2)


def test_a_report_can_be_made_when_every_episode_diverged():
    report = judge([running(2)], FAST, length=[3])
    assert (report.passed, report.score, report.measured[0].typical) == (False, 0, None)


def test_a_recording_shorter_than_the_horizon_is_an_error_not_a_zero():
    with pytest.raises(CodeError, match="need 3 s, but only 2 s were recorded"):
        judge([running(2)], FAST, seconds=3)


def test_windows_count_back_from_the_horizon_not_from_the_end_of_the_recording():
    script = running(2)
    script.com_pos[20:, 0] = script.com_pos[20, 0]
    late = FAST | {"start": -0.5}
    assert judge([script], late, seconds=1).passed and not judge([script], late).passed


@pytest.mark.parametrize("env_id", ["Humanoid-v5", "Pusher-v5", "Reacher-v5", "Swimmer-v5"])
def test_a_real_rollout_is_whole_whether_or_not_its_step_divides_the_horizon(env_id):
    moves = FAST | {"measure": "motion", "at_least": 0.01}
    report = CodeJudge(Criteria(reading="", seconds=1, criteria=[moves])).judge(flailing(env_id))
    assert report.passed and not report.diverged and report.penetration < 0.05


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("ep.com_pos[-1, 0] * gain", 8.0),
        ("ep.touching('feet').all()", 1.0),
        ("len(ep)", 41.0),
        ("None", None),
    ],
)
def test_a_measure_of_ones_own_gets_its_arguments_and_unit(value, expected):
    code = f"def mine(ep, gain):\n    return {value}"
    measured = judge([running(2)], OWN | {"args": {"gain": 2}}, code=code).measured[0]
    assert (measured.values, measured.unit, measured.holds) == ([expected], "m", expected is not None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return 1 / 0", "judge.py line 2, `return 1 / 0`: ZeroDivisionError"),
        ("return ep.reward", "judge.py line 2.*Unknown field 'reward'.*root_pos"),
        ("ep.root_pos[:] = 0", "judge.py line 2.*read-only"),
        ("raise SystemExit", "judge.py line 2.*SystemExit"),
        ("return float('nan')", "mine.. must return one finite number or None, not nan"),
        ("return float('inf')", "mine.. must return one finite number"),
        ("return ep.pitch", "mine.. must return one finite number"),
        ("return '1'", "mine.. must return one finite number"),
    ],
)
def test_a_fault_in_judge_code_names_the_criterion_and_the_line(line, message):
    with pytest.raises(CodeError, match=f"Criterion 'own': {message}"):
        judge([running(2)], OWN, code=f"def mine(ep):\n    {line}")


def test_a_syntax_error_names_its_line():
    with pytest.raises(CodeError, match=r"judge.py line 2, `return 1 \+`: SyntaxError"):
        judge([running(2)], OWN, code="def mine(ep):\n    return 1 +")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"measure": "velocity"}, "unknown measure 'velocity'. Known: .*speed"),
        ({"args": {"way": "left"}}, "unexpected keyword argument 'way'"),
        ({"args": {"direction": "up"}}, "Unknown direction 'up'.*backward"),
        ({"measure": "touching", "args": {"parts": []}}, "Unknown part.*bfoot"),
        ({"start": 1, "end": 1.01}, "shorter than one step"),
    ],
)
def test_a_misused_library_measure_names_the_criterion(change, message):
    with pytest.raises(CodeError, match=f"Criterion 'fast'.*{message}"):
        judge([running(2)], FAST | change)


def eventful():
    """For 10 s: hops at 1, 2, 3 and 4 s, runs at 2 m/s until 3 s, and falls at 6 s."""
    script = Script("HalfCheetah-v5", 201)
    script.com_pos[:, 0] = 2 * script.time.clip(max=3)
    for landing in (20, 40, 60, 80):
        script.fly(landing - 5, landing)
    script.part_tilt[120:] = 3
    return script


@pytest.mark.parametrize(
    ("test", "time"),
    [
        (UP, 6),
        (UP | {"at_least": 0.7}, 6),
        (UP | {"start": 2}, 6),
        (UP | {"start": -1}, 9),
        (UP | {"end": 5}, None),
        (FAST, 3),
        (FAST | {"start": 5}, 5),
        (FAST | {"measure": "slowest_speed"}, 3),
        (FAST | {"measure": "jumps", "at_least": 3, "at_most": 3}, 4),
        (FAST | {"measure": "jumps", "at_least": 5}, None),
        (FAST | {"measure": "travel", "at_least": 8}, None),
        (FAST | {"measure": "flips", "args": {"direction": "backward"}}, None),
        (OWN, 6),
    ],
)
def test_a_miss_is_timed_at_the_moment_that_it_went_wrong(test, time):
    code = "def mine(ep):\n    return 2 - ep.tilt('torso')[50:].max()"  # raises on a short window
    report = judge([eventful()], test, seconds=10, code=code)
    assert report.failed_at() == [pytest.approx(time, abs=0.15)]


def test_an_episode_fails_when_its_first_required_criterion_does():
    report = judge([eventful()] * 2, UP, FAST | {"required": False}, seconds=10, length=[200, 30])
    assert report.failed_at() == [6, 1.5]
    stored = report.model_dump(exclude={"measured": {"__all__": {"failed_at", "required"}}})
    assert CodeReport(**stored).joined([report]).measured[0].failed_at == [None, None, 6, 1.5]
