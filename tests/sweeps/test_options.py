"""A row's own flags."""

import pytest

import p2p
from p2p.benchmarks.sweep.cases import train_case
from p2p.benchmarks.sweep.intents import read_intents
from p2p.errors import InputError
from p2p.sweeps.files import as_csv, as_html
from p2p.sweeps.plan import SweepPlan
from p2p.sweeps.record import SweepRecord

HEADER = "env_id,instruction,p2p_options"


def test_options_are_part_of_an_intent_in_whatever_order_they_are_written(suite):
    cells = ("--terrain=Rough --deployable", "--deployable --terrain rough", "")
    first, second, plain = read_intents(suite(*(f"Ant-v5,walk,{cell}" for cell in cells), header=HEADER))
    assert first.key == second.key != plain.key


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("--unconfined", "--unconfined"),
        ("--deployable=no", "--deployable=no"),
        ("--terrain ice", "ice"),
        ("--terrain rough --terrain slope", "twice"),
        ("--motion", "folder"),
        ("--motion 'a", "quote"),
        ("--motion missing.csv", "missing.csv"),
        ("--motion {folder}/suite.csv", "folder"),
        ("--motion ../{folder.name}/suite.csv", "folder"),
        ("--motion suite.csv --deployable", "--deployable"),
    ],
)
def test_anything_else_is_refused_by_its_line(suite, tmp_path, cell, cause):
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        read_intents(suite(f"Ant-v5,walk,{cell.format(folder=tmp_path)}", header=HEADER))


def test_options_reach_the_session_and_the_results(suite, tmp_path, home, monkeypatch):
    (clip := tmp_path / "my clip.csv").write_text("0")
    rows = ("Ant-v5,walk,--deployable --terrain slope", "Ant-v5,imitate it,--motion 'my clip.csv'")
    file, asked = suite(*rows, header=HEADER), []

    def run(intent, *, deployable, terrain, motion, **others):
        asked.append((deployable, terrain, motion))
        raise InputError("Not trained.")

    monkeypatch.setattr(p2p, "run", run)
    record = SweepRecord.create(SweepPlan(suite="mine", intents=read_intents(file)))
    for case in record.plan.cases:
        train_case(record, case, None)
    assert asked == [(True, "slope", None), (False, None, str(clip))]
    sweep = p2p.bench(file, model="builtin", dry_run=True)
    assert all("--deployable --terrain slope" in text for text in (as_csv(sweep).decode(), as_html(sweep)))
