from types import SimpleNamespace

import pytest

from p2p.judges.code_judge import CodeReport, Measured
from p2p.loop.proposals import _warm_source
from p2p.loop.race import Race, _lives_longer
from p2p.loop.verdicts import Judges
from p2p.store import events as ev
from p2p.store.history import Trial
from p2p.training.presets import PPOSettings
from p2p.training.results import Reached, Update
from tests.loop.test_false_passes import ROBOT, CoinFlips, Log


class Scripted(CoinFlips):
    """Each trial's script gives a rung's score, share of passing episodes and curriculum level."""

    slots, scripts = 1, ()

    def at(self, id, rung):
        return self.scripts[int(id.partition(".")[2])](rung)

    def train(self, trial, steps, *options):
        level = self.at(trial.plan.id, len(trial.rungs) + 1)[2]
        update = Update(steps=steps, seconds=1, ppo={}, terms={}, diverged=0, lesson=level)
        self.session.emit(ev.Progressed(trial=trial.plan.id, goal_steps=steps, update=update))
        return Reached(steps=steps, seconds=1)

    def score(self, evaluation):
        if not evaluation.reports:
            score, share, _ = self.at(evaluation.made.trial, evaluation.made.rung)
            count = len(evaluation.made.seeds)
            scores, passes = [score] * count, [index < share * count for index in range(count)]
            measured = Measured(name="at_end", unit="m", values=scores, scores=scores)
            report = CodeReport(measured=[measured], scores=scores, passes=passes)
            self.session.emit(ev.Scored(evaluation=evaluation.id, version=1, report=report))
        return evaluation.report


def raced(*scripts, same_file=False, route="reward"):
    """A run whose first iteration had one trial for each script."""
    log, control = (
        Log(0),
        SimpleNamespace(check=lambda: None, halted=False, budget_spent=False, stopping=False),
    )
    jobs = SimpleNamespace(stop_training=lambda: None)
    run = type("Run", (Scripted,), {"scripts": scripts})(log, jobs, None, control, ROBOT)
    trials = [
        ev.TrialPlan(
            id=f"1.{i}",
            candidate=0 if same_file else i,
            seed=i,
            ppo=PPOSettings(),
            route=route if i else "reward",
        )
        for i in range(len(scripts))
    ]
    candidates = [ev.Candidate(source=None)] * len(scripts)
    log.emit(ev.Proposed(iteration=1, parent=None, candidates=candidates, trials=trials))
    Race(run, log.history.iterations[0]).train()
    return run


def race(*scripts, **options):
    """The rungs that each trial trained, and the finalist's trial."""
    [iteration] = raced(*scripts, **options).history.iterations
    return [len(trial.rungs) for trial in iteration.trials], iteration.raced.finalist.partition("-")[0]


def stuck_at(score):
    return lambda rung: (score, 0, None)


def late_bloomer(level=lambda rung: None):
    return lambda rung: (1.0, 1, level(rung)) if rung >= 6 else (0.1, 0, level(rung))


def test_a_race_whose_leader_is_stuck_ends_so_that_the_author_can_revise():
    assert race(stuck_at(0.9), late_bloomer()) == ([7, 3], "1.0")


def test_on_one_core_the_first_trial_can_pass_on_one_batch_before_the_second_trains():
    run = raced(lambda rung: (1.0, rung >= 3, None), stuck_at(0.1))
    [iteration] = run.history.iterations
    Judges(run, None, None).decide(iteration)

    assert [len(trial.rungs) for trial in iteration.trials] == [3, 0]
    assert iteration.verdict.passed and run.history.attempts == 1
    assert [e.id for e in run.history.evaluations.values() if len(e.made.seeds) == 32] == [
        iteration.raced.finalist
    ]


def test_episodes_that_are_slow_to_judge_are_judged_only_after_whole_heats(monkeypatch):
    divided = raced(stuck_at(0.9)).history.trials["1.0"].rungs
    monkeypatch.setattr("p2p.loop.race.LONG_EPISODE", 1)
    whole = raced(stuck_at(0.9)).history.trials["1.0"].rungs

    assert (len(divided), len(whole)) == (7, 4)
    assert divided[7].steps == pytest.approx(whole[4].steps, abs=3)


def test_a_trial_along_a_plan_outlasts_a_poor_start():
    assert race(stuck_at(0.9), late_bloomer(), route="plan") == ([6, 6], "1.1")


def test_a_trial_that_rises_through_its_curriculum_is_not_dropped():
    assert race(stuck_at(0.9), late_bloomer(lambda rung: rung / 6)) == ([6, 6], "1.1")


@pytest.mark.parametrize(("same_file", "rungs"), [(False, 6), (True, 3)])
def test_levels_compare_only_within_one_curriculum(same_file, rungs):
    leader = lambda rung: (0.5, 0, min(rung / 6, 1))  # noqa: E731
    assert race(leader, late_bloomer(lambda rung: rung / 6), same_file=same_file)[0][1] == rungs


@pytest.mark.parametrize(("score", "source"), [(0.4, "1.0-rung8"), (0.9, "1.0-rung3-verdict")])
def test_far_from_a_pass_a_warm_start_keeps_the_progress_through_a_curriculum(score, source):
    run = raced(lambda rung: (score - rung / 100, 0, min(rung, 6) / 10))
    Judges(run, None, None).decide(run.history.iterations[0])
    assert _warm_source(run.history) == source


def test_a_rising_share_of_passing_episodes_is_progress_though_the_score_is_flat():
    assert race(lambda rung: (0.99, min(rung / 8, 1), None)) == ([8], "1.0")


@pytest.mark.parametrize(
    ("lengths", "gaining"),
    [((50, 100, 110, 130), True), ((50, 100, 140, 102), False), ((50, None, 100, 500), False)],
)
def test_a_trial_whose_episodes_keep_growing_is_still_gaining(lengths, gaining):
    trial = Trial(plan=None, iteration=1, candidate=None)
    for rung, length in enumerate(lengths, 1):
        trial.rungs[rung] = Reached(steps=rung, seconds=1)
        trial.updates.append(
            Update(steps=rung, seconds=1, ppo={}, terms={}, diverged=0, episode_steps=length)
        )
    assert _lives_longer(trial, 4) == gaining
