"""Sweeps whose cases end before any training, and the parts that let cases run side by side."""

import json
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import p2p
from p2p import sweeps
from p2p.benchmarks.sweep.budget import SharedCostCap
from p2p.errors import InputError
from p2p.scheduler.local.scheduler import LocalScheduler, ScopedScheduler
from p2p.settings import Settings
from p2p.store import lock
from p2p.store.request import Search
from p2p.sweeps.record import find, hold
from tests.scheduler.conftest import PATIENCE, make_job, start
from tests.sweeps.conftest import ENV

REFUSED = [f"{ENV},juggle,tricks,hard", f"{ENV},sing [bold],voice,easy", f"{ENV},dance,tricks,hard"]


def outcomes(out):
    return [case["outcome"] for case in json.loads(out)["cases"]]


def test_a_dry_run_lists_every_case_and_writes_nothing(cli, suite, tmp_path):
    command = (
        "bench",
        suite(*REFUSED),
        "--out",
        tmp_path / "out",
        "--dry-run",
        "--seeds",
        "0-1",
        "--minutes",
        "1,2.5",
    )
    code, out, _ = cli(*command)
    assert (code, "sing [bold]" in out, "Cases: 12." in out) == (0, True, True)
    cases = json.loads(cli(*command, "--json")[1])["cases"]
    assert len({(case["line"], case["seed"], case["max_minutes"]) for case in cases}) == len(cases) == 12
    assert [case["arm"] for case in cases[:2]] == ["builtin, 1 min", "builtin, 2.5 min"]
    assert not (tmp_path / "out").exists()
    assert not Settings().home.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seeds 3-1", "as in 0-2,7"),
        ("--seeds 0-4000", "12,003 cases, over the limit"),
        ("--steps 100,000", "Write 100000"),
        ("--minutes 0", "minutes: Input should be greater than 0"),
        ("--gate 0.5", "this sweep has one"),
        ("--stages 2 --gate 50", "gate: Input should be less than or equal to 1"),
        ("--set speed=1", "Unknown PPO setting"),
        ("--model builtin,gemini:x", "needs an API key"),
        ("--nodes nowhere", "nowhere"),
        ("--resume last", "--resume takes the suite"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(cli, suite, options, cause):
    code, _, err = cli("bench", suite(*REFUSED), *options.split())
    assert (code, cause in err) == (2, True), err
    assert sweeps.list() == []


def test_a_case_that_crashes_or_cannot_run_here_stops_no_other_and_is_tried_again(cli, suite, monkeypatch):
    faults, run = {"juggle": RuntimeError("a bug"), "sing [bold]": InputError("No interpreter.")}, p2p.run

    def faulty(intent, **options):
        if intent in faults:
            raise faults.pop(intent)
        return run(intent, **options)

    monkeypatch.setattr(p2p, "run", faulty)
    code, out, err = cli("bench", suite(*REFUSED), "--json")
    assert (code, outcomes(out)) == (1, ["crashed", "unavailable", "refused"])
    assert json.loads(out)["total"]["said_passed"]["cases"] == 2
    assert json.loads(out)["total"]["true_pass"] is None
    assert "3 of 3 done" in err
    assert "RuntimeError: a bug" in (find("last") / "errors.log").read_text()

    code, out, _ = cli("bench", "--resume", "last", "--json")
    assert (code, outcomes(out)) == (0, ["refused"] * 3)


def test_a_stage_under_the_gate_skips_the_rest_until_the_gate_is_lowered(cli, suite, tmp_path):
    command = ("bench", suite(*REFUSED), "--out", tmp_path / "out", "--stages", "difficulty")
    code, out, _ = cli(*command, "--gate", "0.5", "--json")
    assert (code, json.loads(out)["status"], outcomes(out)) == (1, "gated", ["refused", "gated", "gated"])
    assert "In stage 1, builtin passed 0 of 1, under the gate of 50%" in cli("sweeps", "show", "last")[1]

    assert cli(*command, "--gate", "0")[0] == 0
    assert outcomes((tmp_path / "out/results.json").read_text()) == ["refused"] * 3
    assert [sweep["status"] for sweep in json.loads(cli("sweeps", "list", "--json")[1])] == ["finished"]


def test_a_deleted_sweep_is_restored_or_removed_for_good(cli, suite):
    sweep = p2p.bench(suite(*REFUSED))
    assert (cli("sweeps", "delete", "last")[0], sweeps.list()) == (0, [])
    assert [it["id"] for it in json.loads(cli("sweeps", "list", "--deleted", "--json")[1])] == [sweep.id]
    assert (cli("sweeps", "restore", sweep.id)[0], sweeps.show("last").cases) == (0, sweep.cases)
    sweeps.delete(sweep.id)
    assert cli("sweeps", "delete", sweep.id, "--forever")[0] == 0
    assert sweeps.list() == sweeps.list(deleted=True) == []


def test_a_detached_sweep_is_held_from_the_start_and_finishes_alone(suite):
    sweep = p2p.bench(suite(*REFUSED), detach=True)
    assert sweeps.show(sweep.id).status == "running"
    lock.wait_until_free(find(sweep.id), PATIENCE)
    assert [case.outcome for case in sweeps.show(sweep.id).cases] == ["refused"] * 3


def test_an_ablation_reaches_every_session_and_holds_on_a_resume(cli, suite, tmp_path, monkeypatch):
    searches = []

    def run(intent, **options):
        searches.append({name for name in Search.model_fields if not options[name]} - {"lessons"})
        raise InputError("No interpreter.")

    monkeypatch.setattr(p2p, "run", run)
    command = ("bench", suite(REFUSED[0]), "--out", tmp_path / "out")
    cli(*command, "--no-racing", "--no-warm-start", "--no-planning", "--no-chaining")
    cli("bench", "--resume", "last")
    assert "--no-racing was given, and is now not given" in cli(*command)[2]
    cli(*shlex.split(sweeps.show("last").command)[1:], "--no-prescreen", "--no-starts")
    off = {"racing", "warm_start", "planning", "chaining"}
    assert searches == [off, off, off | {"prescreen", "starts"}]


def test_numbered_stages_each_get_a_like_mix(suite):
    rows = [f"{ENV},intent {n},tricks,{'easy' if n < 4 else 'hard'}" for n in range(8)]
    cases = p2p.bench(suite(*rows), stages=2, dry_run=True).cases
    assert [(case.stage, case.difficulty) for case in cases] == [
        (stage, level) for stage in (1, 2) for level in ("easy", "easy", "hard", "hard")
    ]


def test_an_out_folder_goes_on_only_with_the_same_sweep_and_loses_nothing(suite, tmp_path):
    out = tmp_path / "out"
    first = p2p.bench(suite(*REFUSED), out=out, minutes=1)
    assert p2p.bench(suite("", *REFUSED), out=out, minutes=[1.0], seeds=0).id == first.id
    with pytest.raises(
        InputError, match="--seeds was 0, and is now 0,1; --minutes was 1, and is now not given"
    ):
        p2p.bench(suite(*REFUSED), out=out, seeds=[0, 1])
    with pytest.raises(InputError, match="the suite differs at line 3"):
        p2p.bench(suite(REFUSED[0], REFUSED[2]), out=out, minutes=1)
    with hold(find(first.id)), pytest.raises(InputError, match="is running elsewhere"):
        p2p.bench(resume=first.id)

    shutil.rmtree(out)
    second = p2p.bench(suite(*REFUSED), out=out, minutes=1)
    with pytest.raises(InputError, match="holds the results of another sweep"):
        p2p.bench(resume=first.id)

    sweeps.delete(second.id)
    with pytest.raises(InputError, match="which this store does not have"):
        p2p.bench(suite(*REFUSED), out=out, minutes=1)
    (out / "results.json").write_text("mine")
    with pytest.raises(InputError, match="is in the way"):
        p2p.bench(suite(*REFUSED), out=out)
    assert (out / "results.json").read_text() == "mine"


def test_cases_share_the_cap_and_take_turns_with_the_rest_once_a_share_runs_out():
    costs, asking = {1: 0.0, 2: 0.0, 3: 2.0}, threading.Event()
    cap = SharedCostCap(10.0, lanes=2, costs=lambda: costs)

    def again():
        asking.set()
        with cap.grant(1) as grant:
            cap.ran_out(grant)
            return grant

    with ThreadPoolExecutor() as pool:
        with cap.grant(2) as second:
            with cap.grant(1) as first:
                assert (first.limit, second.limit, first.whole) == (4, 4, False)
                costs[1] = 4.0
                cap.ran_out(first)
            turn = pool.submit(again)
            asking.wait()
            costs[2] = 1.0
        assert (turn.result().limit, turn.result().whole) == (7, True)
    with cap.grant(3) as late:
        assert late.limit is None


def test_a_scoped_scheduler_cancels_and_closes_only_its_own_jobs(tmp_path):
    with LocalScheduler(tmp_path, cores=2) as shared, ScopedScheduler(shared) as other:
        theirs = start(other, make_job(tmp_path / "theirs", "until_stopped", cores=1))[0]
        with ScopedScheduler(shared) as scoped:
            ours = start(scoped, make_job(tmp_path / "ours", "until_stopped", cores=1))[0]
        assert ours.result(0).status == "cancelled"
        assert other.submit(make_job(tmp_path / "later", "echo")).result(PATIENCE).status == "done"
        theirs.stop()
        assert theirs.result(PATIENCE).status == "done"
