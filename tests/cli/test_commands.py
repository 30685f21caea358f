import json
import subprocess
import sys
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper

import av
import pytest

import p2p
from p2p import api
from p2p.cli.text import OUT, table
from p2p.scheduler.sandbox.confinement import Protection
from p2p.store.database import Store
from p2p.store.events import Started
from p2p.store.request import Request
from p2p.store.session import Session
from tests.model_servers import OpenAIServer, status

BALANCE = ("run", "keep the pole balanced", "--env", "InvertedPendulum-v5")
STOCK = ("train", "--env", "Hopper-v5", "--reward", "stock")


def test_help_imports_neither_torch_nor_a_model_sdk():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "p2p", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in imported, "resume" in result.stdout) == (0, True, True)
    assert not imported & {"torch", "openai", "google.genai", "pydantic_ai", "mujoco"}


def test_a_builtin_session_passes_and_can_be_listed_shown_and_exported(cli, tmp_path):
    code, out, err = cli(*BALANCE, "--json")
    result = json.loads(out)
    assert (code, result["status"], result["iterations"]) == (0, "passed", 1)
    assert result["verdict"]["episodes_passed"] >= 26
    assert result["env_steps"] > 0 < result["train_seconds"] < result["seconds"]
    assert "Read as: keep every pole upright" in err
    with av.open(result["video"]) as video:
        assert (video.streams.video[0].codec.name, round(video.duration / 1e6)) == ("h264", 10)

    assert json.loads(cli("list", "--json")[1]) == [result]
    assert json.loads(cli("show", result["id"][:4].upper(), "--json")[1]) == result
    assert json.loads(cli("resume", "last", "--json")[1]) == result
    assert json.loads(cli("cancel", "last", "--json")[1]) == result
    assert "keep the pole balanced" in cli("list")[1]
    assert "video judge  not run" in cli("show", "last")[1]
    assert "def reward(s, p, mem)" in cli("show", "last", "--full")[1]
    assert json.loads(cli("show", "last", "--full", "--json")[1])["events"][0]["versions"]["mujoco"]

    assert cli("export", "last", "--format", "reward", "--out", tmp_path / "reward.py")[0] == 0
    code, out, _ = cli("check", tmp_path / "reward.py", "--env", "InvertedPendulum-v5")
    assert (code, "balance" in out) == (0, True)


