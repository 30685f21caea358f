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
from p2p.triage_agent.causes import PROBES, TRAIN_ON
from p2p.triage_agent.causes.registry import Known
from p2p.triage_agent.conclusion import conclude
from p2p.triage_agent.decisions import Situation, check, decide_by_rules, rank
from p2p.triage_agent.evaluation import by_return
from p2p.triage_agent.events import Case, Round, TriageExamined, TriageProbed
from p2p.triage_agent.facts import read_updates, training_facts
from p2p.triage_agent.records import Decision, Fact, Hypothesis, ProbeResult, ProposedFix, TriageLimits
from p2p.workers.errors import WorkerLost, explain
from tests.triage.results import FAILING

ROBOT = Env("InvertedPendulum-v5").describe()
STILL = Fact(id="ppo.kl", value=0, text="")
NO_RATE = Fact(id="setting.learning_rate", value=0, reference=1e-3, text="")


def facts(**values):
    return [Fact(id=id.replace("__", "."), value=value, text="") for id, value in values.items()]


def confirming(cause, correction):
    fix = ProposedFix(correction=correction, cause=cause, target="", text="", restarts=True)
    return ProbeResult(probe=f"try_{correction}", finding="", cause=cause, fix=fix)


SMALL, FLIPPED = (
    confirming("steps_too_small", "raise_step_size"),
    confirming("term_sign_flipped", "flip_term"),
)


def situation(facts=(STILL, NO_RATE), readings=(), earlier=(), left=30, ppo=None, **rest):
    plan = TrialPlan(
        id="1.1", candidate=0, seed=0, ppo=PPOSettings(**ppo or {"learning_rate": 0, "gamma": 0.97})
    )
    known = Known(Trial(plan, 1, Candidate(source="x = 1")), PPOSettings(), facts, FAILING)
    return Situation(known, readings, earlier, left, **rest)


def decision(action="hold", cause="steps_too_small", facts=("ppo.kl",), term=None, **rest):
    hypothesis = Hypothesis(cause=cause, facts=facts, why="", term=term)
    return Decision(reasoning="", hypotheses=[hypothesis], action=action, **rest)


@pytest.mark.parametrize(
    ("decided", "state", "complaint"),
    [
        (decision(facts=["ppo.vibes"]), situation(), "no fact 'ppo.vibes'"),
        (decision(facts=[f"probe.{SMALL.probe}"]), situation(), "no fact 'probe."),
        (decision(cause="gremlins"), situation(), "no cause 'gremlins'"),
        (decision(term="stop"), situation([STILL, *facts(term__go__spread=1)]), "no term 'stop'"),
        (decision("inspect", probes=["x_ray"]), situation(), "no probe 'x_ray'"),
        (decision("inspect"), situation(), "Name probes"),
        (decision("inspect", probes=[SMALL.probe]), situation(readings=[SMALL]), "once a round"),
        (decision("inspect", probes=[SMALL.probe, TRAIN_ON]), situation(left=1), "1 probes left"),
        (decision("correct", correction="raise_step_size"), situation(), "No abnormal probe"),
        (
            decision("correct", correction="restore_discount"),
            situation(readings=[SMALL]),
            "No abnormal probe",
        ),
        (decision("correct", correction="flip_term"), situation(readings=[FLIPPED], in_loop=True), "author"),
    ],
)
def test_the_host_rejects_a_decision_without_grounds(decided, state, complaint):
    with pytest.raises(Rejected, match=complaint):
        check(decided, state)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"learning_rate": 1e-6}, "steps_too_small"),
        ({"clip_range": 5}, "steps_too_large"),
        ({"gamma": 0.5}, "wrong_discount"),
        ({"log_std_init": -6}, "too_little_noise"),
        ({"ent_coef": 0.3}, "too_much_noise"),
        ({"net_arch": (2,)}, "wrong_setting"),
    ],
)
def test_the_setting_that_is_far_off_is_ranked_first_and_it_alone_is_put_back(wrong, cause):
    chosen = {"n_envs": 64, "gae_lambda": 0.95, "learning_rate": 7e-4} | wrong
    known = situation(facts(**{f"setting__{name}": 0 for name in chosen}), ppo=chosen).known
    first, suspicion = rank(known)[0]
    [fix] = first.fixes(suspicion)
    assert (first.name, fix.ppo) == (cause, {name: getattr(PPOSettings(), name) for name in wrong})


