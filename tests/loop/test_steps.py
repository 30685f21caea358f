"""`next_step` on histories that are built by hand. Nothing is trained, simulated or stored."""

import pytest

from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria
from p2p.judges.verdict import decide_verdict
from p2p.loop.steps import Judge, Step, next_step
from p2p.store import events as ev
from p2p.store import steering
from p2p.store.history import History
from p2p.store.request import Budget, Request
from p2p.training.presets import PPOSettings
from p2p.training.results import DryRun
from tests.loop.conftest import CRITERIA, ENV

GOAL = Criteria(**CRITERIA)


def report(passes):
    scores = [1.0] * passes + [0.6] * (32 - passes)
    measured = Measured(name="at_end", unit="m", values=scores, scores=scores)
    return CodeReport(measured=[measured], scores=scores, passes=[score == 1 for score in scores])


class Log:
    """Each method adds what one step would, and returns the log."""

    def __init__(self, **request):
        self.history = History()
        self.add(
            ev.Started(request=Request(**{"kind": "run", "env": ENV, "triage": "off"} | request), versions={})
        )

    def add(self, *events):
        for event in events:
            self.history.apply(event, 0.0)
        return self

    @property
    def next(self):
        step = next_step(self.history)
        return step.status if isinstance(step, ev.Stopped) else step

    def criteria(self, **fields):
        if not self.history.version:
            self.add(ev.Evaluated(id="do-nothing-3s", trial=None, seeds=[0], seconds=3))
        return self.add(ev.CriteriaFrozen(version=self.history.version + 1, criteria=GOAL, **fields))

    def propose(self, source="reward", **fields):
        number = len(self.history.iterations) + 1
        plan = ev.TrialPlan(id=f"{number}.1", candidate=0, seed=0, ppo=PPOSettings())
        return self.add(
            ev.Proposed(
                iteration=number,
                parent=None,
                candidates=[ev.Candidate(source=source, **fields)],
                trials=[plan],
            )
        )

    def train(self, passes=0):
        number, version = len(self.history.iterations), self.history.version
        self.add(ev.Evaluated(id=f"final{number}", trial=f"{number}.1", seeds=[0], seconds=3, attempt=number))
        if version:
            self.add(ev.Scored(evaluation=f"final{number}", version=version, report=report(passes)))
        return self.add(ev.Raced(iteration=number, finalist=f"final{number}"))

    def rescore(self):
        version = self.history.version
        return self.add(
            *(ev.Scored(evaluation=e.id, version=version, report=report(0)) for e in self.history.unscored)
        )

    def judge(self, number=None, video_error=""):
        number = number or len(self.history.iterations)
        found = self.history.evaluations[f"final{number}"].report
        verdict = decide_verdict(GOAL, [found], None, number, video_error)
        return self.add(
            ev.Decided(
                iteration=number, version=self.history.version, evaluation=f"final{number}", verdict=verdict
            )
        )

    def iteration(self, passes=0, **judging):
        return self.propose().train(passes).rescore().judge(**judging)

    def resume(self, **fields):
        """After stopping as `next_step` says, or else as a pause does."""
        step = next_step(self.history)
        stopped = step if isinstance(step, ev.Stopped) else ev.Stopped(status="paused")
        fields = {"budget": self.history.request.budget} | fields
        return self.add(stopped, ev.Resumed(versions={}, **fields))

    def understand(self):
        understood = steering.Understanding(number=len(self.history.corrections), reading="", enforced_by={})
        return self.criteria(by_person=True, correction=understood)


def test_a_session_goes_round_the_loop_until_a_policy_passes():
    log = Log()
    assert log.next == Step.WRITE_CRITERIA
    assert log.criteria().next == Step.PROPOSE
    assert log.propose().next == Step.TRAIN
    assert log.train(passes=10).next == Step.RESCORE
    assert log.rescore().next == Judge(1)
    assert log.judge().next == Step.PROPOSE
    assert log.propose().train(passes=32).next == Judge(2)
    assert log.judge().next == "passed"


def test_it_ends_with_its_iterations_and_goes_on_with_more():
    log = Log(budget=Budget(iterations=2)).criteria().iteration().iteration()
    assert log.next == "not_passed"
    assert log.resume(budget=Budget(iterations=3)).next == Step.PROPOSE


