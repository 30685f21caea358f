import numpy as np
import pytest

from p2p.envs.user_code import CodeError
from p2p.judges.claims import restated
from p2p.judges.code_judge import CodeJudge
from p2p.judges.criteria import Criteria
from p2p.judges.measures import gestures
from p2p.judges.verdict import decide_verdict
from p2p.judges.video_judge import VideoJudge
from p2p.llm.agents.prompts import judge_manual
from tests.envs.scripted import Script, trajectory_of

WALK = {"name": "walk", "until": {"measure": "travel", "at_least": 3}}
JUMP = {"name": "jump", "until": {"measure": "jumps", "at_least": 1}, "repeat": 2}
STAND = {"name": "stand"}
PACE = {"name": "pace", "sentence": "Walks.", "measure": "speed", "stage": "walk", "at_least": 0.2}
HIGH = {"name": "high", "sentence": "Jumps.", "measure": "jump_height", "stage": "jump", "at_least": 0.3}
STAYS = {"name": "stays", "sentence": "Stays.", "measure": "drift", "stage": "stand", "at_most": 0.2}
UP = {"name": "up", "sentence": "Stays up.", "measure": "upright", "at_least": 1}


def criteria(stages=(WALK, JUMP, STAND), tests=(PACE, HIGH, STAYS), **rest):
    return Criteria(**{"reading": "", "seconds": 10, "stages": stages, "criteria": tests} | rest)


def performing(speed=1.0, metres=3.0, landings=(5, 6), heights=(0.5, 0.5)):
    script = Script("HalfCheetah-v5", 201)
    script.com_pos[:, 0] = (speed * script.time).clip(max=metres + 0.01)
    for landing, height in zip(landings, heights, strict=False):
        script.fly(round(landing * 20) - 5, round(landing * 20), height)
    return script


def judge(frozen, *scripts):
    return CodeJudge(frozen).judge(trajectory_of(scripts))


def test_stages_are_found_whatever_their_timing():
    report = judge(criteria(), performing(), performing(speed=3, landings=(2, 8)))
    assert report.passes == [True, True]
    assert [[span.end for span in spans] for spans in report.stages] == [[3, 5, 6, 10], [1, 2, 8, 10]]


def test_a_stage_can_go_on_for_a_while_after_its_event():
    walk = WALK | {"until": WALK["until"] | {"after": 1.0}}
    [spans] = judge(criteria(stages=(walk, JUMP, STAND)), performing()).stages
    assert [span.end for span in spans] == [4, 5, 6, 10]


def test_the_right_steps_in_the_wrong_order_do_not_pass():
    assert not judge(criteria(), performing(landings=(1, 2))).passed


def test_each_further_step_scores_more_and_only_the_last_passes():
    scripts = [performing(metres=metres, landings=()) for metres in (0, 1, 2, 3)]
    report = judge(criteria(), *scripts, performing(landings=(5,)), performing())
    assert (np.diff(report.scores) > 0).all() and report.passes == [False] * 5 + [True]
    assert report.failed_at()[2:5] == pytest.approx([2, 3, 5], abs=0.11)
    verdict = decide_verdict(criteria(), [report, report])
    assert [(stage.began, stage.ended_at.count) for stage in verdict.stages] == [
        (12, 6),
        (6, 4),
        (4, 2),
        (2, 2),
    ]


def test_the_worst_repetition_counts():
    report = judge(criteria(), performing(heights=(0.5, 0.1)))
    assert not report.passed and report.typical_values()["high"] == pytest.approx(0.1)


def test_an_event_that_never_comes_is_no_pass_even_with_no_criterion_in_its_stage():
    assert judge(criteria(tests=[UP]), performing(), performing(landings=(5,))).passes == [True, False]


def test_after_a_missed_deadline_later_stages_score_but_nothing_passes():
    report = judge(criteria([WALK | {"seconds": 2}, JUMP, STAND]), performing(), performing(speed=2))
    assert report.passes == [False, True] and report.measured[1].scores == [1, 1]


@pytest.mark.parametrize(
    ("last", "test"), [(STAND, STAYS), (STAND | {"seconds": 2}, STAYS), (STAND, STAYS | {"start": -3})]
)
def test_a_last_stage_needs_its_time(last, test):
    late = performing(landings=(5, 7.5 if "start" in test else 9.5))
    assert judge(criteria([WALK, JUMP, last], [test]), performing(), late).passes == [True, False]


def test_a_window_and_its_failure_are_placed_within_the_stage():
    script = performing()
    script.part_tilt[130:135] = script.part_tilt[170:] = 3
    report = judge(criteria(tests=[UP | {"stage": "stand", "start": 1}]), script)
    assert report.failed_at() == [8.5]


def squatting(times):
    script = Script("HalfCheetah-v5", 201)
    script.root_pos[:, 2] = 0.5 + 0.2 * np.cos(np.pi * script.time.clip(max=2 * times))
    return script


def test_a_block_repeats_and_a_hold_looks_at_the_last_seconds():
    down = {"measure": "height", "args": {"stat": "max"}, "at_most": 0.4, "hold": 0.3}
    up = {"measure": "height", "args": {"stat": "min"}, "at_least": 0.6, "hold": 0.3}
    block = [
        {"name": "crouch", "until": down},
        {"name": "rise", "until": up, "repeat": 3, "repeat_from": "crouch"},
    ]
    report = judge(criteria(block, [UP | {"args": {"min_height": 0}}]), squatting(3), squatting(2))
    assert report.passes == [True, False]
    assert [span.end for span in report.stages[0]] == pytest.approx([1, 2, 3, 4, 5, 6])


