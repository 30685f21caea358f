"""Facts, the rules and the host's checks, with no training."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p.envs.catalog import Env
from p2p.llm.errors import Rejected
from p2p.scheduler.job import Outcome
from p2p.store.events import Candidate, TrialPlan
from p2p.store.history import Trial
from p2p.training.presets import PPOSettings
from p2p.training.results import TermStats, Update
from p2p.triage_agent.decisions import Situation, check, decide_by_rules
from p2p.triage_agent.evaluation import by_return
from p2p.triage_agent.events import Round, TriageExamined, TriageProbed
from p2p.triage_agent.facts import read_updates, training_facts
from p2p.triage_agent.probes import CAUSES, PROBES
from p2p.triage_agent.records import Decision, Fact, Hypothesis, ProbeResult
from p2p.workers.errors import WorkerLost, explain

ROBOT = Env("InvertedPendulum-v5").describe()
STILL = Fact(id="ppo.kl", value=0, text="")
NO_RATE = Fact(id="setting.learning_rate", value=0, reference=1e-3, text="")
SMALL = ProbeResult(probe="update_size", finding="It does not move.", cause="steps_too_small")
FLIPPED = ProbeResult(
    probe="term_names", finding="", cause="term_sign_flipped", term="go", values={"factor": -1}
)


def situation(facts=(STILL, NO_RATE), readings=(), earlier=(), left=30, reward="x = 1", **rest):
    plan = TrialPlan(id="1.1", candidate=0, seed=0, ppo=PPOSettings(learning_rate=0, gamma=0.9))
    return Situation(
        Trial(plan, 1, Candidate(source=reward)), PPOSettings(), facts, readings, earlier, left, **rest
    )


def decision(action="hold", cause="steps_too_small", facts=("ppo.kl",), **rest):
    return Decision(
        reasoning="", hypotheses=[Hypothesis(cause=cause, facts=facts, why="")], action=action, **rest
    )


@pytest.mark.parametrize(
    ("decided", "state", "complaint"),
    [
        (decision(facts=["ppo.vibes"]), situation(), "no fact 'ppo.vibes'"),
        (decision(facts=["probe.update_size"]), situation(), "no fact 'probe.update_size'"),
        (decision(cause="gremlins"), situation(), "no cause 'gremlins'"),
        (decision("inspect", probes=["x_ray"]), situation(), "no probe 'x_ray'"),
        (decision("inspect"), situation(), "Name probes"),
        (decision("inspect", probes=["update_size"]), situation(readings=[SMALL]), "once a round"),
        (decision("inspect", probes=["update_size", "friction"]), situation(left=1), "1 probes left"),
        (decision("correct", correction="magic"), situation(readings=[SMALL]), "no correction 'magic'"),
        (decision("correct", correction="raise_step_size"), situation(), "No abnormal probe"),
        (
            decision("correct", correction="restore_discount"),
            situation(readings=[SMALL]),
            "No abnormal probe",
        ),
        (
            decision("correct", correction="raise_step_size"),
            situation(readings=[SMALL.model_copy(update={"cause": None})]),
            "No abnormal probe",
        ),
        (
            decision("correct", correction="reweight_term"),
            situation(readings=[FLIPPED], reward=None),
            "cannot be",
        ),
        (
            decision("correct", correction="reweight_term"),
            situation(readings=[FLIPPED], has_reviser=True),
            "author",
        ),
    ],
)
def test_the_host_rejects_a_decision_without_grounds(decided, state, complaint):
    with pytest.raises(Rejected, match=complaint):
        check(decided, state)


def test_a_fix_changes_only_its_target():
    made = situation(readings=[SMALL]).propose_fix("raise_step_size")
    assert (made.ppo, made.reward, made.restarts) == ({"learning_rate": 1e-3}, None, False)


def test_a_fix_that_did_not_clear_its_fault_is_not_made_twice():
    first = Round(1, TriageExamined(trial="1.1", steps=0, facts=[]), [TriageProbed(reading=SMALL)])
    assert decide_by_rules(situation(readings=[SMALL])).action == "correct"
    assert decide_by_rules(situation(readings=[SMALL], earlier=[first])).action == "hold"


def test_the_rules_probe_the_likeliest_cause_first_and_keep_to_the_budget():
    decided = decide_by_rules(situation(left=2))
    assert (decided.hypotheses[0].cause, decided.hypotheses[0].facts) == (
        "steps_too_small",
        [STILL.id, NO_RATE.id],
    )
    assert (decided.probes[0], len(decided.probes)) == ("update_size", 2)
    assert decide_by_rules(situation(left=0)).action == "hold"


FIGURES = st.floats(-1e30, 1e30)
SIGNS = sorted({sign.fact for cause in CAUSES.values() for sign in cause.signs})
FACTS = st.builds(
    Fact, id=st.sampled_from(SIGNS), value=FIGURES, reference=st.none() | FIGURES, text=st.just("")
)
TERMS = st.builds(TermStats, mean=FIGURES, std=st.floats(0, 1e30), min=FIGURES, max=FIGURES)
UPDATES = st.builds(
    Update,
    steps=st.integers(1, 10**9),
    seconds=st.just(1),
    ppo=st.dictionaries(st.sampled_from(["approx_kl", "std", "explained_variance"]), FIGURES),
    terms=st.dictionaries(st.sampled_from("ab"), TERMS, min_size=1),
    diverged=st.just(0),
    episode_steps=st.none() | st.floats(0, 1e4),
    terminated_share=st.none() | st.floats(0, 1),
)


@given(st.lists(FACTS, max_size=8), st.sets(st.sampled_from(list(PROBES))), st.integers(0, 30))
def test_the_rules_always_pass_the_hosts_checks(facts, tried, left):
    state = situation(facts, [ProbeResult(probe=name, finding="") for name in tried], left=left)
    decided = decide_by_rules(state)
    check(decided, state)
    assert decided.action != "correct"


@given(st.lists(UPDATES, min_size=1, max_size=6))
def test_any_figures_from_a_worker_give_facts_with_distinct_ids(updates):
    ids = [fact.id for fact in training_facts(updates, situation().trial, ROBOT)]
    assert len(ids) == len(set(ids)) > 0


def test_steps_that_a_resume_trained_again_count_once_and_broken_lines_not_at_all(tmp_path):
    terms = {"a": TermStats(mean=0, std=0, min=0, max=0)}
    lines = [
        Update(steps=steps, seconds=index, ppo={}, terms=terms, diverged=0).model_dump_json()
        for index, steps in enumerate((10, 20, 30, 20, 30))
    ]
    (tmp_path / "metrics").write_text("\n".join([*lines[:3], '{"steps": 4', *lines[3:]]))
    assert [(u.steps, u.seconds) for u in read_updates(tmp_path / "metrics")] == [(10, 0), (20, 3), (30, 4)]


def test_a_return_must_clear_its_rivals_by_a_margin():
    assert not by_return("", 1, {"policy": 3, "idle": 0, "random": -280}).passed
    assert by_return("", 1, {"policy": 300, "idle": 0, "random": -280}).passed


@pytest.mark.parametrize(
    ("outcome", "hint"),
    [
        (Outcome("out_of_memory", message="It passed 4096 MB"), "P2P_JOB_MEMORY_MB"),
        (Outcome("error", error_type="ModuleNotFoundError", message="No module named 'x'"), "Install"),
        (Outcome("crashed", error_type="HostLost", message="The host gpu1 was lost."), "gpu1"),
    ],
)
def test_a_fault_of_the_machine_is_reported_as_such(outcome, hint):
    error = explain(outcome, {"reward.py": ""})
    assert (error.kind, hint in str(error), isinstance(error, WorkerLost)) == ("setup", True, False)
