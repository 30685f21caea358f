import csv
import io
import shutil
from importlib.resources import files

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from p2p.benchmarks.sweep.intents import MAX_BYTES, MAX_ROWS, IntentFilters, read_intents, select_intents
from p2p.errors import InputError
from tests.sweeps.conftest import HEADER

CLEAN = f'{HEADER}\nAnt-v5,"Turn 90° left, then walk",gait,very hard\nHopper-v5,Hop like a café waiter,,\n'
READ = [
    ("Ant-v5", "Turn 90° left, then walk", "gait", "very hard"),
    ("Hopper-v5", "Hop like a café waiter", "", ""),
]
SAVED = {
    "Excel's CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's CSV on Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\t then", ", then").encode("utf-16"),
    "semicolons": (
        "sep=;\r" + CLEAN.replace(",", ";").replace("; then", ", then").replace("\n", "\r")
    ).encode(),
    "a title and empty rows": ("My suite,,,\n,,,\n" + CLEAN.replace("\n", ",\n\n") + ",,,,\n").encode(),
    "typed": (
        "Instruction, Notes, Env ID, DIFFICULTY, Category\n"
        '"Turn\u00a090° left,\nthen walk" , x, ant, Very_Hard, Gait\n'
        "# later: flips\nHop like a cafe\u0301 waiter, , HOPPER-V5"
    ).encode(),
}


def as_read(file):
    return [(it.env_id, it.instruction, it.category, it.difficulty) for it in read_intents(file)]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, form):
    (tmp_path / "suite.csv").write_bytes(SAVED[form])
    assert as_read(tmp_path / "suite.csv") == READ


WORDS = st.text("aZ9\"',;=é°ß€\u2019ñ", min_size=1) | st.text("日本語Жук🦘é→", min_size=1)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(WORDS, min_size=1, max_size=4), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_instruction_comes_back_as_it_was_written(tmp_path, words, encoding):
    csv.writer(text := io.StringIO()).writerows([("env_id", "instruction"), ("Ant-v5", " ".join(words))])
    (tmp_path / "suite.csv").write_bytes(text.getvalue().encode(encoding))
    assert as_read(tmp_path / "suite.csv") == [("Ant-v5", " ".join(words), "", "")]


def test_every_bad_row_is_named_by_the_line_that_it_starts_on(suite):
    rows = ['Ant-v5,"walk\nforward"', "", "Hoper-v5,hop", "Ant-v5,,gait", "Ant-v5,turn, then walk,gait,easy"]
    with pytest.raises(InputError) as error:
        read_intents(suite(*rows, "Ant-v5,#NAME?", "Ant-v5," + "x" * 2001, "no/such.xml,walk"))
    causes = ["Did you mean Hopper-v5?", "is empty", "in quotes", "#NAME?", "limit of 2,000", "not a file"]
    for line, (problem, cause) in enumerate(zip(str(error.value).splitlines(), causes, strict=True), 5):
        assert f"line {line}: " in problem
        assert cause in problem


CUT = [
    (HEADER, "Ant-v5,turn around, then walk"),
    (HEADER, "Ant-v5,turn around,walk"),
    (HEADER, "Ant-v5,stand up, balance"),
    (HEADER, "Ant-v5,turn around, walk,"),
    (HEADER, "Ant-v5,turn around,walk,,"),
    (HEADER, "Ant-v5,turn around, walk, stop"),
    (HEADER, "Ant-v5, turn around, walk, stop"),
    (HEADER, "Ant-v5,turn around,then walk,hard"),
    (HEADER, "Ant-v5,turn around, walk back,hard"),
    (HEADER, "Ant-v5,turn around,walk,sequence"),
    (HEADER + ",notes", "Ant-v5,turn around,walk,tricks,hard"),
    ("env_id, instruction, category, difficulty", "Ant-v5, turn around, walk, stop"),
    ("env_id,instruction,notes", "Ant-v5,turn around, walk"),
    ("env_id,instruction,difficulty", "Ant-v5,turn around, walk"),
    ("instruction,env_id,category", "turn around, then walk,Ant-v5"),
]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(("header", "row"), CUT)
def test_a_row_whose_instruction_may_go_on_past_a_delimiter_is_refused(suite, header, row, delimiter):
    file = suite("", row.replace(",", delimiter), header=header.replace(",", delimiter))
    with pytest.raises(InputError, match=r"line 3: it is ambiguous.* in quotes"):
        read_intents(file)


