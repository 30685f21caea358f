from pathlib import Path

import pytest

from p2p.benchmarks.triage import cases
from p2p.benchmarks.triage.scores import Blame, CaseScore, table
from p2p.triage_agent.causes import CAUSES

SETS = {path.stem: cases.CaseSet.read(path) for path in Path(cases.__file__).parent.glob("*.toml")}


@pytest.mark.parametrize("name", SETS)
def test_every_fault_changes_its_base_and_is_labelled_with_known_causes(name, tmp_path):
    def contents(case):
        training = SETS[name].write(case, tmp_path / case)
        files = {file.name: file.read_text() for file in (tmp_path / case).iterdir()}
        return files, training.set, training.env_kwargs

    for case, fault in SETS[name].faults.items():
        assert contents(case) != contents(fault.base)
        assert set(fault.causes) <= CAUSES.keys()


def test_the_right_cause_in_the_wrong_term_counts_for_nothing():
    def scored(name, first, confirmed):
        blamed = {
            "first": Blame("term_sign_flipped", first),
            "confirmed": Blame("term_sign_flipped", confirmed),
        }
        return CaseScore(
            name=name, decision="diagnosed", probes=1, corrections=1, recovery="recovered", **blamed
        )

    results = [scored("flipped_reach", "effort", "closer"), scored("flipped_pole", "balance", "effort")]
    printed = table(SETS["development"], [*results, scored("pole", None, None)])
    assert "| all | 2 | 1 | 1 | 1 |" in printed
    assert "1 corrected" in printed
