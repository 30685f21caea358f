"""When `next_step` turns to triage, on histories written by hand."""

import pytest

from p2p.judges.code_judge import CodeReport
from p2p.judges.criteria import Criteria, Criterion
from p2p.judges.verdict import Verdict
from p2p.loop.driver import resuming, resuming_for_request
from p2p.loop.steps import Judge, Step, next_step
from p2p.store import events as ev
from p2p.store.history import History, null_id
from p2p.store.request import Budget, Request
from p2p.store.steering import Overruled, Steered
from p2p.training.presets import PPOSettings
from p2p.triage_agent import events as tr
from p2p.triage_agent import schedule
from p2p.triage_agent.records import EvalResult, ProposedFix, TriageLimits, TriageRequest

FAST = Criterion(name="fast", sentence="Fast.", measure="speed", args={"direction": "forward"}, at_least=1)
CRITERIA = Criteria(reading="Run.", seconds=3, criteria=[FAST])
FAR, NEAR, PASS = 0.1, 0.8, 1.0
OF_LEARNER, OF_REWARD = "steps_too_small", "term_sign_flipped"


class Log:
    """Its methods add the events that the step of the same name would."""

    def __init__(self, kind="run", iterations=5, **request):
        self.history = History()
        request = Request(kind=kind, env="Hopper-v5", budget=Budget(iterations=iterations), **request)
        self.add(ev.Started(request=request, versions={}))
        if kind == "run":
            self.add(ev.CriteriaFrozen(version=1, criteria=CRITERIA))
            self.evaluate(null_id("do-nothing", 3), None, 0)

    @property
    def next(self):
        return next_step(self.history)

    @property
    def newest(self):
        return len(self.history.iterations)

    @property
    def cases(self):
        return tr.triage_of(self.history).cases

    def add(self, *events):
        for event in events:
            self.history.apply(event, 0)
        return self

    def evaluate(self, id, trial, score):
        self.add(ev.Evaluated(id=id, trial=trial, seeds=[0], seconds=3))
        if self.history.version:
            report = CodeReport(measured=[], scores=[score], passes=[score == PASS])
            self.add(ev.Scored(evaluation=id, version=1, report=report))

    def propose(self):
        number = self.newest + 1
        plans = [ev.TrialPlan(id=f"{number}.{n}", candidate=0, seed=n, ppo=PPOSettings()) for n in (1, 2)]
        candidates = [ev.Candidate(source="")]
        return self.add(ev.Proposed(iteration=number, parent=None, candidates=candidates, trials=plans))

    def train(self, score, crash=False):
        if crash:
            self.add(ev.TrialFailed(trial=f"{self.newest}.2", fault="learner", message="NaN"))
        self.evaluate(finalist := f"best-{self.newest}", f"{self.newest}.1", score)
        return self.add(ev.Raced(iteration=self.newest, finalist=finalist))

    def judge(self):
        finalist, verdict = self.history.evaluations[f"best-{self.newest}"], None
        if version := self.history.version:
            passed, score = finalist.report.passed, finalist.report.score
            rest = {"findings": [], "video_judged": False, "veto": None, "disagreements": []}
            verdict = Verdict(passed=passed, score=score, episodes=1, episodes_passed=passed, **rest)
        decided = ev.Decided(iteration=self.newest, version=version, evaluation=finalist.id, verdict=verdict)
        return self.add(decided)

    def iterate(self, score, crash=False):
        return self.propose().train(score, crash).judge()

    def open(self, again=False, request=None, **limits):
        number = len(self.cases) + (not again)
        return self.add(tr.TriageOpened(case=number, oversight=TriageLimits(**limits), request=request))

    def ask_for_triage(self, repair=True, again=False, criteria=None):
        asked = TriageRequest(
            repair=repair, criteria=criteria, model="builtin", vision_model=None, max_cost=None
        )
        return self.add(resuming_for_request(self.history)).open(again, asked)

    def examine(self, cause=None, evaluation=None):
        """And propose the fix of `cause`."""
        result = EvalResult(evaluation=evaluation or f"best-{self.newest}", seconds=3, passed=False, text="")
        self.add(tr.TriageExamined(trial=f"{self.newest}.1", steps=0, facts=[], standing=result))
        if cause:
            fix = ProposedFix(correction="", cause=cause, target="", text="", restarts=True)
            self.add(tr.TriageFixProposed(prescription=fix))
        return self

    def answer(self, approved=True):
        case = self.cases[-1]
        return self.add(tr.TriageAnswered(case=case.number, round=len(case.rounds), approved=approved))

    def propose_fix(self):
        return self.propose().add(tr.TriageApplied(iteration=self.newest))

    def conclude(self):
        return self.add(tr.TriageConcluded(outcome="diagnosed", text=""))

    def stop(self, status="paused"):
        return self.add(ev.Stopped(status=status))

    def resume(self):
        return self.stop().add(resuming(self.history))


def approved(**request):
    return Log(**request).iterate(FAR).open().examine(OF_LEARNER).answer()


@pytest.mark.parametrize(
    ("score", "crash", "step"),
    [(FAR, False, Step.TRIAGE), (NEAR, True, Step.TRIAGE), (NEAR, False, Step.PROPOSE)],
)
def test_the_loop_triages_a_stall_or_a_crash_after_the_verdict(score, crash, step):
    log = Log().propose().train(score, crash)
    assert log.next == Judge(1)
    assert log.judge().next == step


def test_a_pass_is_not_triaged_though_a_trial_crashed():
    assert Log().iterate(PASS, crash=True).next.status == "passed"