def test_a_decimal_comma_does_not_shorten_an_instruction_and_either_fix_is_taken(suite):
    with pytest.raises(InputError, match=r'line 2: .*"walk at 1,5 m/s" or "walk at 1"'):
        read_intents(suite("Ant-v5,walk at 1,5 m/s,easy"))
    assert as_read(suite('Ant-v5,"walk at 1,5 m/s"', 'Ant-v5,"walk at 1",5 m/s')) == [
        ("Ant-v5", "walk at 1,5 m/s", "", ""),
        ("Ant-v5", "walk at 1", "5 m/s", ""),
    ]


@pytest.mark.parametrize(
    ("header", "rows", "last"),
    [
        (HEADER, ["Ant-v5,walk,Gait"], ("walk", "gait", "")),
        (HEADER, ["Ant-v5,run,my own,easy", "Ant-v5,walk,my own"], ("walk", "my own", "")),
        (HEADER, ["Ant-v5,walk,my own,"], ("walk", "my own", "")),
        (HEADER, ["Ant-v5,walk,my own,level 1"], ("walk", "my own", "level 1")),
        (HEADER, ["Ant-v5, walk, my own, easy"], ("walk", "my own", "easy")),
        (HEADER.replace(",", ", "), ["Ant-v5, walk, my own, level 1"], ("walk", "my own", "level 1")),
        (HEADER + ",notes; more", ["Ant-v5,walk,my own,easy"], ("walk", "my own", "easy")),
        ("notes, more;env_id;instruction", ["x;Ant-v5;turn, then walk"], ("turn, then walk", "", "")),
    ],
)
def test_a_row_that_can_be_read_in_one_way_only_needs_no_quotes(suite, header, rows, last):
    assert as_read(suite(*rows, header=header))[-1][1:] == last


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f'{HEADER}\nAnt-v5,walk\nAnt-v5,"run\nAnt-v5,spin\n'.encode(), "line 3: a quote opens"),
        (b"Ant-v5,walk\n", "line 1: there is no header"),
        (b"env_id,instruction,Instruction\n", "two columns are instruction"),
        (HEADER.encode(), "no rows"),
        (b"PK\x03\x04\x14\x00\x00\x00", "save it as CSV"),
        (b"x" * (MAX_BYTES + 1), "over the limit of 2 MB"),
        ((HEADER + "\nAnt-v5,walk" * (MAX_ROWS + 1)).encode(), "over the limit of 5,000"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_suite_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "suite.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_intents(tmp_path / "suite.csv")


def test_the_path_of_an_mjcf_file_starts_from_the_csv(suite, tmp_path):
    (tmp_path / "robots").mkdir()
    model = shutil.copy(files("gymnasium") / "envs/mujoco/assets/hopper.xml", tmp_path / "robots")
    [intent] = read_intents(suite("robots\\hopper.xml,hop"))
    assert (intent.env_id, intent.robot) == (str(model), "robots/hopper.xml")


def test_an_intent_must_meet_every_filter_by_any_of_its_values(suite):
    file = suite("Ant-v5,walk,gait,easy", "Ant-v5,flip,tricks,very hard", "Hopper-v5,Walk back,gait,hard")

    def lines(**filters):
        return [intent.line for intent in select_intents(file, IntentFilters(**filters))]

    assert lines(env=["ant"]) == [2, 3]
    assert lines(difficulty=["Very-Hard", "hard"]) == [3, 4]
    assert lines(match="WALK", lines=[3, 4]) == [4]
    with pytest.raises(InputError, match="It has: gait, tricks"):
        lines(category=["gait", "gaits"])
    with pytest.raises(InputError, match="None of the suite's 3 intents"):
        lines(env=["Hopper-v5"], category=["tricks"])


@pytest.mark.parametrize("name", ["Quick", "full"])
def test_every_intent_of_a_bundled_suite_finds_its_reference_check(name):
    assert {intent.has_reference for intent in select_intents(name, IntentFilters())} == {True}