def test_gestures_are_counted_timed_and_placed():
    ep = squatting(3).episode()
    assert gestures.repetitions(ep, "height", low=0.4, high=0.6) == 3
    assert gestures.repetitions(ep.window(0, 5), "height", low=0.4, high=0.6) == 2
    assert gestures.repetitions(ep, "height", low=0.2, high=0.6) == 0
    assert gestures.longest_hold(ep, "height", high=0.4) == pytest.approx(0.6)
    turned = squatting(0)
    turned.yaw[:] = np.pi / 2
    ahead = gestures.offset(ep, "ffoot", "bfoot", "ahead")
    assert ahead > 0.5 and gestures.offset(turned.episode(), "bfoot", "ffoot", "left") == pytest.approx(ahead)
    assert gestures.longest_hold(ep, "above", "torso", "ffoot", low=0) == 10


def test_an_own_measure_may_raise_on_a_short_stretch_but_a_misused_one_is_an_error():
    code = "def far(ep):\n    return ep.com_pos[-1, 0] - ep.com_pos[10, 0]"
    own = WALK | {"until": {"measure": "far", "at_least": 1.99}}
    assert judge(criteria([own, JUMP, STAND], code=code), performing()).stages[0][0].end == 2.5
    misused = JUMP | {"until": {"measure": "jumps", "args": {"hight": 1}, "at_least": 1}}
    with pytest.raises(CodeError, match=r"Stage 'jump'.*hight"):
        judge(criteria([WALK, misused, STAND]), performing(metres=0))
    with pytest.raises(CodeError, match=r"Criterion 'high'.*hight"):
        judge(criteria(tests=[HIGH | {"args": {"hight": 1}}]), performing(metres=0))


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([WALK, JUMP], "unknown stage 'stand'. Known: walk, jump"),
        ([WALK, STAND, JUMP], "'stand' needs `until` or `seconds`"),
        ([WALK, WALK, JUMP, STAND], "two stages"),
        ([WALK, JUMP | {"repeat_from": "stand"}, STAND], "only from walk, jump"),
        ([WALK | {"repeat": 2}, JUMP | {"repeat_from": "walk"}, STAND], "only from jump"),
        ([WALK, JUMP | {"repeat": 64}, STAND], "66 stages"),
        ([WALK, JUMP, STAND | {"seconds": 11}], "at least 11 s"),
        ([WALK | {"until": {"measure": "travel"}}, JUMP, STAND], "'walk' needs at_least"),
    ],
)
def test_stages_that_cannot_be_followed_are_refused(stages, message):
    with pytest.raises(ValueError, match=message):
        criteria(stages)


def test_stages_survive_storing_merging_and_restating():
    base = criteria(reading="Walk 3 m, jump 2 times, and stand.")
    assert Criteria.model_validate_json(base.model_dump_json()) == base == restated(base, by_person=True)
    sooner = criteria([WALK | {"seconds": 4}, JUMP, STAND], reading=base.reading)
    thrice = criteria([WALK, JUMP | {"repeat": 3}, STAND], reading=base.reading)
    assert sooner.with_changes(base, thrice).stages == [sooner.stages[0], *thrice.stages[1:]]
    assert restated(thrice, by_person=True, edited=base).reading != base.reading
    assert not base.criteria[-1].implies(thrice.criteria[-1])
    staged = criteria(tests=[UP])
    assert Criteria(**staged.model_dump() | {"stages": []}) == criteria([], [UP])


def test_only_an_open_last_stage_or_the_clock_is_sure_to_look_at_the_end():
    assert [criteria().looks_until(c) for c in criteria().criteria] == [0, 0, 10, 0]
    timed = criteria([{"name": "walk", "seconds": 4}, STAND | {"seconds": 6}], [PACE, STAYS])
    assert [timed.looks_until(c) for c in timed.criteria] == [4, 10, 0]


class Views:
    takes_video = has_best = False
    reference_seconds = None

    def show(self, view, question):
        return [view]


def test_the_video_judge_gets_close_stills_inside_each_judged_window():
    script = performing()
    spans = judge(criteria(), script).stages[0]
    message = VideoJudge("", criteria(), script.episode(), Views(), ValueError, spans).first_message()
    assert "3.00 to 5.00 s" in message[0]
    _, *close = (view for view in message if not isinstance(view, str))
    for view, (start, end) in zip(close, [(0, 3), (3, 5), (6, 10)], strict=True):
        assert start <= min(view.times) < max(view.times) <= end


def test_the_worked_example_that_models_get_passes_the_motion_that_it_describes():
    example = Criteria.model_validate_json(judge_manual().partition("```json")[2].partition("```")[0])
    scripts = [performing(landings=times, heights=[0.5] * 3) for times in ((5, 6), (5, 6, 7))]
    for script in scripts:
        script.part_vel[:] = 0
        for step, foot in enumerate(["bfoot", "ffoot"] * 3):
            swing = slice(2 + 8 * step, 6 + 8 * step), script.column(foot)
            script.contact[swing], script.part_clearance[swing] = False, 0.1
    assert judge(example.model_copy(update={"seconds": 10}), *scripts).passes == [True, False]