def test_a_spent_budget_still_judges_what_was_trained_and_starts_nothing_new():
    log = (
        Log().criteria().propose().add(ev.Exhausted(reason="No more steps."), steering.Steered(text="faster"))
    )
    assert log.next == Step.TRAIN  # which then only names a finalist
    assert log.train().rescore().next == Judge(1)
    assert next_step(log.judge().history) == ev.Stopped(status="not_passed", reason="No more steps.")
    assert log.resume().next == Step.READ_CORRECTION


def test_trials_that_all_crashed_are_a_failure_and_not_a_poor_policy():
    log = Log(budget=Budget(iterations=1)).criteria().propose()
    log.add(
        ev.TrialFailed(trial="1.1", fault="code", message="It divides by zero."),
        ev.Raced(iteration=1, finalist=None),
    )
    assert log.rescore().next == Judge(1)
    assert log.add(ev.Decided(iteration=1, version=1)).next == "failed"


def test_a_review_pauses_once_and_so_does_each_iteration_that_is_not_the_last():
    log = Log(review=True, pause=True).criteria()
    assert log.next == "paused"
    assert log.resume().next == Step.PROPOSE
    assert log.iteration().next == "paused"
    assert log.resume().next == Step.PROPOSE
    assert log.iteration(passes=32).next == "passed"


def test_a_correction_is_read_before_the_verdict_and_every_verdict_is_then_made_again():
    log = (
        Log(budget=Budget(iterations=2)).criteria().iteration().propose().add(steering.Steered(text="faster"))
    )
    assert log.train(passes=32).next == Step.READ_CORRECTION
    assert log.understand().next == Step.RESCORE
    assert log.rescore().next == Judge(1)
    assert log.judge(1).next == Judge(2)
    assert log.judge(2).next == Step.PROPOSE  # its iterations count afresh


def test_a_reward_by_hand_reopens_a_session_that_passed():
    dry_run = DryRun(terms={}, params={}, inputs={}, episode_seconds=1, ppo={})
    log = Log().criteria().iteration(passes=32).add(steering.RewardEdited(source="mine", dry_run=dry_run))
    assert log.next == Step.PROPOSE
    assert log.propose("mine").train().judge().next == "passed"


def test_a_video_judge_with_no_report_is_asked_once_by_each_controller():
    log = Log().criteria().iteration(passes=32, video_error="It is down.")
    assert log.next == "paused"
    assert log.resume().next == Judge(1)
    assert log.judge(video_error="It is down.").next == "paused"
    assert log.resume().judge().next == "passed"


@pytest.mark.parametrize("refused", [False, True])
def test_an_edit_of_the_criteria_trains_nothing(refused):
    log = Log().criteria().iteration().resume(status_before=ev.Stopped(status="cancelled"))
    assert log.add(steering.CriteriaEdited(criteria=GOAL)).next == Step.APPLY_EDIT
    if refused:
        assert log.add(ev.EditRefused(reason="Doing nothing passes.")).next == "cancelled"
    else:
        assert log.criteria(by_person=True).rescore().next == Judge(1)
        assert log.judge().next == "paused"


def test_a_session_of_train_takes_the_same_steps_once_and_has_no_criteria():
    log = Log(kind="train")
    assert log.next == Step.PROPOSE
    assert log.propose().next == Step.TRAIN
    assert log.train().next == Judge(1)
    assert log.add(ev.Decided(iteration=1, version=0, evaluation="final1")).next == "trained"


def test_a_verdict_by_earlier_criteria_is_no_pass_until_it_is_made_again():
    log = Log().criteria().iteration(passes=32).criteria(by_person=True)
    assert not log.history.passed
    assert log.add(ev.Stopped(status="interrupted")).resume().next == Step.RESCORE


def test_a_video_judge_that_is_added_later_sees_the_pass():
    assert Log().criteria().iteration(passes=32).resume(vision_model="openai:any").next == Judge(1)


def test_an_overrule_that_comes_as_the_session_ends_decides_its_status():
    log = Log().criteria().iteration(passes=32)
    log.add(steering.Overruled(iteration=1, version=1, passed=False, note=""), ev.Stopped(status="passed"))
    assert log.history.status == "not_passed"


def test_a_reward_by_hand_whose_race_is_cut_short_before_it_trains_is_proposed_again():
    dry_run = DryRun(terms={}, params={}, inputs={}, episode_seconds=1, ppo={})
    log = Log().criteria().add(steering.RewardEdited(source="mine", dry_run=dry_run))
    log.propose("mine", edit="by_hand", dry_run=dry_run).add(ev.Raced(iteration=1, finalist=None))
    assert log.history.edited.source == "mine"
