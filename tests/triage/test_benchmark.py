from p2p.benchmarks.triage.runs import RUNS
from p2p.benchmarks.triage.scores import RunScore, table
from p2p.triage_agent.probes import CAUSES


def result(group, truth, confirmed, **rest):
    known = {
        "name": "",
        "passed_anyway": False,
        "decision": "diagnosed",
        "first": None,
        "first_unaided": None,
    }
    known |= {"probes": [2] * len(confirmed), "corrections": len(confirmed), "recovery": None}
    return RunScore(**known | rest, group=group, truth=truth, confirmed=confirmed)


def test_the_faults_span_reward_learner_and_environment():
    kinds = {cause for run in RUNS if run.group == "single" for cause in run.truth}
    assert len(kinds) >= 14
    assert {CAUSES[cause].area for cause in kinds} == {"reward", "learner", "environment"}
    assert len({run.name for run in RUNS}) == len(RUNS)


def test_half_a_compound_is_not_confirmed_and_a_fault_with_no_fix_need_not_recover():
    text = table(
        [
            result(
                "single", ["wrong_friction"], ["wrong_friction"], first="wrong_friction", recovery="recovered"
            ),
            result("single", ["reward_is_flat"], ["reward_is_flat"]),
            result("compound", ["wrong_friction", "wrong_discount"], ["wrong_discount"]),
            result("control", [], [], decision="hold"),
        ]
    )
    assert "| Developed on | 1 of 3 (33%) | 0 of 3 (0%) | 2 of 3 (67%) | 2.0 | 1 of 2 (50%) |" in text
    assert "1 were held and 0 corrected" in text
