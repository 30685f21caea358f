"""The real race and judges, on policies that are seeded coins: each episode passes with a fixed chance."""

import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.judges import verdict as pass_rule
from p2p.judges.code_judge import CodeReport, Measured
from p2p.judges.criteria import Criteria
from p2p.loop.race import Race
from p2p.loop.verdicts import Judges
from p2p.runner.run import Run
from p2p.store import events as ev
from p2p.store.history import History
from p2p.store.request import Request
from p2p.training.presets import PPOSettings
from tests.loop.conftest import CRITERIA, ENV

ROBOT = Env(ENV).describe()
TRIALS = 4


class Log:
    """A session that keeps no files."""

    env = Env(ENV)

    def __init__(self, seed):
        self.history = History()
        self.emit(ev.Started(request=Request(kind="run", env=ENV, seed=seed), versions={}))
        self.emit(ev.CriteriaFrozen(version=1, criteria=Criteria(**CRITERIA)))

    def emit(self, event):
        self.history.apply(event, 0.0)

    def stage(self, text):
        pass

    def policy(self, id):
        return id

    def trial_folder(self, id):
        return Path(id)


class CoinFlips(Run):
    slots, chance = TRIALS, 0.0

    def in_parallel(self, work, items):
        for item in items:
            work(item)

    most_threads = 1

    def train(self, trial, steps, *options):
        return ev.Reached(steps=steps, seconds=1)

    def evaluate(self, made, policy, seconds, threads=1):
        if made.id not in self.history.evaluations:
            self.session.emit(made.model_copy(update={"seconds": seconds}))
        return self.history.evaluations[made.id]

    def score(self, evaluation):
        if self.history.version not in evaluation.reports:
            coin = random.Random(f"{evaluation.made.trial}/{evaluation.made.rung}/{evaluation.made.seeds}")
            scores = [float(coin.random() < self.chance) for _ in evaluation.made.seeds]
            measured = Measured(name="at_end", unit="m", values=scores, scores=scores)
            report = CodeReport(measured=[measured], scores=scores, passes=list(map(bool, scores)))
            self.session.emit(
                ev.Scored(evaluation=evaluation.id, version=self.history.version, report=report)
            )
        return evaluation.report


def session(chance, seed, iterations):
    log = Log(seed)
    control = SimpleNamespace(check=lambda: None, halted=False, budget_spent=False, stopping=False)
    jobs = SimpleNamespace(stop_training=lambda: None)
    run = type("Coin", (CoinFlips,), {"chance": chance})(log, jobs, None, control, ROBOT)
    while not log.history.passed and (number := len(log.history.iterations) + 1) <= iterations:
        trials = [
            ev.TrialPlan(id=f"{number}.{i}", candidate=0, seed=i, ppo=PPOSettings()) for i in range(TRIALS)
        ]
        log.emit(
            ev.Proposed(iteration=number, parent=None, candidates=[ev.Candidate(source=None)], trials=trials)
        )
        Race(run, log.history.iterations[-1]).train()
        Judges(run, None, None).decide(log.history.iterations[-1])
    return run


def share_passed(chance, iterations, sessions):
    return np.mean([session(chance, seed, iterations).history.passed for seed in range(sessions)])


def test_a_policy_that_works_70_percent_of_the_time_rarely_passes_a_session():
    assert share_passed(0.7, iterations=5, sessions=200) < 0.05


def test_one_that_works_95_percent_of_the_time_passes_in_its_first_iteration():
    assert share_passed(0.95, iterations=1, sessions=200) > 0.9


def chance_to_pass(chance, attempt):
    """Exactly, by following the distribution of the count of passes from batch to batch."""
    batch = np.polynomial.polynomial.polypow([1 - chance, chance], pass_rule.BATCH_EPISODES)
    going, episodes, passed = np.ones(1), 0, 0.0
    while going.any():
        going, episodes = np.convolve(going, batch), episodes + pass_rule.BATCH_EPISODES
        passed += sum(p for count, p in enumerate(going) if pass_rule.proven(count, episodes, attempt))
        going *= [pass_rule.needs_more(count, episodes, attempt) for count in range(len(going))]
    return passed


def test_the_risk_stays_under_5_percent_over_any_number_of_attempts_and_a_good_policy_can_still_pass():
    assert sum(chance_to_pass(0.7, attempt) for attempt in range(1, 1001)) < 0.05
    assert chance_to_pass(0.95, 1000) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_no_episode_of_a_verdict_was_used_for_anything_else(seed):
    history = session(0.87, seed, iterations=3).history
    for iteration in history.iterations:
        batches = history.batches(history.evaluations[iteration.decided.evaluation])
        own = [seed for batch in batches for seed in batch.made.seeds]
        others = {seed for e in history.evaluations.values() if e not in batches for seed in e.made.seeds}
        assert len(set(own)) == len(own) == iteration.verdict.episodes and others.isdisjoint(own)
        low, high = iteration.verdict.pass_interval
        assert low < iteration.verdict.pass_share <= high and (low > 0.7 or not iteration.verdict.passed)


def test_after_a_change_of_criteria_a_stored_policy_passes_only_on_new_episodes():
    run = session(1.0, seed=0, iterations=1)
    history, before = run.history, run.history.best.evaluation
    run.session.emit(ev.CriteriaFrozen(version=2, criteria=Criteria(**CRITERIA), by_person=True))
    Judges(run, None, None).decide(history.iterations[0])
    old, new = (set(history.evaluations[id].made.seeds) for id in (before, history.best.evaluation))
    assert history.passed and old.isdisjoint(new)
