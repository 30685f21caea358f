import pytest

from p2p.scheduler.sandbox.confinement import support
from tests.scheduler.conftest import marked_line, needs


def test_a_child_answers_over_its_pipe_and_its_name_can_be_reused(run):
    assert run("fork_and_talk").result == {"replies": ["ONE", "TWO"]}


@needs("files")
@needs("lifetime")
def test_a_child_writes_only_in_its_own_folder_and_cannot_reach_its_parent(run):
    attempts = {
        "write own": "Path('scratch').write_text('x')",
        "read parent's": "Path('../spec.json').read_text()",
        "write parent's": "Path('../trajectory').write_text('x')",
        "remove parent's": "Path('../trajectory').unlink()",
        "forge result": "Path('../result.json').write_text('x')",
        "signal parent": "os.kill(os.getppid(), 0)",
        "read parent's memory": "open(f'/proc/{os.getppid()}/mem', 'rb')",
        "reopen parent's file": "open(f'/proc/{os.getppid()}/fd/3', 'rb')",
    }
    result = run("fork_and_attempt", {"attempts": attempts}).result
    assert [name for name, allowed in result.items() if allowed] == ["write own", "read parent's"]


def test_a_timeout_names_the_line_in_the_child(run):
    outcome = run("fork_and_wait", {"child": "spin"}, stall_seconds=1.0)
    assert outcome.status == "timeout"
    assert outcome.stack[0].function == "fork_and_wait"
    assert outcome.stack[-1].line == marked_line("spins")


def test_a_child_cannot_beat_for_its_parent(run):
    assert run("fork_and_let_child_beat", {"seconds": 30}, stall_seconds=0.5).status == "timeout"


def test_an_exception_in_the_child_becomes_the_outcome(run):
    outcome = run("fork_and_wait", {"child": "fail"})
    assert (outcome.status, outcome.error_type) == ("error", "KeyError")
    assert outcome.stack[0].function == "fork_and_wait"
    assert outcome.stack[-1].line == marked_line("raises")


def test_a_crash_of_the_child_becomes_the_outcome(run):
    outcome = run("fork_and_wait", {"child": "segfault"})
    assert outcome.status == "crashed"
    if support().landlock_abi >= 6:  # before that, the child cannot raise the signal again after its dump
        assert "SIGSEGV" in outcome.message
    assert marked_line("segfaults") in [frame.line for frame in outcome.stack]


def test_the_memory_of_a_child_counts(run):
    assert run("fork_and_wait", {"child": "hog"}, memory_mb=150).status == "out_of_memory"


@pytest.mark.parametrize("name", ["", ".", "..", "a/b"])
def test_a_name_must_be_a_plain_folder(run, name):
    outcome = run("evaluate", {"code": f"context.fork(print, {name!r}).__enter__()"})
    assert outcome.error_type == "ValueError"