def test_the_loop_leaves_triage_out_when_it_is_off_or_overtaken():
    assert Log(triage="off").iterate(FAR).next == Step.PROPOSE
    assert Log().iterate(FAR).add(Steered(text="Faster.")).next == Step.READ_CORRECTION
    rejected = Overruled(iteration=1, version=1, passed=False, note="")
    assert Log().iterate(FAR).add(rejected).next == Step.PROPOSE
    assert Log().iterate(FAR).add(ev.Exhausted(reason="No time.")).next.status == "not_passed"


def test_a_fix_is_retrained_judged_and_examined_even_if_it_passes():
    log = approved()
    assert log.next == Step.PROPOSE_FIX
    assert log.propose_fix().next == Step.TRAIN
    assert log.train(PASS).next == Judge(2)
    assert log.judge().next == Step.TRIAGE
    assert log.open(again=True).examine().conclude().next.status == "passed"


@pytest.mark.parametrize("cause", [None, OF_REWARD])
def test_a_concluded_case_is_not_opened_again_until_another_iteration_fails(cause):
    log = Log().iterate(FAR).open().examine(cause).conclude()
    assert log.next == log.resume().next == Step.PROPOSE
    assert log.iterate(FAR).next == Step.TRIAGE


def test_a_case_that_could_not_evaluate_its_trial_is_not_due_for_ever():
    log = Log().iterate(FAR).open().add(tr.TriageExamined(trial="1.1", steps=0, facts=[]))
    assert log.conclude().next == Step.PROPOSE


def test_a_fix_is_not_made_when_it_is_declined_or_over_the_limit():
    declined = Log().iterate(FAR).open().examine(OF_LEARNER).answer(False).conclude()
    assert declined.next == declined.resume().next == Step.PROPOSE
    assert Log().iterate(FAR).open(max_retrains=0).examine(OF_LEARNER).answer().next == Step.TRIAGE


def test_a_fix_with_no_iteration_left_is_taken_up_once_there_is_one():
    log = Log(iterations=1).iterate(FAR)
    assert log.next == Step.TRIAGE
    assert log.open().examine(OF_LEARNER).conclude().next.status == "not_passed"
    assert log.resume().next.status == "not_passed"
    assert log.stop().add(resuming(log.history, Budget(iterations=2))).next == Step.TRIAGE
    assert log.open(again=True).answer().next == Step.PROPOSE_FIX


def test_a_fix_that_cannot_be_made_is_tried_once_by_each_controller():
    log = approved().conclude()
    assert log.next == Step.PROPOSE
    assert log.resume().next == Step.TRIAGE
    assert log.open(again=True).conclude().next == Step.PROPOSE


def test_an_interrupted_case_goes_on_after_a_resume():
    assert Log().iterate(FAR).open().resume().next == Step.TRIAGE
    assert approved().resume().open(again=True).next == Step.PROPOSE_FIX
    assert approved().propose_fix().resume().next == Step.TRAIN


def test_a_pause_after_each_iteration_comes_before_triage():
    log = Log(pause=True).iterate(FAR)
    assert log.next.status == "paused"
    assert log.resume().next == Step.TRIAGE


def test_a_diagnosis_half_way_trains_nothing_and_does_not_stand_for_the_iterations_end():
    log = Log().propose().stop().ask_for_triage(repair=False)
    assert log.next == Step.TRIAGE
    log.evaluate("half-way", "1.1", FAR)
    assert log.examine(evaluation="half-way").conclude().next == ev.Stopped(status="paused")
    assert log.resume().train(FAR).judge().next == Step.TRIAGE


def test_a_repair_goes_past_the_sessions_iterations_and_then_stops():
    log = Log(iterations=1, triage="off").iterate(FAR).stop("not_passed").ask_for_triage()
    assert log.examine(OF_REWARD).answer().next == Step.PROPOSE_FIX
    assert log.propose_fix().next == Step.TRAIN
    assert log.train(NEAR).judge().next == Step.TRIAGE
    assert log.examine().conclude().next.status == "not_passed"


def test_an_approval_is_applied_only_by_a_repair():
    log = Log("train").iterate(FAR).stop("trained").ask_for_triage(repair=False).examine(OF_LEARNER).answer()
    assert log.next == Step.TRIAGE
    log.conclude().stop("trained")
    assert schedule.unfinished_round(log.history, None)
    assert log.ask_for_triage(again=True).next == Step.PROPOSE_FIX


def test_a_repair_turns_a_failed_training_into_a_trained_one():
    log = Log("train").propose().stop("failed").ask_for_triage()
    assert log.examine(OF_LEARNER).answer().propose_fix().train(FAR).next == Judge(2)
    assert log.judge().examine().conclude().next.status == "trained"


def test_an_interrupted_retraining_keeps_its_criteria_after_a_later_case():
    log = Log("train").iterate(FAR).stop().ask_for_triage(criteria=CRITERIA).examine(OF_LEARNER).answer()
    log.propose_fix().stop().ask_for_triage(repair=False).resume()
    before, criteria = schedule.retraining_baseline(log.history)
    assert (log.next, before.evaluation, criteria) == (Step.TRAIN, "best-1", CRITERIA)


def test_a_repair_of_a_reward_that_failed_in_replay_judges_only_the_retraining():
    log = Log("train").propose().train(FAR).stop("failed").ask_for_triage()
    assert log.examine(OF_REWARD).answer().propose_fix().train(FAR).next == Judge(2)
