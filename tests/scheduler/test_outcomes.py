import json
from concurrent.futures import Future

import pytest

from p2p.scheduler import files
from p2p.scheduler.local import scheduler as local
from tests.scheduler.conftest import PATIENCE, gone, make_job, marked_line, start


def test_a_job_gets_its_spec_and_works_in_its_folder(run, tmp_path):
    outcome = run("echo", {"speed": 2.5})
    folder = tmp_path / "job"
    assert outcome.status == "done"
    assert outcome.result["spec"] == {"speed": 2.5}
    assert outcome.result["cwd"] == outcome.result["tmp"] == outcome.result["env"]["HOME"] == str(folder)
    assert "a line for the log" in (folder / "job.log").read_text()
    assert outcome.seconds > 0 and outcome.peak_memory_mb > 1


def test_every_metric_arrives_in_order_before_the_result(run):
    sent, received = [{"step": step} for step in range(8000)], []
    run("echo", {"emit": sent}, on_metric=received.append)
    assert received == sent


def test_a_second_run_keeps_files_but_not_the_old_result_or_metrics(run, tmp_path):
    run("echo", {"emit": [{"run": 1}]})
    (tmp_path / "job/checkpoint").write_text("weights")
    received = []
    outcome = run("evaluate", {"code": "context.emit({'run': 2}) or os._exit(0)"}, on_metric=received.append)
    assert outcome.status == "crashed"
    assert received == [{"run": 2}]
    assert (tmp_path / "job/checkpoint").read_text() == "weights"
    assert len((tmp_path / "job/metrics.jsonl").read_text().splitlines()) == 2


def test_an_exception_is_reported_with_its_line(run):
    outcome = run("fail")
    assert (outcome.status, outcome.error_type, outcome.message) == ("error", "KeyError", "'no such foot'")
    assert [(frame.function, frame.line) for frame in outcome.stack] == [("fail", marked_line("raises"))]


@pytest.mark.parametrize(
    ("code", "error_type"),
    [("[]", "TypeError"), ("{'a': object()}", "TypeError"), ("{'a': 'x' * 20_000_000}", "ValueError")],
)
def test_a_result_that_cannot_be_returned_is_an_error(run, code, error_type):
    outcome = run("evaluate", {"code": code})
    assert (outcome.status, outcome.error_type) == ("error", error_type)


def test_a_stack_leaves_out_the_schedulers_own_frames(run):
    outcome = run("evaluate", {"code": "context.emit({'a': object()})"})
    assert (outcome.error_type, outcome.stack[0].function) == ("TypeError", "evaluate")
    assert not [frame for frame in outcome.stack if "/p2p/scheduler/" in frame.file]


def test_a_missing_preload_is_the_error_of_the_job(run):
    outcome = run("echo", preload=("no_such_module",))
    assert (outcome.status, outcome.error_type) == ("error", "ModuleNotFoundError")


def test_a_preload_that_kills_its_launcher_is_a_crash_with_its_output(run, preload_from):
    outcome = run("echo", preload=preload_from("import os; print('bad build'); os._exit(1)"))
    assert outcome.status == "crashed"
    assert "bad build" in outcome.message


def test_an_exit_without_a_result_is_a_crash_with_the_code_and_the_log(run):
    outcome = run("evaluate", {"code": "print('last words') or sys.exit(3)"})
    assert outcome.status == "crashed"
    assert "code 3" in outcome.message and "last words" in outcome.message


def test_a_segfault_names_the_signal_and_the_line(run):
    outcome = run("segfault")
    assert outcome.status == "crashed"
    assert "SIGSEGV" in outcome.message
    assert outcome.stack[0].line == marked_line("segfaults")


@pytest.mark.parametrize("limit", ["seconds", "stall_seconds"])
def test_an_endless_loop_that_swallows_exceptions_is_named_by_line(run, limit):
    outcome = run("spin", **{limit: 1.0})
    assert outcome.status == "timeout"
    assert outcome.stack[-1].file.endswith("entries.py")
    assert outcome.stack[-1].line == marked_line("spins")


def test_beating_holds_off_the_stall_limit(run):
    assert run("beat", {"seconds": 1.5}, stall_seconds=1.0).status == "done"


def test_a_job_over_its_memory_is_killed(run):
    outcome = run("hog", memory_mb=150)
    assert outcome.status == "out_of_memory"
    assert outcome.peak_memory_mb > 150
    assert outcome.stack[0].function == "hog"


def test_a_failed_allocation_is_out_of_memory(run):
    outcome = run("evaluate", {"code": "bytearray(2**60)"})
    assert (outcome.status, outcome.error_type) == ("out_of_memory", "MemoryError")


def test_malformed_and_oversized_metrics_are_skipped(run):
    received = []
    assert run("garble_metrics", on_metric=received.append).status == "done"
    run("echo", {"emit": [{"after half a line": 1}]}, on_metric=received.append)
    assert received == [{"fine": 1}, {"after half a line": 1}]


@pytest.mark.parametrize(
    "text",
    [None, "{", "[" * 100_000, '{"status": "done", "result": 3}', '{"status": "error", "stack": 1}'],
    ids=["a folder", "cut short", "deeply nested", "wrong result", "wrong error"],
)
def test_a_malformed_result_is_a_crash_and_the_folder_stays_usable(run, text):
    assert run("forge_result", {"text": text}).status == "crashed"
    assert run("echo").status == "done"


def test_symlinks_left_in_a_folder_are_not_followed(run, tmp_path):
    target = tmp_path / "notes.json"
    target.write_text(text := json.dumps({"status": "done", "result": {}}))
    (tmp_path / "job").mkdir()
    for name in (files.SPEC, files.RESULT, files.METRICS, files.LOG, files.STACK):
        (tmp_path / "job" / name).symlink_to(target)
    assert files.read_tail(tmp_path / "job" / files.RESULT, 100) == b""
    assert run("echo", {"emit": [{"a": 1}]}).status == "done"
    assert target.read_text() == text


def test_an_error_in_on_metric_kills_the_job_and_reaches_the_caller(run):
    pids = []
    with pytest.raises(ZeroDivisionError):
        run("until_stopped", on_metric=lambda metric: pids.append(metric["pid"]) or 1 / 0)
    assert gone(pids[0])


def test_stop_lets_a_running_job_finish(scheduler, tmp_path):
    handle, _ = start(scheduler, make_job(tmp_path, "until_stopped"))
    with pytest.raises(TimeoutError):
        handle.result(0.01)
    handle.stop()
    assert handle.result(PATIENCE).result == {"stopped": True}


def test_a_cancelled_job_is_never_reported_as_done(scheduler, tmp_path, monkeypatch):
    def send_slowly(channel, request):
        """As on a busy machine, where the job acts on one request before the next is sent."""
        send(channel, request)
        channel.poll(PATIENCE)

    def cancel(metric):
        submitted.result(PATIENCE).cancel()  # on the job's own thread, so it sees both flags at once

    send, submitted = local._send, Future()
    monkeypatch.setattr(local, "_send", send_slowly)
    submitted.set_result(handle := scheduler.submit(make_job(tmp_path, "until_stopped"), cancel))
    outcome = handle.result(PATIENCE)
    assert (outcome.status, outcome.result) == ("cancelled", None)