def test_the_time_limit_stops_a_session_with_its_best_result(cli, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    code, out, _ = cli(
        *BALANCE, "--set", "learning_rate=0", "--minutes", "0.3", "--iterations", "99", "--json"
    )
    result = json.loads(out)
    assert (code, result["status"], result["reason"]) == (1, "not_passed", "The 0.3 minutes are used up.")
    assert 0 < result["score"] < 1


def test_a_faulty_reward_file_is_named_by_its_line_and_starts_no_session(cli, tmp_path):
    (tmp_path / "bad.py").write_text('def reward(s, p, mem):\n    return {"high": s.pos("toe")[:, 2]}\n')
    code, _, err = cli("train", "--env", "Hopper-v5", "--reward", tmp_path / "bad.py")
    assert code == 2
    assert "line 2" in err
    assert "Hopper-v5 has: torso, thigh, leg, foot" in err
    assert json.loads(cli("list", "--json")[1]) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "  ", "--env", "Hopper-v5"), "intent is empty"),
        (("run", "hop " * 600, "--env", "Hopper-v5"), "at most 2000"),
        (("run", "hop", "--env", "Hoper-v5"), "Did you mean Hopper-v5?"),
        (("run", "dance the tango", "--env", "Hopper-v5"), "use a model"),
        (("run", "turn left", "--env", "Hopper-v5"), "cannot turn"),
        ((*BALANCE, "--model", "gemini:anything"), "GEMINI_API_KEY"),
        ((*BALANCE, "--vision-model", "openai:anything"), "OPENAI_API_KEY"),
        ((*BALANCE, "--model", "llama"), "llama"),
        ((*BALANCE, "--iterations", "0"), "iterations"),
        ((*BALANCE, "--minutes", "nan"), "minutes"),
        ((*BALANCE, "--seed", "-1"), "seed"),
        ((*BALANCE, "--criteria", "nowhere.json"), "is not a file"),
        ((*BALANCE, "--image", "nowhere.png"), "is not a file"),
        ((*STOCK, "--set", "gama=0.9"), "Known: n_envs"),
        ((*STOCK, "--set", "gamma=2"), "gamma"),
        ((*STOCK, "--set", "gamma"), "KEY=VALUE"),
        ((*STOCK, "--env-kwargs", "{oops"), "not JSON"),
        ((*STOCK, "--env-kwargs", '{"wings": 2}'), "wings"),
        ((*STOCK, "--steps", "1", "--seconds", "1"), "not both"),
        (("show", "abc"), "no session 'abc'"),
        (("resume", "last"), "no session"),
        (("resume", "last", "--steps", "None"), "no session"),
        (("resume", "last", "--steps", "lots"), "--steps"),
        (("envs", "Cat-v5"), "Known: Ant-v5"),
    ],
)
def test_bad_input_exits_2_with_its_cause_before_anything_is_spent(cli, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert json.loads(cli("list", "--json")[1]) == []


def test_criteria_under_review_are_exported_before_there_is_a_policy(cli, tmp_path):
    paused = json.loads(cli(*BALANCE, "--review", "--json")[1])
    assert (paused["status"], paused["iterations"]) == ("paused", 0)
    assert cli("export", "last", "--format", "criteria", "--out", tmp_path / "criteria.json")[0] == 0
    assert json.loads((tmp_path / "criteria.json").read_text())["reading"] == paused["reading"]


def test_the_list_shortens_an_intent_that_has_no_spaces(cli):
    with Store() as store:
        request = Request(kind="run", env="Hopper-v5", intent="前に跳ぶ" * 50)
        Session(store, store.new_id()).emit(Started(request=request, versions={}))
    _, row = cli("list")[1].splitlines()
    assert ("前に跳ぶ" in row, row.rstrip()[-1]) == (True, "…")


def test_json_is_utf_8_under_any_locale(cli, tmp_path):
    (tmp_path / "suite.csv").write_text("env_id,instruction\nAnt-v5,turn 90°\n", "utf-8")
    with redirect_stdout(TextIOWrapper(written := BytesIO(), "ascii", write_through=True)):
        assert cli("bench", tmp_path / "suite.csv", "--dry-run", "--json")[0] == 0
        assert json.loads(written.getvalue())["cases"][0]["instruction"] == "turn 90°"


def test_every_function_of_the_api_is_at_the_top_of_the_package():
    assert {name for name in api.__all__ if name.islower()} <= set(p2p.__all__)
    assert all(callable(getattr(p2p, name)) for name in p2p.__all__)


def test_one_node_can_be_named_without_a_list():
    with pytest.raises(p2p.InputError, match="No node is named 'gpu1'"):
        p2p.train(env="Hopper-v5", reward="stock", nodes="gpu1")
    assert p2p.bench("quick", nodes="local", dry_run=True).controls.nodes == ["local"]


def test_a_store_that_cannot_be_written_is_caught_first(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("P2P_HOME", str(tmp_path / "file" / "home"))
    code, _, err = cli(*BALANCE)
    assert (code, "Set P2P_HOME" in err) == (2, True)


def test_without_file_confinement_a_model_needs_unconfined_and_the_run_says_so(cli, monkeypatch):
    lacking = (Protection("files", False, "No Landlock."),)
    for module in ("p2p.inputs.preflight", "p2p.loop.driver"):
        monkeypatch.setattr(f"{module}.protections", lambda: lacking)
    with OpenAIServer([status(401)]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        code, _, err = cli(*BALANCE, "--model", server.model)
        assert (code, "--unconfined" in err, server.requests) == (2, True, [])
        code, _, err = cli(*BALANCE, "--model", server.model, "--unconfined")
    assert (code, "files is not enforced here. No Landlock." in err, len(server.requests)) == (1, True, 1)


def test_envs_lists_the_robots_and_describes_one(cli):
    assert len(json.loads(cli("envs", "--json")[1])) == 11
    assert "Swimmer-v5" in cli("envs")[1]
    assert "A backflip takes pitch from 0 to -2π" in cli("envs", "halfcheetah")[1]


def test_doctor_falls_back_from_a_gl_back_end_that_does_not_work(cli, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "no-such-thing")
    code, out, _ = cli("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(out)}
    assert code == 0
    assert [checks[name]["status"] for name in ("store", "training", "video", "model")] == ["ok"] * 4
    assert "confinement: network" in checks


def test_text_from_people_and_models_is_not_markup_or_terminal_control(capsys):
    OUT.print(table(("",), [("[bold]hop[/oops] \x1b[2J",)]))
    assert capsys.readouterr().out.strip() == "[bold]hop[/oops] \ufffd[2J"