def test_a_fix_that_did_not_clear_its_fault_is_not_made_twice():
    first = Round(1, TriageExamined(trial="1.1", steps=0, facts=[]), [TriageProbed(reading=SMALL)])
    assert decide_by_rules(situation(readings=[SMALL])).action == "correct"
    assert decide_by_rules(situation(readings=[SMALL], earlier=[first])).action == "hold"


def trained_on(**values):
    return ProbeResult(probe=TRAIN_ON, finding="", values={"steps": 1000} | values)


def test_a_guess_is_tried_only_after_training_on_has_led_nowhere():
    guess = {"facts": facts(setting__gamma=0.97), "ppo": {"gamma": 0.97}}
    assert decide_by_rules(situation(**guess)).probes == [TRAIN_ON]
    assert decide_by_rules(situation(**guess, readings=[trained_on(closed=0)])).probes == [
        "try_restore_discount"
    ]
    assert decide_by_rules(situation(**guess, readings=[trained_on(closed=0.6)])).action == "hold"
    assert decide_by_rules(situation(**guess, in_loop=True)).action == "hold"
    assert decide_by_rules(situation()).probes == [SMALL.probe]
    assert decide_by_rules(situation(left=0)).action == "hold"


@pytest.mark.parametrize(
    ("figures", "control", "outcome"),
    [
        ({"eval__merit": 0.1}, {"passed": 1}, "hold"),
        ({"eval__merit": 0.1}, {"closed": 0}, "inconclusive"),
        ({"eval__merit": -0.9}, {"passed": 1}, "inconclusive"),
        ({"eval__merit": 0.3, "eval__decline": 0.5}, {"closed": 0.5}, "inconclusive"),
    ],
)
def test_a_run_that_is_worse_than_idle_or_getting_worse_is_never_held(figures, control, outcome):
    examined = TriageExamined(trial="1.1", steps=10, facts=facts(**figures), standing=FAILING)
    case = Case(1, TriageLimits(), [Round(1, examined, [TriageProbed(reading=trained_on(**control))])])
    assert conclude("id", case, False).outcome == outcome


FIGURES = st.floats(-1e30, 1e30)
IDS = [
    *("setting.gamma", "argument.frame_skip", "crash.code", "crash.setup", "plan.reach", "curriculum.level"),
    *("robot.restore_start", "robot.restore_start.fix", "robot.restore_start.plan", "train.plug_ins"),
    *(
        "survey.lead",
        "reward.pull",
        "reward.agreement",
        "reward.spread",
        "termination.cuts_best",
        "train.reward",
    ),
    *(
        f"term.{name}.{figure}"
        for name in "ab"
        for figure in ("agreement", "without", "gain", "most", "signal")
    ),
]
SPREADS = st.builds(
    Fact, id=st.sampled_from(["term.a.spread", "term.b.spread"]), value=st.floats(0, 1e12), text=st.just("")
)
FACTS = SPREADS | st.builds(Fact, id=st.sampled_from(IDS), value=st.floats(-1e12, 1e12), text=st.just(""))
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


@given(st.lists(FACTS, min_size=10, max_size=40), st.sets(st.sampled_from(list(PROBES))), st.integers(0, 30))
def test_the_rules_always_pass_the_hosts_checks(facts, tried, left):
    state = situation(facts, [ProbeResult(probe=name, finding="") for name in tried], left=left)
    decided = decide_by_rules(state)
    check(decided, state)
    assert decided.action != "correct"


@given(st.lists(UPDATES, min_size=1, max_size=6))
def test_any_figures_from_a_worker_give_facts_with_distinct_ids(updates):
    ids = [fact.id for fact in training_facts(updates, situation().known.trial, ROBOT)]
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
