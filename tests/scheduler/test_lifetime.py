import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from p2p.scheduler.local.scheduler import LocalScheduler
from tests.scheduler.conftest import PATIENCE, TESTS, gone, make_job, needs, start, wait_until

pytestmark = needs("lifetime")

CONTROLLER = """
import json, sys, time
from pathlib import Path
from p2p.scheduler.local.scheduler import LocalScheduler
from tests.scheduler.conftest import make_job, start

folder = Path(sys.argv[1])
scheduler = LocalScheduler(folder / "slots", cores=1)
_, pids = start(scheduler, make_job(folder / "job", "daemonise", cores=1))
try:
    print(json.dumps(pids), flush=True)
    time.sleep(120)
except KeyboardInterrupt:
    print(scheduler.submit(make_job(folder / "next", "echo")).result().status, flush=True)
    time.sleep(120)
"""


@pytest.fixture
def controller(tmp_path):
    """Another process, whose job holds the one slot in `tmp_path/slots`. Yields it and the pids below it."""
    command = [sys.executable, "-c", CONTROLLER, str(tmp_path)]
    with subprocess.Popen(
        command,
        cwd=TESTS.parent,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job ignores it
    ) as process:
        try:
            pids = json.loads(process.stdout.readline())
            yield process, [*pids.values(), psutil.Process(pids["supervisor"]).ppid()]
        finally:
            process.kill()


def test_killing_the_controller_ends_every_process_and_frees_its_slot(controller, tmp_path):
    process, pids = controller
    with LocalScheduler(tmp_path / "slots", cores=1) as scheduler:
        waiting = scheduler.submit(make_job(tmp_path / "waiting", "echo", cores=1))
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        process.kill()
        assert waiting.result(PATIENCE).status == "done"
    wait_until(lambda: all(map(gone, pids)))


def test_ctrl_c_reaches_only_the_controller(controller):
    process, pids = controller
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "done\n"
    assert not any(map(gone, pids))


def test_a_finished_job_leaves_no_daemon(scheduler, tmp_path):
    handle, pids = start(scheduler, make_job(tmp_path, "daemonise", {"seconds": 0}))
    assert handle.result(PATIENCE).status == "done"
    assert gone(pids["daemon"])


def test_cancel_kills_the_whole_tree(scheduler, tmp_path):
    handle, pids = start(scheduler, make_job(tmp_path, "daemonise"))
    handle.cancel()
    assert handle.result(PATIENCE).status == "cancelled"
    assert gone(pids["worker"]) and gone(pids["daemon"])


@pytest.mark.parametrize("victims", [["launcher"], ["supervisor"], ["supervisor", "launcher"]], ids="+".join)
def test_killing_the_machinery_ends_the_job_and_the_next_one_runs(scheduler, run, tmp_path, victims):
    handle, pids = start(scheduler, make_job(tmp_path / "first", "daemonise"))
    pids["launcher"] = psutil.Process(pids["supervisor"]).ppid()
    for victim in victims:
        os.kill(pids[victim], signal.SIGKILL)
    assert run("echo").status == "done"
    assert handle.result(PATIENCE).status == "crashed"
    wait_until(lambda: gone(pids["worker"]) and gone(pids["daemon"]))


def test_close_ends_running_and_queued_jobs_and_the_launcher(tmp_path):
    with LocalScheduler(tmp_path / "slots", cores=1) as scheduler:
        running, pids = start(scheduler, make_job(tmp_path / "running", "daemonise", cores=1))
        launcher = psutil.Process(pids["supervisor"]).ppid()
        queued = scheduler.submit(make_job(tmp_path / "queued", "echo", cores=1))
    assert running.result(0).status == queued.result(0).status == "cancelled"
    assert gone(pids["worker"]) and gone(pids["daemon"]) and gone(launcher)
    with pytest.raises(RuntimeError, match="closed"):
        scheduler.submit(make_job(tmp_path / "late", "echo"))


def test_cancel_does_not_wait_for_a_slow_preload(scheduler, preload_from, tmp_path):
    preload = preload_from("import time; time.sleep(600)")
    handle = scheduler.submit(make_job(tmp_path / "job", "echo", preload=preload))
    handle.cancel()
    assert handle.result(PATIENCE).status == "cancelled"


def test_a_preload_is_imported_once_for_all_jobs(scheduler, run, preload_from, tmp_path):
    imports = tmp_path / "imports"
    preload = preload_from(f"open({str(imports)!r}, 'a').write('x')")
    scheduler.warm(preload)
    wait_until(imports.exists)
    assert [run("echo", preload=preload).status for _ in range(3)] == ["done"] * 3
    assert imports.read_text() == "x"
