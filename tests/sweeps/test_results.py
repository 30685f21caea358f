"""What stored results add up to, and the files that they are written as."""

import csv
import io
import random
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2p import sweeps
from p2p.errors import InputError
from p2p.judges.verdict import wilson
from p2p.sweeps.files import as_csv, as_html
from p2p.sweeps.rates import OUTCOMES, compare, rate_of
from p2p.sweeps.record import LOG, PLAN, CaseResult, Sized, SweepRecord, hold
from tests.sweeps.conftest import made_up_sweep, mixed_sweep


def counted(rate):
    return rate.passes, rate.cases


def test_with_one_seed_the_interval_is_wilsons():
    rate = rate_of((intent, intent < 8) for intent in range(10))
    assert (rate.rate, rate.low, rate.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert rate_of([]) is None


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=1, max_size=12))
def test_seeds_never_count_for_more_than_as_many_intents_nor_less_than_one(intents):
    rate = rate_of((intent, passed) for intent, seeds in enumerate(intents) for passed in seeds)
    narrow, wide = wilson(rate.rate, rate.cases), wilson(rate.rate, len(intents))
    assert 0 <= wide[0] <= rate.low <= narrow[0] <= rate.rate <= narrow[1] <= rate.high <= wide[1] <= 1


def test_the_interval_covers_the_true_rate_when_an_intents_seeds_go_together():
    chance, covered = random.Random(0), 0
    for _ in range(400):
        skills = [chance.betavariate(0.6, 0.4) for _ in range(20)]
        rate = rate_of((n, chance.random() < skill) for n, skill in enumerate(skills) for _ in range(5))
        covered += rate.low <= 0.6 <= rate.high
    assert covered >= 0.93 * 400


def test_what_is_missing_is_in_no_rate_and_refusals_and_crashes_are_failures():
    sweep = sweeps.show(made_up_sweep([name for name in OUTCOMES if name != "running"], ended="stopped").id)
    total = sweep.total
    assert total.outcomes == dict.fromkeys(OUTCOMES, 1) | {"running": 0}
    assert [counted(total.true_pass), counted(total.true_pass_accepted)] == [(1, 6), (1, 5)]
    assert [counted(total.said_passed), counted(total.said_passed_accepted)] == [(3, 7), (3, 6)]
    assert dict(total.to_pass) == {"seconds": 60, "env_steps": 1000, "cost_usd": 0.5}
    assert dict(total.per_pass) == {"seconds": 150, "env_steps": 2500, "cost_usd": 1.25}
    assert [(group.name, counted(group.true_pass)) for group in sweep.by["difficulty"]] == [
        ("easy", (0, 2)),
        ("hard", (1, 4)),
    ]


def test_the_headline_is_of_every_case_when_only_some_have_a_reference_check(cli):
    sweep = sweeps.show(mixed_sweep().id)
    for command in (["list"], ["show", sweep.id]):
        assert re.search(r"\d+% \(\d of \d", cli("sweeps", *command)[1])[0] == "50% (2 of 4"
    assert "67% (2 of 3" in cli("sweeps", "show", sweep.id)[1]
    assert re.search(r">(\d+%)</b>", as_html(sweep))[1] == "50%"
    for total in (sweep.total, *compare(sweep.cases, sweep.cases).total):
        rates = total.passed, total.passed_accepted, total.true_pass
        assert (total.basis, *map(counted, rates)) == ("mixed", (2, 4), (2, 3), (1, 1))


def test_an_unknown_price_is_not_zero_and_a_broken_check_is_not_a_false_pass():
    faults = {1: {"cost_usd": None}, 2: {"reference": "error"}}
    sweep = sweeps.show(made_up_sweep(["true_pass"] * 2, extra=faults.get).id)
    assert sweep.total.spent.cost_usd is sweep.total.to_pass.cost_usd is None
    assert (counted(sweep.total.true_pass), sweep.total.outcomes["false_pass"], sweep.ok) == (
        (1, 1),
        0,
        False,
    )


def test_time_left_goes_by_the_cases_so_far_and_is_unknown_before_any():
    record = made_up_sweep(["pending"] * 5, ended=None)
    with hold(record.folder):
        assert sweeps.show(record.id).seconds_left is None
        record.note(CaseResult(case=1, status="passed", seconds=100))
        record.note(CaseResult(case=2, status="running", seconds=40))
        record.add(Sized(lanes=2))
        behind = time.time() - record.started[2]
        assert sweeps.show(record.id).seconds_left == pytest.approx((400 - behind) / 2, abs=10)
    dead = sweeps.show(record.id)
    assert (dead.status, dead.cases[1].status, dead.seconds_left) == ("interrupted", "interrupted", None)


def test_a_log_cut_off_mid_line_still_reads_and_goes_on():
    folder = made_up_sweep(["true_pass", "pending"], ended=None).folder
    with (folder / LOG).open("ab") as log:
        log.write(b'{"kind": "reac')
    SweepRecord.read(folder).note(CaseResult(case=2, status="refused"))
    assert [result.status for result in SweepRecord.read(folder).results.values()] == ["passed", "refused"]


def test_a_newer_or_damaged_record_is_named_and_hides_no_other():
    newer, damaged, sound = (made_up_sweep(["miss"]) for _ in range(3))
    (newer.folder / PLAN).write_text('{"format": 2}')
    (damaged.folder / LOG).write_text("nonsense\n")
    for record, cause in ((newer, "Upgrade p2p"), (damaged, "is damaged")):
        with pytest.raises(InputError, match=cause):
            sweeps.show(record.id)
    assert [sweep.id for sweep in sweeps.list()] == [sound.id]


def test_in_the_csv_text_stays_text_and_what_was_not_measured_is_empty():
    texts = ["=1+1", "+1", "-2 m/s", "@SUM(A1)", 'say "hi", é', "1/2"]
    sessions = {1: {"session": "1234e567"}}
    record = made_up_sweep(["true_pass", *["refused"] * 5], texts, extra=lambda case: sessions.get(case, {}))
    content = as_csv(sweeps.show(record.id))
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert content.startswith(b"\xef\xbb\xbf")
    assert [row["instruction"] for row in rows] == ["'=1+1", "'+1", "'-2 m/s", "'@SUM(A1)", texts[4], "'1/2"]
    assert [(row["session"], row["seconds"]) for row in rows[:2]] == [("'1234e567", "60.0"), ("", "")]


def test_the_report_names_every_outcome_escapes_text_and_loads_nothing():
    markup, outcomes = '"><script>alert(1)</script>', [name for name in OUTCOMES if name != "running"]
    record = made_up_sweep(outcomes, [markup], extra=lambda case: {"reason": markup})
    page = as_html(sweeps.show(record.id))
    assert all(OUTCOMES[outcome][0] in page for outcome in outcomes)
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert not re.findall(r'(?:src=|href=|url\()"(?!data:)', page)


def test_a_comparison_takes_only_the_intents_that_both_attempted():
    a = made_up_sweep(["true_pass", "refused", "true_pass", "true_pass"], ["hop", "Run", "flip", "spin"])
    b = made_up_sweep(["true_pass", "true_pass", "false_pass", "capped"], ["run", "hop", "flip", "spin"])
    compared = compare(sweeps.show(a.id).cases, sweeps.show(b.id).cases)
    assert [(pair.a[0].instruction, pair.change) for pair in compared.intents] == [
        ("flip", -1),
        ("Run", 1),
        ("hop", 0),
    ]
    assert ([counted(side.true_pass) for side in compared.total], compared.unshared) == ([(2, 3)] * 2, (1, 0))
