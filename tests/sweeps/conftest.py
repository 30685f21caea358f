"""Suites on disk, and sweeps whose results are made up."""

import pytest

from p2p.sweeps.plan import Controls, Intent, SweepPlan
from p2p.sweeps.record import Began, CaseResult, Ended, SweepRecord
from tests.cli.conftest import cli as cli
from tests.cli.conftest import home as home

ENV = "InvertedPendulum-v5"
HEADER = "env_id,instruction,category,difficulty"
SPENT = {"seconds": 60.0, "env_steps": 1000, "cost_usd": 0.5}
RESULTS = {
    "true_pass": {"status": "passed", "reference": "passed", **SPENT},
    "unchecked_pass": {"status": "passed", "reference": "none", **SPENT},
    "false_pass": {"status": "passed", "reference": "failed", **SPENT},
    "miss": {"status": "not_passed", "reference": "passed", **SPENT},
    "not_passed": {"status": "not_passed", "reference": "failed", **SPENT},
}


@pytest.fixture
def suite(tmp_path):
    def write(*rows, header=HEADER):
        (file := tmp_path / "suite.csv").write_text("\n".join([header, *rows, ""]), "utf-8")
        return file

    return write


def made_up_sweep(outcomes, texts=(), ended="finished", extra=lambda case: {}, **options):
    """A case for each outcome, with an intent of its own unless there are several seeds or budgets."""
    count = len(outcomes) // SweepPlan(suite="", intents=[_intent(0, "")], **options).size
    texts = [*texts, *(f"intent {n}" for n in range(len(texts), count))]
    record = SweepRecord.create(
        SweepPlan(suite="mine.csv", intents=list(map(_intent, range(count), texts)), **options)
    )
    record.add(Began(controls=Controls(), machine="2 cores", versions={"python": "3"}))
    for case, outcome in enumerate(outcomes, 1):
        fields = RESULTS.get(outcome, {"status": outcome, "reference": "not_run"})
        record.note(CaseResult(case=case, **fields | extra(case)))
    if ended:
        record.add(Ended(status=ended))
    return record


def mixed_sweep():
    """Four sentences, of which one is bundled. Two pass, one does not, and one is refused."""
    outcomes = ["true_pass", "unchecked_pass", "not_passed", "refused"]
    return made_up_sweep(outcomes, extra=lambda case: {"reference": "none"} if case > 1 else {})


def _intent(index, text):
    labels = {"category": "balance", "difficulty": ("hard", "easy")[index % 2], "has_reference": True}
    return Intent(line=index + 2, env_id=ENV, robot=ENV, instruction=text, **labels)
